"""From blobs to groups of copies. Each member is a copy of its leader, so look-alikes do not chain."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from cbir_plugin.admin.duplicates_neighbours import near_pairs
from cbir_plugin.admin.report import OnProgress, Progress
from cbir_plugin.descriptors import Description
from cbir_plugin.ranking import similarity
from cbir_plugin.sketch import SketchModel

Links = Mapping[int, Mapping[int, float]]
"""For each blob that has copies, their numbers and similarities."""

_FIT_SAMPLE = 8000
_NEIGHBOURS = 6
_MOST_NEIGHBOURS = 32  # A small set has too few pictures to fit sharp codes to, and can afford more.
_AFFORDABLE_PAIRS = 20_000
_BATCH = 1000


def link_copies(blobs: Sequence[bytes], threshold: float, progress: OnProgress) -> Links:
    """The pairs with near codes whose similarity reaches the threshold."""
    links: dict[int, dict[int, float]] = defaultdict(dict)
    if len(blobs) < 2:
        return links
    # Indices behind one alias have different models, so the codes are made afresh.
    model = SketchModel.fit(blobs[:: -(-len(blobs) // _FIT_SAMPLE)], population=1)
    most = min(max(_AFFORDABLE_PAIRS // len(blobs), _NEIGHBOURS), _MOST_NEIGHBOURS)
    pairs = near_pairs(model.encode(blobs)[0], most)
    starts = np.searchsorted(pairs[:, 0], np.arange(len(blobs) + 1))
    for one in range(len(blobs)):
        others = pairs[starts[one] : starts[one + 1], 1].tolist()
        for other, score in _copies_of(blobs, one, others, threshold).items():
            links[one][other] = links[other][one] = score
        if one % _BATCH == 0 or one == len(blobs) - 1:
            progress(Progress("comparing", one + 1, len(blobs)))
    return links


def group_copies(blobs: Sequence[bytes], links: Links, threshold: float) -> list[dict[int, float]]:
    """Disjoint groups, each from its leader to its members, with their similarities to the leader.

    The blob that is nearest to the most copies leads first. A copy of a member joins only if it is also a
    copy of the leader.
    """
    free = set(links)

    def rank(blob: int) -> tuple[float, int]:
        return -sum(score for other, score in links[blob].items() if other in free), blob

    queue, groups = sorted(map(rank, free)), []
    while queue:
        queued = heapq.heappop(queue)
        leader = queued[1]
        if leader not in free:
            continue
        if rank(leader) != queued:
            heapq.heappush(queue, rank(leader))
            continue
        joined = {leader: 1.0} | {other: score for other, score in links[leader].items() if other in free}
        group: dict[int, float] = {}
        tried = set(joined)
        while joined:
            group |= joined
            reached = {other for member in joined for other in links[member] if other in free} - tried
            tried |= reached
            joined = _copies_of(blobs, leader, sorted(reached), threshold)
        free.difference_update(group)
        groups.append(group)
    return groups


def _copies_of(blobs: Sequence[bytes], one: int, others: Sequence[int], threshold: float) -> dict[int, float]:
    copies: dict[int, float] = {}
    for start in range(0, len(others), _BATCH):
        batch = others[start : start + _BATCH]
        scores = similarity(Description.unpack(blobs[one]), [blobs[other] for other in batch]).tolist()
        copies |= {other: score for other, score in zip(batch, scores, strict=True) if score >= threshold}
    return copies
