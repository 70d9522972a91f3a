"""Reading the settings, mappings and aliases of indices."""

from cbir_plugin.engine.connection import Engine, Params, path
from cbir_plugin.errors import ignoring
from cbir_plugin.json_text import Json

INDEX_OPTIONS = ("allow_no_indices", "expand_wildcards", "ignore_unavailable")
"""The URL parameters that say which indices a name stands for."""
NOTHING = {"size": 0, "query": {"match_none": {}}}
"""The cheapest search."""


def read_metadata(engine: Engine, target: str, *api: str, params: Params | None = None) -> Json:
    """The reply of an API that answers by index. Raises EngineError: 404 if the target does not exist.

    An engine that is starting knows of no index yet, and says so as if none existed. It refuses searches
    with a 503, so a search tells the two apart.
    """
    request = "GET", path(target, *api), None, params
    with ignoring(404):
        if reply := engine.call(*request):
            return reply
    options = {name: value for name, value in (params or {}).items() if name in INDEX_OPTIONS}
    engine.call("POST", path(target, "_search"), NOTHING, options | {"search_pipeline": "_none"})
    return engine.call(*request)
