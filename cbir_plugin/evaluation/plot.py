"""The precision-recall plot."""

from collections.abc import Mapping
from pathlib import Path

from cbir_plugin.errors import UsageError
from cbir_plugin.evaluation.extra import require
from cbir_plugin.evaluation.measures import RECALL_LEVELS, Measures

_FORMATS = (".png", ".svg", ".pdf")


def check_plot(path: Path) -> None:
    """Raise now whatever would stop ``plot_precision_recall`` at the end of a long run."""
    require("matplotlib")
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"the plot's name must end in one of {', '.join(_FORMATS)}, not {path.name!r}")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write the plot: {path.parent} is not a folder")


def plot_precision_recall(results: Mapping[str, Measures], path: Path) -> None:
    """Draw each named result's interpolated precision at eleven levels of recall."""
    check_plot(path)
    figure = require("matplotlib.figure").Figure(figsize=(6.4, 4.4), layout="constrained")
    axes = figure.add_subplot(xlabel="Recall", ylabel="Interpolated precision", xlim=(0, 1), ylim=(0, 1.02))
    for name, result in results.items():
        axes.plot(RECALL_LEVELS, result.precision_recall, marker=".", label=f"{name} (MAP {result.map:.1%})")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    try:
        figure.savefig(path)
    except OSError as error:
        raise UsageError(f"cannot write the plot to {path}: {error.strerror}") from None
