"""Random requests go straight to one set of indices, and through the proxy to their enabled twins.

CBIR_TEST_SEEDS says how many sequences to run.
"""

import json
import os
import random
import socket

import pytest

from cbir_plugin import enable, sync
from tests.support.live import MAPPING, name
from tests.support.wire import begin, call, encode, finish

STEPS = 60
IDS = ["a", "b", "c/d", "1"]
VOLATILE = {"took", "ingest_took", "_seq_no", "_primary_term", "index_uuid", "_shards", "_score", "max_score"}
SETTINGS = {"number_of_replicas": 0, "refresh_interval": -1}


class Twin:
    """Indices under one prefix, with an alias to write to, reached at ``url``."""

    def __init__(self, url, prefix):
        self.url, self.prefix = url, prefix

    def ask(self, method, target, body=None):
        """The reply, with all that may differ between twins taken out. "@" stands for the prefix."""
        reply = call(method, f"{self.url}/{target}".replace("@", self.prefix), self.body(body))
        return reply.status, settled(json.loads(reply.data.replace(self.prefix.encode(), b"@")))

    def body(self, body):
        return body and encode(body).replace(b"@", self.prefix.encode())


def settled(value):
    if isinstance(value, list):
        return [settled(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "error" in value:  # Its text holds sequence numbers and UUIDs.
        value = value | {"error": value["error"]["type"]}
    return {key: settled(item) for key, item in value.items() if key not in VOLATILE}


def document(rng):
    pictures = [name(rng.randrange(16)), [name(rng.randrange(16)), name(3)], "absent.jpg", None]
    own = [{}, {}, {}, {"meta": {"_cbir": {"n": rng.randrange(9)}}}, {"price": 19.9}, {"n": "not a number"}]
    return {"title": rng.choice(["hat", "shoe"]), "image": rng.choice(pictures)} | rng.choice(own)


def update(rng):
    script = {"source": "ctx._source.image = params.to", "params": {"to": name(rng.randrange(16))}}
    return rng.choice(
        [
            {"doc": document(rng)},
            {"doc": {"title": "hat"}},
            {"doc": document(rng), "doc_as_upsert": True},
            {"script": script, "upsert": document(rng)},
        ]
    )


def bulk(rng):
    lines = []
    for action in rng.choices(["index", "create", "update", "delete"], k=rng.randint(1, 6)):
        lines.append({action: {"_id": rng.choice(IDS)}})
        lines += [] if action == "delete" else [update(rng) if action == "update" else document(rng)]
    return lines


def write(rng):
    doc_id = rng.choice(IDS).replace("/", "%2F")
    pipeline = rng.choice(["", "", "pipeline=@"])
    change = {
        "query": {"match": {"title": "hat"}},
        "script": f"ctx._source.image = '{name(rng.randrange(16))}'",
    }
    return rng.choice(
        [
            ("PUT", f"@w/_doc/{doc_id}?{pipeline}", document(rng)),
            ("PUT", f"@w/_create/{doc_id}", document(rng)),
            ("POST", f"@w/_update/{doc_id}?_source=true", update(rng)),
            ("POST", f"@w/_bulk?{pipeline}", bulk(rng)),
            ("DELETE", f"@w/_doc/{doc_id}", None),
            ("POST", "@w/_update_by_query?filter_path=updated,total", change),
        ]
    )


def read(rng):
    return rng.choice(
        [
            ("POST", "@r/_mget", {"ids": IDS}),
            ("POST", "@r/_search", {"query": {"match": {"title": "hat"}}, "sort": ["_index", "_id"]}),
            ("POST", "@r/_search", {"size": 0, "aggs": {"pictures": {"terms": {"field": "image"}}}}),
            ("GET", f"@r/_source/{rng.choice('ab')}", None),
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("CBIR_TEST_SEEDS", "6"))))
def test_replies_and_final_documents_agree(stage, engine_url, pipeline, seed):
    rng, client = random.Random(seed), stage.client
    plain, proxied = twins = Twin(engine_url, f"{stage.index}-p"), Twin(stage.proxy.url, f"{stage.index}-q")
    mapping = {"properties": MAPPING["properties"] | {"n": {"type": "long"}, "meta": {"enabled": False}}}
    new_index = {"settings": SETTINGS, "mappings": mapping}
    steps = [
        {"set": {"field": "title", "value": "piped"}},
        {"set": {"field": "image", "value": name(2), "if": "ctx.price != null"}},
    ]
    pipeline(*steps)
    count = 1

    def both(method, target, body=None):
        replies = [
            twin.ask(method, target.replace("pipeline=@", f"pipeline={stage.index}"), body) for twin in twins
        ]
        assert replies[0] == replies[1], (method, target, body)
        client.indices.refresh(index=f"{stage.index}*")
        return replies[0]

    def enable_newest():
        enable(client, f"{proxied.prefix}-{count:06}", "image", base=stage.host.url)

    def cut():
        method, target, body = write(rng)
        if body:
            url = f"{proxied.url}/{target}".replace("@", proxied.prefix)
            connection = begin(
                method, url, body, sent=rng.randrange(len(encode(body))), chunked=rng.random() < 0.5
            )
            connection.shutdown(socket.SHUT_WR)
            assert finish(connection)[0] == 400

    def abandon():
        """The twin never gets this write, so it must be dropped, whatever follows at once."""
        asked, released = stage.host.hang(file := f"slow{rng.random()}.jpg")
        doc_id = rng.choice("ab")
        with begin("PUT", f"{proxied.url}/{proxied.prefix}w/_doc/{doc_id}", {"image": file}):
            assert asked.wait(30)
        both(*rng.choice([("PUT", f"@w/_doc/{doc_id}", document(rng)), ("DELETE", f"@w/_doc/{doc_id}")]))
        released.set()

    def roll_over():
        nonlocal count
        count += 1
        both("POST", "@w/_rollover", new_index)
        for _ in range(rng.randrange(3)):
            both(*write(rng))
        enable_newest()

    def swap():
        add = {"add": {"index": f"@-{rng.randint(1, count):06}", "alias": "@r"}}
        both("POST", "_aliases", {"actions": [{"remove": {"index": "@-*", "alias": "@r"}}, add]})

    def catch_up():
        assert not sync(client, f"{proxied.prefix}-*", settings=stage.settings).refused

    both("PUT", "@-000001", new_index | {"aliases": {"@w": {"is_write_index": True}, "@r": {}}})
    enable_newest()
    moves = {
        lambda: both(*write(rng)): 12,
        lambda: both(*read(rng)): 5,
        cut: 2,
        abandon: 2,
        roll_over: 0.5,
        swap: 1,
        catch_up: 1,
    }
    for move in rng.choices(list(moves), list(moves.values()), k=STEPS):
        move()
    both(*write(rng))
    both("PUT", "@w/_doc/last", {"image": name(0)})
    status, final = both("POST", "@-*/_search", {"size": 100, "version": True, "sort": ["_index", "_id"]})
    assert status == 200 and final["hits"]["hits"]
    catch_up()
    counts = stage.sibling("-q-*").status().counts
    assert (counts.pending, counts.stale, counts.documents) == (0, 0, final["hits"]["total"]["value"])
    assert plain.ask("GET", "@-*/_mapping/field/_cbir*")[1][f"@-{count:06}"] == {"mappings": {}}
