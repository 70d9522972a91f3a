"""Replies to which some shard did not contribute. The engine gives those the status 200."""

import re
from collections.abc import Callable

from cbir_plugin.engine.connection import engine_error
from cbir_plugin.errors import EngineError
from cbir_plugin.json_text import Json

LOST_REPLICA = re.compile(
    "node_disconnected|node_not_connected|node_closed|connect_transport|no_shard_available|already_closed"
    "|illegal_index_shard_state|shard_not_found|search_context_missing|retry_on_primary"
)
"""The causes that mean that one replica of a shard has gone, so that another may answer."""

_OVERLOAD = re.compile("rejected_execution|circuit_breaking")


def is_short(reply: Json) -> bool:
    return reply["_shards"]["successful"] < reply["_shards"]["total"]


def from_all_shards(reply: Json) -> Json:
    """The reply, if every shard answered. Otherwise raises EngineError: 503 where that may pass, else 500."""
    if not is_short(reply):
        return reply
    shards = reply["_shards"]
    causes = str([failure.get("reason") for failure in shards.get("failures", ())] or "no_shard_available")
    status = 503 if LOST_REPLICA.search(causes) or _OVERLOAD.search(causes) else 500
    missing = shards["total"] - shards["successful"]
    raise engine_error(status, f"{missing} of {shards['total']} shards did not answer: {causes}")


def with_second_try(search: Callable[[], Json]) -> Json:
    """The reply of a ``_search``, ``_count`` or ``_msearch``, which is sent again if it lost a replica.

    The engine turns to another replica if a node dies before the query phase, but not before the fetch phase.
    """
    try:
        reply = search()
        trouble = [
            each.get("error") or each.get("_shards", {}).get("failures")
            for each in reply.get("responses", [reply])
        ]
    except EngineError as error:
        if not LOST_REPLICA.search(str(error)):
            raise
        return search()
    return search() if LOST_REPLICA.search(str(trouble)) else reply
