"""The index that 0.1.0 wrote (see record.py), loaded into the engine. Its picture files do not exist."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest
from opensearchpy import helpers

CATALOGUE = "cbir-models"
STORED_DESCRIPTORS = ["ltp", "dct", "color", "covariance", "edges", "layout", "edge_histogram"]


@pytest.fixture(scope="session")
def recorded():
    return json.loads(gzip.decompress(Path(__file__).with_name("0.1.0.json.gz").read_bytes()))


@pytest.fixture
def released(live, recorded):
    client = live.client
    body = {"settings": recorded["settings"], "mappings": recorded["mappings"]}
    client.indices.create(index=live.index, body=body)
    live.put(recorded["documents"])
    client.indices.refresh(index=live.index)
    for name, pipeline in recorded["pipelines"].items():
        client.ingest.put_pipeline(id=name, body=pipeline)
    if not client.indices.exists(index=CATALOGUE):
        settings = {"hidden": True, "auto_expand_replicas": "0-2"}
        client.indices.create(
            index=CATALOGUE, body={"settings": settings, "mappings": recorded["catalogue_mappings"]}
        )
    catalogue = dict(recorded["catalogue"])
    (ledger,) = (name for name in catalogue if name.startswith("ledger-"))
    uuid = client.indices.get_settings(index=live.index)[live.index]["settings"]["index"]["uuid"]
    catalogue[ledger.replace(recorded["uuid"], uuid)] = _moved_ledger(catalogue.pop(ledger), live, recorded)
    helpers.bulk(
        client, [{"_index": CATALOGUE, "_id": key, "_source": doc} for key, doc in catalogue.items()]
    )
    return live


def _moved_ledger(ledger, live, recorded):
    """A checkpoint belongs to one history of each shard, so it is worked out again as 0.1.0 does it."""

    def goal(histories):
        parts = [recorded["status"]["model"]["id"], *STORED_DESCRIPTORS, *histories]
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]

    assert ledger["checkpoints"]["whole"]["goal"] == goal(recorded["histories"])
    stats = live.client.indices.stats(index=live.index, level="shards")["indices"][live.index]["shards"]
    shards = [stats[number][0] for number in sorted(stats)]
    whole = {
        "goal": goal([shard["commit"]["user_data"]["history_uuid"] for shard in shards]),
        "shards": [shard["seq_no"]["max_seq_no"] for shard in shards],
    }
    return ledger | {"checkpoints": ledger["checkpoints"] | {"whole": whole}}
