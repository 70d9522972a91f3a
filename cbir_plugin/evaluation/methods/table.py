"""The methods by name, and the text that chooses them: ``ltp:levels=32,neighbours=8+dct2kl``."""

import inspect
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError, validate_call

from cbir_plugin.descriptors import neural
from cbir_plugin.descriptors.table import DEFAULT_DESCRIPTORS, DESCRIPTORS
from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.methods import coefficients, colors, mixtures, textures
from cbir_plugin.evaluation.methods.base import Method
from cbir_plugin.evaluation.methods.combined import combined
from cbir_plugin.evaluation.methods.stored import stored


def thesis() -> Method[Any]:
    """The thesis's best: ltp+emass+dct2kl."""
    return combined([textures.ltp(), mixtures.emass(), coefficients.dct2kl()])


def _optional(name: str) -> Callable[[], Method[Any]]:
    return lambda: stored(DESCRIPTORS[name])


_FROM_THE_PAPERS: tuple[Callable[..., Method[Any]], ...] = (
    thesis,
    textures.ltp,
    mixtures.emass,
    mixtures.em,
    mixtures.daem,
    coefficients.dct2kl,
    mixtures.block_likelihood,
    colors.grey_histogram,
    colors.rgb_histogram,
    colors.rgb_3d_histogram,
    colors.correlogram,
    colors.autocorrelogram,
    colors.color_correlogram,
    textures.lbp,
    textures.soft_lbp,
    textures.ternary,
    coefficients.low_frequency_dct,
    textures.mrsar,
)
METHODS = {make.__name__: make for make in _FROM_THE_PAPERS} | {
    name: _optional(name) for name in DESCRIPTORS if name not in (*DEFAULT_DESCRIPTORS, neural.NAME)
}


def parse_method(text: str) -> Method[Any]:
    """The method that ``text`` names. Methods joined by ``+`` are combined by Eq. 5.1."""
    methods = []
    for part in text.split("+"):
        name, parameters = split_parameters(part)
        if name not in METHODS:
            raise UsageError(f"unknown method {name!r}; choose 'default' alone, or from {', '.join(METHODS)}")
        make = METHODS[name]
        methods.append(call_checked(name, make, parameters, list(inspect.signature(make).parameters)))
    return methods[0] if len(methods) == 1 else combined(methods)


def split_parameters(text: str) -> tuple[str, dict[str, str]]:
    """``name:a=1,b=2`` as its name and its parameters."""
    name, _, rest = "".join(text.lower().split()).replace("-", "_").partition(":")
    pairs = [pair.partition("=") for pair in rest.split(",") if pair]
    parameters = {key: value.replace("_", "-") for key, _, value in pairs}
    if len(parameters) < len(pairs) or not all(parameters.values()):
        raise UsageError(
            f"write a method's parameters once each, as in ltp:levels=32,neighbours=8, not {text!r}"
        )
    return name, parameters


def call_checked[Result](
    name: str, function: Callable[..., Result], parameters: dict[str, str], known: list[str]
) -> Result:
    """Call ``function`` with parameters given as text, checked against its annotations."""
    if unknown := [key for key in parameters if key not in known]:
        raise UsageError(f"{name} has no parameter {unknown[0]!r}; it takes {', '.join(known) or 'none'}")
    try:
        return validate_call(function)(**parameters)
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"{name}: {first['loc'][0]}={first['input']}: {first['msg']}") from None
