import os
import sys

import pytest

from cbir_plugin.errors import NotFoundError
from cbir_plugin.importing.folder import list_pictures, title_of
from tests.support.pictures import jpeg


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_pictures_are_known_by_name_or_by_content_and_hidden_ones_are_left_out(tmp_path):
    pictures = {"B.JPG": jpeg(), "a/b/é 50%.png": jpeg(), "a/no-extension": jpeg(), "empty.jpg": b""}
    hidden = dict.fromkeys([".hidden.jpg", "a/._B.JPG", ".git/x.jpg", "__MACOSX/a/x.jpg"], jpeg())
    write(tmp_path, pictures | hidden | {"notes.txt": b"text", "a/Thumbs.db": b"\xd0\xcf"})
    listing = list_pictures(tmp_path)
    assert (listing.pictures, listing.other_files, listing.skipped) == (sorted(pictures), 2, {})


def test_links_are_followed_but_no_folder_is_listed_twice(tmp_path):
    write(tmp_path, {"tree/z/real/1.jpg": jpeg(), "elsewhere/2.jpg": jpeg()})
    tree = tmp_path / "tree"
    (tree / "a-shortcut").symlink_to("z/real")
    (tree / "z/loop").symlink_to(tree)
    (tree / "more").symlink_to(tmp_path / "elsewhere")
    assert list_pictures(tree).pictures == ["more/2.jpg", "z/real/1.jpg"]


def test_what_cannot_be_a_document_is_listed_with_its_cause(tmp_path):
    deep = "/".join(["é" * 100] * 3) + ".jpg"
    write(tmp_path, {"fine.jpg": jpeg(), deep: jpeg()})
    (tmp_path / "broken.jpg").symlink_to("absent.jpg")
    (tmp_path / "itself.jpg").symlink_to("itself.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    os.mkfifo(tmp_path / "pipe")
    listing = list_pictures(tmp_path)
    assert listing.pictures == ["fine.jpg"]
    assert sorted(listing.skipped) == ["broken.jpg", "itself.jpg", "pipe.jpg", deep]
    assert "512 bytes" in listing.skipped[deep]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8_is_skipped(tmp_path):
    write(tmp_path, {os.fsdecode(b"caf\xe9.jpg"): jpeg()})
    assert list_pictures(tmp_path).skipped == {"caf\\xe9.jpg": "its name is not UTF-8"}


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(NotFoundError, match="absent is not a folder"):
        list_pictures(tmp_path / "absent")


def test_a_title_is_the_words_of_the_name():
    assert title_of("shoes/red__ankle-boot v1.2.jpg") == "red ankle boot v1.2"
