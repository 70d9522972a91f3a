"""The fixed scale: copies are near 1, and nothing else is."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from skimage import data

from benchmarks.copies import EDITS
from cbir_plugin.describing import describe, describe_image
from cbir_plugin.ranking.copy_score import COPY_SIMILARITY
from cbir_plugin.ranking.examples import ColorExample, similarity
from cbir_plugin.storage.description import Descriptions
from tests.support.pictures import picture

HEAVY = ("25% cropped, off centre", "Middle two thirds of the width", "15% brighter")
PHOTOS = {"astronaut": data.astronaut, "coffee": data.coffee, "gravel": data.gravel}


def photo(name):
    return Image.fromarray(PHOTOS[name]()).convert("RGB")


def between(one, other):
    return similarity(describe_image(one), [describe_image(other).pack()])[0]


@pytest.mark.parametrize("name", PHOTOS)
@pytest.mark.parametrize("edit", [edit for edit in EDITS if edit not in HEAVY])
def test_a_copy_is_near_1_in_both_directions(name, edit):
    original, copy = describe_image(photo(name)), describe(EDITS[edit](photo(name)))
    assert similarity(original, [copy.pack()])[0] >= COPY_SIMILARITY
    assert similarity(copy, [original.pack()])[0] >= COPY_SIMILARITY


@pytest.mark.parametrize("change", Image.Transpose)
def test_every_turn_and_flip_is_a_copy(change):
    assert between(photo("coffee"), photo("coffee").transpose(change)) > 0.98


def test_the_scale_orders_copies_kin_and_strangers():
    itself, kin, stranger = (between(picture(0, 0), picture(*other)) for other in [(0, 0), (0, 1), (1, 0)])
    assert itself == 1
    assert COPY_SIMILARITY > kin > 0.3 > stranger > 0


def test_another_patch_of_a_texture_is_no_copy():
    gravel = photo("gravel")
    assert 0.5 < between(gravel.crop((0, 0, 256, 256)), gravel.crop((256, 256, 512, 512))) < COPY_SIMILARITY


def test_another_page_of_text_is_no_copy():
    def page(seed):
        image, rng = Image.new("RGB", (400, 560), "white"), np.random.default_rng(seed)
        for top in range(40, 520, 14):
            ImageDraw.Draw(image).text((40, top), "".join(rng.choice(list("etaoin shrdlu"), 70)), "black")
        return image

    assert between(page(1), page(2)) < COPY_SIMILARITY


def test_a_recoloured_picture_is_no_copy():
    assert between(photo("coffee"), ImageOps.grayscale(photo("coffee")).convert("RGB")) < COPY_SIMILARITY


def test_flat_pictures_match_by_colour_alone():
    red, other_red, blue = (
        Image.new("RGB", size, c) for size, c in [((9, 9), "red"), ((80, 80), "red"), ((9, 9), "blue")]
    )
    assert between(red, other_red) == 1
    assert between(red, blue) < 0.5


def test_a_colour_scores_its_share_of_the_picture():
    quarter = Image.new("RGB", (208, 208), "yellow")
    quarter.paste("blue", (0, 0, 104, 104))
    blobs = [describe_image(image).pack() for image in (Image.new("RGB", (9, 9), "blue"), quarter)]
    found = ColorExample((0, 0, 255)).compare(Descriptions.unpack(blobs), {})
    assert found.similarity == pytest.approx([1, 0.5], abs=0.01)
