"""Ordering candidates by how much they look like the examples."""

from cbir_plugin.ranking.query import Probe, Query, Ranking, candidate_count

__all__ = ["Probe", "Query", "Ranking", "candidate_count"]
