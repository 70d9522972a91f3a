"""The optional descriptors: MPEG-7's three, against their definitions, and the block mixture."""

import colorsys

import numpy as np
import pytest
from PIL import Image

from cbir_plugin.descriptors import block_mixture, color_structure
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from tests.support.pictures import picture

OPTIONAL = [descriptor for name, descriptor in DESCRIPTORS.items() if name not in DEFAULT_DESCRIPTORS]
each_optional = pytest.mark.parametrize("descriptor", OPTIONAL, ids=lambda descriptor: descriptor.name)
each_without_a_network = pytest.mark.parametrize(
    "descriptor", [each for each in OPTIONAL if each.name != "neural"], ids=lambda descriptor: descriptor.name
)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)


@each_without_a_network
def test_odd_pictures_get_a_section_at_no_distance_from_itself(descriptor):
    flat = [Image.new("RGB", (40, 30), color) for color in ("black", "white", "blue")]
    images = [*flat, *(Image.fromarray(noise(*shape)) for shape in ((1, 1), (4, 9), (1, 2000), (2000, 1)))]
    sections = np.array([descriptor.extract(Frame.of(image)) for image in images])
    assert (sections.shape, sections.dtype) == ((len(images), descriptor.size), np.uint8)
    for at, section in enumerate(sections):
        assert descriptor.distance(section, sections)[at] == 0


@each_optional
def test_any_bytes_give_finite_distances(descriptor):
    sections = np.random.default_rng(0).integers(0, 256, (30, descriptor.size), dtype=np.uint8)
    sections[0], sections[1] = 0, 255
    for section in sections:
        distances = descriptor.distance(section, sections)
        assert distances.dtype == np.float32
        assert np.isfinite(distances).all() and (distances >= 0).all()
    assert descriptor.distance(sections[0], sections[:0]).shape == (0,)


@each_without_a_network
def test_a_smaller_copy_is_nearest_to_its_original(descriptor):
    sections = np.array([descriptor.extract(Frame.of(picture(f, m))) for f in range(4) for m in range(2)])
    copy = descriptor.extract(Frame.of(picture(2, 1, size=(160, 120))))
    assert descriptor.distance(copy, sections).argmin() == 5


@pytest.mark.parametrize(
    ("quarters", "kind"),
    [
        ([[0, 90], [0, 90]], 0),
        ([[0, 0], [90, 90]], 1),
        ([[0, 45], [45, 90]], 2),
        ([[45, 0], [90, 45]], 3),
        ([[0, 90], [90, 0]], 4),
    ],
)
def test_an_edge_is_counted_by_its_kind_in_its_part_of_the_grid(quarters, kind):
    grey = np.zeros((192, 240), np.uint8)  # Blocks of 6 pixels, and parts of 48 by 60.
    grey[48:96, 120:180] = np.tile(np.kron(quarters, np.ones((3, 3))), (8, 10))
    expected = np.zeros((4, 4, 5))
    expected[1, 2, kind] = 7
    assert (
        DESCRIPTORS["edge_histogram"].extract(Frame(np.dstack([grey] * 3))).tolist()
        == expected.ravel().tolist()
    )


def test_the_edge_distance_adds_local_semi_global_and_global_differences():
    changed = np.zeros((1, 80), np.uint8)
    changed[0, 0] = 7
    # A corner part is in one row, one column and one square, and the global bin counts five times.
    expected = (0.530128 - 0.010867) * (1 + 3 / 4 + 5 / 16)
    assert DESCRIPTORS["edge_histogram"].distance(np.zeros(80, np.uint8), changed) == pytest.approx(
        [expected]
    )


def test_scalable_color_stores_compressed_shares_of_hsv_cells():
    colors = [(200, 30, 20)] * 70 + [(20, 100, 90)] * 25 + [(243, 230, 250)] * 5
    expected = np.zeros((4, 4, 16))
    for color in set(colors):
        hue, saturation, value = colorsys.rgb_to_hsv(*(part / 255 for part in color))
        level = round(15 * min(colors.count(color) / 40, 1) ** 0.4)
        expected[int(4 * value), int(4 * saturation), int(16 * hue)] = level
    section = DESCRIPTORS["scalable_color"].extract(Frame(np.array(colors, np.uint8).reshape(10, 10, 3)))
    assert section.tolist() == expected.ravel().tolist()


def test_by_haar_coefficients_a_neighbouring_hue_is_nearer_than_the_opposite_one():
    sections = np.eye(256, dtype=np.uint8)
    # One bin touches the total and a difference at each of 8 levels; sister bins differ in the first alone.
    assert DESCRIPTORS["scalable_color"].distance(sections[0], sections[[1, 8]]).tolist() == [2, 16]
    assert DESCRIPTORS["scalable_color"].distance(0 * sections[0], sections[[77]]).tolist() == [9]


def test_color_structure_counts_the_windows_that_hold_each_color():
    rgb = np.repeat(noise(20, 11), 3, axis=1)
    colors = color_structure._colors(rgb)
    windows = [colors[y : y + 8, x : x + 8] for y in range(13) for x in range(26)]
    shares = np.array([np.mean([color in window for window in windows]) for color in range(256)])
    codes = np.interp(shares, (0, 0.037, 0.08, 0.195, 0.32, 1), (1, 26, 46, 81, 116, 255))
    assert (
        DESCRIPTORS["color_structure"].extract(Frame(rgb)).tolist()
        == (codes.astype(int) * (shares > 0)).tolist()
    )


def test_hmmd_cells_cover_the_cube_in_the_standards_five_ranges():
    rgb = np.stack(np.meshgrid(*[np.arange(0, 256, 3, dtype=np.uint8)] * 3), axis=-1).reshape(86, -1, 3)
    colors = color_structure._colors(rgb)
    assert np.unique(colors).tolist() == list(range(256))
    ranges = np.digitize(np.ptp(rgb, axis=2), [6, 20, 60, 110])
    assert (np.digitize(colors, [32, 64, 128, 192]) == ranges).all()


def test_the_block_mixture_keeps_the_colors_and_areas_of_flat_regions():
    rgb = np.full((160, 256, 3), 40, np.uint8)
    rgb[:, :64] = 200
    weights, means, _ = block_mixture._unpack(DESCRIPTORS["block_mixture"].extract(Frame(rgb)))
    light = means[..., 0] > 0
    assert weights[light].sum() == pytest.approx(0.25, abs=0.01)
    assert np.average(means[light][:, 0], weights=weights[light]) == pytest.approx(8 * (200 - 128), rel=0.02)


def test_the_block_mixture_tells_apart_pictures_with_the_same_histogram():
    def section(period, shift):
        columns = np.where((np.arange(256) + shift) // period % 2, 200, 60).astype(np.uint8)
        return DESCRIPTORS["block_mixture"].extract(Frame(np.tile(columns[:, None], (160, 1, 3))))

    same, other = DESCRIPTORS["block_mixture"].distance(
        section(4, 0), np.array([section(4, 8), section(32, 0)])
    )
    assert same == 0 and other > 1
