import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cbir_plugin.describing import describe, describe_image
from cbir_plugin.duplicates.grouping import group_copies, link_copies
from cbir_plugin.duplicates.neighbours import nearest_codes
from cbir_plugin.ranking.copy_score import COPY_SIMILARITY
from cbir_plugin.ranking.examples import similarity
from cbir_plugin.storage.description import Description
from tests.support.pictures import jpeg, picture


def groups_of(blobs):
    return group_copies(blobs, link_copies(blobs, COPY_SIMILARITY, lambda _: None), COPY_SIMILARITY)


@given(st.integers(1, 33), st.integers(1, 8), st.integers(0, 1000))
def test_few_codes_get_their_true_nearest(count, most, seed):
    codes = np.random.default_rng(seed).integers(256, size=(count, 64), dtype=np.uint8)
    distances = np.unpackbits(codes[:, None] ^ codes, axis=2).sum(axis=2)
    for row, near in enumerate(nearest_codes(codes, most)):
        assert distances[row, near[near >= 0]].tolist() == sorted(distances[row])[1 : most + 1]


def test_near_codes_meet_among_many():
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(10_000, 64), dtype=np.uint8)
    codes[5000:5500] = codes[:500] ^ np.packbits(rng.random((500, 512)) < 0.2, axis=1)
    assert (nearest_codes(codes, 2)[:500, 0] == np.arange(5000, 5500)).sum() >= 490


def test_the_frames_of_a_slow_pan_do_not_chain():
    scene = Image.new("RGB", (576, 144))
    for member in range(3):
        scene.paste(picture(1, member), (192 * member, 0))
    blobs = [describe_image(scene.crop((x, 0, x + 192, 144))).pack() for x in range(0, 384, 6)]
    links = link_copies(blobs, COPY_SIMILARITY, lambda _: None)
    assert all(frame + 1 in links[frame] for frame in range(len(blobs) - 1))

    groups = groups_of(blobs)
    assert sorted(frame for group in groups for frame in group) == list(range(len(blobs)))
    for leader, *others in groups:
        assert all(abs(frame - leader) * 6 < 192 / 2 for frame in others)
        for frame in others:
            ways = (leader, frame), (frame, leader)
            assert (
                max(similarity(Description.unpack(blobs[a]), [blobs[b]])[0] for a, b in ways)
                >= COPY_SIMILARITY
            )


def test_more_copies_than_neighbours_still_make_one_group():
    blobs = [describe(jpeg(quality=quality)).pack() for quality in range(25, 100)]
    assert [len(group) for group in groups_of([*blobs, describe(jpeg(member=1)).pack()])] == [75]


def test_links_are_those_of_comparing_all_pairs():
    flat = Image.new("RGB", (192, 144), (200, 30, 30))
    specked = flat.copy()
    specked.putpixel((90, 70), (203, 30, 30))
    blobs = [describe_image(image).pack() for image in (flat, specked)]
    blobs += [describe(jpeg(f, m, quality=q)).pack() for f in range(2) for m in range(3) for q in (40, 90)]
    scores = np.array([similarity(Description.unpack(blob), blobs) for blob in blobs])
    expected = {(a, b) for a, b in np.argwhere(scores >= COPY_SIMILARITY).tolist() if a < b}
    links = link_copies(blobs, COPY_SIMILARITY, lambda _: None)
    assert {(a, b) for a in links for b in links[a] if a < b} == expected >= {(0, 1), (2, 3)}
