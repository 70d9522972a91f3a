"""The page in real Chromium, on the real proxy."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from cbir_plugin.admin.sync import sync
from tests.support import pictures, shop
from tests.support.browser import chromium
from tests.support.proxy import serve
from tests.support.relay import Relay

MARKUP = "<img src=x onerror=alert(1)>"
ODD_ID = 'it\'s "odd" $(false) `false` & <b>/#?'
DOCUMENTS = {
    f"{family}-{member}": {"title": f"{noun} {family}-{member}", "image": pictures.encoded(family, member)}
    for family in range(4)
    for member, noun in enumerate(["hat"] + ["shirt"] * 7)
} | {ODD_ID: {"title": MARKUP, "sku": "</p><script>alert(2)</script>", "image": pictures.encoded(5)}}
SEND_FILE = """([kind, base64]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(base64), (c) => c.charCodeAt())], "photo.jpg"));
    const Event = kind === "drop" ? DragEvent : ClipboardEvent;
    document.body.dispatchEvent(new Event(kind, {dataTransfer: data, clipboardData: data, bubbles: true}));
}"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def index(browser, client, module_index_name):
    return shop.create(client, module_index_name, DOCUMENTS)


@pytest.fixture
def blank(browser):
    """A tab that fails its test on a script's error, a dialog, or a request that leaves this machine."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def page(blank, proxy, index):
    blank.goto(f"{proxy.url}/_cbir/?index={index}")
    titles(blank)
    return blank


def titles(page):
    """The results' titles, once the search that is under way has ended."""
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    return page.locator(".card h3").all_text_contents()


def families(page, count):
    return {title[-3] for title in titles(page)[:count]}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def search_by(page, title):
    page.get_by_role("searchbox").fill(f'"{title}"')
    press(page, f"Search by {title}")
    page.get_by_role("searchbox").fill("")


def upload(page, content):
    with page.expect_file_chooser() as chooser:
        press(page, "Choose a file")
    chooser.value.set_files({"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": content})
    expect(page.locator(".example")).to_have_count(1)


def shown_query(page):
    titles(page)
    return json.loads(page.locator("#curl").text_content().split("JSON")[1][1:])["query"]


def test_it_opens_on_pictures_and_pages_through_all_of_them(page):
    expect(page.get_by_role("status")).to_have_text(re.compile(r"24 of 33 · \d+ ms"))
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 192)
    press(page, "Show more")
    expect(page.locator(".card")).to_have_count(33)
    assert sorted(titles(page)) == sorted(document["title"] for document in DOCUMENTS.values())
    expect(page.locator("#more")).to_be_hidden()


def test_words_find_documents_or_say_that_none_matches(page):
    page.get_by_role("searchbox").fill("hat")
    assert sorted(titles(page)) == [f"hat {family}-0" for family in range(4)]
    page.get_by_role("searchbox").fill('zebra "(')
    assert titles(page) == []
    expect(page.get_by_role("alert")).to_contain_text("Nothing found")


@pytest.mark.parametrize("way", ["pick", "drop", "paste"])
def test_a_picture_finds_its_copy_with_a_similarity_for_each_descriptor(page, way):
    if way == "pick":
        upload(page, pictures.jpeg(2, 3))
    else:
        page.evaluate(SEND_FILE, [way, pictures.encoded(2, 3)])
    expect(page.locator(".card h3").first).to_have_text("shirt 2-3")
    assert families(page, 5) == {"2"}
    best = page.locator(".card").first
    assert float(best.locator(".similarity").text_content()) > 0.95
    assert {"ltp", "dct", "color"} <= set(best.locator("dt").all_text_contents())


def test_a_dragged_crop_searches_by_that_part(page, tmp_path):
    halves = pictures.picture(0, 1, (384, 144))
    halves.paste(pictures.picture(0, 1), (0, 0))
    halves.paste(pictures.picture(3, 1), (192, 0))
    halves.save(tmp_path / "halves.png")
    upload(page, (tmp_path / "halves.png").read_bytes())
    expect(page.locator("#frame img")).to_have_js_property("naturalWidth", 384)
    box = page.locator("#frame").bounding_box()
    for beyond, title, left in [(-9, "shirt 0-1", 0), (box["width"] + 9, "shirt 3-1", 0.5)]:
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 3)
        page.mouse.down()
        page.mouse.move(box["x"] + beyond, box["y"] + box["height"] + 9, steps=3)
        page.mouse.up()
        assert titles(page)[0] == title
        assert shown_query(page)["visual"]["like"][0]["crop"] == pytest.approx([left, 0, 0.5, 1], abs=0.04)
    press(page, "Undo crop")
    assert "crop" not in shown_query(page)["visual"]["like"][0]


def test_a_colour_is_an_example(page):
    page.get_by_label("Colour").fill(
        "#{:02x}{:02x}{:02x}".format(*pictures.picture(1).resize((1, 1)).tobytes())
    )
    assert families(page, 3) == {"1"}


def test_results_can_be_marked_and_the_marks_changed(page):
    search_by(page, "hat 1-0")
    assert families(page, 5) == {"1"}
    liked, disliked = titles(page)[:2]
    press(page, f"More like {liked}")
    assert liked not in titles(page)
    press(page, f"Less like {disliked}")
    visual = shown_query(page)["visual"]
    assert [example["_id"] for example in visual["like"]] == ["1-0", liked[-3:]]
    assert [example["_id"] for example in visual["unlike"]] == [disliked[-3:]]
    press(page, "Unlike")
    press(page, "Remove hat 1-0")
    assert [example["_id"] for example in shown_query(page)["visual"]["like"]] == [liked[-3:], disliked[-3:]]
    press(page, "Start again")
    assert "function_score" in shown_query(page)


def test_the_slider_moves_between_words_and_picture(page):
    expect(page.get_by_label("Balance")).to_be_disabled()
    search_by(page, "shirt 2-1")
    page.get_by_role("searchbox").fill("hat")
    assert titles(page)[0] == "hat 2-0"
    page.get_by_label("Balance").fill("5")
    assert {title.split()[0] for title in titles(page)[:4]} == {"hat"}
    page.get_by_label("Balance").fill("95")
    assert families(page, 5) == {"2"}
    assert shown_query(page)["hybrid"]["weights"] == [0.05, 0.95]


def test_a_documents_text_stays_text_on_the_page_and_in_the_copied_command(page):
    upload(page, pictures.jpeg(5))
    assert titles(page)[0] == MARKUP
    expect(page.locator(".facts").first).to_have_text(DOCUMENTS[ODD_ID]["sku"])
    expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 192)
    press(page, f"More like {MARKUP}")
    page.get_by_role("searchbox").fill("hat's $(exit) `exit` \\ JSON")
    shown = titles(page)
    press(page, "Copy as curl")
    expect(page.locator("#copy")).to_have_text("Copied")
    command = page.evaluate("navigator.clipboard.readText()")
    reply = json.loads(subprocess.run(["/bin/sh"], input=command, capture_output=True, text=True).stdout)
    assert [hit["_source"]["title"] for hit in reply["hits"]["hits"]] == shown


def test_it_works_by_keyboard_alone(page):
    def tab_to(selector):
        for _ in range(150):
            page.keyboard.press("Tab")
            if page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab_to("#words")
    page.keyboard.type("hat")
    first = titles(page)[0]
    tab_to(".picture")
    page.keyboard.press("Enter")
    expect(page.locator(".example .name")).to_have_text(first)
    expect(page.locator("#title")).to_be_focused()
    tab_to("#frame")
    for key in ("ArrowRight", "ArrowRight", "Shift+ArrowUp"):
        page.keyboard.press(key)
    assert shown_query(page)["hybrid"]["queries"][1]["visual"]["like"][0]["crop"] == [0.25, 0.2, 0.6, 0.55]
    tab_to(".remove")
    page.keyboard.press("Space")
    expect(page.locator("#pick")).to_be_focused()


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 320, "height": 640})
    search_by(page, "hat 1-0")
    page.locator("summary").click()
    titles(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    first, second = (page.locator(".card").nth(at).bounding_box() for at in (0, 1))
    assert first["y"] == second["y"]


def test_it_shows_that_it_is_loading_and_a_late_reply_never_wins(page):
    held = []
    page.route("**/_search", lambda route: held.append(route), times=1)
    with page.expect_request("**/_search"):
        page.get_by_role("searchbox").fill("shirt")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "true")
    page.get_by_role("searchbox").fill("hat")
    assert len(titles(page)) == 4
    held[0].continue_()
    page.wait_for_timeout(300)
    assert len(titles(page)) == 4


def test_errors_name_their_cause_and_can_be_retried(page):
    page.route("**/_search", lambda route: route.abort(), times=1)
    page.get_by_role("searchbox").fill("hat")
    expect(page.get_by_role("alert")).to_contain_text("The proxy did not answer")
    press(page, "Try again")
    assert len(titles(page)) == 4
    upload(page, b"%PDF-1.7")
    expect(page.get_by_role("alert")).to_contain_text("PDF")


def test_another_index_can_be_chosen_and_its_backfill_followed(blank, proxy, client, index, index_name):
    client.indices.create(index=f"{index_name}-plain")
    blank.goto(f"{proxy.url}/_cbir/?index={index_name}-plain")
    expect(blank.get_by_role("alert")).to_contain_text("No index is enabled")

    first = {"1": {"title": "first", "image": pictures.encoded()}}
    shop.create(client, index_name, first, mapping={"image": {"type": "keyword"}})
    client.index(index=index_name, id="2", body={"image": pictures.encoded(1)}, refresh=True)
    blank.goto(f"{proxy.url}/_cbir")
    blank.get_by_label("Index").select_option(index_name)
    expect(blank.locator("#progress")).to_contain_text("1 of 2 described")
    assert sorted(titles(blank)) == ["2", "first"]
    sync(client, index_name)
    expect(blank.locator("#progress")).to_be_hidden()


def test_the_browsers_login_reaches_the_engine(browser, engine_url, index):
    login = {"username": "ann", "password": "secret"}
    with (
        Relay(engine_url, users={"ann": "secret"}) as relay,
        serve(relay.url) as proxy,
        browser.new_context(http_credentials=login) as context,
    ):
        page = context.new_page()
        page.goto(f"{proxy.url}/_cbir/?index={index}")
        assert len(titles(page)) == 24
        expect(page.locator(".card img").first).to_have_js_property("naturalWidth", 192)
