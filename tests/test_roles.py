"""Each job's requests, held against the table of roles in docs/operating.md.

The action names and groups are those of the security plugin, which cannot be installed for the tests.
"""

import fnmatch
import re
from pathlib import Path
from urllib.parse import unquote

from cbir_plugin import create_app, disable, find_duplicates, reindex, status, sync
from cbir_plugin.settings import Settings
from tests.support.live import name
from tests.support.relay import Relay, fault
from tests.support.shop import like
from tests.support.wire import JSON, encode

_READ_ONLY = ["indices:data/read/mget", "indices:data/read/msearch", "indices:data/read/scroll"]
GROUPS = {
    "read": ["indices:data/read*", "indices:admin/mappings/fields/get*"],
    "write": ["indices:data/write*", "indices:admin/mapping/put"],
    "create_index": ["indices:admin/create", "indices:admin/mapping/put"],
    "cluster_composite_ops_ro": _READ_ONLY,
    "cluster_composite_ops": [*_READ_ONLY, "indices:data/write/bulk"],
    "cluster_manage_pipelines": ["cluster:admin/ingest/pipeline/*"],
}
ACTIONS = {  # A request's method and API, with its action on the index and its action on the cluster.
    r"GET _mapping/field/.*": ("indices:admin/mappings/fields/get", None),
    r"GET _mapping": ("indices:admin/mappings/get", None),
    r"PUT _mapping": ("indices:admin/mapping/put", None),
    r"GET _settings.*": ("indices:monitor/settings/get", None),
    r"GET _stats.*": ("indices:monitor/stats", None),
    r"GET _alias.*": ("indices:admin/aliases/get", None),
    r"POST _refresh": ("indices:admin/refresh", None),
    r"POST _search/scroll": (None, "indices:data/read/scroll"),
    r"DELETE _search/scroll": (None, "indices:data/read/scroll/clear"),
    r"POST _(search|count)": ("indices:data/read/search", None),
    r"POST _msearch": ("indices:data/read/search", "indices:data/read/msearch"),
    r"POST _mget": ("indices:data/read/mget", "indices:data/read/mget"),
    r"GET _doc/.*": ("indices:data/read/get", None),
    r"(PUT _doc|POST _update)/.*|POST _bulk": ("indices:data/write/bulk", "indices:data/write/bulk"),
    r"\w+ _ingest/pipeline/.*": (None, "cluster:admin/ingest/pipeline/put"),
    r"PUT ": ("indices:admin/create", None),
    r"DELETE ": ("indices:admin/delete", None),
}


def roles():
    """For each row's first word: the patterns allowed on the user's index, on ours, and on the cluster."""
    text = (Path(__file__).parents[1] / "docs" / "operating.md").read_text()
    rows = text.partition("| Who |")[2].partition("\n\n")[0].splitlines()[2:]
    table, above = {}, [[], [], []]
    for row in rows:
        who, *cells = row.strip("| ").split(" | ")
        above = table[who.split()[0].strip("`,")] = [
            (earlier if "row above" in cell else [])
            + [action for right in re.findall(r"`(.+?)`", cell) for action in GROUPS.get(right, [right])]
            for cell, earlier in zip(cells, above, strict=True)
        ]
    return table


def lacking(requests, role, index):
    missing = set()
    for request in requests:
        target, api = re.fullmatch(r"/([^_/][^/]*)?/?(.*)", unquote(request.path)).groups()
        on_index, on_cluster = next(
            actions
            for pattern, actions in ACTIONS.items()
            if re.fullmatch(pattern, f"{request.method} {api}")
        )
        needs = [(on_cluster, 2)]
        if target == "cbir-models" or (target or "").startswith(index):  # Others are the optional rights.
            needs.append((on_index, int(target == "cbir-models")))
        missing |= {
            (action, column)
            for action, column in needs
            if action and not any(fnmatch.fnmatch(action, pattern) for pattern in role[column])
        }
    return missing


def test_the_table_gives_each_job_the_rights_that_it_uses(live, engine_url):
    index, table = live.create(12).index, roles()
    with Relay(engine_url) as relay:
        http = create_app(Settings(url=relay.url, allow=(live.host.url,))).test_client()

        def post(api, body):
            assert http.post(f"/{index}/{api}", data=encode(body), headers=JSON).status_code == 200

        def page(api):
            assert http.get(f"/_cbir/{api}?index={index}&id=1").status_code == 200

        jobs = [
            ("sync", lambda: live.enable(via=relay)),
            (
                "Writes",
                lambda: post("_bulk?refresh", [{"update": {"_id": "1"}}, {"doc": {"image": name(20)}}]),
            ),
            ("Searches", lambda: post("_search", {"query": like("0"), "_source": False})),
            ("The", lambda: [page(api) for api in ("indices", "progress", "thumbnail")]),
            ("status", lambda: [live.run(job, via=relay) for job in (status, find_duplicates)]),
            ("sync", lambda: live.put({"new": {"image": name(30)}}).run(sync, via=relay)),
            ("sync", lambda: live.run(reindex, retrain=True, refetch=True, via=relay)),
            ("disable", lambda: live.run(disable, via=relay)),
        ]
        for who, job in jobs:
            relay.requests.clear()
            job()
            assert relay.requests and lacking(relay.requests, table[who], index) == set(), who
            assert lacking(relay.requests, [[], [], []], index)


def test_a_right_that_a_writer_lacks_is_logged(live, engine_url, caplog):
    live.create(1).enable()
    with Relay(engine_url, lambda request: fault(403) if request.path.endswith("_mget") else None) as relay:
        http = create_app(Settings(url=relay.url)).test_client()
        reply = http.post(f"/{live.index}/_update/0", json={"doc": {"image": name(1)}})
    assert (reply.status_code, reply.headers["x-cbir-pending"]) == (200, "1")
    assert "stay pending" in caplog.text and "403" in caplog.text
