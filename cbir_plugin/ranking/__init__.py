"""Ordering candidates by how much they look like the examples."""

from cbir_plugin.ranking.examples import COPY_SIMILARITY, similarity
from cbir_plugin.ranking.probes import Probe, candidate_count
from cbir_plugin.ranking.query import Query, Ranking

__all__ = ["COPY_SIMILARITY", "Probe", "Query", "Ranking", "candidate_count", "similarity"]
