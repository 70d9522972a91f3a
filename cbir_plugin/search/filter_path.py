"""The ``filter_path`` parameter. The engine cannot apply it for us: a filtered hit may lose its id."""

from fnmatch import fnmatchcase
from typing import Any

from cbir_plugin.json_text import Json

type _Patterns = frozenset[tuple[str, ...]]
_NOTHING = object()


def apply_filter_path(reply: Json, parameter: str | None) -> Json:
    """What remains of a reply under comma-separated dotted patterns; those that start with ``-`` remove."""
    texts = [text.strip() for text in (parameter or "").split(",") if text.strip()]
    result: Any = reply
    for wanted in (False, True):
        chosen = [text.removeprefix("-") for text in texts if text.startswith("-") != wanted]
        if chosen and result is not _NOTHING:
            result = _filter(result, frozenset(tuple(text.split(".")) for text in chosen), wanted)
    return {} if result is _NOTHING else result


def _filter(value: Any, patterns: _Patterns, wanted: bool) -> Any:
    if () in patterns:
        return value if wanted else _NOTHING
    if not patterns or not isinstance(value, dict | list):
        return _NOTHING if wanted else value
    if isinstance(value, list):
        items = [_filter(item, patterns, wanted) for item in value]
        return [item for item in items if item is not _NOTHING] or _NOTHING
    members = {key: _filter(item, _descend(patterns, key), wanted) for key, item in value.items()}
    return {key: item for key, item in members.items() if item is not _NOTHING} or _NOTHING


def _descend(patterns: _Patterns, key: str) -> _Patterns:
    """The rest of each pattern that this key satisfies. A dotted key, like our own, takes several steps."""
    for step in key.split("."):
        if () in patterns:
            break
        deep = {pattern for pattern in patterns if pattern[0] == "**"}
        starts = patterns | {pattern[1:] or ("*",) for pattern in deep}
        matched = {p[1:] for p in starts if p[0] != "**" and fnmatchcase(step, p[0].replace("[", "[[]"))}
        patterns = frozenset(deep | matched)
    return patterns
