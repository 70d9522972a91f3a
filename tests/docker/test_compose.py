"""What can be checked of docker/ without a Docker engine."""

import re
import tomllib
from pathlib import Path

import click
import pytest
import yaml

from cbir_plugin.cli.main import main
from cbir_plugin.local.install import DEFAULT_VERSION, release
from cbir_plugin.settings import Settings

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()


def test_every_port_is_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert sorted(ports) == ["127.0.0.1:9200:9200", "127.0.0.1:9201:9201"]


def test_the_engine_is_the_tested_release():
    assert SERVICES["opensearch"]["image"].endswith(f":{release(DEFAULT_VERSION)}")


@pytest.mark.parametrize("name", ["proxy", "sync"])
def test_our_services_are_confined_and_their_commands_and_settings_exist(name, monkeypatch):
    service = SERVICES[name]
    assert (service["read_only"], service["cap_drop"], service["volumes"][0]["read_only"]) == (
        True,
        ["ALL"],
        True,
    )
    command, *arguments = service["command"]
    main.get_command(click.Context(main), command).make_context(command, arguments)
    for variable, value in service["environment"].items():
        monkeypatch.setenv(variable, value)
    settings = Settings.load()
    assert (settings.url, settings.allow) == ("http://opensearch:9200", ("public", "/pictures"))


def test_the_image_is_not_root_and_copies_only_files_that_it_is_sent():
    assert re.findall(r"^USER (\d+)", DOCKERFILE, re.M) == ["10001"]
    copied = {
        name for line in re.findall(r"^COPY (?!--)(.*)", DOCKERFILE, re.M) for name in line.split()[:-1]
    }
    sent = re.findall(r"^!(.*)", (ROOT / "docker" / "Dockerfile.dockerignore").read_text(), re.M)
    assert copied == set(sent)
    assert all((ROOT / name).exists() for name in copied)


def test_the_image_and_the_package_follow_the_python_version_file():
    version = (ROOT / ".python-version").read_text().strip()
    assert re.findall(r"^ARG PYTHON_VERSION=(.*)", DOCKERFILE, re.M) == [version]
    assert set(re.findall(r"^FROM (\S+)", DOCKERFILE, re.M)) == {"python:${PYTHON_VERSION}-slim"}
    assert (
        tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"] == f">={version}"
    )
