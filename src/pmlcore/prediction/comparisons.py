"""What is measured of a variable: mean predictions as it changes, and comparisons among them.

On the scales of ratios, a comparison is the difference in the logarithm of the mean or of its odds.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from pmlcore.prediction.averaged_rows import AveragedRows
from pmlcore.prediction.contrasts import Contrast
from pmlcore.prediction.measuring import Quantities
from pmlcore.prediction.variables import Variable


class Scale(NamedTuple):
    """A `link` on which means are compared, its `derivative`, and the `sign` between two levels."""

    link: Callable[[np.ndarray], np.ndarray]
    derivative: Callable[[np.ndarray], np.ndarray] | None
    sign: str


DIFFERENCE = Scale(np.asarray, None, "-")
SCALES = {
    "difference": DIFFERENCE,
    "ratio": Scale(np.log, lambda mean: np.where(mean > 0, 1 / mean, np.nan), "/"),
    "odds_ratio": Scale(logit, lambda mean: 1 / (mean * (1 - mean)), "/"),
}
AS_THEY_ARE = Quantities([""], AveragedRows.mean, cost=1, are_predictions=True)


def predictions(variable: Variable, grid: np.ndarray) -> Quantities:
    """The means if every row had each of some values in turn."""
    names = [variable.name] * len(grid)
    return Quantities(
        names,
        lambda rows: rows.means_at(variable, grid),
        cost=1 + len(grid),
        are_predictions=True,
        replaced=variable.columns,
    )


def slopes(variables: Sequence[Variable], scale: Scale = DIFFERENCE) -> Quantities:
    """The average slopes of variables in which the formula is smooth, computed together."""
    names, derivative = [variable.name for variable in variables], scale.derivative
    if derivative is None:
        return Quantities(names, lambda rows: rows.slopes(variables), 0.1 * len(names))
    return Quantities(
        names,
        lambda rows: np.concatenate([rows.mean(), rows.slopes(variables)]),
        1 + 0.1 * len(names),
        lambda means: means[1:] * derivative(means[0]),
    )


def step_slope(variable: Variable, scale: Scale = DIFFERENCE) -> Quantities:
    """Where the formula jumps, the slope is that of a step which is centred on each row."""
    half = variable.step / 2
    low, high = (np.clip(variable.values + shift, *variable.bounds) for shift in (-half, half))
    ends = difference(variable, Contrast(variable.name, low, high))

    def measure(rows: AveragedRows) -> np.ndarray:
        means, width = ends.measure(rows), rows.weights @ (high - low)[rows.positions]
        return np.concatenate([means, np.full_like(means[:1], width)])

    return replace(
        ends, measure=measure, compare=lambda x: np.diff(scale.link(x[:2]), axis=0) / x[2]
    )


def difference(variable: Variable, contrast: Contrast) -> Quantities:
    def measure(rows: AveragedRows) -> np.ndarray:
        return rows.means(variable, (x[rows.positions] for x in (contrast.before, contrast.after)))

    return Quantities([contrast.words], measure, 3, lambda means: np.diff(means, axis=0))


def between_levels(
    variable: Variable, scale: Scale = DIFFERENCE, pairwise: bool = False
) -> Quantities:
    """Each level against the reference, or against each before it. Two numbers are per unit."""
    name, label, count = variable.name, variable.label, len(variable.levels)
    pairs = [*combinations(range(count), 2)] if pairwise else [(0, k) for k in range(1, count)]
    names, per = [f"{name}[T.{label(k)}]" for _, k in pairs], 1.0
    if not variable.is_factor:
        names = [name]
        per = np.ptp(variable.levels) if isinstance(variable.levels, np.ndarray) else 1.0
    elif pairwise:
        names = [f"{name}[{label(k)} {scale.sign} {label(j)}]" for j, k in pairs]
    before, after = np.transpose(pairs)

    def compare(means: np.ndarray) -> np.ndarray:
        linked = scale.link(means)
        return (linked[after] - linked[before]) / per

    return replace(
        predictions(variable, variable.levels), names=names, compare=compare, are_predictions=False
    )
