"""Candidates from the engine, against numpy."""

import numpy as np
import pytest
from opensearchpy import helpers

from cbir_plugin.engine.connection import as_engine
from cbir_plugin.engine.target import Target
from cbir_plugin.ranking.probes import Probe
from cbir_plugin.search.candidates import EligibleDocuments
from cbir_plugin.sketch.model import SketchModel
from cbir_plugin.storage.values import cell_key, model_key, to_base64
from tests.support.shop import create

COUNT = 1500


@pytest.fixture(scope="module")
def planted(client, module_index_name):
    """Random codes, two a document, in cells drawn by the built-in model's shares."""
    model, rng = SketchModel.builtin(), np.random.default_rng(0)
    codes = rng.integers(0, 256, (COUNT, 2, 64), dtype=np.uint8)
    cells = rng.choice(len(model.cell_shares), COUNT, p=model.cell_shares / model.cell_shares.sum())
    create(client, module_index_name, {}, shards=2)
    stored = (
        {"blob": "AAAA", "code": to_base64([code.tobytes()]), "model": model_key(model.id)}
        | {"cell": cell_key(model.id, int(cell))}
        for code, cell in zip(codes, cells, strict=True)
    )
    actions = (
        {
            "_index": module_index_name,
            "_id": at,
            "_source": {"family": int(cells[at]), "_cbir": {"image": value}},
        }
        for at, value in enumerate(stored)
    )
    helpers.bulk(client, actions, refresh=True)
    probe = Probe(rng.integers(0, 256, (3, 64), dtype=np.uint8), np.arange(len(model.cell_shares)))
    distances = np.unpackbits(codes[:, :, None] ^ probe.codes, axis=-1).sum(axis=-1).min(axis=(1, 2))

    def nearest(filters, budget):
        pool = EligibleDocuments(Target(as_engine(client), module_index_name), "image", filters)
        return [
            int(found.key.id) for found in pool.nearest(model, [probe], size=20, budget=budget, groups=20)
        ]

    return nearest, distances, cells


def test_the_script_scores_the_least_hamming_distance(planted):
    nearest, distances, _ = planted
    assert distances[nearest([], COUNT)].tolist() == sorted(distances)[:20]


def test_a_small_budget_scans_only_the_first_cells(planted):
    nearest, distances, cells = planted
    found = nearest([], COUNT // 5)
    scanned = cells <= cells[found].max()
    assert scanned.mean() < 0.4
    assert distances[found].tolist() == sorted(distances[scanned])[:20]


def test_cells_widen_until_a_filter_far_from_the_example_is_reached(planted):
    nearest, _, cells = planted
    far = int(np.quantile(cells, 0.6))
    found = nearest([{"range": {"family": {"gte": far}}}], 50)
    assert len(found) == 20
    assert cells[found].min() >= far
