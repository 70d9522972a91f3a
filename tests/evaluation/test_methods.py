"""Each method against a slow, literal reading of its definition."""

import io
import itertools
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from scipy.fft import dctn

from cbir_plugin.descriptors.block_mixture import block_vectors
from cbir_plugin.descriptors.frame import Frame
from cbir_plugin.errors import CbirError, UsageError
from cbir_plugin.evaluation.methods import METHODS, Picture, parse_method
from cbir_plugin.evaluation.methods.coefficients import coefficients, sequences
from cbir_plugin.evaluation.methods.histograms import Histograms, kl_divergence, l1_between_histograms
from cbir_plugin.evaluation.methods.mixtures import color_density
from cbir_plugin.mixtures.diagonal import fit_diagonal
from cbir_plugin.mixtures.emass import emass
from cbir_plugin.mixtures.gaussian import Mixture
from cbir_plugin.mixtures.ut import ut_distance
from cbir_plugin.settings import Settings
from tests.support.pictures import picture

RING = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
GREY = np.random.default_rng(0).integers(90, 110, (32, 34), dtype=np.uint8)


def opened(image, kind="PNG", **options):
    file = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(file, kind, **options)
    return Picture(file.getvalue(), Settings())


def distances(text, pictures):
    method = parse_method(text)
    return method.compare([method.extract(each) for each in pictures])(np.arange(len(pictures)))


def shares(text, image, size):
    features = parse_method(text).extract(opened(image))
    return np.bincount(features.bins, features.shares, size)


def differences():
    grey = GREY.astype(int)
    for y, x in itertools.product(range(1, 31), range(1, 33)):
        yield [grey[y + down, x + right] - grey[y, x] for down, right in RING]


@pytest.mark.parametrize("name", METHODS)
def test_a_slightly_cropped_copy_is_nearest_to_its_original(name):
    originals = [picture(family) for family in range(4)]
    copy = originals[2].crop((0, 0, 184, 136))
    found = distances(name, [opened(image, "JPEG", quality=90) for image in (*originals, copy)])
    assert np.diagonal(found) == pytest.approx(0, abs=1e-3)
    assert found[4, :4].argmin() == 2


@pytest.mark.parametrize("name", METHODS)
def test_tiny_thin_flat_and_grey_pictures_have_finite_distances(name):
    sizes = [(1, 1), (9, 4), (1, 500), (33, 47)]
    pictures = [opened(picture(size=size), "JPEG") for size in sizes]
    pictures += [opened(Image.new(mode, (40, 40), 255), "JPEG") for mode in ("L", "CMYK")]
    pictures += [opened(Image.new("RGB", (40, 40), color)) for color in ("white", "black")]
    assert np.isfinite(distances(name, pictures)).all()


def test_a_large_picture_is_reduced_to_a_megapixel():
    assert opened(Image.new("RGB", (2000, 1125)), "JPEG").rgb.shape == (750, 1334, 3)


def test_kl_and_l1_follow_equations_1_9_and_1_1():
    counts = np.random.default_rng(0).integers(0, 4, (40, 2, 9))
    collection = [Histograms.of(parts) for parts in counts]
    p = (counts / counts.sum(axis=2, keepdims=True)).reshape(40, 1, -1)
    q = p.swapaxes(0, 1)
    kl = (p * np.log(np.maximum(p, 1e-8) / np.maximum(q, 1e-8))).sum(axis=2)
    assert kl_divergence(collection)(np.arange(40)) == pytest.approx(kl, abs=1e-5)
    assert l1_between_histograms(collection)(np.arange(40)) == pytest.approx(
        np.abs(p - q).sum(axis=2), abs=1e-5
    )


@pytest.mark.parametrize(("levels", "neighbours"), [(256, 8), (32, 5), (100, 1)])
def test_ltp_follows_equation_2_6(levels, neighbours):
    groups = GREY.astype(int) * levels // 256
    expected = np.zeros(3**neighbours)
    for y, x in itertools.product(range(1, 31), range(1, 33)):
        digits = [
            1 + np.sign(groups[y + down, x + right] - groups[y, x]) for down, right in RING[:neighbours]
        ]
        expected[sum(digit * 3**at for at, digit in enumerate(digits))] += 1 / 960
    assert shares(f"ltp:levels={levels},neighbours={neighbours}", GREY, len(expected)) == pytest.approx(
        expected
    )


def test_soft_lbp_follows_equation_2_9():
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    ones = [np.clip(0.5 + 0.5 * np.array(ring) / 3, 0, 1) for ring in differences()]
    expected = np.mean([(bits * one + (1 - bits) * (1 - one)).prod(axis=1) for one in ones], axis=0)
    assert shares("soft_lbp:fuzziness=3", GREY, 256) == pytest.approx(expected, abs=1e-6)


def test_ternary_patterns_are_an_upper_and_a_lower_histogram():
    expected = np.zeros(512)
    for ring in differences():
        expected[sum(2**at for at, step in enumerate(ring) if step >= 2)] += 1 / 960
        expected[256 + sum(2**at for at, step in enumerate(ring) if step <= -2)] += 1 / 960
    assert shares("ternary:threshold=2", GREY, 512) == pytest.approx(expected)


@pytest.mark.parametrize("distance", [1, 3])
def test_correlograms_count_pairs_a_kings_distance_apart(distance):
    levels = GREY // 4
    expected = np.zeros((64, 64))
    steps = [step for step in np.ndindex(7, 7) if max(abs(step[0] - 3), abs(step[1] - 3)) == distance]
    for (y, x), (down, right) in itertools.product(np.ndindex(GREY.shape), steps):
        if 0 <= y + down - 3 < 32 and 0 <= x + right - 3 < 34:
            expected[levels[y, x], levels[y + down - 3, x + right - 3]] += 1
    expected /= expected.sum()
    assert parse_method(f"correlogram:levels=64,distance={distance}").extract(opened(GREY)) == pytest.approx(
        expected
    )
    assert parse_method(f"autocorrelogram:distance={distance}").extract(opened(GREY)) == pytest.approx(
        expected.diagonal()
    )


def test_color_histograms_count_pixels():
    rgb = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    cube, _ = np.histogramdd(rgb.reshape(-1, 3), 8, [(0, 256)] * 3)
    assert shares("rgb_3d_histogram", rgb, 512) == pytest.approx(cube.ravel() / 1024)
    assert shares("rgb_histogram", rgb, 768) == pytest.approx(
        np.array(Image.fromarray(rgb).histogram()) / 1024
    )


def test_mrsar_is_the_mean_of_least_squares_fits_to_windows():
    grey = np.asarray(picture().convert("L"))[:32, :43]
    expected = []
    for left, reach in itertools.product((4, 11, 18), (2, 3, 4)):
        ys, xs = np.mgrid[4:25, left : left + 21].reshape(2, -1)
        pairs = [
            grey[ys + down * reach, xs + right * reach] * 1.0 + grey[ys - down * reach, xs - right * reach]
            for down, right in RING[:4]
        ]
        weights, error, *_ = np.linalg.lstsq(np.column_stack([*pairs, np.ones(441)]), grey[ys, xs])
        expected += [*weights[:4], np.sqrt(error[0] / 441)]
    mean = parse_method("mrsar").extract(opened(grey)).mean
    assert mean == pytest.approx(np.reshape(expected, (3, 15)).mean(axis=0), abs=1e-3)


def test_a_jpegs_own_coefficients_are_dequantised_and_agree_with_its_pixels():
    file = opened(picture(), "JPEG", quality=75)
    own, computed = coefficients(file, "jpeg"), coefficients(file, "pixels")
    assert (own[0][0, 0] % 8 == 0).all() and (own[1][0, 0] % 9 == 0).all()  # That quality's first steps.
    for one, other in zip(own, computed, strict=True):
        assert np.abs(one - other).mean() < 1


def test_the_sequences_are_a_2x2_dct_of_the_dc_image_then_zigzag():
    channel = np.random.default_rng(0).normal(size=(8, 8, 4, 6))
    squares = [
        dctn(channel[0, 0, y : y + 2, x : x + 2], norm="ortho").ravel() for y in (0, 2) for x in (0, 2, 4)
    ]
    found = sequences(channel, 7)
    assert np.array(found[:4]) == pytest.approx(np.transpose(squares))
    assert np.array_equal(found[4:], [channel[0, 1], channel[1, 0], channel[2, 0]])
    assert [len(sequences(channel, k)) for k in (1, 4, 67)] == [1, 4, 67]


def test_dct2kl_follows_algorithm_3():
    pictures = [opened(picture(0, member), "JPEG") for member in range(2)]
    query, target = ([s for c in coefficients(p, "jpeg") for s in sequences(c, 6)] for p in pictures)
    expected = 0
    for ours, theirs in zip(query, target, strict=True):
        f, g = (Counter(np.floor(values.ravel() + 0.5).tolist()) for values in (ours, theirs))
        expected += sum(
            n / ours.size * np.log(n / ours.size / (g[v] / theirs.size or 1e-8)) for v, n in f.items()
        )
    assert distances("dct2kl:k=6", pictures)[0, 1] == pytest.approx(expected)


def test_color_mixtures_are_compared_by_the_ut_distance():
    pixels = [np.asarray(picture(family)).reshape(-1, 3)[::20] - 128.0 for family in range(3)]
    mixtures = [emass(points, parts) for points, parts in zip(pixels, (2, 5, 8), strict=True)]
    found = parse_method("emass").compare([color_density(each) for each in mixtures])(np.arange(3))
    assert found == pytest.approx(
        np.array([[ut_distance(f, g) for g in mixtures] for f in mixtures]), rel=1e-3, abs=0.01
    )


def test_block_likelihood_scores_the_querys_own_blocks():
    pictures = [opened(picture(0, member)) for member in range(2)]
    blocks = [block_vectors(Frame(each.rgb).ycc, 3) for each in pictures]
    fits = [fit_diagonal(each, 2, floor=4, updates=10) for each in blocks]
    own, other = (Mixture(w, m, v[:, None] * np.eye(9)).log_density(blocks[0]).mean() for w, m, v in fits)
    found = distances("block_likelihood:coefficients=3,components=2,blocks=1000", pictures)
    assert found[0, 1] == pytest.approx(own - other, rel=1e-3)


def test_joined_methods_are_added_over_each_querys_largest_distance():
    pictures = [opened(picture(family)) for family in range(4)]
    parts = [distances(name, pictures) for name in ("ltp:levels=16", "rgb_histogram")]
    expected = sum(part / part.max(axis=1, keepdims=True) for part in parts)
    assert distances(" LTP: levels=16 + rgb-histogram", pictures) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sift", "unknown method 'sift'.*dct2kl"),
        ("ltp+default", "'default' alone"),
        ("ltp:size=3", "no parameter 'size'; it takes levels, neighbours"),
        ("lbp:size=3", "it takes none"),
        ("ltp:neighbours=9", "neighbours=9: .* less than or equal to 8"),
        ("ltp:levels=many", "levels=many: .*integer"),
        ("ltp:32", "as in ltp:levels=32"),
        ("ltp:levels=8,levels=9", "once each"),
        ("dct2kl:source=png", "'jpeg' or 'pixels'"),
        ("dct2kl:step=nan", "step=nan"),
    ],
)
def test_a_wrong_method_is_refused_with_its_mistake(text, message):
    with pytest.raises(UsageError, match=message):
        parse_method(text)


def test_only_the_files_own_coefficients_need_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "jpeglib", None)
    file = opened(picture(), "JPEG")
    assert len(coefficients(file, "pixels")) == 3
    with pytest.raises(CbirError, match=r"\.\[evaluate\]"):
        coefficients(file, "jpeg")
