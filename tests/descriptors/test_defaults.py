"""What every default descriptor promises."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cbir_plugin.describing import describe, describe_image
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DEFAULTS, DESCRIPTORS
from cbir_plugin.errors import PictureError, UsageError
from tests.support.pictures import jpeg, picture

each_default = pytest.mark.parametrize("descriptor", DEFAULTS, ids=DEFAULT_DESCRIPTORS)


def apart(descriptor, one, other):
    return descriptor.distance(one, other[None])[0] / descriptor.typical


def extract(descriptor, rgb):
    return descriptor.extract(Frame(rgb.copy()))


@each_default
def test_mirroring_changes_nothing(descriptor):
    rgb = Frame.of(picture(1)).rgb
    assert apart(descriptor, extract(descriptor, rgb), extract(descriptor, rgb[:, ::-1])) < 0.01


@each_default
def test_a_turned_section_is_that_of_the_turned_picture(descriptor):
    rgb = Frame.of(picture(2)).rgb
    section = extract(descriptor, rgb)
    for _ in range(4):
        rgb, section = np.rot90(rgb), descriptor.turn(section)
        assert apart(descriptor, section, extract(descriptor, rgb)) < 0.01
    assert np.array_equal(section, extract(descriptor, rgb))


@each_default
def test_size_and_quality_matter_less_than_content(descriptor):
    original, copy, other = (
        describe(data)[descriptor.name] for data in (jpeg(0), jpeg(0, 0, (1200, 900), 50), jpeg(1))
    )
    assert apart(descriptor, original, original) == 0
    assert apart(descriptor, original, copy) < apart(descriptor, original, other) / 10


@each_default
@given(st.integers(0, 2**32), st.sampled_from([(0, 256), (0, 1), (255, 256), (0, 2)]))
def test_any_bytes_give_finite_numbers(descriptor, seed, span):
    rng = np.random.default_rng(seed)
    rows = np.r_[
        rng.integers(*span, (2, descriptor.size)), rng.integers(0, 256, (2, descriptor.size))
    ].astype("u1")
    distances = descriptor.distance(rows[0], rows)
    assert np.isfinite(distances).all()
    assert distances.min() >= 0
    assert distances[0] == pytest.approx(0, abs=0.01)
    assert all(np.isfinite(block).all() for block in descriptor.features(rows))


@pytest.mark.parametrize("size", [(1, 1), (9, 4), (1, 2000), (3000, 2), (900, 900)])
def test_a_flat_picture_is_described_alike_at_any_size(size):
    flat, square = (describe_image(Image.new("RGB", shape, "teal")) for shape in (size, (208, 208)))
    assert all(apart(one, flat[one.name], square[one.name]) < 0.01 for one in DEFAULTS)


def test_the_defaults_are_always_there_and_repeatable():
    description = describe(jpeg(), descriptors=["edge_histogram"])
    assert description.names == (*DEFAULT_DESCRIPTORS, "edge_histogram")
    assert description == describe(jpeg(), descriptors=["edge_histogram", "ltp"]) != describe(jpeg())


def test_tags_are_distinct():
    assert len({descriptor.tag for descriptor in DESCRIPTORS.values()}) == len(DESCRIPTORS)


def test_bad_input_names_its_cause():
    with pytest.raises(UsageError, match=r"unknown descriptor 'colour'.*color"):
        describe(jpeg(), descriptors=["colour"])
    with pytest.raises(PictureError):
        describe(b"<html>")
