"""TREC judgements and a list of each topic's examples, read into a labelled set."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.labelled import LabelledSet, Positions, Topic

_ITERATION = re.compile(r"Q?[\d.]+", re.IGNORECASE)
_GRADE = re.compile(r"[+-]?\d{1,9}(\.0+)?")
_LONGEST_LINE = 1 << 16


class _Names:
    """Finds a picture by its path or file name, with or without the extension. Unknown names are added."""

    def __init__(self, pictures: Sequence[str] | None) -> None:
        self.pictures = list(pictures or ())
        self._are_paths = pictures is not None
        self._paths = {_plain(name): at for at, name in enumerate(self.pictures)}
        self._short: dict[str, set[int]] = defaultdict(set)
        for name, at in self._paths.items():
            path = PurePosixPath(name)
            for short in (name.removesuffix(path.suffix), path.name, path.stem):
                self._short[short].add(at)

    def knows(self, name: str) -> bool:
        return _plain(name) in self._paths or _plain(name) in self._short

    def position(self, name: str, where: str) -> int:
        key = _plain(name) if self._are_paths else name
        if key in self._paths:
            return self._paths[key]
        found = sorted(self._short.get(key, ()))
        if len(found) > 1:
            first, second = (self.pictures[at] for at in found[:2])
            raise UsageError(f"{where}: {name!r} could be {first} or {second}; give its path in the folder")
        if found:
            return found[0]
        self._paths[key] = len(self.pictures)
        self.pictures.append(name)
        return self._paths[key]


def read_qrels(
    qrels: Path, topics: Path | None = None, pictures: Sequence[str] | None = None, *, words: bool = False
) -> LabelledSet:
    """The topics of a qrels file, whose lines are ``topic iteration picture grade``.

    Each line of ``topics`` is a topic and one or more of its examples. Without that file, a topic's name
    is that of its one example. ``pictures`` are the collection's paths; a name that matches none of them
    joins the set as it is written. Without ``pictures``, names are document ids and must match exactly.
    With ``words``, what would name a topic's examples is its words instead.
    """
    names = _Names(pictures)
    judgements = _judgements(qrels, names)
    texts = {topic: topic.replace("_", " ") for topic in judgements} if words else {}
    examples: dict[str, list[int]]
    if words:
        texts |= {topic: " ".join(cells) for _, (topic, *cells) in _rows(topics)} if topics else {}
        examples = {topic: [] for topic in judgements}
    elif topics is None:
        examples = {topic: [names.position(topic, str(qrels))] for topic in judgements}
    else:
        examples = _examples(topics, names, judgements)
    if lacking := [topic for topic in judgements if topic not in examples]:
        raise UsageError(f"{topics} gives no example for topic {lacking[0]!r}; add the line 'topic picture'")

    def topic(name: str, grades: dict[int, int]) -> Topic:
        relevant = _positions([at for at, grade in grades.items() if grade > 0])
        irrelevant = _positions([at for at, grade in grades.items() if grade == 0])
        return Topic(name, _positions(examples[name]), relevant, irrelevant, texts.get(name))

    return LabelledSet(tuple(names.pictures), tuple(topic(*entry) for entry in judgements.items()))


def _judgements(path: Path, names: _Names) -> dict[str, dict[int, int]]:
    judgements: dict[str, dict[int, int]] = defaultdict(dict)
    for where, (topic, *cells) in _rows(path):
        if len(cells) > 2 and _ITERATION.fullmatch(cells[0]):
            cells = cells[1:]
        picture = " ".join(cells[:-1])
        if not picture or not _GRADE.fullmatch(cells[-1]) or (len(cells) > 2 and not names.knows(picture)):
            raise UsageError(
                f"{where}: expected 'topic 0 picture grade', parted by spaces or tabs, with a whole number "
                "for the grade, no header, and quotes around a name with spaces; "
                f"found {' '.join([topic, *cells])[:80]!r}"
            )
        grade = int(float(cells[-1]))
        if judgements[topic].setdefault(names.position(picture, where), grade) != grade:
            raise UsageError(f"{where}: {picture!r} already has another grade for topic {topic!r}")
    if not judgements:
        raise UsageError(f"{path} holds no judgements")
    return judgements


def _examples(path: Path, names: _Names, judged: Container[str]) -> dict[str, list[int]]:
    examples: dict[str, list[int]] = defaultdict(list)
    for where, (topic, *pictures) in _rows(path):
        if not pictures:
            raise UsageError(
                f"{where}: expected 'topic picture', parted by spaces or tabs; found {topic[:80]!r}"
            )
        if topic not in judged:
            raise UsageError(
                f"{where}: topic {topic!r} has no judgements; correct the line, or put # before it"
            )
        if names.knows(whole := " ".join(pictures)):
            pictures = [whole]
        examples[topic] += [names.position(name, where) for name in pictures]
    return examples


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place and cells of each line that is neither blank nor a comment. A tab, if any, parts them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path} as UTF-8 text: {error}") from None
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        where = f"{path}, line {number}"
        if len(line) > _LONGEST_LINE:
            raise UsageError(f"{where}: longer than {_LONGEST_LINE} characters")
        row = next(csv.reader([line], delimiter="\t" if "\t" in line else " "))
        if (cells := [cell.strip() for cell in row if cell.strip()]) and not line.startswith("#"):
            yield where, cells


def _plain(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")


def _positions(values: Sequence[int]) -> Positions:
    return np.unique(np.array(values, dtype=np.intp))
