"""Whether two thumbnails show one picture, allowing for mirroring, quarter turns and a light crop."""

import numpy as np
from numpy.typing import NDArray

from cbir_plugin.descriptors.base import Bytes, Floats
from cbir_plugin.descriptors.layout import BLUR, SIDE, thumbnails
from cbir_plugin.jit import kernel
from cbir_plugin.sketch.projection import unit

_MIDDLE = (SIDE - 1) / 2
_SAMPLES = np.linspace(-4.5, 4.5, 7)  # The middle of a candidate, in pixels from its centre.
_TURNS = [np.rot90(np.arange(SIDE**2).reshape(SIDE, SIDE), turn) for turn in range(4)]
_FORMS = np.array([form for turn in _TURNS for form in (turn, turn[:, ::-1])])
_LEAST_CORRELATION = 0.72
_ZOOM = 4
_STEPS = 8
_REACH = _MIDDLE - 0.7  # A thumbnail's rim is blurred from one side only.
_SPREAD = 0.55 * BLUR**2
_NOISE = 0.03  # A squared difference in grey levels that rounding and recompression explain.


def _starting_warps() -> NDArray[np.float64]:
    """A scale and a shift for each axis: trims from the middle, a side or a corner, and cuts to a square."""
    warps = []
    for scale in (1, 0.9, 1 / 0.9, 0.82, 1 / 0.82, 0.75, 1 / 0.75):
        shifts = max(abs(scale - 1) * SIDE / 2, 0.5) * np.array([0, -1, 1])
        warps += [[(scale, down), (scale, across)] for down in shifts for across in shifts]
    for scale in (0.8, 1 / 0.8, 0.68, 1 / 0.68):
        warps += [[(1, 0), (scale, 0)], [(scale, 0), (1, 0)]]
    return np.array(warps)


def _samplers(positions: NDArray[np.float64]) -> Floats:
    """Matrices that interpolate a row of a thumbnail at ``positions``."""
    distances = np.abs((positions + _MIDDLE).clip(0, SIDE - 1)[..., None] - np.arange(SIDE))
    return np.maximum(1 - distances, 0).astype(np.float32)


def _patterns(patches: Floats) -> Floats:
    rows = patches.reshape(-1, len(_SAMPLES) ** 2)
    return unit(rows - rows.mean(axis=1, keepdims=True))


def _detail(pictures: Floats) -> Floats:
    """The mean squared curvature of each thumbnail."""
    twice = 2 * pictures[:, 1:-1, 1:-1]
    down = pictures[:, :-2, 1:-1] + pictures[:, 2:, 1:-1] - twice
    across = pictures[:, 1:-1, :-2] + pictures[:, 1:-1, 2:] - twice
    return (down**2 + across**2).sum(axis=(1, 2)) / (SIDE - 2) ** 2


_CENTRE = np.kron(_samplers(_SAMPLES), _samplers(_SAMPLES)).T.copy()
_WARPS = _starting_warps()
_DOWN = _samplers(_WARPS[:, 0, :1] * _SAMPLES + _WARPS[:, 0, 1:]).reshape(-1, SIDE)
_ACROSS = _samplers(_WARPS[:, 1, :1] * _SAMPLES + _WARPS[:, 1, 1:]).swapaxes(1, 2).copy()
# The thumbnail's cosine series, read between its pixels. Linear interpolation would blur its fine detail.
_COSINES = np.cos(np.outer(np.arange(_ZOOM * SIDE) / _ZOOM + 0.5, np.arange(SIDE)) * np.pi / SIDE)
_ENLARGE = (_COSINES @ np.linalg.inv(_COSINES[::_ZOOM])).astype(np.float32)


class Aligner:
    """Lays one thumbnail over others. A search over a coarse set of windows starts a fine fit."""

    def __init__(self, layout: Bytes) -> None:
        forms = thumbnails(layout[None]).reshape(-1)[_FORMS]
        self._detail = _detail(forms[:1])
        self._forms = _ENLARGE @ forms @ _ENLARGE.T
        strips = (_DOWN @ np.hstack(forms)).reshape(len(_WARPS), -1, SIDE)
        self._windows = _patterns(
            (strips @ _ACROSS).reshape(len(_WARPS), -1, len(_FORMS), len(_SAMPLES)).swapaxes(1, 2)
        )

    def fit(self, layouts: Bytes) -> tuple[Floats, Floats]:
        """For each layout, what differs after the best alignment, and how much fine detail the pair has.

        The misfit is a share of the detail: near 0 for a copy, and at most 1.
        """
        others = thumbnails(layouts)
        correlations = _patterns(others.reshape(-1, SIDE**2) @ _CENTRE) @ self._windows.T
        best = correlations.argmax(axis=1)
        near = np.flatnonzero(correlations[np.arange(len(best)), best] > _LEAST_CORRELATION)
        misfits, details = np.ones((2, len(best)), np.float32)
        details[near] = np.minimum(_detail(others[near]), self._detail)
        for row in near:
            warp, form = divmod(int(best[row]), len(_FORMS))
            misfits[row] = _fit(self._forms[form], others[row], _WARPS[warp].copy())
        return misfits, details


@kernel
def _fit(form: Floats, other: Floats, warp: NDArray[np.float64]) -> float:
    """Gauss-Newton steps on ``warp``, a scale and a shift for each axis. Returns the least misfit seen."""
    least, gain, bias = 1.0, 1.0, 0.0
    normal = np.empty((2, 5))
    for step in range(_STEPS):
        normal[:] = 0
        count = detail = sum_a = sum_b = sum_aa = sum_ab = sum_bb = 0.0
        # A crop's thumbnail is the sharper of the two, by a known amount that its curvature makes up for.
        blur_down, blur_across = _SPREAD * (1 / warp[0, 0] ** 2 - 1), _SPREAD * (1 / warp[1, 0] ** 2 - 1)
        for y in range(1, SIDE - 1):
            v = warp[0, 0] * (y - _MIDDLE) + warp[0, 1] + _MIDDLE
            for x in range(1, SIDE - 1):
                u = warp[1, 0] * (x - _MIDDLE) + warp[1, 1] + _MIDDLE
                if not (abs(u - _MIDDLE) <= _REACH and abs(v - _MIDDLE) <= _REACH):
                    continue
                a, b = _read(form, _ZOOM * v, _ZOOM * u), other[y, x]
                above, below, before, after = (
                    other[y - 1, x],
                    other[y + 1, x],
                    other[y, x - 1],
                    other[y, x + 1],
                )
                bend_down, bend_across = above + below - 2 * b, before + after - 2 * b
                b += blur_down * bend_down + blur_across * bend_across
                count, detail = count + 1, detail + bend_down**2 + bend_across**2
                sum_a, sum_b = sum_a + a, sum_b + b
                sum_aa, sum_ab, sum_bb = sum_aa + a * a, sum_ab + a * b, sum_bb + b * b
                error = b - gain * a - bias
                for axis, slope, place in ((0, below - above, y - _MIDDLE), (1, after - before, x - _MIDDLE)):
                    normal[axis, 0] += slope * slope * place * place
                    normal[axis, 1] += slope * slope * place
                    normal[axis, 2] += slope * slope
                    normal[axis, 3] += slope * error * place
                    normal[axis, 4] += slope * error
        if count < SIDE**2 / 3:
            break
        sum_aa, sum_ab = sum_aa - sum_a * sum_a / count, sum_ab - sum_a * sum_b / count
        gain = min(max(sum_ab / (sum_aa + 0.01), 0.7), 1.4)
        bias = (sum_b - gain * sum_a) / count
        residual = sum_bb - sum_b * sum_b / count - 2 * gain * sum_ab + gain * gain * sum_aa
        misfit = (residual + _NOISE * count) / (detail + _NOISE * count)
        if step > 1 and misfit > 0.85 * least:
            return min(least, misfit)
        least = min(least, misfit)
        for axis in range(2 if step else 0):  # The first pass only finds the gain and the bias.
            pp, p, one = normal[axis, 0] + 0.01, normal[axis, 1], normal[axis, 2] + 0.01
            stride = 2 * warp[axis, 0] / (pp * one - p * p)  # Slopes span two pixels.
            warp[axis, 0] += stride * (one * normal[axis, 3] - p * normal[axis, 4])
            warp[axis, 1] += stride * (pp * normal[axis, 4] - p * normal[axis, 3])
    return least


@kernel
def _read(plane: Floats, y: float, x: float) -> float:
    top, left = int(y), int(x)
    upper = plane[top, left] + (x - left) * (plane[top, left + 1] - plane[top, left])
    lower = plane[top + 1, left] + (x - left) * (plane[top + 1, left + 1] - plane[top + 1, left])
    return upper + (y - top) * (lower - upper)
