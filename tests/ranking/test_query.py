"""How a query orders its candidates."""

import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from benchmarks.copies import EDITS
from cbir_plugin.describing import describe, describe_image
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.memory_index import MemoryIndex
from cbir_plugin.ranking.diffusion import support
from cbir_plugin.ranking.examples import ColorExample, PictureExample, similarity
from cbir_plugin.ranking.query import Query
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.description import Description
from tests.support.pictures import picture

MEMBERS = 10


@pytest.fixture(scope="module")
def index():
    return MemoryIndex(
        [describe_image(picture(*pair), ["edge_histogram"]).pack() for pair in np.ndindex(24, MEMBERS)]
    )


def example(family, member=99):
    return describe_image(picture(family, member), ["edge_histogram"])


def families(index, query, count):
    return (index.search(query, index.rows)[:count] // MEMBERS).tolist()


def test_a_pictures_kin_come_first(index):
    assert families(index, Query(index.model, [PictureExample(example(3))]), 8) == [3] * 8


def test_several_examples_share_the_first_places(index):
    first = index.order(
        Query(
            index.model, [PictureExample(example(3)), PictureExample(example(4)), PictureExample(example(5))]
        ),
        index.rows,
    )[:9]
    assert np.bincount(first // MEMBERS, minlength=6)[3:6].min() >= 2


def test_similarity_is_that_of_the_nearest_example(index):
    examples = [example(family) for family in range(5)]
    each = np.array([similarity(one, index.blobs[:50]) for one in examples])
    assert Query(index.model, [*map(PictureExample, examples)]).rank(
        index.blobs[:50], k=10
    ).similarity == pytest.approx(each.max(0), abs=2e-4)


def test_unlike_sinks_what_is_nearer_to_it_and_leaves_similarity(index):
    plain = Query(index.model, [PictureExample(example(3))]).rank(index.blobs, k=10)
    disliked = int(np.argsort(-plain.score)[1])
    ranking = Query(
        index.model, [PictureExample(example(3))], [PictureExample(Description.unpack(index.blobs[disliked]))]
    ).rank(index.blobs, k=10)
    assert 0 < ranking.score[disliked] < 0.1 < np.sort(ranking.score)[-10]
    assert np.array_equal(ranking.similarity, plain.similarity)


@pytest.mark.parametrize("edit", ["JPEG quality 30", "Mirrored", "10% cropped", "Turned 90 degrees"])
def test_a_copy_is_first_even_in_a_narrow_scan(index, edit):
    for family in range(0, 24, 4):
        stored = Description.unpack(describe(EDITS[edit](picture(family, 2))).pack())
        query = Query(index.model, [PictureExample(stored)])
        assert index.order(query, index.candidates(query, index.rows, budget=50))[0] == family * MEMBERS + 2


def test_a_probe_lists_every_cell_once(index):
    for probe in Query(index.model, [PictureExample(example(0)), ColorExample((9, 9, 9))]).probes():
        assert sorted(probe.cells) == list(range(len(index.model.cell_shares)))


def test_a_colour_finds_a_product_on_white_before_a_patch_of_it(index):
    def shot(ground, color, box):
        image = Image.new("RGB", (200, 200), ground)
        image.paste(color, box)
        return describe_image(image).pack()

    shirts = [shot("white", color, (60, 50, 140, 150)) for color in ("#1b2550", "black", "#c02020")]
    shop = MemoryIndex([*shirts, shot("orange", "#1b2550", (0, 0, 60, 60)), *index.blobs])
    order = shop.search(Query(shop.model, [ColorExample((0, 0, 128))]), shop.rows, k=300).tolist()
    assert order.index(0) < 30
    assert order.index(0) < order.index(3) < order.index(2)
    assert order.index(0) < order.index(1)


def test_weights_choose_what_counts(index):
    image = picture(1)
    recolored = Image.merge("RGB", image.split()[::-1])
    shuffled = Image.fromarray(np.random.default_rng(0).permutation(np.asarray(image)))
    blobs = [describe_image(one).pack() for one in (recolored, shuffled)]
    for weights, first in (({"edges": 1, "layout": 2, "color": 0}, 0), ({"color": 1e308}, 1)):
        ranking = Query(index.model, [PictureExample(describe_image(image))], weights=weights).rank(
            blobs, k=2, breakdown=True
        )
        assert ranking.score.argmax() == first
        assert ranking.breakdown.keys() == {name for name, weight in weights.items() if weight}
        assert all(values.argmax() == first for values in ranking.breakdown.values())


def test_an_optional_descriptor_alone_ranks_by_its_own_distance(index):
    like, blobs = example(2), index.blobs[::7]
    sections = np.array([Description.unpack(blob)["edge_histogram"] for blob in blobs])
    distances = DESCRIPTORS["edge_histogram"].distance(like["edge_histogram"], sections)
    scores = (
        Query(index.model, [PictureExample(like)], weights={"edge_histogram": 1})
        .rank(blobs, k=9, diffuse=False)
        .score
    )
    assert (np.diff(distances[np.argsort(-scores)]) >= 0).all()


def test_a_candidate_that_lacks_an_optional_descriptor_is_judged_by_the_rest(index):
    weights = dict.fromkeys([*DEFAULT_DESCRIPTORS, "edge_histogram"], 1)
    bare = [describe_image(picture(2, 1)).pack()]
    ranking = Query(index.model, [PictureExample(example(2))], weights=weights).rank(bare, k=1)
    assert ranking.similarity == pytest.approx(similarity(example(2), bare), abs=2e-4)


@pytest.mark.parametrize("weights", [{}, {"ltp": 0}, {"ltp": -1}, {"ltp": float("nan")}, {"sift": 1}])
def test_bad_weights_are_refused(weights):
    with pytest.raises(UsageError, match="descriptor"):
        Query(SketchModel.builtin(), [PictureExample(example(0))], weights=weights)


@settings(max_examples=20)
@given(st.lists(st.integers(0, 60), max_size=30), st.randoms(use_true_random=False))
def test_order_and_company_change_nothing_that_they_should_not(index, rows, random):
    query, shuffled = Query(index.model, [PictureExample(example(1))]), random.sample(rows, len(rows))
    one, other = (query.rank([index.blobs[row] for row in some], k=10) for some in (rows, shuffled))
    assert set(zip(rows, one.score, strict=True)) == set(zip(shuffled, other.score, strict=True))
    assert ((one.score > 0) & (one.score <= 1)).all()
    alone = [
        Query(SketchModel.builtin(), [PictureExample(example(1))]).rank([index.blobs[row]], k=1)
        for row in rows[:2]
    ]
    assert [ranking.similarity[0] for ranking in alone] == pytest.approx(one.similarity[:2], abs=2e-4)


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 256]))
def test_blobs_of_any_content_get_sound_scores(index, seed, top):
    rng, header = np.random.default_rng(seed), describe_image(picture()).pack()[:20]
    bodies = [header + rng.integers(0, limit, 1570, np.uint8).tobytes() for limit in (top, top, 256)]
    blobs = [body + zlib.crc32(body).to_bytes(4, "little") for body in bodies]
    ranking = Query(index.model, [PictureExample(Description.unpack(blobs[0]))]).rank(
        [*blobs, bodies[0], b""], k=3
    )
    assert ranking.usable.tolist() == [True, True, True, False, False]
    assert 1 >= ranking.score[:3].min() > ranking.score[3] > 0
    assert ((ranking.similarity >= 0) & (ranking.similarity <= 1)).all()


def test_many_candidates_are_ranked_in_parts_to_the_same_result(index, monkeypatch):
    query = Query(index.model, [PictureExample(example(1))], [PictureExample(example(2))])
    whole = query.rank(index.blobs, k=10)
    monkeypatch.setattr("cbir_plugin.ranking.query._CHUNK", 64)
    assert query.rank(index.blobs, k=10).score == pytest.approx(whole.score, abs=1e-4)


def test_diffusion_lifts_the_leaders_cluster_and_keeps_the_first_place():
    rng = np.random.default_rng(0)
    cluster = np.array([2] + [0] * 9 + [1, 0] * 25)
    sketches = (np.eye(3, 20)[cluster] + rng.normal(0, 0.05, (60, 20))).astype(np.float32)
    gains = support(sketches / np.linalg.norm(sketches, axis=1, keepdims=True), np.arange(60))
    assert gains[0] == gains.max() == 1
    assert gains[11::2].min() > gains[10::2].max()
