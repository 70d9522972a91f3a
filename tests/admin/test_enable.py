import pytest
from opensearchpy import helpers

from cbir_plugin.admin import enable as enabling
from cbir_plugin.admin.enable import enable
from cbir_plugin.admin.sync import sync
from cbir_plugin.describing import describe
from cbir_plugin.errors import IndexStateError, NotFoundError, UsageError
from cbir_plugin.settings import Settings
from tests.support.live import name
from tests.support.pictures import encoded, jpeg, write_folder
from tests.support.relay import Reply


def test_every_picture_is_read_once_and_found(live):
    before = live.create(40, number_of_shards=3).everything()
    report = live.enable()
    assert live.host.fetched() == {name(number): 1 for number in range(40)}
    assert (report.problem, report.pictures_read, report.status.counts.described) == (None, 40, 40)
    assert not report.status.fields[0].model["builtin"]
    assert live.everything() == before
    assert live.pictures("13")[0].blob == describe(jpeg(5, 1)).pack()
    assert live.similar(13)[0] == "13"
    assert live.enable().written == 0
    assert not live.host.fetched()


def test_the_applications_own_client_and_a_folder_work(client, live, tmp_path):
    files = write_folder(tmp_path, 2, 2)
    live.create({file: {"image": file} for file in files})
    assert enable(client, live.index, "image", base=str(tmp_path)).status.counts.described == 4


def test_bad_pictures_are_marked_with_their_cause_and_the_run_goes_on(live):
    live.host.special = {"half.jpg": Reply(200, jpeg()[:900]), "empty.jpg": Reply(200), "no.jpg": Reply(403)}
    images = [name(0), "half.jpg", "empty.jpg", "no.jpg", "gone.jpg", [name(1), "gone.jpg"], " ", None, []]
    report = live.create({str(at): {"image": image} for at, image in enumerate(images)}).enable()
    assert report.problem is None
    assert live.states() == {"described": 2, "failed": 4, "without_picture": 3}
    causes = {"damaged": 1, "empty": 1, "access_denied": 1, "not_found": 2}
    assert report.failure_causes == report.status.counts.causes == causes
    assert {(each["_id"], each["picture"]) for each in report.failures} == {
        *((str(at), 0) for at in range(1, 5)),
        ("5", 1),
    }


def test_a_run_in_which_every_picture_fails_is_not_done_and_the_next_tries_again(live):
    assert "every picture failed" in live.create(3).enable(base=None).problem
    assert live.enable().status.counts.described == 3


def test_lists_nested_objects_and_inline_pictures_keep_their_positions(live):
    photos = {"type": "nested", "properties": {"url": {"type": "text", "index": False}}}
    source = {"photos": [{"url": name(1)}, {"alt": "none"}, {"url": f"data:image/jpeg;base64,{encoded(2)}"}]}
    live.create({"a": source}, mapping={"properties": {"photos": photos}}).enable("photos.url")
    assert [picture.position for picture in live.pictures("a", "photos.url")] == [0, 2]
    assert live.everything() == {"a": (1, source)}
    assert live.similar(2) == ["a"]


def test_two_fields_keep_each_others_values(live):
    live.create({"a": {"image": name(1), "title": name(2)}})
    live.enable()
    live.enable("title")
    assert [each.counts.described for each in live.status().fields] == [1, 1]


def test_only_the_sample_is_written_twice(live, monkeypatch):
    monkeypatch.setattr(enabling, "FIT_SAMPLE", 20)
    report = live.create(120, number_of_shards=2).enable()
    assert 125 < report.written < 165
    assert set(live.host.fetched().values()) == {1}
    assert len(live.similar(0)) == 120


def test_a_sample_only_run_leaves_the_rest_to_sync(live, monkeypatch):
    monkeypatch.setattr(enabling, "FIT_SAMPLE", 10)
    live.create(40).enable(sample_only=True)
    assert 15 < live.states()["pending"] < 40
    assert live.run(sync).status.obstacles == []


def test_documents_are_searchable_while_the_run_goes_on(live):
    found = []
    live.create(30).enable(settings={"batch_size": 8}, progress=lambda _: found.append(len(live.similar(0))))
    assert found == sorted(found)
    assert (found[0], found[-1]) == (8, 30)


def test_a_dry_run_counts_and_changes_nothing(live):
    live.create(12).put({"none": {}})
    mapping, stats = live.client.indices.get_mapping(index=live.index), live.get("11")
    planned = live.enable(dry_run=True)
    assert (live.client.indices.get_mapping(index=live.index), live.get("11")) == (mapping, stats)
    assert not live.host.fetched()
    done = live.enable()
    assert (planned.pictures_read, planned.bytes_added) == (done.pictures_read, done.bytes_added)
    assert "add the mapping" in planned.changes[0]


def test_enabling_changes_no_text_query(live):
    live.create({str(n): {"image": name(n) if n % 3 else "gone", "title": f"shirt {n}"} for n in range(9)})

    def found():
        live.client.indices.refresh(index=live.index)
        queries = [{"query_string": {"query": text}} for text in ("shirt", "0", "1", "3", "7", "a*", "-4")]
        replies = [live.client.search(index=live.index, body={"query": query}) for query in queries]
        return [sorted(hit["_id"] for hit in reply["hits"]["hits"]) for reply in replies]

    before = found()
    live.enable()
    assert found() == before


def test_routing_and_joins_are_kept(live):
    mapping = {"_routing": {"required": True}, "properties": {"image": {"type": "keyword"}}}
    mapping["properties"]["kin"] = {"type": "join", "relations": {"shop": "item"}}
    live.create(mapping=mapping, number_of_shards=3)
    for number in range(9):
        kin = "shop" if number < 3 else {"name": "item", "parent": str(number % 3)}
        live.client.index(
            index=live.index, id=number, routing=number % 3, body={"image": name(number), "kin": kin}
        )
    assert live.enable().status.counts.described == 9
    children = {"has_parent": {"parent_type": "shop", "query": {"ids": {"values": ["1"]}}}}
    hits = live.client.search(index=live.index, body={"query": children})["hits"]["hits"]
    assert sorted((hit["_id"], hit["_routing"]) for hit in hits) == [("4", "1"), ("7", "1")]


def test_a_small_result_window_a_strict_mapping_and_no_refreshes_are_no_obstacle(live):
    mapping = {"dynamic": "strict", "properties": {"image": {"type": "keyword"}}}
    live.create(25, mapping=mapping, max_result_window=7, refresh_interval=-1)
    assert live.enable().status.counts.described == 25


def test_a_shrunk_index_whose_documents_share_sequence_numbers_is_read_whole(live):
    live.create(40, number_of_shards=4).client.indices.add_block(index=live.index, block="write")
    small = live.sibling("-small")
    settings = {"index.number_of_shards": 1, "index.number_of_replicas": 0, "index.blocks.write": None}
    live.client.indices.shrink(index=live.index, target=small.index, body={"settings": settings})
    assert small.enable(settings={"batch_size": 3}).pictures_read == 40


def test_each_index_behind_an_alias_is_enabled(live):
    parts = [live.sibling(f"-{part}").create(4) for part in "ab"]
    live.client.indices.put_alias(index=f"{live.index}-*", name=live.index)
    assert live.enable().status.counts.described == 8
    assert [part.states() for part in parts] == [{"described": 4}] * 2


def test_a_data_stream_is_enabled_and_needs_it_again_after_a_rollover(client, live):
    template = {"index_patterns": [live.index], "data_stream": {}, "priority": 500}
    client.indices.put_index_template(name=live.index, body=template)
    try:
        events = [{"_op_type": "create", "@timestamp": 1, "image": name(number)} for number in range(6)]
        helpers.bulk(client, events[:3], index=live.index)
        assert live.enable().status.obstacles == []
        client.indices.rollover(alias=live.index)
        helpers.bulk(client, events[3:], index=live.index)
        assert "not enabled" in live.status().obstacles[0]
        assert live.enable().status.counts.described == 6
    finally:
        client.indices.delete_data_stream(name=live.index)
        client.indices.delete_index_template(name=live.index)


def test_a_rebuilt_index_borrows_descriptors_by_reference(live):
    live.create(
        {"same": {"image": name(0)}, "too": {"image": name(0)}, "list": {"image": [name(1), name(2)]}}
    )
    model = live.enable().status.fields[0].model
    live.host.fetched()
    new = live.sibling("-new").create({"x": {"image": [name(2), name(0)]}, "y": {"image": name(3)}})
    report = new.enable(base=None, from_index=live.index)
    assert live.host.fetched() == {name(3): 1}
    assert (report.pictures_borrowed, report.status.fields[0].model) == (2, model)
    assert new.similar(0)[0] == "x"


def test_an_empty_index_borrows_when_it_is_filled_until_the_old_one_has_gone(live):
    live.create(12).enable()
    live.host.fetched()
    new = live.sibling("-new").create()
    new.enable(base=None, from_index=live.index)
    new.put({f"n{number}": {"image": name(number)} for number in range(11)})
    assert new.run(sync).status.counts.described == 11
    assert not live.host.fetched()
    live.client.indices.delete(index=live.index)
    assert new.put({"last": {"image": name(11)}}).run(sync).status.counts.described == 12


@pytest.mark.parametrize(
    ("mapping", "settings", "field", "message"),
    [
        ({"_source": {"excludes": ["secret"]}}, {}, "image", "would erase"),
        ({"_source": {"includes": ["image"]}}, {}, "image", "would erase"),
        ({"_source": {"enabled": False}}, {}, "image", "would erase"),
        ({}, {}, "imgae", "did you mean image"),
        ({}, {}, "image.keyword", "no field image.keyword"),
        ({"properties": {"a": {"properties": {"url": {"type": "text"}}}}}, {}, "a", "name one of a.url"),
        ({"properties": {"_cbir.image.blob": {"type": "text"}}}, {}, "image", "enable it while empty"),
        ({}, {"index.blocks.write": True}, "image", "index.blocks.write"),
    ],
)
def test_an_index_that_cannot_be_written_safely_is_left_untouched(live, mapping, settings, field, message):
    live.create(1, mapping=mapping)
    if settings:
        live.client.indices.put_settings(index=live.index, body=settings)
    before = live.client.indices.get_mapping(index=live.index), live.get("0")
    with pytest.raises(IndexStateError, match=message):
        live.enable(field)
    assert (live.client.indices.get_mapping(index=live.index), live.get("0")) == before


def test_mistakes_are_named(live, tmp_path):
    with pytest.raises(NotFoundError, match="no index"):
        live.enable()
    live.create(1)
    with pytest.raises(UsageError, match="unknown descriptor"):
        live.enable(descriptors=["sift"])
    with pytest.raises(UsageError, match="not the name of one field"):
        live.enable("im*")
    with pytest.raises(IndexStateError, match="base"):
        live.enable(base=str(tmp_path / "absent"))
    with pytest.raises(IndexStateError, match="cbir enable"):
        live.status()


def test_a_base_that_is_refused_or_vanishes_stops_the_run_and_marks_nothing(live, tmp_path):
    folder = tmp_path / "photos"
    files = write_folder(folder, 5, 8)
    live.create().enable(base=str(folder))
    live.put({file: {"image": file} for file in files})
    with pytest.raises(IndexStateError, match="base"):
        sync(live.engine, live.index, settings=Settings())
    with pytest.raises(IndexStateError, match="base"):
        live.run(
            sync,
            settings={"allow": (str(folder),), "batch_size": 4},
            progress=lambda _: folder.exists() and folder.rename(tmp_path / "unmounted"),
        )
    assert live.states().keys() == {"described", "pending"}
