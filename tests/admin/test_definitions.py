import json
from pathlib import Path

from click.testing import CliRunner

from cbir_plugin.admin.definitions import definitions, main
from cbir_plugin.admin.sync import sync
from cbir_plugin.backfill.pipelines import KEEP_VERSION
from tests.support.live import name

ROOT = Path(__file__).parents[2]


def shipped(file):
    return json.loads((ROOT / file).read_text())


def test_the_files_are_what_the_script_writes(tmp_path):
    assert CliRunner().invoke(main, [str(tmp_path)]).exit_code == 0
    present = {
        str(file.relative_to(ROOT)) for part in ("mappings", "ingest") for file in (ROOT / part).iterdir()
    }
    assert present == definitions().keys()
    for file in present:
        assert (ROOT / file).read_text() == (tmp_path / file).read_text(), "run cbir_plugin.admin.definitions"


def test_an_index_prepared_by_hand_can_be_enabled(client, live):
    client.ingest.put_pipeline(id=KEEP_VERSION, body=shipped(f"ingest/{KEEP_VERSION}.json"))
    client.indices.put_mapping(index=live.create(2).index, body=shipped("mappings/field.json"))
    assert live.enable().status.counts.described == 2


def test_the_template_lets_a_copy_keep_its_descriptors(client, live):
    copy = live.sibling("-copy")
    client.cluster.put_component_template(name=copy.index, body=shipped("mappings/component-template.json"))
    template = {"index_patterns": [copy.index], "composed_of": [copy.index], "priority": 500}
    client.indices.put_index_template(name=copy.index, body=template)
    try:
        live.create(3).enable()
        client.reindex(body={"source": {"index": live.index}, "dest": {"index": copy.index}})
        live.host.fetched()
        assert copy.enable().status.counts.described == 3
        assert not live.host.fetched()
    finally:
        client.indices.delete_index_template(name=copy.index)
        client.cluster.delete_component_template(name=copy.index)


def test_the_optional_pipeline_drops_only_what_is_stale(live, pipeline):
    images = {"kept": [f" {name(0)}", "gone"], "changed": name(1), "removed": name(2), "updated": name(4)}
    drop_stale = pipeline(*shipped("ingest/cbir-drop-stale.json")["processors"])
    live.create(
        {key: {"image": image} for key, image in images.items()}, default_pipeline=drop_stale
    ).enable()
    sources = {key: live.get(key)["_source"] for key in images}
    sources["changed"]["image"], sources["removed"]["image"] = name(3), None
    live.put(sources).update("updated", {"image": name(5)})
    assert live.similar(1) == ["kept"]
    assert live.run(sync).status.counts.described == 3
