"""What a document's field can say: a URL, a path, a ``data:`` URI or bare base64."""

import binascii
import json
import re
import unicodedata
from pathlib import Path
from urllib.parse import unquote, unquote_to_bytes

from cbir_plugin.errors import Cause, PictureError, UsageError
from cbir_plugin.images.formats import recognise
from cbir_plugin.sources.urls import Url

_INVISIBLE = "".join(map(chr, range(0x21))) + "\x85\xa0\u2009\u200b\u200e\u200f\u202a\u202c\u202f\u3000\ufeff"
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]{1,31})://")
_FILE_URI = re.compile(r"file:(?://(?:localhost)?)?(/(?!/).*)", re.IGNORECASE | re.DOTALL)
_BASE64 = re.compile(r"[A-Za-z0-9+/_\s-]*+[=\s]*+", re.ASCII)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_LONGEST_PATH = 4096


def clean_reference(value: object) -> str | None:
    """A field's value as a reference, or None when it is null or empty. A number is a file's name."""
    if value is None or value in ([], {}):
        return None
    return (value if isinstance(value, str) else json.dumps(value, default=str)).strip(_INVISIBLE) or None


def resolve_base(base: str) -> str:
    """A base as it is stored in an index's settings: a whole URL prefix or an absolute folder."""
    place = parse_place(base)
    if isinstance(place, Path):
        return str(place)
    if place.login:
        raise UsageError(f"the base {place} holds a login, which would be stored; put it in fetch_headers")
    return place.origin + _as_prefix(place)


def parse_place(text: str) -> Url | Path:
    """A URL prefix or a folder, as an operator names one in a base or an allow list."""
    text = text.strip(_INVISIBLE)
    if uri := _FILE_URI.fullmatch(text):
        return Path(unquote(uri[1]))
    if _SCHEME.match(text) or text.startswith("//"):
        try:
            return Url.parse(f"https:{text}" if text.startswith("//") else text)
        except PictureError as error:
            raise UsageError(f"a base or an allowed place is a folder or a URL prefix: {error}") from None
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is neither a folder nor a URL prefix")
    return Path(text).expanduser().absolute()


def is_inline(reference: str) -> bool:
    """Whether the reference holds the picture itself. Base64 is told from a path by what it decodes to."""
    if reference[:5].lower() == "data:":
        return True
    if not _BASE64.fullmatch(reference):
        return False
    if len(reference) > _LONGEST_PATH:
        return True
    head = "".join(reference[:128].split())
    return len(head) >= 24 and recognise(_from_base64(head[: len(head) // 4 * 4].encode())) is not None


def is_relative(reference: str) -> bool:
    """Whether what the reference names may depend on the base."""
    return not (_SCHEME.match(reference) or _FILE_URI.fullmatch(reference) or is_inline(reference))


def inline_bytes(reference: str) -> bytes:
    """The bytes in a ``data:`` URI or in bare base64."""
    try:
        if reference[:5].lower() != "data:":
            return _from_base64(reference.encode())
        header, payload = reference.split(",", 1)
        data = unquote_to_bytes(payload)
        return _from_base64(data) if header.lower().rstrip().endswith("base64") else data
    except ValueError:
        raise PictureError(
            Cause.BAD_REFERENCE, "the base64 text or data: URI is cut short or malformed"
        ) from None


def locate(reference: str, base: str | None) -> Url | list[str]:
    """The URL that a reference names, or the absolute paths that it may mean, the most literal first."""
    root = parse_place(base) if base else None
    if uri := _FILE_URI.fullmatch(reference):
        return _paths(unquote(uri[1], errors="surrogateescape"), None)
    if scheme := _SCHEME.match(reference):
        if scheme[1].lower() not in ("http", "https"):
            raise PictureError(Cause.BAD_REFERENCE, f"{scheme[0]} cannot be read; use http, https or a path")
        return Url.parse(reference)
    if reference.startswith("//"):
        return Url.parse(f"{root.scheme if isinstance(root, Url) else 'https'}:{reference}")
    if isinstance(root, Url):
        return _under_url(reference, root)
    if root is None and not reference.startswith("/"):
        raise PictureError(
            Cause.BAD_REFERENCE,
            "the reference is no URL, absolute path or base64 picture; a relative one needs `enable --base`",
        )
    return _paths(reference, root)


def _from_base64(text: bytes) -> bytes:
    return binascii.a2b_base64(text.translate(_URL_SAFE) + b"==")


def _as_prefix(base: Url) -> str:
    return base.target if base.query is not None else base.path.rstrip("/") + "/"


def _under_url(reference: str, base: Url) -> Url:
    prefix = _as_prefix(base)
    if base.query is not None:
        return Url.parse(base.origin + prefix + reference)
    if unquote(reference).startswith(unquote(prefix)):
        return Url.parse(base.origin + reference)
    return Url.parse(base.origin + prefix + reference.lstrip("/"))


def _paths(reference: str, base: Path | None) -> list[str]:
    if len(reference) > _LONGEST_PATH or "\0" in reference:
        raise PictureError(Cause.BAD_REFERENCE, "the reference is too long for a path, or holds a NUL")
    as_in_a_page = unquote(reference.partition("?")[0]).replace("\\", "/").replace("\0", "")
    spellings = [reference, as_in_a_page]
    spellings += [unicodedata.normalize(form, text) for text in spellings for form in ("NFC", "NFD")]
    paths = []
    for text in dict.fromkeys(spellings):
        if text.startswith("/"):
            paths.append(text)
        if base is not None:
            paths.append(f"{base}/{text.lstrip('/')}")
    return paths
