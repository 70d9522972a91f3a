"""Every error that the package raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any


class CbirError(Exception):
    """The base of all our errors. Its message says what arrived, what was needed and what to do."""


class UsageError(CbirError):
    """A request, an option or a setting is wrong."""


class LimitError(UsageError):
    """A request is larger than a stated limit."""


class BodyTooLargeError(LimitError):
    """A request's body is larger than the stated limit."""


class NotFoundError(CbirError):
    """A document, a model or a file that was named does not exist."""


class IndexStateError(CbirError):
    """The index is not in a state in which the job can be done safely."""


class NotEnabledError(IndexStateError, UsageError):
    """The index, or the field that was named, is not enabled."""


class LaterReleaseError(IndexStateError):
    """A later release stored this, so this one must neither use it nor replace it."""


class CorruptDataError(CbirError):
    """Stored descriptors, a model or a configuration cannot be read."""


class EncoderError(CbirError):
    """The neural network that an index needs cannot be loaded or run here."""


class TimeLimitError(CbirError):
    """The time allowed for a job ran out."""


class ChangedError(CbirError):
    """Something that a search depends on changed between two of its requests."""


class BusyError(CbirError):
    """The process holds as much as it may, so the caller should try again later."""


class CallerGoneError(CbirError):
    """The caller closed its connection, or stopped sending, before its request was passed on."""


class EngineUnavailableError(CbirError):
    """The engine gave no reply."""


class EngineError(CbirError):
    """The engine replied with an error, which is kept whole so that it can be passed on."""

    def __init__(self, message: str, status: int, body: Any, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = body
        self.headers = headers or {}


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    """Leave the block quietly if the engine replies with one of these statuses."""
    try:
        yield
    except EngineError as error:
        if error.status not in statuses:
            raise


class Cause(IntEnum):
    """Why a picture could not be described. The numbers are stored on documents, so they never change."""

    BAD_REFERENCE = 1
    NOT_ALLOWED = 2
    NOT_FOUND = 3
    ACCESS_DENIED = 4
    UNREACHABLE = 5
    TIMED_OUT = 6
    HOST_ERROR = 7
    TOO_MANY_BYTES = 8
    TOO_MANY_PIXELS = 9
    EMPTY = 10
    NOT_A_PICTURE = 11
    UNSUPPORTED = 12
    DAMAGED = 13

    @property
    def label(self) -> str:
        """The name that users see, such as ``not_found``."""
        return self.name.lower()


class PictureError(CbirError):
    """One picture could not be read or decoded."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class TransientPictureError(PictureError):
    """A fault that may pass, such as a timeout or a 503. Any other ``PictureError`` would happen again."""

    def __init__(self, cause: Cause, message: str, retry_after: float = 0) -> None:
        super().__init__(cause, message)
        self.retry_after = retry_after
