"""What 0.1.0 stored opens whole, and no picture is read again."""

import pytest

from cbir_plugin import VisualSearch, VisualWriter, disable, reindex, sync
from tests.support.live import theirs
from tests.support.pictures import encoded
from tests.support.relay import Relay
from tests.support.shop import ids, scores, similarities

COUNTS = ("documents", "described", "pending", "stale", "failed", "partly_failed", "pictures", "causes")


def search(live, query):
    live.client.indices.refresh(index=live.index)
    return VisualSearch(live.client).search(live.index, {"query": query, "_source": False})


def test_status_is_ready_with_the_recorded_counts_and_model(released, recorded):
    found = released.status().to_json()
    assert found["ready"]
    assert {name: found[name] for name in COUNTS} == {name: recorded["status"][name] for name in COUNTS}
    assert found["model"].items() >= recorded["status"]["model"].items()
    assert (found["failed"], found["partly_failed"], found["model"]["builtin"]) == (1, 1, False)
    assert "edge_histogram" in found["fields"][0]["descriptors"]


def test_searches_give_the_recorded_hits(released, recorded):
    for name, each in recorded["searches"].items():
        found, wanted = search(released, each["query"]), {"hits": each}
        assert ids(found) == ids(wanted), name
        assert scores(found) == pytest.approx(scores(wanted), abs=2e-3), name
        assert similarities(found) == pytest.approx(similarities(wanted), abs=2e-3), name
        assert [hit["fields"]["cbir.picture"] for hit in found["hits"]["hits"]] == [
            hit["fields"]["cbir.picture"] for hit in each["hits"]
        ]


def test_the_checkpoint_holds_so_sync_reads_no_document(released, engine_url):
    with Relay(engine_url) as relay:
        report = released.run(sync, via=relay)
    assert (report.pictures_read, report.written, report.changes) == (0, 0, [])
    assert not [request for request in relay.requests if b"seq_no_primary_term" in request.body]


def test_writes_keep_the_descriptors_and_new_pictures_join_them(released, recorded):
    writer, before = VisualWriter(released.client), recorded["documents"]
    writer.index(released.index, theirs(before["several"]) | {"title": "renamed"}, id="several")
    writer.update(released.index, "0-0", {"doc": {"title": "renamed"}})
    released.update("0-1", {"title": "renamed past the proxy"})
    writer.index(released.index, {"image": encoded(2, 3)}, id="new")
    report = released.run(sync)
    assert (report.pictures_read, report.written) == (0, 0)
    assert report.to_json()["ready"]
    for doc_id in ("several", "0-0", "0-1"):
        assert released.stored(doc_id) == before[doc_id]["_cbir"]["image"]
    assert ids(search(released, {"visual": {"like": {"_id": "2-3"}}}))[0] == "new"


def test_a_retrain_reads_no_picture_and_searches_go_on(released, recorded):
    released.client.delete(index=released.index, id="6-6")  # Other pictures give another model.
    report = released.run(reindex, retrain=True)
    found = report.to_json()
    assert (report.pictures_read, found["ready"]) == (0, True)
    assert found["model"]["id"] != recorded["status"]["model"]["id"]
    assert found["described"] == report.written == recorded["status"]["described"] - 1
    assert released.stored("several")["blob"] == recorded["documents"]["several"]["_cbir"]["image"]["blob"]
    assert {doc_id[0] for doc_id in ids(search(released, recorded["searches"]["by id"]["query"]))} == {"2"}


def test_disable_leaves_the_documents_as_their_owner_wrote_them(released, recorded):
    assert released.run(disable).pictures_read == 0
    released.client.indices.refresh(index=released.index)
    hits = released.client.search(index=released.index, size=200)["hits"]["hits"]
    assert {hit["_id"]: hit["_source"] for hit in hits} == {
        doc_id: theirs(source) for doc_id, source in recorded["documents"].items()
    }
