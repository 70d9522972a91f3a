"""Fit the ranking's fitted constants again, and print them beside those in use.

python -m benchmarks.constants --data FOLDER

Some values in use differ from this fit: two of the copy score's powers, and five typical distances, by up to
half. They are kept, because users' thresholds rest on the scale that they give.

The built-in sketch model has its own script, cbir_plugin.sketch.fit_builtin.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.copies import EDITS
from benchmarks.rig import SETS, table
from cbir_plugin.describing import describe
from cbir_plugin.descriptors.color import subject_distance
from cbir_plugin.descriptors.table import DESCRIPTORS
from cbir_plugin.images.decoding import decode
from cbir_plugin.ranking.alignment import Aligner
from cbir_plugin.ranking.copy_score import FLOORS, MOST_COLOR_CHANGE, POWERS
from cbir_plugin.ranking.examples import similarity
from cbir_plugin.storage.description import Description, Descriptions

_EXAMPLES = 150
_LOOK_ALIKES = 5


def _signs(example: Description, blobs: list[bytes]) -> np.ndarray:
    """The logarithm of each sign of doubt, for the pairs that the copy score considers at all."""
    others = Descriptions.unpack(blobs)
    changes = subject_distance(example["color"], others.sections["color"])
    misfits, details = Aligner(example["layout"]).fit(others.sections["layout"])
    signs = {"misfit": misfits, "color change": changes, "detail": details}
    logs = np.log([signs[name] + floor for name, floor in FLOORS.items()]).T
    return logs[(changes < MOST_COLOR_CHANGE) & (misfits < 1)]


def copy_powers(data: Path) -> Iterator[tuple[str, float, str]]:
    """A logistic regression that tells each example's edited copies from its nearest other pictures."""
    copies, look_alikes = [], []
    for name in SETS:
        files = [file.read_bytes() for file in sorted((data / name).glob("*/*"))]
        blobs = [describe(file).pack() for file in files]
        for at in np.linspace(0, len(files) - 1, _EXAMPLES).astype(int):
            example, image = Description.unpack(blobs[at]), decode(files[at])
            nearest = [
                blobs[row] for row in np.argsort(-similarity(example, blobs)) if blobs[row] != blobs[at]
            ]
            copies.append(_signs(example, [describe(edit(image)).pack() for edit in EDITS.values()]))
            look_alikes.append(_signs(example, nearest[:_LOOK_ALIKES]))
    sides = np.concatenate(copies), np.concatenate(look_alikes)
    labels = np.repeat([0, 1], [len(side) for side in sides])
    (slopes,) = LogisticRegression(class_weight="balanced").fit(np.concatenate(sides), labels).coef_
    for (name, power), slope in zip(POWERS.items(), slopes, strict=True):
        yield f"The power of the {name}", power, f"{slope / slopes[0]:.2f}"


def typical_distances(data: Path) -> Iterator[tuple[str, float, str]]:
    """The median distance between photos of different classes."""
    names = [name for name in DESCRIPTORS if name != "neural"]
    files = sorted((data / "corel1k").glob("*/*"))[::10]
    sections = Descriptions.unpack(
        [describe(file.read_bytes(), descriptors=names).pack() for file in files], names
    ).sections
    classes = np.array([file.parent.name for file in files])
    for name in names:
        rows = sections[name]
        distances = np.array([DESCRIPTORS[name].distance(row, rows) for row in rows])
        median = np.median(distances[classes[:, None] != classes])
        yield f"The typical distance of `{name}`", DESCRIPTORS[name].typical, f"{median:.3g}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    table(["Constant", "In use", "Fitted now"], [*copy_powers(folder), *typical_distances(folder)])
