import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cbir_plugin.admin.duplicates_grouping import group_copies, link_copies
from cbir_plugin.admin.duplicates_neighbours import near_pairs
from cbir_plugin.descriptors import Description, describe, describe_image
from cbir_plugin.ranking import COPY_SIMILARITY, similarity
from tests.support.pictures import jpeg, picture


def groups_of(blobs):
    return group_copies(blobs, link_copies(blobs, COPY_SIMILARITY, lambda _: None), COPY_SIMILARITY)


@given(st.integers(1, 33), st.integers(1, 8), st.integers(0, 1000))
def test_few_codes_get_their_true_nearest(count, most, seed):
    codes = np.random.default_rng(seed).integers(256, size=(count, 64), dtype=np.uint8)
    distances = np.unpackbits(codes[:, None] ^ codes, axis=2).sum(axis=2)
    pairs = near_pairs(codes, most)
    assert (pairs[:, 0] < pairs[:, 1]).all()
    assert len(pairs) <= count * most
    for row in range(count):
        paired = pairs[(pairs == row).any(axis=1)].sum(axis=1) - row
        assert sorted(distances[row, paired])[:most] == sorted(distances[row])[1 : most + 1]


def test_near_codes_meet_among_many():
    rng = np.random.default_rng(0)
    codes = rng.integers(256, size=(10_000, 64), dtype=np.uint8)
    codes[5000:5500] = codes[:500] ^ np.packbits(rng.random((500, 512)) < 0.2, axis=1)
    pairs = near_pairs(codes, 2)
    assert ((pairs[:, 0] < 500) & (pairs[:, 1] == pairs[:, 0] + 5000)).sum() >= 490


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
        scores = similarity(Description.unpack(blobs[leader]), [blobs[frame] for frame in [leader, *others]])
        assert scores.min() >= COPY_SIMILARITY


def test_more_copies_than_neighbours_still_make_one_group():
    blobs = [describe(jpeg(quality=quality)).pack() for quality in range(25, 100)]
    assert [len(group) for group in groups_of([*blobs, describe(jpeg(member=1)).pack()])] == [75]
