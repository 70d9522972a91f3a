"""The routes behind the page."""

import io

import numpy as np
import pytest
from PIL import Image

from cbir_plugin.admin.enable import enable
from cbir_plugin.proxy.app import create_app
from cbir_plugin.settings import Settings
from tests.support import pictures
from tests.support.relay import Relay


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    pictures.write_folder(folder / "allowed", families=3, members=1)
    (folder / "allowed" / "large.jpg").write_bytes(pictures.jpeg(size=(1600, 1200)))
    (folder / "secret.jpg").write_bytes(pictures.jpeg(5))
    return folder


@pytest.fixture(scope="module")
def index(client, module_index_name, folder):
    client.indices.create(index=module_index_name, body={"settings": {"number_of_shards": 2}})
    documents = {
        "a/b?c": [{"url": "family0/0.jpg"}],
        "several": [{"note": "no picture"}, {"url": "family1/0.jpg"}, {"url": pictures.encoded(2)}],
        "large": [{"url": "large.jpg"}],
        "outside": [{"url": "../secret.jpg"}],
        "none": [],
    }
    for name, photos in documents.items():
        body = {"photos": photos, "path": "family0/0.jpg", "public": name != "several"}
        client.index(index=module_index_name, id=name, body=body, routing="r", refresh=True)
    enable(client, module_index_name, "photos.url", base=str(folder / "allowed"))
    view = {"filter": {"term": {"public": True}}}
    client.indices.put_alias(index=module_index_name, name=f"{module_index_name}-public", body=view)
    return module_index_name


@pytest.fixture(scope="module")
def web(engine_url, folder):
    return create_app(Settings(url=engine_url, allow=(str(folder / "allowed"),))).test_client()


def thumbnail(web, index, doc_id, **more):
    return web.get("/_cbir/thumbnail", query_string={"index": index, "id": doc_id, **more})


def family_of(reply):
    shown = np.asarray(Image.open(io.BytesIO(reply.data)).resize((192, 144)), float)
    return min(range(6), key=lambda family: np.abs(shown - np.asarray(pictures.picture(family))).mean())


def test_the_page_may_load_nothing_from_elsewhere_and_run_no_inline_code(web):
    with web.get("/_cbir/") as reply:
        policy = dict(rule.split(" ", 1) for rule in reply.headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    assert web.get("/_cbir").headers["Location"] == "_cbir/"


@pytest.mark.parametrize("name", ["../page.py", "..%2Fpage.py", "%2e%2e/page.py", "absent.js"])
def test_only_the_pages_own_files_are_served(web, name):
    assert web.get(f"/_cbir/static/{name}").status_code == 404


def test_enabled_indices_are_listed_and_an_alias_keeps_its_name(web, index):
    assert {"index": index, "field": "photos.url"} in web.get("/_cbir/indices").json["indices"]
    listed = web.get(f"/_cbir/indices?index={index}-public").json["indices"]
    assert listed == [{"index": f"{index}-public", "field": "photos.url"}]


def test_a_thumbnail_is_the_documents_own_picture(web, index):
    assert family_of(thumbnail(web, index, "a/b?c", routing="r")) == 0
    assert family_of(thumbnail(web, index, "several")) == 1
    assert family_of(thumbnail(web, index, "several", picture=2, field="photos.url")) == 2
    large = thumbnail(web, index, "large")
    assert Image.open(io.BytesIO(large.data)).size == (480, 360)
    assert large.headers["Cache-Control"].startswith("private")


@pytest.mark.parametrize(
    ("doc_id", "more", "status"),
    [
        ("absent", {}, 404),
        ("none", {}, 404),
        ("several", {"picture": 0}, 404),
        ("several", {"picture": "-1"}, 404),
        ("several", {"field": "path"}, 404),
        ("family0/0.jpg", {}, 404),
        ("", {"path": "family0/0.jpg", "url": "family0/0.jpg"}, 400),
        ("outside", {}, 400),
    ],
)
def test_nothing_but_an_allowed_picture_of_an_enabled_field_is_shown(web, index, doc_id, more, status):
    reply = thumbnail(web, index, doc_id, **more)
    assert (reply.status_code, reply.json["status"], reply.headers["Cache-Control"]) == (
        status,
        status,
        "no-store",
    )


def test_an_alias_hides_the_pictures_of_the_documents_that_it_hides(web, index):
    assert thumbnail(web, f"{index}-public", "large").status_code == 200
    assert thumbnail(web, f"{index}-public", "several").status_code == 404


@pytest.mark.parametrize("route", ["indices", "progress", "thumbnail"])
def test_every_route_uses_the_callers_credentials_and_never_the_proxys(engine_url, index, folder, route):
    with Relay(engine_url, users={"ann": "secret", "proxy": "own"}) as relay:
        web = create_app(Settings(url=relay.url, username="proxy", password="own", allow=(str(folder),)))
        address = f"/_cbir/{route}?index={index}&id=large"
        assert web.test_client().get(address, auth=("ann", "secret")).status_code == 200
        assert {request.user for request in relay.requests} == {"ann"}
        refusal = web.test_client().get(address)
    assert refusal.status_code == 401
    assert refusal.headers["WWW-Authenticate"].startswith("Basic")


def test_progress_counts_the_pictures_not_yet_looked_at(web, client, index):
    assert web.get(f"/_cbir/progress?index={index}").json == {"documents": 4, "pending": 0}
    client.index(index=index, id="new", body={"photos": {"url": "family0/0.jpg"}}, refresh=True)
    assert web.get(f"/_cbir/progress?index={index}").json == {"documents": 5, "pending": 1}
