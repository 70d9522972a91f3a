"""Each compiled loop of the default descriptors, against an independent reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import fft, linalg, ndimage, stats

from cbir_plugin.descriptors.color import mixtures
from cbir_plugin.descriptors.dct import ZIGZAG, block_dct
from cbir_plugin.descriptors.filters import halve, pool, responses
from cbir_plugin.descriptors.frame import WORKING_AREA, Frame
from cbir_plugin.descriptors.histograms import pack_histograms, roots, symmetric_kl
from cbir_plugin.descriptors.ltp import ltp_histogram
from cbir_plugin.descriptors.table import DESCRIPTORS
from tests.support.pictures import picture

# He 2010: Table 4.2 without its first row, which is a misprint, and Table 4.3.
BLOCK = """
    67 89 23 11 27 45 22 1
    22 38 10 28 38 87 11 12
    33 88 29 109 129 11 38 19
    3 78 11 28 27 188 17 27
    99 23 33 78 12 11 23 11
    53 44 123 54 33 231 223 11
    14 64 33 53 113 34 66 33
    213 11 34 64 22 66 64 22"""
COEFFICIENTS = """
    416.75 23.343 -35.113 118.1 -50.25 31.696 -1.1504 -44.035
    -88.654 19.516 -28.426 -29.453 0.25311 -99.395 -25.259 -37.814
    -20.404 51.271 55.582 16.167 49.468 8.761 -8.6339 41.63
    20.689 -36.748 12.808 -1.1505 -101.71 41.845 14.124 19.465
    -54.25 75.377 80.583 25.299 43.75 18.273 52.13 -42.244
    9.8952 -35.832 -42.138 -12.549 -37.161 -92.806 -42.42 -5.6387
    101 5.7832 6.8661 21.962 -39.974 69.613 -5.5824 22.284
    -53.048 87.291 -6.7583 -80.214 141.15 -12.586 -90.133 56.94"""


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9))), st.integers(2, 256), st.integers(1, 8)
)
def test_ltp_follows_the_thesis(grey, levels, neighbours):
    ring = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)][:neighbours]
    groups, expected = grey.astype(int) * levels // 256, np.zeros(3**neighbours)
    for y, x in itertools.product(range(1, grey.shape[0] - 1), range(1, grey.shape[1] - 1)):
        signs = [np.sign(groups[y + down, x + across] - groups[y, x]) for down, across in ring]
        expected[sum((sign + 1) * 3**i for i, sign in enumerate(signs))] += 1
    assert np.array_equal(ltp_histogram(grey, levels, neighbours), expected)


def test_the_dct_gives_the_thesis_table():
    block = np.array(BLOCK.split(), np.uint8).reshape(1, 8, 8)
    assert block_dct(block).ravel() == pytest.approx(np.array(COEFFICIENTS.split(), float), abs=0.01)


def test_the_dct_of_each_whole_block_is_scipys():
    planes = noise(2, 27, 42)
    expected = fft.dctn(planes[:, :24, :40].reshape(2, 3, 8, 5, 8), axes=(2, 4), norm="ortho")
    assert block_dct(planes, 4) == pytest.approx(expected.transpose(0, 2, 4, 1, 3)[:, :4, :4], abs=0.01)


def test_the_zigzag_starts_as_table_4_1_does():
    assert ZIGZAG[:7].tolist() == [[0, 0], [0, 1], [1, 0], [2, 0], [1, 1], [0, 2], [0, 3]]


def test_a_dct_histogram_shares_each_magnitude_between_two_bins():
    frame = Frame.of(picture(2))
    positions = np.log1p(np.abs(block_dct(frame.ycc[:1])[0, 0, 1].ravel()) / 2).clip(0, 5)
    expected = [np.maximum(1 - np.abs(positions - centre), 0).mean() for centre in range(6)]
    assert roots(DESCRIPTORS["dct"].extract(frame)[:6]) ** 2 == pytest.approx(expected, abs=0.005)


def test_the_divergence_is_scipys():
    counts = np.random.default_rng(0).integers(20, 100, (4, 10))
    packed = pack_histograms(counts).reshape(4, 10)
    expected = [stats.entropy(counts[0], row) + stats.entropy(row, counts[0]) for row in counts]
    assert symmetric_kl(packed[0], packed) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("size", [(384, 256), (100, 37), (1, 1), (9, 4), (2, 300), (208, 208), (500, 411)])
def test_resizing_is_pillows(size):
    image = Image.fromarray(noise(size[1], size[0], 3))
    rgb = Frame.of(image).rgb
    assert rgb.size / 3 == pytest.approx(WORKING_AREA, rel=0.15)
    expected = np.asarray(image.resize(rgb.shape[1::-1], Image.Resampling.BILINEAR), int)
    assert np.abs(rgb - expected).max() <= 1


def test_the_planes_are_pillows():
    rgb = np.concatenate([noise(8, 8, 3), [list(itertools.product((0, 255), repeat=3))] * 2]).astype(np.uint8)
    expected = np.asarray(Image.fromarray(rgb).convert("YCbCr"), int).transpose(2, 0, 1)
    planes = Frame(rgb).ycc
    assert np.abs(planes - expected).max() <= 1
    assert np.array_equal(halve(planes)[1], Image.fromarray(planes[1]).reduce(2))


@pytest.mark.parametrize("cell", [1, 2, 4])
def test_the_responses_are_scipys(cell):
    plane = noise(16, 24)
    masks = [[[-1, 0, 1]], [[-1], [0], [1]], [[1, 0, -1], [0, 0, 0], [-1, 0, 1]]]
    maps = [np.abs(ndimage.correlate(plane.astype(float), mask, mode="nearest")) for mask in masks]
    laplacian = ndimage.laplace(plane.astype(float), mode="nearest")
    maps += [(-laplacian).clip(0), laplacian.clip(0)]
    expected = np.reshape(maps, (5, 16 // cell, cell, 24 // cell, cell)).mean(axis=(2, 4))
    assert responses(plane, cell) == pytest.approx(expected)


def test_edges_follow_the_angle_of_each_slope():
    frame = Frame.of(picture(1))
    down, across = (
        2 * slope[1:-1, 1:-1] for slope in np.gradient(np.pad(frame.half[0], 1, "edge").astype(float))
    )
    gaps = np.arctan2(down, across) - np.arange(6)[:, None, None] * np.pi / 6
    grid = pool(np.hypot(down, across) ** 0.5 * np.cos(2 * gaps).clip(0) ** 2, 6, 0.4).ravel()
    assert DESCRIPTORS["edges"].extract(frame) == pytest.approx(80 * np.sqrt(grid / grid.mean()), abs=2)


def test_the_covariance_is_stored_as_its_logarithm():
    frame = Frame.of(picture(3))
    section = DESCRIPTORS["covariance"].extract(frame)
    logarithm = np.zeros((23, 23))
    logarithm[np.triu_indices(23)] = (section[:276] - 128.0) / 64
    logarithm += logarithm.T + np.diag(np.diag(logarithm)) * (64 / 24 - 2)
    luma, slope = frame.quarter[0].ravel() / 32, np.sqrt(frame.contrast[0, 0].ravel())
    expected = np.cov(luma, slope) + 0.02 * np.eye(2)
    assert linalg.expm(logarithm)[np.ix_([0, 5], [0, 5])] == pytest.approx(expected, rel=0.1, abs=0.02)
    assert section[276] == pytest.approx(128 + 8 * luma.mean(), abs=0.5)


def test_the_colours_are_those_of_the_picture():
    image = Image.new("RGB", (208, 208), "black")
    image.paste((255, 0, 0), (0, 0, 208, 104))
    section = DESCRIPTORS["color"].extract(Frame.of(image))
    weights, means, _ = mixtures(section)
    assert weights[(means == (255, 0, 0)).all(axis=1)].sum() == pytest.approx(0.5, abs=0.01)
    rim = roots(section[125:250]).reshape(5, 5, 5) ** 2
    assert rim[0, 2, 2] == pytest.approx(0.5, abs=0.01)
    # Red has a Y of 76, a fifth of the way from the second level to the third.
    assert rim[1:3, :2, 4].sum(axis=1) == pytest.approx([0.4, 0.1], abs=0.01)
