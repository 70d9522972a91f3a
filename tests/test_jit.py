"""Compiled code stays within its arrays, and runs where nothing can be cached."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_kernels_pass_their_tests_with_bounds_checked(tmp_path):
    files = [
        "mixtures/test_emass.py",
        "descriptors/test_kernels.py",
        "descriptors/test_defaults.py",
        "ranking/test_similarity.py",
        "engine/test_hiding.py",
    ]
    command = ["-m", "pytest", "-q", "-p", "no:cacheprovider", *(f"tests/{name}" for name in files)]
    python(*command, NUMBA_BOUNDSCHECK="1", NUMBA_OPT="1", NUMBA_CACHE_DIR=str(tmp_path))


def test_a_kernel_runs_when_no_cache_folder_can_be_made(tmp_path):
    blocker = tmp_path / "__pycache__"
    blocker.touch()  # A file in the folder's place stops even root.
    program = tmp_path / "program.py"
    program.write_text(
        "from cbir_plugin.jit import kernel\n@kernel\ndef twice(x): return 2 * x\nprint(twice(21))\n"
    )
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocker))
    assert python(str(program), **places) == "42\n"
    assert not list(tmp_path.rglob("*.nbi"))
