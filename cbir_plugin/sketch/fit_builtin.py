"""Write the built-in model: ``python -m cbir_plugin.sketch.fit_builtin`` (needs scikit-image).

It is fitted on crops of the sample photos that ship inside scikit-image. The crops are recoloured at random,
because so few photos hold few of the colours that users' pictures have.
"""

import json
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from cbir_plugin.describing import describe_image
from cbir_plugin.images.decoding import decode
from cbir_plugin.sketch.model import SketchModel

_COLOR_PHOTOS = "astronaut.png chelsea.png coffee.png motorcycle_left.png rocket.jpg"
_OTHER_PHOTOS = "brick.png camera.png coins.png grass.png gravel.png hubble_deep_field.jpg ihc.png retina.jpg"
_CROPS = 4000
_POPULATION = 256  # Gives as many cells.


def crops(count: int) -> Iterator[Image.Image]:
    """Seeded crops of varied size, shape and colour. Some stand on white, as products do."""
    random = np.random.default_rng(0)
    names = 3 * _COLOR_PHOTOS.split() + _OTHER_PHOTOS.split()
    photos = [decode(resources.files("skimage.data").joinpath(name).read_bytes()) for name in names]
    for number in range(count):
        photo = photos[number % len(photos)]
        width, height = (
            (random.uniform(0.25, 1) * random.uniform(0.7, 1, 2) * photo.size).astype(int).tolist()
        )
        left, top = random.integers(0, [photo.width - width + 1, photo.height - height + 1]).tolist()
        crop = photo.resize((240, 240 * height // width), box=(left, top, left + width, top + height))
        bands = crop.split()
        crop = Image.merge("RGB", [bands[band] for band in random.permutation(3)])
        crop = ImageEnhance.Color(crop).enhance(random.uniform(0.3, 1.6))
        crop = ImageEnhance.Brightness(crop).enhance(random.uniform(0.6, 1.5))
        if random.random() < 0.2:
            ground = Image.new("RGB", (340, 340), "white")
            outline = Image.radial_gradient("L").resize(crop.size).point(lambda level: 255 * (level < 180))
            ground.paste(crop, ((340 - crop.width) // 2, (340 - crop.height) // 2), outline)
            crop = ground
        yield crop


def main() -> None:
    """Fit the model and write it beside this file."""
    model = SketchModel.fit([describe_image(crop).pack() for crop in crops(_CROPS)], _POPULATION, joint=False)
    Path(__file__).with_name("builtin.json").write_text(json.dumps(model.to_json(), indent=1) + "\n")


if __name__ == "__main__":
    main()
