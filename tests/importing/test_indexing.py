import json

import pytest

from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.errors import IndexStateError, NotFoundError, UsageError
from cbir_plugin.importing.indexing import import_folder
from cbir_plugin.settings import Settings
from tests.support.commands import run
from tests.support.pictures import jpeg
from tests.support.relay import DROP_AFTER, Relay, fault

BOOT, HAT = "shoes/red_boot.jpg", "hats/café hat.jpg"


@pytest.fixture
def folder(tmp_path):
    for name in (BOOT, HAT):
        (tmp_path / "photos" / name).parent.mkdir(parents=True)
        (tmp_path / "photos" / name).write_bytes(jpeg())
    return tmp_path / "photos"


@pytest.fixture
def table(tmp_path):
    def save(*lines):
        (tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "table.csv"

    return save


def found(client, index, query=None):
    hits = client.search(index=index, body={"query": query or {"match_all": {}}})["hits"]["hits"]
    return {hit["_id"]: hit["_source"] for hit in hits}


def test_a_folder_becomes_a_plain_text_index(client, index_name, folder):
    report = import_folder(client, folder, index_name, settings=Settings(batch_size=1))
    assert (report.pictures, report.created) == (2, 2)
    assert found(client, index_name) == {
        BOOT: {"image": BOOT, "title": "red boot"},
        HAT: {"image": HAT, "title": "café hat"},
    }
    assert list(found(client, index_name, {"match": {"title": "boot"}})) == [BOOT]
    assert list(found(client, index_name, {"simple_query_string": {"query": "hats"}})) == [HAT]
    assert list(found(client, index_name, {"prefix": {"image": "shoes/"}})) == [BOOT]


def test_columns_are_added_however_the_path_is_spelled(client, index_name, folder, table):
    metadata = table(
        "image,title,price,sku,made",
        ".\\shoes\\red_boot.jpg,1984,19.5,007,2024-01-02",
        f"{folder}/hats/cafe\u0301 hat.jpg,,5,,spring",
        "Total,,24.5 EUR,,",
    )
    report = import_folder(client, folder, index_name, metadata=metadata)
    assert report.rows_without_file == {4: "Total"}
    assert found(client, index_name) == {
        BOOT: {"image": BOOT, "title": "1984", "price": 19.5, "sku": "007", "made": "2024-01-02"},
        HAT: {"image": HAT, "title": "café hat", "price": 5, "made": "spring"},
    }
    assert list(found(client, index_name, {"range": {"price": {"gt": 10}}})) == [BOOT]
    assert list(found(client, index_name, {"term": {"sku.keyword": "007"}})) == [BOOT]


def test_a_second_run_writes_only_what_changed_and_loses_nothing(client, index_name, folder, table):
    metadata = table("image,title,size", f"{BOOT},Boot,M", f"{HAT},Hat,9")
    import_folder(client, folder, index_name, metadata=metadata)
    client.update(index=index_name, id=BOOT, body={"doc": {"stock": 3}})
    for again in (None, metadata):
        report = import_folder(client, folder, index_name, metadata=again)
        assert (report.unchanged, report.bytes) == (2, 0)
    assert client.get(index=index_name, id=HAT)["_version"] == 1

    (folder / HAT).rename(folder / "new.jpg")
    metadata = table("image,size,stars", f"{BOOT},,4", "new.jpg,10,")
    report = import_folder(client, folder, index_name, metadata=metadata)
    assert (report.created, report.updated) == (1, 1)
    assert found(client, index_name) == {
        BOOT: {"image": BOOT, "title": "Boot", "size": None, "stars": 4, "stock": 3},
        HAT: {"image": HAT, "title": "Hat", "size": "9"},
        "new.jpg": {"image": "new.jpg", "title": "new", "size": "10"},
    }


def test_a_dry_run_counts_the_same_and_writes_nothing(client, index_name, folder):
    dry = import_folder(client, folder, index_name, dry_run=True)
    assert not client.indices.exists(index=index_name)
    real = import_folder(client, folder, index_name)
    assert (dry.created, dry.bytes) == (real.created, real.bytes) != (0, 0)


def test_an_index_of_other_documents_is_left_alone(client, index_name, folder):
    client.index(index=index_name, id="42", body={"image": BOOT})
    with pytest.raises(IndexStateError, match="documents that no import made"):
        import_folder(client, folder, index_name)
    assert list(found(client, index_name)) == ["42"]


def test_an_index_that_would_lose_fields_is_refused(client, index_name, folder):
    client.indices.create(index=index_name, body={"mappings": {"_source": {"excludes": ["secret"]}}})
    with pytest.raises(IndexStateError, match="would erase the fields"):
        import_folder(client, folder, index_name)


def test_an_empty_index_keeps_its_mapping_and_its_refusals_are_listed(client, index_name, folder, table):
    client.indices.create(index=index_name, body={"mappings": {"properties": {"made": {"type": "date"}}}})
    metadata = table("image,made", f"{BOOT},2024-01-02", f"{HAT},spring")
    report = import_folder(client, folder, index_name, metadata=metadata)
    assert report.created == 1
    assert "made" in report.skipped[HAT]


def test_decimals_are_not_rounded_into_a_column_of_whole_numbers(client, index_name, folder, table):
    import_folder(client, folder, index_name, metadata=table("image,price", f"{BOOT},5"))
    with pytest.raises(IndexStateError, match="keeps 'price' as long"):
        import_folder(client, folder, index_name, metadata=table("image,price", f"{BOOT},5.5"))


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([f"{BOOT},A", f"./{BOOT},B"], "lines 2 and 3 of the CSV disagree"),
        (["red_boot.jpg,A"], f"line 2 has 'red_boot.jpg'.*look like '{HAT}'"),
        ([], "it has no rows"),
    ],
)
def test_a_csv_that_does_not_fit_stops_before_any_write(client, index_name, folder, table, rows, cause):
    with pytest.raises(UsageError, match=cause):
        import_folder(client, folder, index_name, metadata=table("image,title", *rows))
    assert not client.indices.exists(index=index_name)


def test_a_pattern_and_an_empty_folder_are_refused(client, index_name, folder, tmp_path_factory):
    with pytest.raises(UsageError, match="not the name of one index"):
        import_folder(client, folder, f"{index_name}*")
    with pytest.raises(NotFoundError, match="no picture to import"):
        import_folder(client, tmp_path_factory.mktemp("empty"), index_name)


def test_a_busy_engine_and_a_dropped_connection_lose_nothing(engine_url, client, index_name, folder):
    faults = [fault(429), DROP_AFTER]
    with Relay(
        engine_url, lambda request: faults.pop() if faults and "_bulk" in request.path else None
    ) as relay:
        report = import_folder(HttpEngine(Settings(url=relay.url)), folder, index_name)
    assert not faults
    assert report.created == len(found(client, index_name)) == 2


def test_the_command_reports_for_people_and_for_programs(engine_url, index_name, folder, table):
    metadata = table("image;Price", f"{BOOT};19,90", "gone.jpg;1")
    command = ["import", folder, index_name, "--url", engine_url, "--metadata", metadata]
    text = run(*command, "--dry-run").stdout
    for part in (
        "Dry run: 2 pictures",
        "2 new",
        "'price' (double)",
        "line 3: 'gone.jpg'",
        "no row in the CSV: 1",
    ):
        assert part in text
    result = run(*command, "--json")
    assert (result.returncode, json.loads(result.stdout)["created"]) == (0, 2)
