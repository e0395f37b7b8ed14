"""A subgroup's averages at each of some parameter values, without predicting every row at each.

Few rows are all predicted. Of many, the average at the estimate takes every row, and its variation
is found to first order, which is a weighted sum of the rows times the draws. The remainder comes
from a sample of rows (a control variate). That sample grows until some draws, which are computed
in full on many more rows, show that the error is small beside the posterior's sd.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pmlcore.parallel import serial_blas, sum_threads
from pmlcore.posterior.groups import MEAN
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.averaged_rows import AveragedRows
from pmlcore.prediction.draws import thinned
from pmlcore.prediction.pieces import ExpandedPoints
from pmlcore.prediction.subgroups import Subgroups

CELLS = 2**21  # rows x points in one block, which a thread takes
DESIGN_CELLS = 2**20  # rows x columns in one block
WHOLE, MOST_WHOLE = 0.3, 1.2e8  # the share of a budget, and the most, to spend on all the rows
PROBES, PROBED_ROWS = 16, 4000  # the draws that test the approximation, and on at least these rows
FIRST_ROWS, LEAST_ROWS = 32, 128  # of the first sample, and of the largest whatever the budget
ROWS_PER_LEVEL = 10  # With fewer, groups' effects are too uncertain for an expansion to gain much.
NODES = 15  # the predictions that an average over the population of groups usually takes


class Effort(NamedTuple):
    """At most `budget` predictions and so many `draws`, for an error of `tolerance` sds."""

    budget: float
    tolerance: float
    draws: int | None = None


@dataclass(frozen=True, eq=False)
class Quantities:
    """`measure` stacks some means over rows, and `compare` makes of those an array for each name.

    `cost` counts the predictions for each row.
    """

    names: Sequence[str]
    measure: Callable[[AveragedRows], np.ndarray]
    cost: float
    compare: Callable[[np.ndarray], np.ndarray] = np.asarray


def cost(at: ExpandedPoints, wanted: Sequence[Quantities]) -> float:
    """The predictions made for one row at one point."""
    each = 2 * len(at.quantity.predictors) + at.fit.encoder.width / 50 + sum(x.cost for x in wanted)
    nodes = NODES if at.groups == "population" and not at.fit.family.log_link else 1
    return each * nodes * max(1, len(at.quantity.classes) - 1)


def least_rows(at: ExpandedPoints) -> int:
    """So many are always all predicted."""
    terms = at.fit.encoder.groups if at.groups == "own" else ()
    return max([LEAST_ROWS, *(ROWS_PER_LEVEL * len(term.levels) for term in terms)])


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `wanted` quantities `at` some points, as (quantity, ..., point), over `members`."""

    at: ExpandedPoints
    wanted: Sequence[Quantities]
    over: Subgroups
    members: np.ndarray

    def exact(self) -> np.ndarray:
        return self._compared(self._means(self.at))

    def within(self, effort: Effort) -> np.ndarray:
        at, count, total = self.at, len(self.members), len(self.over.weights)
        per_row = cost(at, self.wanted) * len(at.points)
        whole = min(WHOLE * effort.budget, MOST_WHOLE) / per_row
        if at.is_linear or total <= max(whole, least_rows(at)) or count <= 2 * FIRST_ROWS:
            return self.exact()
        most = max(WHOLE * effort.budget / per_row * count / total, LEAST_ROWS)
        tangent = self._tangent(most * len(at.points) / (3 * len(at.quantity.predictors) + 3))
        if MEAN in at.chosen[1:]:  # No few of the delta method's steps could speak for the rest.
            return self._compared(self._corrected(at, tangent, most))
        return self._refined(tangent, most, effort.tolerance)

    def _refined(self, tangent: list[np.ndarray], most: float, tolerance: float) -> np.ndarray:
        probes = np.append(0, thinned(np.arange(1, len(self.at.points)), PROBES))
        probed = partial(self._corrected, self.at.some(probes), [x[..., probes] for x in tangent])
        rows, wider = 0.0, max(len(self.at.points) / PROBES / 2, 4)
        while 2 * rows < len(self.members):
            values = self._compared(self._corrected(self.at, tangent, rows))
            truth = self._compared(probed(max(wider * rows, min(PROBED_ROWS, wider * most))))
            with np.errstate(all="ignore"):
                errors = (truth - values[..., probes])[..., 1:]
                shares = errors.std(axis=-1) / truth[..., 1:].std(axis=-1)
                excess = np.nanmax(shares, initial=0) / tolerance
            if excess <= 1 or rows >= most:
                values[..., 1:] += np.nan_to_num(np.median(errors, axis=-1, keepdims=True))
                return values
            rows = min(most, 2 * rows * max(excess**2, 2) or FIRST_ROWS)
        return self.exact()

    def _tangent(self, most: float) -> list[np.ndarray]:
        """The means to first order. If the rows are too many, their slopes come from a sample."""
        if len(self.members) <= most:
            return self._means(self.at, first_order=True)
        pairs = zip(self._means(self.at.centre), self._means(self.at, most, True), strict=True)
        return [centre + sampled - sampled[..., :1] for centre, sampled in pairs]

    def _corrected(
        self, at: ExpandedPoints, tangent: list[np.ndarray], rows: float
    ) -> list[np.ndarray]:
        """The first-order means, with their remainder in a sample of rows."""
        if not rows:
            return tangent
        if rows >= len(self.members):
            return self._means(at)
        parts = zip(tangent, self._means(at, rows), self._means(at, rows, True), strict=True)
        return [whole + (exact - first) for whole, exact, first in parts]

    def _compared(self, means: list[np.ndarray]) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.concatenate(
                [x.compare(own) for x, own in zip(self.wanted, means, strict=True)]
            )

    def _means(
        self, at: ExpandedPoints, sample: float = 0, first_order: bool = False
    ) -> list[np.ndarray]:
        """Over all the members, or a `sample` of so many, which is always the same."""
        fit, rows, inputs = at.fit, self.members, self.over.inputs
        if sample:
            rows = self.over.stratified(rows, int(sample), own_stream(fit, "rows"))
        weights = np.ones(len(rows)) if sample else self.over.weights[rows]
        weights = weights / weights.sum()
        across = 8 if at.is_linear or first_order else max(8, len(at.points))
        size = max(64, min(CELLS // across, max(4096, DESIGN_CELLS // fit.encoder.width)))

        def total(start: int) -> tuple[np.ndarray, ...]:
            some, own = rows[start : start + size], weights[start : start + size]
            run = slice(some[0], some[-1] + 1) if np.all(np.diff(some) == 1) else some  # no copy
            block = AveragedRows(at, inputs[run], some, own / own.sum(), first_order)
            return tuple(own.sum() * each.measure(block) for each in self.wanted)

        with serial_blas():
            return [*sum_threads(total, range(0, len(rows), size), fit.specification.threads)]
