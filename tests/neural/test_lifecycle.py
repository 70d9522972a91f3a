"""Adding, keeping up, replacing and removing the network's vectors on a live index."""

import shutil

import pytest
from opensearchpy import OpenSearch, TransportError

from cbir_plugin.admin.reindex import reindex
from cbir_plugin.admin.sync import sync
from cbir_plugin.backfill.index_field import index_fields
from cbir_plugin.errors import EncoderError, UsageError
from cbir_plugin.evaluation import evaluate
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.storage.description import Description
from tests.support.live import name
from tests.support.pictures import write_folder
from tests.support.proxy import serve
from tests.support.shop import ids

COUNT = 120
WORDS = {"query": {"visual": {"like": {"text": "stripes"}}}}


def field(live):
    return index_fields(live.engine, live.index, "image")[0]


def keys(live, *doc_ids):
    """The keys of the encoders whose vectors these documents hold; None for one that holds none."""
    blobs = (live.pictures(doc_id)[0].blob for doc_id in doc_ids or map(str, range(0, COUNT, 7)))
    return {Description.unpack(blob).sections.get("neural", b"")[:4] or None for blob in blobs}


def everything_like(live, doc_id="0"):
    query = {"visual": {"like": {"_id": doc_id}, "include": True}}
    return ids(VisualSearch(live.engine).search(live.index, {"size": 200, "query": query}))


def test_searches_stay_complete_while_it_is_added_replaced_and_removed(live, clip, other_clip):
    live.create(COUNT).enable()
    documents, before, sizes = live.everything(), everything_like(live), []
    watched = {"progress": lambda _: sizes.append(len(everything_like(live))), "settings": {"batch_size": 60}}

    for encoder in (clip, other_clip):
        live.run(reindex, encoder=encoder, **watched)
        checkpoint = field(live).configuration.encoder
        assert (checkpoint.name, field(live).model.encoder_key) == (encoder, checkpoint.key)
        assert keys(live) == {checkpoint.key}
        assert "neural" in field(live).configuration.descriptors
        assert live.states() == {"described": COUNT}

    live.host.fetched()
    live.run(reindex, retrain=True, **watched)
    assert field(live).model.encoder_key == checkpoint.key
    live.run(reindex, descriptors=["default"], **watched)
    assert not live.host.fetched()
    assert (keys(live), field(live).configuration.encoder) == ({None}, None)
    assert set(everything_like(live)[:15]) == set(before[:15])
    assert set(sizes) == {COUNT}
    assert [source for _, source in live.everything().values()] == [
        source for _, source in documents.values()
    ]


def test_an_interrupted_addition_is_finished_by_sync(live, clip):
    def interrupt(progress):
        if progress.done:
            raise KeyboardInterrupt

    live.create(COUNT).enable()
    with pytest.raises(KeyboardInterrupt):
        live.run(reindex, encoder=clip, progress=interrupt, settings={"batch_size": 20})
    assert "neural" not in field(live).configuration.descriptors
    assert len(everything_like(live)) == COUNT
    with pytest.raises(EncoderError, match="--allow-encoder"):
        live.run(sync)
    live.run(sync, settings={"allow_encoder": (clip,)})
    assert keys(live) == {field(live).model.encoder_key} != {None}
    assert "neural" in field(live).configuration.descriptors


def test_a_dry_run_estimates_the_hours_and_changes_nothing(live, clip):
    live.create(COUNT).enable()
    before = live.everything(), field(live).configuration
    report = live.run(reindex, encoder=clip, dry_run=True)
    assert report.pictures_read == COUNT
    assert report.encoding_hours > 0
    assert (live.everything(), field(live).configuration) == before


def test_a_rebuilt_index_borrows_the_vectors_and_the_model(live, clip):
    live.create(COUNT).enable(encoder=clip)
    live.host.fetched()
    rebuilt = live.sibling("-2").create(COUNT)
    rebuilt.enable(from_index=live.index, base=None)
    assert not live.host.fetched()
    assert field(rebuilt).model.id == field(live).model.id
    assert everything_like(rebuilt) == everything_like(live)


def test_two_encoders_vectors_are_never_compared(live, clip, other_clip):
    live.create(COUNT).enable(encoder=clip)
    other = live.sibling("-2").create(COUNT)
    other.enable(from_index=live.index, encoder=other_clip)
    assert keys(other) == {field(other).configuration.encoder.key} != keys(live)
    both, searches = f"{live.index},{other.index}", VisualSearch(live.engine)
    example = {"_id": "5", "_index": live.index}
    reply = searches.search(both, {"query": {"visual": {"like": example, "breakdown": True}}})
    assert (reply["hits"]["hits"][0]["_index"], ids(reply)[0]) == (other.index, "5")
    assert "cbir.similarity.neural" not in reply["hits"]["hits"][0]["fields"]
    with pytest.raises(UsageError, match="one encoder in every index"):
        searches.search(both, WORDS)


@pytest.mark.parametrize("fault", [None, "not allowed", "absent", "changed"])
def test_a_write_is_described_or_left_pending(live, clip, other_clip, tmp_path, fault):
    folder = str(shutil.copytree(clip, tmp_path / "encoder"))
    live.create(8).enable(encoder=folder)
    if fault in ("absent", "changed"):
        shutil.rmtree(folder)
    if fault == "changed":
        shutil.copytree(other_clip, folder)
    allowed = [] if fault == "not allowed" else ["--allow-encoder", folder]
    with serve(live.settings.url, "--allow", live.host.url, "--write-budget", "60", *allowed) as proxy:
        client = OpenSearch(proxy.url, timeout=120, max_retries=0)
        written = client.index(index=live.index, id="new", body={"image": name(9)}, refresh=True)
        assert written["result"] == "created"
        if fault:
            causes = {"not allowed": "may not load", "absent": "does not exist", "changed": "not the one"}
            with pytest.raises(TransportError, match=causes[fault]):
                client.search(index=live.index, body=WORDS)
            assert live.states() == {"described": 8, "pending": 1}
            live.run(sync, settings={"allow_encoder": (clip,)})
        else:
            assert len(ids(client.search(index=live.index, body=WORDS))) == 9
    assert live.states() == {"described": 9}
    assert keys(live, "new") == keys(live, "0") != {None}


def test_a_folder_is_evaluated_with_no_engine(clip, tmp_path):
    write_folder(tmp_path, families=4, members=5)
    assert evaluate(tmp_path, encoder=clip).measures.map > 0.8
    assert evaluate(tmp_path, encoder=clip, words=True).measures.topics == 4
