"""The demo's catalogue: a print shop's range, cut from the photos that come with scikit-image.

Each subject is sold in several views, inks and products, so words and appearance each tell part of a search.
"""

import csv
import importlib.util
import itertools
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageOps

from cbir_plugin.errors import NotFoundError


class _Subject(NamedTuple):
    name: str
    file: str
    theme: str
    centre: tuple[float, float]
    tone: str | None = None  # For a grey photo, the colour of its middle tones.


_SUBJECTS = (
    _Subject("Astronaut portrait", "astronaut.png", "space", (0.42, 0.3)),
    _Subject("Rocket launch", "rocket.jpg", "space", (0.5, 0.6)),
    _Subject("Distant galaxies", "hubble_deep_field.jpg", "space", (0.6, 0.5)),
    _Subject("Moon craters", "moon.png", "space", (0.55, 0.3), "#858a93"),
    _Subject("Tabby cat", "chelsea.png", "home", (0.55, 0.5)),
    _Subject("Espresso cup", "coffee.png", "home", (0.48, 0.45)),
    _Subject("Tripod camera", "camera.png", "history", (0.45, 0.3), "#808080"),
    _Subject("Greek coins", "coins.png", "history", (0.5, 0.5), "#9a7b2f"),
    _Subject("Stained tissue", "ihc.png", "science", (0.55, 0.55)),
    _Subject("Human retina", "retina.jpg", "science", (0.35, 0.5)),
    _Subject("Brick path", "brick.png", "garden", (0.5, 0.5), "#b5573a"),
    _Subject("Clover lawn", "grass.png", "garden", (0.5, 0.5), "#5a8f32"),
    _Subject("Loose gravel", "gravel.png", "garden", (0.5, 0.5), "#948b7c"),
)
# A view keeps a share of the photo's width, and is moved off the subject's centre by some of that width.
_VIEWS = ((1.0, 0.0), (0.8, -0.1), (0.68, 0.12), (0.55, 0.0), (0.85, 0.1), (0.6, -0.15))
_INKS = {"natural": (None, 6), "blue": ("#2f64b0", 2), "purple": ("#8a45a5", 2), "teal": ("#1f948c", 2)}
_PRODUCTS = (("poster", 18), ("mug", 12), ("cushion", 29), ("postcard", 2), ("notebook", 9))
_SIZE = (448, 336)


def write_samples(folder: Path) -> Path:
    """Write the pictures and a CSV file of their titles, themes and prices into ``folder``; give the file."""
    photos = _photos()
    rows = [["image", "title", "theme", "ink", "price"]]
    products = itertools.cycle(_PRODUCTS)
    for subject in _SUBJECTS:
        slug = subject.name.lower().replace(" ", "-")
        (folder / slug).mkdir(parents=True, exist_ok=True)
        with Image.open(photos / subject.file) as file:
            photo = file.convert("RGB")
        numbers = itertools.count(1)
        for ink, (colour, views) in _INKS.items():
            tone = colour or subject.tone
            printed = ImageOps.colorize(photo.convert("L"), "black", "white", tone) if tone else photo
            for view in _VIEWS[:views]:
                name = f"{slug}/{next(numbers):02}.jpg"
                _cut(printed, subject.centre, *view).save(folder / name, quality=90)
                product, price = next(products)
                rows.append([name, f"{subject.name} {product}", subject.theme, ink, str(price)])
    table = folder / "catalogue.csv"
    with table.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return table


def _photos() -> Path:
    package = importlib.util.find_spec("skimage")  # Found, not imported: only its files are needed.
    if package is None or package.origin is None:
        raise NotFoundError(
            'the sample photos come with scikit-image: install the "demo" extra, or give a folder of your own'
        )
    return Path(package.origin).parent / "data"


def _cut(photo: Image.Image, centre: tuple[float, float], share: float, shift: float) -> Image.Image:
    aspect = _SIZE[0] / _SIZE[1]
    width = share * min(photo.width, photo.height * aspect)
    height = width / aspect
    left = max(min(centre[0] * photo.width + (shift - 0.5) * width, photo.width - width), 0)
    top = max(min(centre[1] * photo.height - height / 2, photo.height - height), 0)
    box = (int(left), int(top), int(left + width), int(top + height))
    return photo.resize(_SIZE, Image.Resampling.LANCZOS, box)
