import base64
import html
import io
import json
from html.parser import HTMLParser

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageOps

from cbir_plugin.admin.enable import enable
from cbir_plugin.cli.main import main
from cbir_plugin.duplicates import contact_sheet
from cbir_plugin.duplicates.finding import find_duplicates
from cbir_plugin.errors import IndexStateError, UsageError
from cbir_plugin.ranking.copy_score import COPY_SIMILARITY
from cbir_plugin.storage.values import to_base64
from tests.support.pictures import encoded, jpeg, picture
from tests.support.shop import create

MAPPING = {"image": {"type": "keyword", "index": False, "doc_values": False}}


def inline(image, quality=90):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=quality)
    return base64.b64encode(file.getvalue()).decode()


def index_of(client, name, pictures, **options):
    return create(
        client, name, {key: {"image": value} for key, value in pictures.items()}, mapping=MAPPING, **options
    )


def ids(found):
    return [{member.key.id for member in group} for group in found.groups]


def test_copies_are_grouped_and_look_alikes_are_not(client, index_name):
    pictures = {f"{family}-{member}": encoded(family, member) for family in range(4) for member in range(8)}
    original = picture(1, 3)
    copies = {
        "small": inline(original.resize((128, 96))),
        "rough": inline(original, 30),
        "mirrored": inline(ImageOps.mirror(original)),
        "cropped": inline(original.crop((10, 7, 182, 137))),
    }
    index_of(client, index_name, pictures | copies | {"same": encoded(2, 0), "none": None}, shards=2)
    found = find_duplicates(client, index_name)

    assert ids(found) == [{"1-3", *copies}, {"2-0", "same"}]
    assert (found.documents, found.pictures, found.undescribed, found.stale) == (38, 37, 1, 0)
    scores = [member.similarity for member in found.groups[0]]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] == 1 > scores[-1] >= COPY_SIMILARITY
    assert ids(find_duplicates(client, index_name, threshold=1))[-1] == {"2-0", "same"}


def test_a_document_appears_once_in_a_group_and_names_its_picture(client, index_name):
    pictures = {
        "a": [encoded(0), encoded(1), encoded(1)],
        "b": ["missing", encoded(2), encoded(1)],
        "c": encoded(0),
        "repeats itself": [encoded(3), inline(picture(3), 50)],
    }
    found = find_duplicates(client, index_of(client, index_name, pictures))
    groups = [[(member.key.id, member.position) for member in group] for group in found.groups]
    assert groups == [[("a", 0), ("c", 0)], [("a", 1), ("b", 2)]]


def test_every_enabled_field_is_compared_unless_one_is_named(client, index_name):
    documents = {
        "a": {"image": encoded(0), "back": encoded(1)},
        "b": {"image": encoded(1), "back": encoded(2)},
    }
    create(
        client, index_name, documents, mapping=MAPPING | {"back": MAPPING["image"]}, fields=("image", "back")
    )
    [group] = find_duplicates(client, index_name).groups
    assert [(member.key.id, member.field) for member in group] == [("a", "back"), ("b", "image")]
    assert find_duplicates(client, index_name, field="image").groups == []
    with pytest.raises(IndexStateError, match=r"\[side\] is not enabled"):
        find_duplicates(client, index_name, field="side")


def test_an_alias_is_compared_across_its_indices_within_its_filter(client, index_name):
    first = index_of(client, f"{index_name}-1", {"a": encoded(0), "hidden": encoded(0), "b": encoded(1)})
    second = index_of(client, f"{index_name}-2", {"a": inline(picture(0), 50)}, routing=lambda _: "shop")
    client.indices.create(index=f"{index_name}-plain")
    visible = {"filter": {"ids": {"values": ["a", "b"]}}}
    client.indices.put_alias(index=f"{index_name}-*", name=index_name, body=visible)
    [group] = find_duplicates(client, index_name).to_json()["groups"]
    members = {(each["_index"], each["_id"], each.get("_routing")) for each in group["members"]}
    assert members == {(first, "a", None), (second, "a", "shop")}


def test_changed_and_corrupt_documents_are_never_called_copies(client, index_name):
    index_of(client, index_name, dict.fromkeys(["a", "b", "changed", "corrupt"], encoded(0)))
    client.update(index=index_name, id="changed", body={"doc": {"image": encoded(1)}})
    damage = {"_cbir": {"image": {"blob": to_base64([b"junk"])}}}
    client.update(index=index_name, id="corrupt", body={"doc": damage}, refresh=True)
    found = find_duplicates(client, index_name)
    assert (ids(found), found.stale, found.undescribed) == ([{"a", "b"}], 1, 1)


def test_a_placeholder_on_many_documents_is_one_group(client, index_name):
    placeholder = inline(Image.new("RGB", (8, 8), "grey"))
    index_of(client, index_name, dict.fromkeys(map(str, range(520)), placeholder))
    assert [len(group) for group in find_duplicates(client, index_name).groups] == [520]


def test_an_empty_index_has_no_groups(client, index_name):
    assert find_duplicates(client, index_of(client, index_name, {})).to_json()["groups"] == []


@pytest.mark.parametrize("threshold", [0, 90, np.nan])
def test_a_threshold_off_the_scale_is_refused(client, index_name, threshold):
    with pytest.raises(UsageError, match="threshold"):
        find_duplicates(client, index_name, threshold=threshold)


class Sheet(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], file.read_text(encoding="utf-8")
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]


HOSTILE = '"><script>alert(1)</script><iframe src=x>\x1b[2J'


@pytest.fixture
def run(client, index_name, engine_url, tmp_path):
    """Runs the command on three copies in a folder, one with markup in its id and title."""
    (tmp_path / "a.jpg").write_bytes(jpeg(size=(640, 480)))
    documents = {name: {"image": "a.jpg", "title": f"Café {name}"} for name in ("a", "b", HOSTILE)}
    create(client, index_name, documents, mapping=MAPPING, fields=())
    enable(client, index_name, "image", base=str(tmp_path))
    return lambda *flags: CliRunner().invoke(
        main, ["duplicates", index_name, "--url", engine_url, *map(str, flags)]
    )


def test_the_command_prints_json_and_a_sheet_in_which_text_stays_text(run, index_name, tmp_path):
    result = run("--json", "--html", tmp_path / "sheet.html", "--allow", tmp_path)
    [group] = json.loads(result.stdout)["groups"]
    members = [(each["_index"], each["_id"], each["similarity"]) for each in group["members"]]
    assert members == [(index_name, name, 1) for name in (HOSTILE, "a", "b")]

    sheet = Sheet(tmp_path / "sheet.html")
    assert not sheet.tags & {"script", "iframe", "link"}
    assert f"Café {html.escape(HOSTILE)}" in sheet.text
    files = [base64.b64decode(source.removeprefix("data:image/jpeg;base64,")) for source in sheet.sources]
    assert [Image.open(io.BytesIO(data)).size for data in files] == [(240, 180)] * 3


def test_a_sheet_reads_only_allowed_places_and_says_what_it_lacks(run, tmp_path, monkeypatch):
    monkeypatch.setattr(contact_sheet, "MOST_IN_A_SECTION", 2)
    result = run("--html", tmp_path / "sheet.html")
    assert "Group 1: 3 documents" in result.stdout
    assert "\x1b" not in result.stdout
    assert "2 not_allowed" in result.stderr
    sheet = Sheet(tmp_path / "sheet.html")
    assert sheet.sources == []
    assert "1 more are not shown" in sheet.text
    assert run("--html", tmp_path / "no" / "sheet.html").exit_code == 2
