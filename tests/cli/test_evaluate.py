import json

import pytest
from click.testing import CliRunner
from PIL import Image

from cbir_plugin.admin.enable import enable
from cbir_plugin.cli.main import main
from cbir_plugin.importing.indexing import import_folder
from tests.support.pictures import write_folder


@pytest.fixture
def folder(tmp_path):
    write_folder(tmp_path / "photos")
    return tmp_path / "photos"


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)], catch_exceptions=False)


def test_json_is_one_object_on_stdout(folder):
    (folder / "family0/empty.jpg").touch()
    result = run(folder, "--json", "--at", 3, "--beta", 2, "--count-query")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["pictures"], found["query_counted"], found["beta"]) == (0, 12, True, 2)
    assert found["precision"] == {"3": 1}
    assert [entry["picture"] for entry in found["failed"]] == ["family0/empty.jpg"]


def test_the_text_says_whether_the_query_counts_and_lists_failures(folder):
    for number in range(21):
        (folder / f"family0/empty{number}.jpg").touch()
    text = run(folder, "--method", "rgb_3d_histogram").stdout
    assert "rgb_3d_histogram: 12 pictures, 12 topics, k = 1000, query left out" in text
    assert "family0/empty0.jpg" in text and "--json lists them all" in text


def test_the_plot_is_written(folder, tmp_path):
    assert run(folder, "--plot", tmp_path / "curve.png").exit_code == 0
    with Image.open(tmp_path / "curve.png") as plot:
        assert len(plot.getcolors(1 << 16)) > 10


def test_an_index_adds_recall_and_latency(folder, client, engine_url, index_name):
    import_folder(client, folder, index_name)
    enable(client, index_name, "image", base=str(folder))
    text = run(folder, "--index", index_name, "--url", engine_url, "--queries", 3).stdout
    assert "Recall against exact 100.0%" in text and "ms median" in text


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "give a folder"),
        (["nowhere"], 1, "is not a folder"),
        (["photos", "--method", "sift"], 2, "unknown method"),
        (["photos", "--qrels", "nothing.txt"], 2, "cannot read nothing.txt"),
        (["photos", "--plot", "curve.doc"], 2, ".png"),
        (["photos", "--plot", "nowhere/curve.svg"], 2, "nowhere is not a folder"),
    ],
)
def test_a_mistake_gets_one_line(folder, monkeypatch, arguments, code, message):
    monkeypatch.chdir(folder.parent)
    result = run(*arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert message in result.stderr
