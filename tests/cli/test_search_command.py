import json
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from cbir_plugin.cli.main import main
from tests.support.pictures import jpeg
from tests.support.shop import ids


@pytest.fixture
def search(engine_url, shop):
    return lambda *words: CliRunner().invoke(main, ["search", shop, "--url", engine_url, *map(str, words)])


def test_a_file_finds_its_copy(search, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(jpeg(3, 3))
    result = search("--image", tmp_path / "photo.jpg", "--size", 3, "--html", tmp_path / "hits.html")
    assert result.stdout.splitlines()[1].split() == ["1.000", "3-3"]
    assert (tmp_path / "hits.html").read_text().count("data:image/jpeg") == 3


def test_words_and_a_picture_together(search):
    assert set(ids(json.loads(search("--like", "3-0", "--text", "shirt", "--json").stdout))[:2]) == {
        "3-2",
        "3-7",
    }


def test_words_are_text_and_not_syntax(search):
    reply = json.loads(search("--text", 'shirt AND NOT "(*', "--size", 50, "--json").stdout)
    assert {hit["_source"]["title"].split()[-2] for hit in reply["hits"]["hits"]} == {"shirt"}


def test_exit_codes(search):
    assert [search(*words).exit_code for words in ([], ["--color", "bluish"], ["--like", "nothing"])] == [
        2,
        2,
        1,
    ]


def test_an_engine_that_is_down_gets_one_line():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://ann:secret@127.0.0.1:{closed.getsockname()[1]}"
        result = CliRunner().invoke(main, ["search", "products", "--like", "1", "--url", url])
    [line] = result.stderr.splitlines()
    assert (result.exit_code, "no reply from OpenSearch" in line, "secret" in line) == (1, True, False)


def test_help_imports_nothing_heavy():
    program = "import sys; from cbir_plugin.cli.main import main; main(['--help'], standalone_mode=False)"
    program += "; sys.exit(len({'numpy', 'flask', 'pydantic', 'urllib3'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == 0
