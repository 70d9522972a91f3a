"""The one way in which the package compiles a hot loop."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Sums may be reordered, so that they use vector instructions. Infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile ``function`` on its first call: serial, free of the GIL, and cached where that is possible."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache folder is writable, so each process compiles for itself.
        return cast(Function, numba.njit(**_OPTIONS)(function))
