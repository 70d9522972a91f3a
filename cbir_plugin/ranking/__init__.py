"""Ordering candidates by how much they look like the examples."""

from cbir_plugin.ranking.examples import COPY_SIMILARITY, similarity
from cbir_plugin.ranking.probes import Probe, candidate_count
from cbir_plugin.ranking.query import Query, Ranking, warm_up

__all__ = ["COPY_SIMILARITY", "Probe", "Query", "Ranking", "candidate_count", "similarity", "warm_up"]
