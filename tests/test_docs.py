"""The manual's examples run, and it leaves nothing out."""

import dataclasses
import json
import re
from pathlib import Path

import click
import pytest
import urllib3

import cbir_plugin
from cbir_plugin.cli.main import main
from cbir_plugin.search.clauses import (
    NAMED_FUSIONS,
    ExampleOptions,
    FusionOptions,
    Hybrid,
    Visual,
    option_names,
)
from cbir_plugin.settings import Settings
from tests.support.pictures import jpeg
from tests.support.shop import MAPPING, create, product

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{at}")
        for page in PAGES
        for at, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        )
    ]


@pytest.fixture
def products(client, index_name):
    """Stands for the manual's `products`."""
    documents = {str(number): product(number % 4, number // 4) for number in (*range(12), 42)}
    return create(
        client,
        index_name,
        documents,
        mapping=MAPPING | {"image": {"type": "keyword", "ignore_above": 500, "doc_values": False}},
    )


@pytest.mark.parametrize("example", blocks("http"))
def test_a_request_is_answered(example, proxy, products):
    line, _, body = example.replace("products", products).partition("\n")
    method, target = line.split()
    reply = urllib3.request(
        method, proxy.url + target, body=body, headers={"content-type": "application/json"}
    )
    assert reply.status < 300, reply.data
    if "_search" in target:
        assert reply.json()["hits"]["hits"]


@pytest.mark.parametrize("example", blocks("python"))
def test_a_program_runs(example, client, products, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photo.jpg").write_bytes(jpeg())
    names = {"client": client}
    exec(example.replace("products", products), names)
    assert len(names) > 2


@pytest.mark.parametrize("example", blocks("toml"))
def test_a_settings_file_loads(example, tmp_path):
    (tmp_path / "cbir.toml").write_text(example)
    assert Settings.load(tmp_path / "cbir.toml") != Settings()


@pytest.mark.parametrize("example", blocks("json"))
def test_json_is_json(example):
    assert json.loads(example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_a_page_shows_exist(page):
    for name, rest in re.findall(r"(?:^|`|\$ )cbir ([a-z]+)([^`\n#|]*)", page.read_text(), re.MULTILINE):
        flags = {
            flag for parameter in COMMANDS[name].params for flag in parameter.opts + parameter.secondary_opts
        }
        assert set(re.findall(r"(?<!\S)--[a-z-]+", rest)) <= flags | {"--help"}, f"cbir {name}{rest}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / file if file else page
        assert linked.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def undocumented(names, page):
    text = (ROOT / "docs" / page).read_text()
    return [
        name
        for name in names
        if not re.search(rf"`[^`\n]*(?<![\w-]){re.escape(name)}(?![\w-])[^`\n]*`", text)
    ]


def test_every_command_flag_and_setting_is_documented():
    settings = [setting.name for setting in dataclasses.fields(Settings)]
    flags = {
        option.opts[0]
        for command in COMMANDS.values()
        for option in command.params
        if isinstance(option, click.Option) and option.name not in settings
    }
    assert undocumented([*(f"cbir {name}" for name in COMMANDS), *flags, *settings], "commands.md") == []


def test_every_query_option_is_documented():
    options = [
        name for model in (Visual, Hybrid, ExampleOptions, FusionOptions) for name in option_names(model)
    ]
    assert undocumented([*options, *NAMED_FUSIONS], "queries.md") == []


def test_every_public_name_is_documented():
    assert all(getattr(cbir_plugin, name) for name in cbir_plugin.__all__)
    assert undocumented(cbir_plugin.__all__, "library.md") == []
