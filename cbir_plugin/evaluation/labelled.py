"""A collection of pictures, and the topics that say which of them answer which examples."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Positions = NDArray[np.intp]
OUTSIDE = -1
"""In a ranking, a picture that is not in the set."""


@dataclass(frozen=True, eq=False)
class Topic:
    """One search and its judgements, as positions in the set's pictures.

    A picture in neither ``relevant`` nor ``irrelevant`` is unjudged. When ``irrelevant`` is None, every
    picture that is not relevant counts as judged. A topic with ``words`` is searched by them.
    """

    name: str
    examples: Positions
    relevant: Positions
    irrelevant: Positions | None = None
    words: str | None = None


@dataclass(frozen=True, eq=False)
class LabelledSet:
    """Pictures by name, and topics over them. ``classes`` gives each picture's class, where there is one."""

    pictures: tuple[str, ...]
    topics: tuple[Topic, ...]
    classes: tuple[str, ...] | None = None

    @classmethod
    def from_classes(cls, pictures: Sequence[str], classes: Sequence[str]) -> LabelledSet:
        """One topic a picture, in the same order, to which the pictures of its class are relevant."""
        _, labels, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes))
        topics = (Topic(name, np.array([at]), members[labels[at]]) for at, name in enumerate(pictures))
        return cls(tuple(pictures), tuple(topics), tuple(classes))

    def by_class_names(self) -> LabelledSet:
        """One topic a class, searched by the class's name."""
        classes = np.array(self.classes)
        topics = (
            Topic(name, np.zeros(0, np.intp), np.flatnonzero(classes == name), words=name.replace("_", " "))
            for name in dict.fromkeys(self.classes or ())
            if name not in self.pictures
        )
        return LabelledSet(self.pictures, tuple(topics))

    def without(self, names: Collection[str]) -> LabelledSet:
        """The set as if these pictures had never been in it. A topic that loses every example goes too."""
        kept = np.array([name not in names for name in self.pictures], dtype=bool)
        if kept.all():
            return self
        pictures = tuple(name for name, keep in zip(self.pictures, kept, strict=True) if keep)
        if self.classes is not None:
            return self.from_classes(pictures, [self.classes[at] for at in np.flatnonzero(kept)])
        new_position = np.cumsum(kept) - 1

        def moved(positions: Positions) -> Positions:
            return new_position[positions[kept[positions]]]

        topics = (
            Topic(
                topic.name,
                moved(topic.examples),
                moved(topic.relevant),
                None if topic.irrelevant is None else moved(topic.irrelevant),
                topic.words,
            )
            for topic in self.topics
            if topic.words or kept[topic.examples].any()
        )
        return LabelledSet(pictures, tuple(topics))

    def sample(self, count: int | None) -> LabelledSet:
        """The same pictures with at most ``count`` topics, evenly spaced. None keeps every topic."""
        if count is None or count >= len(self.topics):
            return self
        topics = tuple(self.topics[at * len(self.topics) // count] for at in range(count))
        return LabelledSet(self.pictures, topics, self.classes)
