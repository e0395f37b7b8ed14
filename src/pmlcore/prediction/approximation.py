"""Averages over many rows, without predicting every row at every draw.

The average at the estimate takes every row, and its variation is found to first order, which is a
weighted sum of the rows times the draws. The remainder comes from a sample of rows (a control
variate), which favours those whose predictions are least certain. The sample grows until some
draws, the probes, which are computed on far more rows, show that the error is small enough.
"""

from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from pmlcore.formula.limits import BLOCK_ROWS
from pmlcore.posterior.groups import MEAN
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.draws import thinned
from pmlcore.prediction.measuring import Measurement, WeightedRows, cost
from pmlcore.prediction.outlying import describe_draws
from pmlcore.prediction.pieces import ExpandedPoints
from pmlcore.prediction.population import regrouped

WHOLE, MOST_WHOLE = 0.3, 1.2e8  # the share of a budget, and the most, to spend on all the rows
PROBES, PROBED_ROWS = 16, 4000  # the draws that test the approximation, and on at least these rows
GLANCES = 4  # the draws that show which rows are least certain
FIRST_ROWS, LEAST_ROWS = 32, 128  # of the first sample, and of the largest whatever the budget
GROWTH = 4  # the factor by which too small a sample grows
ROWS_PER_LEVEL = 10  # With fewer, groups' effects are too uncertain for an expansion to gain much.
PASSES = 3  # the predictions of a row that an expansion takes, and as many for each derivative


class Effort(NamedTuple):
    """About `budget` predictions and at most so many `draws`, for an error of `tolerance` sds.

    If it `persists`, it goes past the budget to meet the tolerance.
    """

    budget: float
    tolerance: float
    draws: int | None = None
    persists: bool = False


def least_rows(at: ExpandedPoints) -> int:
    """The number of rows up to which every row is predicted."""
    terms = at.fit.encoder.groups if at.groups == "own" else ()
    return max([LEAST_ROWS, *(ROWS_PER_LEVEL * len(term.levels) for term in terms)])


@dataclass(frozen=True, eq=False)
class Approximation:
    """A `measurement` at some points, with a given `effort` for all its inputs together."""

    measurement: Measurement
    at: ExpandedPoints
    effort: Effort

    def values(self) -> np.ndarray:
        """(quantity, ..., point). Few rows are all predicted."""
        whole = min(WHOLE * self.effort.budget, MOST_WHOLE) / self._cost
        are_few = len(self.measurement.inputs) <= max(whole, least_rows(self.at))
        if self.at.is_linear or are_few or self._count <= 2 * FIRST_ROWS:
            return self.measurement.exact(self.at)
        if MEAN in self.at.chosen[1:]:  # The delta method's steps are too short to leave much.
            return self._with_remainder(np.arange(len(self.at.points)), LEAST_ROWS)
        return self._refined()

    def _refined(self) -> np.ndarray:
        points, rows = np.arange(len(self.at.points)), 0.0
        probes, wider = np.append(0, thinned(points[1:], PROBES)), max(len(points) / PROBES / 2, 4)
        at_probes = cache(partial(self._with_remainder, probes))
        while rows < self._count / 2:
            values = self._with_remainder(points, rows)
            probed = max(wider * rows, min(PROBED_ROWS, wider * self._most_rows))
            # A remainder takes two passes over its rows, so past half of them all cost less.
            probed = self._count if probed >= self._count / 2 else probed
            errors = (at_probes(probed) - values[..., probes])[..., 1:]
            with np.errstate(all="ignore"):
                excess = np.nanmax(errors.std(axis=-1) / _spread(values), initial=0)
                excess /= self.effort.tolerance
            if excess <= 1 or rows >= self._most_rows:
                values[..., 1:] += np.nan_to_num(np.median(errors, axis=-1, keepdims=True))
                return values
            rows = min(GROWTH * rows, self._most_rows) if rows else FIRST_ROWS
        return self.measurement.exact(self.at)

    def _with_remainder(self, points: np.ndarray, rows: float) -> np.ndarray:
        """The quantities at some points: to first order, with the remainder in so many rows."""
        measurement, at = self.measurement, self.at.some(points)
        if rows >= self._count:
            return measurement.exact(at)
        means = [whole[..., points] for whole in self._first_order]
        if rows:
            exact, first = (measurement.means(at, self._sample(rows), x) for x in (False, True))
            means = [whole + (a - b) for whole, a, b in zip(means, exact, first, strict=True)]
        return measurement.compared(means)

    @cached_property
    def _first_order(self) -> list[np.ndarray]:
        """If the budget cannot meet every row's derivatives, they come from a sample."""
        at, measurement = self.at, self.measurement
        most = self._most_rows * len(at.points) / (PASSES * (1 + len(at.quantity.predictors)))
        if self._count <= most:
            return measurement.means(at, measurement.members, first_order=True)
        centres = measurement.means(at.centre, measurement.members)
        pairs = zip(centres, measurement.means(at, self._sample(most), True), strict=True)
        return [centre + sampled - sampled[..., :1] for centre, sampled in pairs]

    def _sample(self, count: float) -> WeightedRows:
        """A seeded sample of about `count` rows, one from each stretch of the `_frame`.

        Half are chosen by their weight, and half by their likely remainder. They have Horvitz and
        Thompson's weights.
        """
        (positions, weights), (order, sizes) = self.measurement.members, self._frame
        chances = (count / 2 * weights + _inclusion(sizes, count / 2))[order]
        ends = np.cumsum(np.where(sure := chances >= 1, 0, chances))
        picks = int(np.ceil(ends[-1]))
        step, rng = ends[-1] / max(picks, 1), own_stream(self.at.fit, "rows")
        hits = np.searchsorted(ends, step * (np.arange(picks) + rng.random(picks)))
        chosen = np.append(np.flatnonzero(sure), hits)
        chosen = chosen[np.argsort(order[chosen])]
        rows, factors = order[chosen], np.where(sure[chosen], 1, step / chances[chosen])
        return WeightedRows(positions[rows], weights[rows] * factors)

    @cached_property
    def _frame(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in order of their linear predictor, and the likely size of each remainder."""
        (positions, weights), parts = self.measurement.members, []
        at = self.at.some(thinned(np.arange(len(self.at.points)), 1 + GLANCES))
        for some in np.split(positions, range(BLOCK_ROWS, len(positions), BLOCK_ROWS)):
            rows = regrouped(
                self.measurement.unchanged(some), "own" if at.groups == "own" else "typical"
            )
            eta = np.array(at.eta(rows), ndmin=3, copy=None)[at.quantity.predictors]
            # Transposed, the few draws are summed as whole rows.
            eta = np.ascontiguousarray(eta.transpose(2, 0, 1))
            squares = np.sum((eta[1:] - eta[0]) ** 2, axis=(0, 1))
            parts.append([squares, eta[0, 0] + np.sqrt(squares), eta[0, 0]])
        squares, highest, centre = np.hstack(parts)
        sizes = weights * squares * np.exp(at.quantity.is_exponential * (highest - highest.max()))
        return np.argsort(centre, kind="stable"), sizes if sizes.sum() > 0 else weights

    @property
    def _count(self) -> int:
        return len(self.measurement.members.positions)

    @property
    def _cost(self) -> float:
        """The cost of predicting one row at all the points."""
        return cost(self.at, self.measurement.wanted) * len(self.at.points)

    @property
    def _most_rows(self) -> float:
        share = WHOLE * self.effort.budget * self._count / len(self.measurement.inputs)
        return np.inf if self.effort.persists else max(share / self._cost, LEAST_ROWS)


def _inclusion(sizes: np.ndarray, count: float) -> np.ndarray:
    """Chances in proportion to the sizes, that add up to `count`.

    The largest are capped at one, and the others share the rest, so no row crowds out the next.
    """
    ascending = np.sort(sizes)
    left = count - np.arange(len(sizes))[::-1]  # once all larger rows are taken
    with np.errstate(all="ignore"):
        return np.fmin(np.nanmax(left / ascending.cumsum()) * sizes, sizes > 0)


def _spread(values: np.ndarray) -> np.ndarray:
    """The sd that the quartiles imply, which a long tail cannot inflate."""
    low, high = describe_draws(np.nan_to_num(values).reshape(-1, values.shape[-1]), [0.25, 0.75])[
        :, 2:
    ].T
    return ((high - low) / 1.35).reshape(values.shape[:-1])
