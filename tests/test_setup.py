"""The Makefile, and an installation from which the GPL wheel has been removed."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import pillow_heif

from tests.support.pictures import jpeg, picture

ROOT = Path(__file__).parents[1]


def test_a_missing_python_is_named_in_one_line_and_nothing_is_made(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")
    done = subprocess.run(["make", "demo"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert done.stderr.startswith("Python 3.99 is needed: run 'uv python install 3.99'")
    assert not (tmp_path / ".venv").exists()


def test_without_pillow_heif_only_heic_is_unsupported(tmp_path):
    heic = io.BytesIO()
    pillow_heif.from_pillow(picture()).save(heic)
    (tmp_path / "a.heic").write_bytes(heic.getvalue())
    (tmp_path / "a.jpg").write_bytes(jpeg())
    program = """
import sys
sys.modules["pillow_heif"] = None
import cbir_plugin
print(len(cbir_plugin.describe(open("a.jpg", "rb").read()).names))
try:
    cbir_plugin.describe(open("a.heic", "rb").read())
except cbir_plugin.CbirError as error:
    print(error.cause.label)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["6", "unsupported"], done.stderr
