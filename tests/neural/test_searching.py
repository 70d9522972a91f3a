"""Searches by pictures and words through the proxy, with the default encoder on real photos."""

import base64
import io
import json

import pytest
from opensearchpy import OpenSearch, RequestError
from PIL import Image, ImageOps
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.commands import descendants, run
from tests.support.proxy import serve
from tests.support.shop import ids, like, similarities


@pytest.fixture
def search(proxy_client, prints):
    return lambda query, size=10: proxy_client.search(index=prints, body={"query": query, "size": size})


def shows(words, **options):
    return {"visual": {"like": {"text": words}, **options}}


def subjects(reply):
    return [name.partition("/")[0] for name in ids(reply)]


def inks(reply):
    return [hit["_source"]["ink"] for hit in reply["hits"]["hits"]]


@pytest.mark.parametrize(
    ("words", "subject"),
    [("a kitten", "tabby-cat"), ("COFFEE", "espresso-cup"), ("ein Raketenstart", "rocket-launch")],
)
def test_words_find_the_pictures_that_they_describe(search, words, subject):
    reply = search(shows(words))
    assert set(subjects(reply)) == {subject}
    assert all(0.3 < value < 0.85 for value in similarities(reply).values())
    assert ids(reply) == ids(search(shows(words, exact=True)))


def test_words_work_under_a_filter_and_in_unlike(search):
    reply = search(shows("a kitten", filter={"term": {"ink": "teal"}}))
    assert set(inks(reply)) == {"teal"}
    assert subjects(reply)[:2] == ["tabby-cat"] * 2
    assert "tabby-cat" in subjects(search(shows("a face"), 24))
    assert "tabby-cat" not in subjects(search(shows("a face", unlike={"text": "a cat"}), 24))


def test_words_steer_a_picture(search):
    """Every print of the cat is a copy of some other, so the example is another photo: the espresso cup."""
    cup = {"_id": "espresso-cup/01.jpg"}
    others = {"bool": {"must_not": {"match": {"title": "espresso"}}}}
    for ink in ("purple", "blue"):
        plain = search({"visual": {"like": cup, "filter": others}})
        steered = search({"visual": {"like": [cup, {"text": f"tinted {ink}"}], "filter": others}})
        assert inks(steered).count(ink) > inks(plain).count(ink)
    assert set(subjects(search({"visual": {"like": [cup, {"text": "tinted purple"}]}}, 6))) == {
        "espresso-cup"
    }


def test_hybrid_finds_pictures_whose_documents_lack_the_words(search):
    words = {"match": {"title": "kitten"}}
    assert not ids(search(words))
    assert set(subjects(search({"hybrid": {"queries": [words, shows("kitten")]}}))) == {"tabby-cat"}


def test_a_copy_comes_first_and_the_breakdown_names_the_network(search, samples):
    data = io.BytesIO()
    ImageOps.mirror(Image.open(samples / "greek-coins/03.jpg")).reduce(2).save(data, "JPEG", quality=40)
    example = {"image": base64.b64encode(data.getvalue()).decode()}
    first = search({"visual": {"like": example, "breakdown": True}})["hits"]["hits"][0]
    assert first["_id"] == "greek-coins/03.jpg"
    assert first["fields"]["cbir.similarity"][0] > 0.85
    assert 0.5 < first["fields"]["cbir.similarity.neural"][0] < 1


def test_the_network_alone_ignores_the_ink(search):
    assert set(subjects(search(like("tabby-cat/12.jpg", weights={"neural": 1})))) == {"tabby-cat"}
    assert set(inks(search(like("tabby-cat/12.jpg", weights={"color": 1}), 3))) == {"teal"}


@pytest.mark.parametrize(
    ("words", "message"),
    [("", "not blank"), (" \n", "not blank"), ("a" * 1001, "1 to 1000"), ("cat dog " * 50, "at most 64")],
)
def test_unusable_words_are_refused(search, words, message):
    with pytest.raises(RequestError, match=message):
        search(shows(words))


def test_words_need_the_descriptor(proxy_client, shop):
    with pytest.raises(RequestError, match="--descriptors default,neural"):
        proxy_client.search(index=shop, body={"query": shows("a cat")})


def test_ids_and_colours_never_load_the_network_and_workers_share_one(engine_url, prints):
    with serve(engine_url, "--workers", "2") as proxy:
        client = OpenSearch(proxy.url, timeout=120, headers={"connection": "close"})

        def services():
            commands = (" ".join(each.cmdline()) for each in descendants(proxy.child.process))
            return sum("neural.service" in command for command in commands)

        for query in (like("tabby-cat/01.jpg"), {"visual": {"like": {"color": "red"}}}):
            assert ids(client.search(index=prints, body={"query": query}))
        assert services() == 0
        for _ in range(6):
            assert ids(client.search(index=prints, body={"query": shows("a cat")}))
        assert services() == 1


def test_the_page_finds_pictures_by_words(proxy, prints):
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{proxy.url}/_cbir/?index={prints}")
        page.fill("#words", "kitten")
        expect(page.locator("#title")).to_have_text("Matching or showing the words", timeout=60_000)
        expect(page.locator("#grid > *").first).to_contain_text("Tabby cat")


def test_the_commands_take_words(engine_url, prints, samples):
    found = run("search", prints, "--text", "kitten", "--url", engine_url, "--json")
    assert set(subjects(json.loads(found.stdout))) == {"tabby-cat"}, found.stderr
    measured = run("evaluate", samples, "--words", "--index", prints, "--url", engine_url, "--json")
    assert measured.returncode == 0, measured.stderr
    assert json.loads(measured.stdout)["precision"]["10"] > 0.85
