"""Search by appearance for an existing OpenSearch index. docs/library.md describes these names.

Each is imported when it is first used, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

_HOMES = {
    "CbirError": "errors",
    "Settings": "settings",
    "describe": "descriptors",
    "VisualSearch": "search",
    "VisualWriter": "ingest",
    "enable": "admin.enable",
    "sync": "admin.sync",
    "watch": "admin.sync",
    "reindex": "admin.reindex",
    "status": "admin.status",
    "disable": "admin.disable",
    "import_folder": "admin.importing",
    "find_duplicates": "admin.duplicates",
    "evaluate": "evaluation",
    "create_app": "proxy.app",
}

if TYPE_CHECKING:
    from cbir_plugin.admin.disable import disable as disable
    from cbir_plugin.admin.duplicates import find_duplicates as find_duplicates
    from cbir_plugin.admin.enable import enable as enable
    from cbir_plugin.admin.importing import import_folder as import_folder
    from cbir_plugin.admin.reindex import reindex as reindex
    from cbir_plugin.admin.status import status as status
    from cbir_plugin.admin.sync import sync as sync
    from cbir_plugin.admin.sync import watch as watch
    from cbir_plugin.descriptors import describe as describe
    from cbir_plugin.errors import CbirError as CbirError
    from cbir_plugin.evaluation import evaluate as evaluate
    from cbir_plugin.ingest import VisualWriter as VisualWriter
    from cbir_plugin.proxy.app import create_app as create_app
    from cbir_plugin.search import VisualSearch as VisualSearch
    from cbir_plugin.settings import Settings as Settings
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cbir_plugin' has no attribute {name!r}")
        return getattr(importlib.import_module(f"cbir_plugin.{_HOMES[name]}"), name)
