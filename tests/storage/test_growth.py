"""The stored format has room for later releases, and keeps version 1 wherever that is enough."""

from dataclasses import replace

import numpy as np
import pytest

from cbir_plugin.describing import describe, describe_images
from cbir_plugin.descriptors.table import DESCRIPTORS
from cbir_plugin.errors import CorruptDataError, LaterReleaseError
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.sketch.projection import Input
from cbir_plugin.storage import description
from cbir_plugin.storage.configuration import Configuration, content_id
from cbir_plugin.storage.description import Description, Descriptions
from cbir_plugin.storage.values import StoredPicture, pack_pictures, unpack_pictures
from tests.support.pictures import jpeg, picture

PLAIN = Configuration(None, ("ltp",), ("a",))


def test_a_member_that_this_release_does_not_know_is_read_and_kept():
    stored = PLAIN.to_json() | {"version": 2, "later": {"a": [1]}}
    read = Configuration.from_json(stored, content_id(stored))
    assert (read.to_json(), read.id) == (stored, content_id(stored))
    assert replace(read, donor="old").to_json()["later"] == {"a": [1]}
    assert replace(read, additions={}).to_json() == PLAIN.to_json() | {"version": 1}


def test_a_later_version_is_told_from_damage():
    later = PLAIN.to_json() | {"version": 3}
    with pytest.raises(LaterReleaseError, match="upgrade"):
        Configuration.from_json(later, content_id(later))
    with pytest.raises(CorruptDataError):
        Configuration.from_json(later, PLAIN.id)
    with pytest.raises(LaterReleaseError, match="upgrade"):
        SketchModel.from_json(SketchModel.builtin().to_json() | {"format": 3})


def test_sections_may_vary_in_length_and_outgrow_16_bits(monkeypatch):
    points = replace(DESCRIPTORS["edge_histogram"], name="points", tag=250, varies=True)
    monkeypatch.setitem(DESCRIPTORS, "points", points)
    monkeypatch.setitem(description._BY_TAG, 250, points)
    sections = describe(jpeg()).sections
    made = [Description({**sections, "points": b"\7" * size}) for size in (3, 70_000)]
    blobs = [each.pack() for each in made]
    assert ([blob[0] for blob in blobs], list(map(Description.unpack, blobs))) == ([1, 2], made)
    assert Descriptions.unpack(blobs, ["points"]).sections["points"].sum(axis=1).tolist() == [21, 490_000]
    pictures = [StoredPicture(at, 9, blob) for at, blob in enumerate(blobs)]
    assert unpack_pictures(pack_pictures(pictures)) == pictures


def test_a_model_names_its_inputs():
    blobs = [describe(jpeg(family, member)).pack() for family in range(8) for member in range(14)]
    fitted = SketchModel.fit(blobs, len(blobs), inputs=(Input("edges", 16, 1), Input("layout", 8, 2)))
    model = SketchModel.from_json(fitted.to_json())
    assert (model.to_json()["format"], model.descriptors, model.id) == (2, ("edges", "layout"), fitted.id)
    assert np.array_equal(model.encode(blobs)[0], fitted.encode(blobs)[0])
    assert SketchModel.fit(blobs, len(blobs)).to_json()["format"] == 1


def test_codes_of_a_sketch_wider_than_a_code_follow_its_angle():
    one, noise = np.random.default_rng(0).normal(size=(2, 700)).astype(np.float32)
    codes = SketchModel.builtin().codes(np.array([one, one + noise, noise]))
    assert (np.bitwise_count(codes[0] ^ codes[1:]).sum(axis=1) / 512).tolist() == pytest.approx(
        [0.25, 0.5], abs=0.06
    )


def test_a_batch_is_described_as_its_pictures_are_one_by_one():
    images = [picture(family) for family in range(3)]
    assert describe_images(images, ["edge_histogram"]) == [
        describe_images([each], ["edge_histogram"])[0] for each in images
    ]
