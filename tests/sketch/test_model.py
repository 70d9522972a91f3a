"""Fitting, storing and using the sketch model."""

import json

import numpy as np
import pytest
from PIL import Image

from cbir_plugin.describing import describe_image
from cbir_plugin.errors import CorruptDataError
from cbir_plugin.sketch.fit_builtin import crops
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.description import Descriptions
from cbir_plugin.storage.values import CODE_BYTES
from tests.support.pictures import picture

FAMILIES, MEMBERS = 12, 10


@pytest.fixture(scope="module")
def blobs():
    return [describe_image(picture(*pair)).pack() for pair in np.ndindex(FAMILIES, MEMBERS)]


@pytest.fixture(scope="module")
def model(blobs):
    return SketchModel.fit(blobs, len(blobs))


def hamming(codes):
    return np.bitwise_count(codes[:, None] ^ codes).sum(axis=2)


def test_the_order_of_the_sample_and_corrupt_blobs_in_it_do_not_matter(blobs, model):
    assert SketchModel.fit([b"junk", *blobs[::-1]], len(blobs)).id == model.id != SketchModel.builtin().id


def test_a_stored_model_acts_as_before(blobs, model):
    stored = SketchModel.from_json(json.loads(json.dumps(model.to_json(), sort_keys=True)))
    assert (stored.id, stored.population) == (model.id, len(blobs))
    for before, after in zip(model.encode(blobs), stored.encode(blobs), strict=True):
        assert np.array_equal(before, after)


@pytest.mark.parametrize(
    "damage",
    [
        lambda stored: stored.update(format=2),
        lambda stored: stored.update(population=float("inf")),
        lambda stored: stored.update(arrays=[]),
        lambda stored: stored["arrays"].pop("joint"),
        lambda stored: stored["arrays"].pop("centres"),
        lambda stored: stored["arrays"]["mean0"].update(data="AAAA"),
        lambda stored: stored["arrays"].update(mean0=stored["arrays"]["mean1"]),
    ],
)
def test_a_damaged_model_is_refused(model, damage):
    stored = model.to_json()
    damage(stored)
    with pytest.raises(CorruptDataError, match="reindex --retrain"):
        SketchModel.from_json(stored)


def test_hamming_distance_measures_the_angle(blobs, model):
    sketches = model.project(Descriptions.unpack(blobs).sections)
    angles = np.arccos((sketches @ sketches.T).clip(-1, 1))
    assert np.abs(hamming(model.encode(blobs)[0]) / (8 * CODE_BYTES) - angles / np.pi).mean() < 0.02


def test_cell_shares_are_those_of_the_sample(blobs, model):
    cells = model.encode(blobs)[1]
    assert len(model.cell_shares) > FAMILIES
    assert model.cell_shares == pytest.approx(np.bincount(cells) / len(blobs))


@pytest.mark.parametrize("count", [0, 1, 5, 30, FAMILIES * MEMBERS])
def test_a_sample_of_any_size_gives_a_model_that_serves_all_pictures(blobs, count):
    fitted = SketchModel.fit(blobs[:count], count)
    codes, cells = fitted.encode(blobs)
    nearest = np.argsort(hamming(codes), axis=1)[:, 1]
    assert np.mean(nearest // MEMBERS == np.arange(len(blobs)) // MEMBERS) > 0.9
    assert cells.max() < len(fitted.cell_shares)
    assert fitted.cell_shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("greys", [[200] * 150, range(150)], ids=["one placeholder", "flat greys"])
def test_a_degenerate_sample_still_tells_pictures_apart(blobs, greys):
    flat = [describe_image(Image.new("RGB", (8, 8), (grey,) * 3)).pack() for grey in greys]
    fitted = SketchModel.fit(flat, len(flat))
    assert np.isfinite(fitted.project(Descriptions.unpack(flat + blobs).sections)).all()
    assert len(np.unique(fitted.encode(blobs[::MEMBERS])[0], axis=0)) == FAMILIES


def test_nothing_encodes_to_nothing(model):
    codes, cells = model.encode([])
    assert (codes.shape, cells.shape) == ((0, CODE_BYTES), (0,))


def test_the_builtin_model_was_fitted_to_todays_descriptors():
    sections = Descriptions.unpack([describe_image(crop).pack() for crop in crops(92)]).sections
    assert np.linalg.norm(SketchModel.builtin().project(sections).mean(axis=0)) < 0.2
