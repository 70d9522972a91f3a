"""The stored form: it comes back whole, or is refused with its cause."""

import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbir_plugin.describing import describe
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS
from cbir_plugin.errors import CorruptDataError
from cbir_plugin.storage.description import Description, Descriptions, is_intact
from tests.support.pictures import jpeg

FORMAT_1 = [(1, 308), (2, 162), (3, 330), (4, 296), (5, 216), (6, 258)]


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def built(entries, version=1):
    """A blob as docs/methods.md describes it. Each section is filled with its tag."""
    header = b"".join(struct.pack("<BH", *entry) for entry in entries)
    return sealed(bytes([version, len(entries)]) + header + b"".join(bytes([tag]) * n for tag, n in entries))


def test_a_description_comes_back_whole_and_small():
    description = describe(jpeg())
    assert Description.unpack(description.pack()) == description
    assert len({description, Description.unpack(description.pack())}) == 1
    assert len(description.pack()) <= 1600


def test_format_1_is_as_documented():
    description = Description.unpack(built(FORMAT_1))
    assert [description[name][0] for name in ("ltp", "dct", "color", "covariance", "edges", "layout")] == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert description.pack() == built(FORMAT_1)


def test_a_section_from_a_later_release_is_skipped():
    assert Description.unpack(built([(200, 9), *FORMAT_1])) == Description.unpack(built(FORMAT_1))


@pytest.mark.parametrize(
    ("blob", "cause"),
    [
        (b"", "checksum"),
        (bytes(4), "checksum"),
        (built(FORMAT_1)[:-1], "checksum"),
        (built(FORMAT_1, version=3), "format 3"),
        (built(FORMAT_1[1:]), "lack the 'ltp'"),
        (built([*FORMAT_1, FORMAT_1[0]]), "malformed 'ltp'"),
        (built([(1, 307), *FORMAT_1[1:]]), "malformed 'ltp'"),
        (sealed(b"\x01\xff\x01"), "inside their header"),
        (sealed(built(FORMAT_1)), "not as long"),
    ],
    ids=range(9),
)
def test_a_fault_is_named(blob, cause):
    with pytest.raises(CorruptDataError, match=cause):
        Description.unpack(blob)


def test_every_changed_byte_is_noticed():
    blob = describe(jpeg()).pack()
    assert not any(is_intact(blob[:at] + bytes([blob[at] ^ 16]) + blob[at + 1 :]) for at in range(len(blob)))


@settings(max_examples=500)
@given(st.integers(0, 30), st.integers(0, 4), st.binary(max_size=6), st.integers(0, 1700), st.booleans())
def test_the_readers_agree_on_damaged_blobs(at, cut, inserted, length, reseal):
    body = built(FORMAT_1)[:-4]
    body = (body[:at] + inserted + body[at + cut :])[: length if length % 2 else None]
    blob = sealed(body) if reseal else body + built(FORMAT_1)[-4:]
    batch = Descriptions.unpack([built(FORMAT_1), blob])
    assert batch.intact.tolist() == [True, is_intact(blob)]
    if is_intact(blob):
        assert all(
            np.array_equal(Description.unpack(blob)[name], batch.sections[name][1])
            for name in DEFAULT_DESCRIPTORS
        )
    else:
        with pytest.raises(CorruptDataError):
            Description.unpack(blob)


def test_a_batch_knows_which_blobs_hold_an_optional_section():
    plain, rich = describe(jpeg()), describe(jpeg(1), descriptors=["edge_histogram"])
    batch = Descriptions.unpack([plain.pack(), b"junk", rich.pack()], ["ltp", "edge_histogram"])
    assert batch.present["edge_histogram"].tolist() == [False, False, True]
    assert np.array_equal(batch.sections["edge_histogram"][2], rich["edge_histogram"])
    assert np.array_equal(batch.take(np.array([2, 0])).sections["ltp"], [rich["ltp"], plain["ltp"]])
