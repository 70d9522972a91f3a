"""The one place where our errors become HTTP statuses, in OpenSearch's shape."""

from cbir_plugin import errors
from cbir_plugin.json_text import Json

_KINDS: dict[type[errors.CbirError], tuple[int, str]] = {
    errors.BodyTooLargeError: (413, "content_too_long_exception"),
    errors.UsageError: (400, "illegal_argument_exception"),
    errors.PictureError: (400, "picture_exception"),
    errors.NotFoundError: (404, "resource_not_found_exception"),
    errors.IndexStateError: (409, "illegal_state_exception"),
    errors.EncoderError: (409, "encoder_exception"),
    errors.CorruptDataError: (409, "illegal_state_exception"),
    errors.CallerGoneError: (400, "incomplete_request_exception"),
    errors.BusyError: (429, "rejected_execution_exception"),
    errors.ChangedError: (503, "index_changed_exception"),
    errors.EngineUnavailableError: (502, "engine_unavailable_exception"),
    # Not 504: clients send again on 502 to 504, and a search that was too slow would be so again.
    errors.TimeLimitError: (408, "timeout_exception"),
}


def error_reply(error: Exception) -> Json:
    """The body of the reply for an error; its ``status`` is the HTTP status. The engine's own pass whole."""
    if isinstance(error, errors.EngineError):
        if isinstance(error.body, dict) and "error" in error.body:
            return error.body | {"status": error.status}
        return _shaped(error.status, "engine_exception", str(error))
    for kind, (status, name) in _KINDS.items():
        if isinstance(error, kind):
            return _shaped(status, name, str(error))
    return _shaped(500, "exception", "the proxy failed; its log has the details")


def _shaped(status: int, name: str, reason: str) -> Json:
    cause = {"type": name, "reason": reason}
    return {"error": {"root_cause": [cause], **cause}, "status": status}
