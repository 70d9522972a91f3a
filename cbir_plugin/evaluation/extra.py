"""The libraries of the ``evaluate`` extra, imported when they are first needed."""

import importlib
from types import ModuleType

from cbir_plugin.errors import CbirError


def require(module: str) -> ModuleType:
    """Import ``module``, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise CbirError(
            f"this needs the 'evaluate' extra: in the project's folder, pip install '.[evaluate]' ({error})"
        ) from None
