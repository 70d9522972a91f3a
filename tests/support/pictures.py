"""Seeded synthetic pictures. A family shares its colours and texture; its members differ in their shapes."""

import base64
import colorsys
import functools
import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_GOLDEN = 0.618034


def _colour(hue, saturation, value):
    return np.array(colorsys.hsv_to_rgb(hue % 1, saturation, value)) * 255


def picture(family=0, member=0, size=(192, 144)):
    """An RGB picture. The same arguments give the same pixels, and another size gives a resized copy."""
    rng = np.random.default_rng([family, member])
    width, height = 192, 144
    hue = family * _GOLDEN
    ground = _colour(hue + rng.uniform(-0.015, 0.015), 0.45 + 0.2 * (family % 3), rng.uniform(0.65, 0.85))
    canvas = Image.new("RGB", (width, height), tuple(ground.astype(int)))
    draw = ImageDraw.Draw(canvas)
    shape = draw.ellipse if family % 2 else draw.rectangle
    for _ in range(rng.integers(4, 10)):
        x, y, radius = rng.uniform(0, width), rng.uniform(0, height), rng.uniform(8, 28)
        fill = _colour(hue + rng.uniform(0.03, 0.14), rng.uniform(0.3, 1), rng.uniform(0.3, 1))
        shape((x - radius, y - radius, x + radius, y + radius), fill=tuple(fill.astype(int)))
    rows, columns = np.mgrid[:height, :width]
    angle, period = family * 0.9 + rng.uniform(-0.06, 0.06), 7 + 4 * (family % 4) + rng.uniform(-0.5, 0.5)
    stripes = 22 * np.sin(2 * np.pi * (columns * np.cos(angle) + rows * np.sin(angle)) / period)
    pixels = np.asarray(canvas) + stripes[..., None] + rng.normal(0, 3, (height, width, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).resize(size, Image.Resampling.LANCZOS)


@functools.cache
def jpeg(family=0, member=0, size=(192, 144), quality=90):
    """`picture` as the bytes of a JPEG file."""
    file = io.BytesIO()
    picture(family, member, size).save(file, "JPEG", quality=quality)
    return file.getvalue()


def encoded(family=0, member=0):
    """`jpeg` in base64, as a document's field or a search's example holds it."""
    return base64.b64encode(jpeg(family, member)).decode()


def write_folder(folder: Path, families=3, members=4):
    """Write ``family<F>/<M>.jpg`` files under ``folder``, and return their relative paths."""
    names = []
    for family in range(families):
        (folder / f"family{family}").mkdir(parents=True, exist_ok=True)
        for member in range(members):
            names.append(f"family{family}/{member}.jpg")
            (folder / names[-1]).write_bytes(jpeg(family, member))
    return names
