import io
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from cbir_plugin.errors import Cause, PictureError, UsageError
from cbir_plugin.images.decoding import decode, thumbnail
from cbir_plugin.images.process import configure_pillow
from cbir_plugin.settings import Settings
from tests.images.png import chunk, claiming
from tests.support.pictures import jpeg, picture

PLAIN = picture(1, 2)
OTHER = picture(4, 0)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    if kind == "HEIC":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, kind, **options)
    return file.getvalue()


def gap(first, second):
    """The mean difference of two pictures, in levels."""
    assert first.size == second.size
    return np.abs(np.asarray(first.convert("RGB"), int) - np.asarray(second.convert("RGB"), int)).mean()


def failure(data, **options):
    with pytest.raises(PictureError) as caught:
        decode(data, **options)
    return caught.value


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


@pytest.mark.parametrize(
    "kind", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIC", "TIFF", "BMP", "JPEG2000", "PPM"]
)
def test_every_format_matches_the_plain_picture(kind):
    image = decode(saved(PLAIN, kind))
    assert image.mode == "RGB"
    assert gap(image, PLAIN) < 5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once_and_before_the_crop(kind, orientation):
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(saved(PLAIN, exif=oriented(orientation)))))
    data = saved(PLAIN, kind, exif=oriented(orientation))
    assert gap(decode(data), upright) < 5
    width, height = upright.size
    part = upright.crop((width // 8, height // 2, width * 5 // 8, height * 3 // 4))
    assert gap(decode(data, crop=(0.125, 0.5, 0.5, 0.25)), part) < 6


def test_a_turned_heic_is_turned_once():
    turned = PLAIN.transpose(Image.Transpose.ROTATE_90)
    file = pillow_heif.from_pillow(turned)
    file.info["exif"] = oriented(6)
    file.save(output := io.BytesIO())
    assert gap(decode(output.getvalue()), PLAIN) < 5


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize(
    "block", [b"", b"junk" * 9, b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\xff\xff\x01"]
)
def test_a_corrupt_exif_block_is_ignored(block):
    assert decode(saved(PLAIN, "JPEG", exif=b"Exif\0\0" + block)) == decode(saved(PLAIN, "JPEG"))


@pytest.mark.parametrize(
    ("kind", "options"), [("PNG", {}), ("TIFF", {}), ("WEBP", {"lossless": True, "exact": True})]
)
@pytest.mark.parametrize("area", [None, 500])
def test_what_lies_under_transparent_pixels_does_not_matter(kind, options, area):
    mask = Image.new("L", PLAIN.size)
    mask.paste(255, (31, 21, 150, 100))
    on_white = Image.composite(PLAIN, Image.new("RGB", PLAIN.size, "white"), mask)
    for hidden in (PLAIN, OTHER):
        layer = Image.composite(PLAIN, hidden, mask)
        layer.putalpha(mask)
        assert decode(saved(layer, kind, **options), area=area) == decode(saved(on_white), area=area)


@pytest.mark.parametrize(("mode", "clear"), [("P", 0), ("L", 0), ("RGB", (0, 0, 0)), ("I;16", 0)])
def test_a_transparent_colour_becomes_white(mode, clear):
    assert decode(saved(Image.new(mode, (4, 4)), transparency=clear)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("LA", "PNG"), ("RGBA", "GIF")])
@pytest.mark.parametrize(("ink", "page"), [("white", "black"), ("#fafafa", "black"), ("#ccc", "white")])
@pytest.mark.parametrize("area", [None, 100])
def test_a_logo_that_would_vanish_on_white_is_put_on_black(mode, kind, ink, page, area):
    logo, expected = Image.new(mode, (96, 96)), Image.new("RGB", (96, 96), page)
    for each in (logo, expected):
        each.paste(ink, (24, 24, 72, 48))
    assert decode(saved(logo, kind), area=area) == decode(saved(expected), area=area)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("PNG", "1"),
        ("PNG", "P"),
        ("PNG", "LA"),
        ("GIF", "P"),
        ("TIFF", "CMYK"),
        ("JPEG", "L"),
        ("WEBP", "RGB"),
    ],
)
def test_a_large_picture_has_the_pixels_that_pillow_reads(kind, mode):
    data = saved(PLAIN.convert(mode).resize((1201, 901), Image.Resampling.NEAREST), kind)
    assert decode(data).tobytes() == Image.open(io.BytesIO(data)).convert("RGB").tobytes()


def test_a_picture_flattened_in_bands_equals_one_flattened_whole():
    large = PLAIN.resize((1501, 1103))
    assert decode(saved(large.convert("RGBA"), "TIFF"), area=9000) == decode(saved(large, "BMP"), area=9000)


@pytest.mark.parametrize("kind", ["JPEG", "TIFF"])
def test_cmyk_matches_its_rgb_copy(kind):
    assert gap(decode(saved(PLAIN.convert("CMYK"), kind)), PLAIN) < 4


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA"])
def test_grey_and_palette_pictures_become_rgb(mode):
    assert gap(decode(saved(PLAIN.convert(mode))), PLAIN.convert(mode)) == 0


@pytest.mark.parametrize(
    ("kind", "dtype", "white"),
    [
        ("PNG", "<u2", 65535),
        ("TIFF", "<u2", 65535),
        ("TIFF", ">u2", 65535),
        ("PPM", "<u2", 65535),
        ("TIFF", "i4", 65535),
        ("TIFF", "f4", 1),
        ("TIFF", "f4", 255),
    ],
)
def test_deep_grey_matches_its_8_bit_copy(kind, dtype, white):
    grey = PLAIN.convert("L")
    deep = Image.fromarray((np.asarray(grey, float) * white / 255).astype(dtype))
    assert gap(decode(saved(deep, kind)), grey) == 0


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIC"])
def test_a_colour_profile_is_applied(kind):
    stored = Image.merge("RGB", PLAIN.split()[::-1])
    assert gap(stored, PLAIN) > 20
    assert gap(decode(saved(stored, kind, icc_profile=swapped_profile())), PLAIN) < 6


def test_a_profile_that_is_corrupt_or_for_other_channels_is_ignored():
    assert gap(decode(saved(PLAIN, icc_profile=b"junk" * 50)), PLAIN) == 0
    assert gap(decode(saved(PLAIN.convert("L"), icc_profile=swapped_profile())), PLAIN.convert("L")) == 0


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "AVIF", "TIFF", "MPO"])
def test_animations_and_documents_give_their_first_frame(kind):
    assert gap(decode(saved(PLAIN, kind, save_all=True, append_images=[OTHER])), PLAIN) < 5


@given(
    st.sampled_from([(1, 1), (9, 4), (1, 2000), (2000, 1), (640, 427)]),
    st.sampled_from([("JPEG", "RGB"), ("PNG", "RGB"), ("PNG", "RGBA")]),
    st.integers(1, 50_000),
    st.floats(0, 0.999),
    st.floats(1e-6, 1),
)
def test_any_size_and_crop_keeps_the_area_that_it_has(size, kind, area, start, share):
    data = saved(Image.new(kind[1], size, "teal"), kind[0])
    crop = (start, start, share * (1 - start), share * (1 - start))
    whole, reduced = decode(data, crop=crop), decode(data, crop=crop, area=area)
    assert (reduced.width + 1) * (reduced.height + 1) >= min(area, whole.width * whole.height) >= 1


def test_a_large_jpeg_is_decoded_at_a_smaller_scale():
    image = decode(jpeg(1, 2, size=(1536, 1152)), area=192 * 144)
    assert gap(image, PLAIN) < 3


@pytest.mark.parametrize(
    "crop",
    [(0, 0, 0, 1), (0.5, 0, 0.6, 1), (-0.1, 0, 1, 1), (10, 10, 50, 50), (0, 0, float("nan"), 1), (0, 1)],
)
def test_a_wrong_crop_is_named(crop):
    with pytest.raises(UsageError, match="crop"):
        decode(jpeg(), crop=crop)


@pytest.mark.parametrize(
    ("data", "cause", "words"),
    [
        (b"", Cause.EMPTY, "empty"),
        (jpeg()[: len(jpeg()) // 2], Cause.DAMAGED, "truncated"),
        (saved(PLAIN)[:3000], Cause.DAMAGED, "truncated"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html><svg>", Cause.NOT_A_PICTURE, "HTML"),
        (b'{"error": "expired"}', Cause.NOT_A_PICTURE, "JSON"),
        (b"BMW parts list, spring catalogue", Cause.NOT_A_PICTURE, "none of the formats"),
        (b'<?xml version="1.0"?>\n<svg xmlns=""/>', Cause.UNSUPPORTED, "SVG"),
        (saved(PLAIN, "EPS"), Cause.UNSUPPORTED, "PostScript"),
        (b"%PDF-1.7", Cause.UNSUPPORTED, "PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_names_its_cause(data, cause, words):
    error = failure(data)
    assert error.cause is cause
    assert words in str(error)


@pytest.mark.parametrize("member", range(4))
def test_a_jpeg_is_whole_without_its_end_mark_or_with_a_trailer(member):
    assert decode(jpeg(0, member)[:-2]) == decode(jpeg(0, member) + b"trailer") == decode(jpeg(0, member))


def test_limits_are_checked_on_the_header():
    assert "30,000 x 30,000" in str(failure(claiming(saved(PLAIN), 30_000, 30_000)))
    assert failure(claiming(saved(PLAIN), 1, 200_000_000)).cause is Cause.TOO_MANY_PIXELS
    assert failure(jpeg(), settings=Settings(max_picture_bytes=100)).cause is Cause.TOO_MANY_BYTES
    exactly = Settings(max_picture_pixels=192 * 144)
    assert decode(jpeg(), settings=exactly).size == (192, 144)
    assert failure(saved(PLAIN, "WEBP"), settings=exactly).cause is Cause.TOO_MANY_PIXELS


def test_a_huge_text_chunk_fails_only_its_picture():
    png = saved(PLAIN)
    text = chunk(b"zTXt", b"note\0\0" + zlib.compress(bytes(20 << 20)))
    assert failure(png[:33] + text + png[33:]).cause is Cause.DAMAGED


def test_a_jpeg_with_endless_scans_is_refused():
    data = saved(PLAIN, "JPEG", progressive=True)
    last_scan = data[data.rindex(b"\xff\xda") : -2]
    assert "scans" in str(failure(data[:-2] + last_scan * 200 + data[-2:]))


def test_an_applications_own_pixel_limit_is_kept_and_named(monkeypatch):
    data = saved(PLAIN, "TIFF")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    error = failure(data)
    assert (error.cause, Image.MAX_IMAGE_PIXELS) == (Cause.TOO_MANY_PIXELS, 100)
    assert "MAX_IMAGE_PIXELS" in str(error)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "GIF", "WEBP", "AVIF"])
@pytest.mark.parametrize("pixels", [3 * PLAIN.width * PLAIN.height, 10**9])
def test_in_a_process_of_ours_the_setting_is_the_limit(kind, pixels, monkeypatch):
    data, settings = saved(PLAIN, kind), Settings(max_picture_pixels=pixels)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    configure_pillow(settings)
    assert decode(data, settings=settings).size == PLAIN.size


SMALL = [
    saved(PLAIN.resize((24, 18)), kind) for kind in ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "TIFF", "BMP")
]


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("original", SMALL, ids=lambda data: data[:2].hex())
@given(changes=st.dictionaries(st.integers(0, 300), st.integers(0, 255), max_size=4), cut=st.integers(0, 300))
def test_a_damaged_file_gives_a_picture_or_a_cause(original, changes, cut):
    data = bytes(changes.get(at, byte) for at, byte in enumerate(original))[: len(original) - cut]
    try:
        assert decode(data, area=100, settings=Settings(max_picture_pixels=100_000)).mode == "RGB"
    except PictureError as error:
        assert error.cause >= Cause.TOO_MANY_PIXELS


def test_a_thumbnail_is_a_small_upright_jpeg_without_metadata():
    data = saved(PLAIN, "JPEG", exif=oriented(6), comment="private")
    small = thumbnail(data, size=64)
    image = Image.open(io.BytesIO(small))
    assert (image.format, image.size) == ("JPEG", (48, 64))
    assert b"private" not in small
    assert not image.getexif()


def test_every_sample_of_a_real_format_is_read(data_dir):
    refused = {}
    for file in (data_dir / "formats").rglob("*.*"):
        try:
            assert decode(file.read_bytes(), area=10_000).mode == "RGB"
        except PictureError as error:
            refused[file.name] = error.cause
    assert refused.items() <= {
        ("testorig12.jpg", Cause.UNSUPPORTED),
        ("PngSuite.LICENSE", Cause.NOT_A_PICTURE),
    }


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        *((f"exif-orientation/Landscape_{n}.jpg", "exif-orientation/Landscape_1.jpg") for n in (0, 3, 6, 7)),
        ("pillow/pil_sample_cmyk.jpg", "pillow/pil_sample_rgb.jpg"),
        ("pillow/hopper.Lab.tif", "pillow/hopper.png"),
        ("pillow/hopper_orientation_6.webp", "pillow/hopper.png"),
        ("pillow/iss634.gif", "pillow/iss634.webp"),
        ("jpeg-variants/testimgari.jpg", "jpeg-variants/testorig.jpg"),
    ],
)
def test_real_files_match_their_plain_copies(data_dir, name, plain):
    images = [decode((data_dir / "formats" / file).read_bytes(), area=10_000) for file in (name, plain)]
    assert gap(*images) < 8
