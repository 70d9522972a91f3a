"""Runs that meet a broken host, a new base, restricted credentials or an index that cannot take us."""

import json

import pytest

from cbir_plugin import disable, reindex, sync
from cbir_plugin.errors import IndexStateError
from tests.support.commands import run
from tests.support.live import MAPPING, Host, name
from tests.support.pictures import jpeg
from tests.support.relay import Relay, Reply, fault

MAINTENANCE = Reply(200, b"<html>Back soon</html>", {})


@pytest.mark.parametrize(
    "answer", [MAINTENANCE, Reply(200, b"", {}), Reply(404), Reply(200, jpeg(7, 70), {})]
)
def test_a_refetch_from_a_broken_host_stops_early_and_keeps_every_descriptor(live, answer):
    live.create(200).enable()
    before = [live.stored(str(n)) for n in range(200)]
    live.host.fetched()
    live.host.hook = lambda _: answer
    with pytest.raises(IndexStateError, match="nearly all pictures"):
        live.run(reindex, refetch=True, settings={"batch_size": 20})
    assert live.host.fetched().total() < 120
    assert [live.stored(str(n)) for n in range(200)] == before


def test_a_refetch_keeps_the_descriptors_of_all_but_what_has_gone(live):
    live.create(100).enable()
    live.host.special |= {name(n): Reply(404) for n in range(8)} | {name(8): MAINTENANCE}
    live.host.special[name(9)] = Reply(200, jpeg()[:500], {})
    counts = live.run(reindex, refetch=True).status.counts
    assert (counts.failed, counts.described, counts.partly_failed) == (8, 92, 2)


@pytest.fixture
def other_host(live):
    """Serves other pictures under the same names."""
    with Host() as other:
        other.special = {name(n): Reply(200, jpeg(n % 8, 50 + n), {}) for n in range(12)}
        yield other


@pytest.mark.parametrize("rebuilt", [False, True])
@pytest.mark.parametrize("moved", [False, True])
def test_a_new_base_has_its_pictures_read_unless_they_only_moved(live, other_host, moved, rebuilt):
    live.create(12).enable()
    target = live.sibling("-new").create(12) if rebuilt else live
    options = {"base": other_host.url, "from_index": live.index if rebuilt else None} | (
        {"moved": True} if moved else {}
    )
    predicted, report = target.enable(dry_run=True, **options), target.enable(**options)
    assert predicted.pictures_read == report.pictures_read == (0 if moved else 12)
    assert report.to_json()["ready"]
    assert target.similar(3, min_similarity=0.95) == (["3"] if moved else [])


def test_a_change_of_base_that_was_cut_short_is_not_ready_until_sync_ends_it(live, other_host):
    def stop(_):
        raise KeyboardInterrupt

    live.create(12).enable()
    with pytest.raises(KeyboardInterrupt):
        live.enable(base=other_host.url, progress=stop)
    assert "base has changed" in live.status().obstacles[0]
    assert live.run(sync, settings={"allow": (other_host.url,)}).to_json()["ready"]
    assert live.similar(11, min_similarity=0.95) == []


def test_a_wrong_new_base_changes_nothing(live, other_host):
    live.create(12).enable()
    other_host.hook = lambda _: Reply(404)
    with pytest.raises(IndexStateError, match="nearly all pictures"):
        live.enable(base=other_host.url)
    assert (live.status().fields[0].base, live.status().obstacles) == (live.host.url + "/", [])


def test_credentials_under_document_level_security_save_no_checkpoint(live, engine_url):
    def hide_new(request):
        """As the security plugin does: it filters searches, and refuses updates with a 500."""
        if request.path.startswith(f"/{live.index}/_update/"):
            return fault(500, "security_exception")
        if request.path == f"/{live.index}/_search":
            request.body = json.dumps(json.loads(request.body) | {"query": {"match_none": {}}}).encode()
        return None

    live.create(2).enable()
    live.put({"new": {"image": name(5)}})
    with Relay(engine_url, hide_new) as relay, pytest.raises(IndexStateError, match="credentials"):
        live.run(sync, via=relay)
    assert live.states() == {"described": 2, "pending": 1}
    assert live.run(sync).written == 1


def test_disable_keeps_what_an_index_that_it_cannot_see_uses(live, engine_url):
    def hide_other(request):
        if request.path == "/_mapping":
            return Reply(200, b"{}")
        return fault(403) if other.index in request.path else None

    live.create(20).enable()
    other = live.sibling("-other").create(20)
    other.enable(from_index=live.index)
    with Relay(engine_url, hide_other) as relay:
        live.run(disable, via=relay)
    assert other.status().obstacles == []
    assert live.client.ingest.get_pipeline(id="cbir-keep-version-1")


def test_too_many_failures_fail_the_check_and_a_sync_of_only_failures_exits_1(live, engine_url):
    live.create(30).put({f"lost{n}": {"image": f"lost{n}"} for n in range(14)}).enable()
    check = ("status", live.index, "--check", "--url", engine_url)
    assert "14 documents failed" in run(*check).stderr
    assert [run(*check, "--max-failed", most).returncode for most in ("14", "31%", "32%", "few")] == [
        0,
        1,
        0,
        2,
    ]
    assert not live.enable().problem
    live.put({"new": {"image": "lost"}})
    assert run("sync", live.index, "--url", engine_url, "--allow", live.host.url).returncode == 1


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(
    ("made", "cause"),
    [
        ({"mapping.total_fields.limit": 10}, "would have 11 fields"),
        ({"mapping": {"enabled": False}}, '"enabled": false'),
        (
            {"mapping": {"properties": {"image": {"type": "keyword"}, "_cbir": {"type": "text"}}}},
            "of its own",
        ),
    ],
)
def test_an_index_that_cannot_take_our_mapping_is_named_before_any_change(live, made, cause, dry_run):
    live.create(1, **made)
    with pytest.raises(IndexStateError, match=cause):
        live.enable(dry_run=dry_run)


def test_the_field_limit_is_counted_as_the_engine_counts_it(live):
    assert live.create(1, **{"mapping.total_fields.limit": 11}).enable().status.counts.described == 1


def test_a_closed_member_of_an_alias_is_named(live):
    closed, alias = live.create(1).sibling("-closed").create(1), live.sibling("-alias")
    live.client.indices.put_alias(index=f"{live.index},{closed.index}", name=alias.index)
    live.client.indices.close(index=closed.index)
    with pytest.raises(IndexStateError, match=f"{closed.index} is closed"):
        alias.enable(dry_run=True, settings={"engine_timeout": 5})


def test_a_dry_run_names_pictures_that_need_allow_and_predicts_the_writes(live):
    live.create(40).put(
        {"file": {"image": "file:///srv/a.jpg"}, "private": {"image": "http://127.0.0.1:9/a.jpg"}}
    )
    steps, settings = [], {"allow": ("public",)}
    predicted = live.enable(dry_run=True, progress=steps.append, settings=settings)
    assert (predicted.failure_causes, live.host.fetched()) == ({"not_allowed": 2}, {})
    assert "--allow" in predicted.failures[0]["reason"]
    assert {step.step for step in steps} == {"counting"}
    assert predicted.written == live.enable(settings=settings).written == 82


def test_counts_are_taken_from_primaries(live, engine_url):
    with Relay(engine_url) as relay:
        live.create(5).enable(via=relay)
    counts = [each for each in relay.requests if b"track_total_hits" in each.body or "_count" in each.path]
    assert counts and all("_primary" in each.target for each in counts)


@pytest.mark.parametrize(
    ("entry", "settings", "said"),
    [
        ({"type": "semantic"}, {}, "call its model again"),
        ({"type": "semantic", "skip_existing_embedding": True}, {}, None),
        ({"type": "knn_vector"}, {"index.knn": "true"}, "derived source"),
        ({"type": "knn_vector"}, {"index.knn": "true", "index.knn.derived_source.enabled": "false"}, None),
    ],
)
def test_enable_warns_of_what_plugins_do_to_a_write_before_it_writes(
    live, engine_url, caplog, entry, settings, said
):
    def with_plugin(request):
        if request.path.endswith("/_bulk"):
            assert caplog.text
        if request.method != "GET" or request.path not in (
            f"/{live.index}/_mapping",
            f"/{live.index}/_settings",
        ):
            return None
        found = json.loads(relay.forward(request).body)
        found[live.index].get("settings", {}).update(settings)
        found[live.index].get("mappings", MAPPING | {"properties": {}})["properties"]["extra"] = entry
        return Reply(200, json.dumps(found).encode())

    with Relay(engine_url, with_plugin) as relay:
        warnings = live.create(1).enable(via=relay).warnings
    assert len(warnings) == 1 + bool(said)
    assert (said or "_reindex") in warnings[0] in caplog.text
