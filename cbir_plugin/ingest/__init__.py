"""A document in, a described document out."""

from cbir_plugin.ingest.client import VisualWriter
from cbir_plugin.ingest.processor import Processor

__all__ = ["Processor", "VisualWriter"]
