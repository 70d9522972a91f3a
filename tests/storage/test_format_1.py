"""What an index holds from format 1 must keep its meaning. Never write format_1.json again."""

import base64
import json
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from cbir_plugin.describing import describe_image
from cbir_plugin.ranking.examples import PictureExample
from cbir_plugin.ranking.query import Query
from cbir_plugin.sketch.model import SketchModel

STORED = json.loads(Path(__file__).with_name("format_1.json").read_text())
BLOB = base64.b64decode(STORED["blob"])


def test_a_picture_is_described_as_it_was():
    query = Query(SketchModel.builtin(), [PictureExample(describe_image(Image.fromarray(data.coffee())))])
    assert min(part[0] for part in query.rank([BLOB], k=1, breakdown=True).breakdown.values()) > 0.95


def test_the_builtin_model_gives_the_code_and_cell_that_it_gave():
    model = SketchModel.builtin()
    codes, cells = model.encode([BLOB])
    assert (model.id, cells[0]) == (STORED["model"], STORED["cell"])
    assert np.bitwise_count(codes[0] ^ np.frombuffer(bytes.fromhex(STORED["code"]), np.uint8)).sum() <= 2
