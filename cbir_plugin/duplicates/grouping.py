"""From blobs to groups of copies. Each member is a copy of its leader, so look-alikes do not chain."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from cbir_plugin.duplicates.neighbours import nearest_codes
from cbir_plugin.progress import OnProgress, Progress
from cbir_plugin.ranking.examples import similarity
from cbir_plugin.sketch.model import FIT_SAMPLE, SketchModel
from cbir_plugin.storage.description import Description

Links = Mapping[int, Mapping[int, float]]
"""For each blob that has copies, their numbers and similarities."""

_NEIGHBOURS = 16
_NEAR_MISS = 0.1
_BATCH = 1000


def link_copies(blobs: Sequence[bytes], threshold: float, progress: OnProgress) -> Links:
    """The pairs with near codes whose similarity reaches the threshold."""
    links: dict[int, dict[int, float]] = defaultdict(dict)
    if len(blobs) < 2:
        return links
    # Indices behind one alias have different models, so the codes are made afresh.
    model = SketchModel.fit(blobs[:: -(-len(blobs) // FIT_SAMPLE)], population=1)
    nearest = nearest_codes(model.encode(blobs)[0], _NEIGHBOURS)
    for one, near in enumerate(nearest):
        compared = (near < one) & (nearest[near] == one).any(axis=1)
        others = near[(near >= 0) & ~compared].tolist()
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
    """Those of ``others`` that reach the threshold. A crop aligns better one way, so near misses try both."""
    copies, blob = {}, blobs[one]
    for start in range(0, len(others), _BATCH):
        batch = others[start : start + _BATCH]
        scores = similarity(Description.unpack(blob), [blobs[other] for other in batch]).tolist()
        for other, score in zip(batch, scores, strict=True):
            if threshold - _NEAR_MISS <= score < threshold:
                score = float(similarity(Description.unpack(blobs[other]), [blob])[0])
            if score >= threshold:
                copies[other] = score
    return copies
