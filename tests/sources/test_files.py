import os
import unicodedata

import pytest

from cbir_plugin.errors import Cause, PictureError, TransientPictureError
from cbir_plugin.settings import Settings
from cbir_plugin.sources.policy import Policy
from cbir_plugin.sources.reader import Reader
from tests.support.pictures import encoded, jpeg


@pytest.fixture
def folder(tmp_path):
    for name, data in (("pictures", b"open"), ("pictures-private", b"secret")):
        (tmp_path / name / "sub").mkdir(parents=True)
        (tmp_path / name / "sub" / "a.jpg").write_bytes(data)
    return tmp_path / "pictures"


def read(folder, reference, **settings):
    try:
        with Reader([str(folder)], Settings(**settings)).open(reference, base=str(folder)) as data:
            return data
    except PictureError as error:
        assert not isinstance(error, TransientPictureError)
        return error.cause


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("a b.jpg", " a b.jpg\r\n"),
        ("a b.jpg", "a%20b.jpg"),
        ("a%20b.jpg", "a%20b.jpg"),
        ("100% #1?.jpg", "100% #1?.jpg"),
        ("b.jpg", "b.jpg?v=3"),
        ("写真.jpg", "./写真.jpg"),
        (unicodedata.normalize("NFD", "café.jpg"), unicodedata.normalize("NFC", "café.jpg")),
        ("sub/b.jpg", "sub\\b.jpg"),
        ("sub/b.jpg", "/sub/b.jpg"),
        ("b.jpg", "{folder}/sub/../b.jpg"),
        ("a b.jpg", "file://{folder}/a%20b.jpg"),
    ],
)
def test_paths_are_read_as_people_write_them(folder, name, reference):
    (folder / name).write_bytes(b"this one")
    assert read(folder, reference.format(folder=folder)) == b"this one"


def test_the_literal_name_wins(folder):
    (folder / "a b.jpg").write_bytes(b"space")
    (folder / "a%20b.jpg").write_bytes(b"literal")
    assert read(folder, "a%20b.jpg") == b"literal"


@pytest.mark.parametrize("name", ["a.jpg", "missing.jpg"])
@pytest.mark.parametrize(
    "way", ["../pictures-private/sub", "{folder}-private/sub", "file://{folder}-private/sub", "link/sub"]
)
def test_what_is_outside_is_refused_whether_or_not_it_exists(folder, way, name):
    (folder / "link").symlink_to(f"{folder}-private")
    assert read(folder, f"{way.format(folder=folder)}/{name}") is Cause.NOT_ALLOWED


def test_an_escaped_parent_step_leads_nowhere(folder):
    assert read(folder, "%2e%2e/pictures-private/sub/a.jpg") is Cause.NOT_FOUND


def test_links_within_and_to_an_allowed_folder_work(folder):
    (folder / "b.jpg").symlink_to("sub/a.jpg")
    (folder.parent / "current").symlink_to(folder)
    assert read(folder.parent / "current", "b.jpg") == b"open"


def test_a_link_made_after_the_check_is_not_followed(folder, monkeypatch):
    admit = Policy.admit_path

    def admit_then_swap(policy, path):
        real = admit(policy, path)
        if real:
            (folder / "sub").rename(folder / "old")
            (folder / "sub").symlink_to(f"{folder}-private/sub")
        return real

    monkeypatch.setattr(Policy, "admit_path", admit_then_swap)
    assert read(folder, "sub/a.jpg") is Cause.NOT_ALLOWED


def test_only_regular_files_are_read(folder):
    os.mkfifo(folder / "pipe.jpg")
    (folder / "loop.jpg").symlink_to("loop.jpg")
    assert [read(folder, name) for name in ("pipe.jpg", "sub", "loop.jpg")] == [Cause.NOT_A_PICTURE] * 3
    missing = ("no.jpg", "sub/a.jpg/b", "long." * 99)
    assert {read(folder, name) for name in missing} == {Cause.NOT_FOUND}


def test_a_file_that_is_too_large_or_large_and_no_picture_is_not_read(folder):
    with (folder / "film.jpg").open("wb") as file:
        file.truncate(900 << 20)
    assert read(folder, "film.jpg") is Cause.NOT_A_PICTURE
    assert read(folder, "sub/a.jpg", max_picture_bytes=3) is Cause.TOO_MANY_BYTES
    assert read(folder, encoded(), max_picture_bytes=3) is Cause.TOO_MANY_BYTES


def test_the_default_allows_no_folder_and_inline_pictures_need_no_permission(folder):
    reader = Reader(Settings().allow, Settings())
    with pytest.raises(PictureError, match="--allow"), reader.open(f"{folder}/sub/a.jpg"):
        pass
    with reader.open(encoded()) as data:
        assert data == jpeg()


def test_a_base_must_be_an_allowed_folder(folder):
    reader = Reader([str(folder)], Settings())
    reader.check_base(f"{folder}/sub")
    for rest, cause in (
        ("-private", Cause.NOT_ALLOWED),
        ("/no", Cause.UNREACHABLE),
        ("/sub/a.jpg", Cause.UNREACHABLE),
    ):
        with pytest.raises(PictureError) as caught:
            reader.check_base(f"{folder}{rest}")
        assert caught.value.cause is cause
