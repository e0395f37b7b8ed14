"""Rows whose likelihood is Cox's partial one, in which each is tied to the others at risk."""

from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal

from pmlcore._native.algebra.matrix import BLOCK_ROWS
from pmlcore._native.likelihoods.risk_sets import FAR, RiskSum, Walk
from pmlcore.design.survey import sum_by
from pmlcore.errors import ModelError
from pmlcore.model.row_blocks import LARGEST_PIECE, RowBlocks, as_blocks
from pmlcore.parallel import map_threads

# Of many tied events, the last have a denominator each. The others come in panels that double in
# length, each with a Gauss rule of so many nodes, which is right to ten digits.
LAST_TIES, NODES = 16, 6
FARTHEST, FAR_EVENTS = np.exp(FAR / 2), 2  # a risk that so many events may pass
SWAMPED = 1e-12  # of a risk that was taken out of the running sum
FEW_POINTS, MOST_POINTS = 8, 256  # Fewer are scored one by one, and more in several walks.


class Steps(NamedTuple):
    """The arguments of a `Walk`."""

    rows: np.ndarray
    keeps: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    events: np.ndarray
    after: np.ndarray
    before: np.ndarray
    fractions: np.ndarray
    shares: np.ndarray


@dataclass(frozen=True, eq=False)
class RiskBlocks(RowBlocks):
    """Rows under Cox's partial likelihood. A selection has the partial likelihood of itself alone.

    y has the cox family's `columns`, and then how many tied rows each stands for.
    """

    coupled = True

    @classmethod
    def of(cls, rows: RowBlocks, repeats: np.ndarray | None = None) -> Self:
        """Tie rows together in risk sets. Each occurred once, or `repeats` times."""
        ties = np.ones(rows.count) if repeats is None else repeats
        y = np.concatenate([rows.y, as_blocks(ties)], axis=1)
        return replace(cls(**vars(rows)), y=y)

    @property
    def events(self) -> float:
        return float(self.steps.shares.sum())

    @property
    def strata(self) -> np.ndarray:
        """A number that identifies each row's stratum."""
        return self.response()[:, 3]

    @property
    def steps(self) -> Steps:
        return self._plan[0]

    @property
    def times(self) -> np.ndarray:
        """The place on the `Timeline` of each denominator."""
        return self._plan[1]

    @cached_property
    def walk(self) -> Walk:
        return Walk(**self.steps._asdict())

    def density(self, rows: slice | None = None) -> RiskSum:
        assert rows in (None, slice(0, self.count))
        return RiskSum(self.walk, *self._arguments(slice(0, self.count)))

    def _pieces(self, evaluations: float) -> list[slice]:
        return [slice(0, self.count)]

    def values(self, points: np.ndarray) -> np.ndarray:
        if len(points) < FEW_POINTS:
            return self.density().values(points)
        walk, ordered = self.walk, self._ordered
        found = map_threads(
            lambda p: walk.values(ordered.density(), p), self._parts(points), self.threads
        )
        return np.concatenate(found)

    def hazards(self, points: np.ndarray, pieces: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The sums of `shares` over the denominators within their `pieces`, as (point, piece)."""
        walk, ordered, own = self.walk, self._ordered, (pieces.astype(np.intc), shares)
        found = map_threads(
            lambda p: walk.hazards(ordered.density(), p, *own), self._parts(points), self.threads
        )
        return np.concatenate(found)

    def profile(self, point: np.ndarray) -> float:
        level = self.density().risks(point)[2]
        return super().profile(point) + self.events * (np.expm1(level) - level)

    def is_computable(self, state: np.ndarray) -> bool:
        """Whether the kernel's bound on eta, and its rounding, leave the likelihood as it is.

        The bound does no harm to an outlier that fails first. Rounding swamps the rows that stay
        at risk, as the walk takes out one of far greater risk.
        """
        (risks, denominators, _), steps = self.density().risks(state), self.steps
        own = risks[steps.rows]
        if np.count_nonzero(steps.events * ((own > FARTHEST) | (own < 1 / FARTHEST))) > FAR_EVENTS:
            return False
        removed = np.maximum.accumulate(own * steps.weights * (steps.signs < 0))
        return not (steps.shares * (denominators < SWAMPED * removed[steps.after])).any()

    def expansion(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, gradient, curvature = super().expansion(point)
        return value, gradient, curvature - RiskMeans.at(self, point).covariance(self.columns)

    @cached_property
    def columns(self) -> np.ndarray:
        """x as (row, column), which every curvature needs."""
        return self.dense()

    def _parts(self, points: np.ndarray) -> list[np.ndarray]:
        """Each walk reads all the rows, so it takes as many points as Ctrl-C can wait for."""
        size = 4 * int(np.clip(LARGEST_PIECE / self.cost, 8, MOST_POINTS // 4))
        size = min(size, 4 * -(-len(points) // 16))
        return [points[start : start + size] for start in range(0, len(points), size)]

    @cached_property
    def _ordered(self) -> RowBlocks:
        """A copy with a row for each step."""
        own = {own.name: getattr(self, own.name) for own in fields(self)}
        return replace(RowBlocks(**own), y=self.y[:, :1], weights=None).select(self.steps.rows)

    @cached_property
    def _plan(self) -> tuple[Steps, np.ndarray]:
        """The steps at one time are: any start of a stratum, rows that come or go, and events."""
        event, begin, end, first, ties = self.response().T.astype(np.intp, order="C")
        weights, last = self.frequencies(), end.max() - 1
        if not weights @ event:
            raise ModelError("The rows that are left have no events.")
        joining = np.flatnonzero(end > begin)
        leaving = joining[begin[joining] > first[joining]]
        tops = np.append(np.flatnonzero(np.bincount(first))[1:] - 1, last)
        times = np.concatenate([tops, begin[leaving] - 1, end[joining] - 1])
        kinds = np.concatenate([0 * tops, np.ones_like(leaving), 1 + event[joining]])
        order = np.argsort(keys := 3 * (last - times) + kinds, kind="stable")

        def by_step(*parts: np.ndarray) -> np.ndarray:
            return np.pad(np.concatenate(parts)[order], (0, -len(order) % BLOCK_ROWS))

        rows = by_step(0 * tops, leaving, joining).astype(np.intc)
        signs = by_step(0 * tops, -np.ones(len(leaving)), np.ones(len(joining)))
        events = weights[rows] * event[rows] * (signs > 0)

        places = last - end[event > 0] + 1
        counts, totals = (
            np.bincount(places, x[event > 0], last + 1) for x in (ties * (weights > 0), weights)
        )
        place, fractions, shares = _efron(np.maximum(counts, 1).astype(np.intp))
        ends = (np.bincount(keys, minlength=3 * (last + 1)).cumsum() - 1).clip(0).astype(np.intc)
        by_node = ends[3 * place + 2], ends[3 * place + 1], fractions, shares * totals[place]
        return Steps(rows, np.abs(signs), signs, weights[rows], events, *by_node), last - place


class RiskMeans(NamedTuple):
    """At one state: the means of any columns over the rows at risk, for each denominator.

    They are `picks` times the running sums of `gathers` times the columns. The curvature of the log
    likelihood is that of independent Poisson rows, less the `covariance` of these means over time.
    """

    walk: Walk
    gathers: sparse.csr_array
    picks: sparse.csr_array
    shares: np.ndarray

    @classmethod
    def at(cls, rows: RiskBlocks, state: np.ndarray) -> Self:
        (risks, denominators, level), steps = rows.density().risks(state), rows.steps
        count, used = len(steps.rows), steps.shares > 0
        added = steps.signs * steps.weights * risks[steps.rows]
        gathers = sparse.csr_array((added, steps.rows, np.arange(count + 1)), (count, rows.count))
        parts = np.column_stack([steps.fractions, 1 - steps.fractions]) / denominators[:, None]
        ends = np.column_stack([steps.before, steps.after])[used].ravel()
        starts = np.arange(0, len(ends) + 1, 2)
        picks = sparse.csr_array((parts[used].ravel(), ends, starts), (used.sum(), count))
        return cls(rows.walk, gathers, picks, np.exp(min(level, FAR)) * steps.shares[used])

    def centred(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means (denominator, column) less their overall mean, and that overall mean."""
        self.walk.running_sums(sums := self.gathers @ columns, False)
        means = self.picks @ sums
        means -= (overall := self.shares @ means / self.shares.sum())
        return means, overall

    def covariance(self, columns: np.ndarray) -> np.ndarray:
        means = self.centred(columns)[0]
        means *= np.sqrt(self.shares)[:, None]
        return means.T @ means

    def score_residuals(self, rows: RiskBlocks, columns: np.ndarray) -> np.ndarray:
        """What a row's score has beyond a Poisson row's, through the means (Lin and Wei 1989)."""
        means, times = self.centred(columns)[0], rows.times[rows.steps.shares > 0]
        event, _, end = rows.response()[:, :3].T
        shares = self.shares / np.bincount(times, self.shares)[times]
        at_times = sum_by(times, means, shares)
        return (
            self.spread(means)
            - (event * rows.frequencies())[:, None] * at_times[(event * (end - 1)).astype(int)]
        )

    def spread(self, by_denominator: np.ndarray) -> np.ndarray:
        """The transpose of taking means, with each counted by its share: an array (row, column)."""
        sums = self.picks.T @ (self.shares[:, None] * by_denominator)
        self.walk.running_sums(sums, True)
        return self.gathers.T @ sums


def _efron(ties: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each denominator: its place among these times, its fraction, and its share there."""
    counts, kinds = np.unique(ties, return_inverse=True)
    rules = [np.hstack([*map(_gauss_rule, *_panels(count))]) for count in counts.tolist()]
    sizes = np.array([rule.shape[1] for rule in rules])
    place = np.repeat(np.arange(len(ties)), sizes[kinds])
    shifts = sizes.cumsum()[kinds] - sizes[kinds].cumsum()
    left, weights = np.hstack(rules)[:, np.arange(len(place)) + shifts[place]] / ties[place]
    return place, 1 - left, weights


def _panels(count: int) -> tuple[list[int], list[int]]:
    """The starts and the stops of runs that cover 1 to `count`."""
    doubling = (LAST_TIES << k for k in range((count // LAST_TIES).bit_length()))
    ends = sorted({0, *range(NODES, min(count, LAST_TIES), NODES), *doubling, count})
    return ends[:-1], ends[1:]


@lru_cache(1024)
def _gauss_rule(start: int, stop: int) -> np.ndarray:
    """Nodes and weights for a sum from start + 1 to stop, by Golub and Welsch (1969)."""
    size = stop - start
    k = np.arange(1, min(size, NODES))
    beside = k * np.sqrt((float(size) ** 2 - k**2) / (4 * k**2 - 1)) / 2
    nodes, vectors = eigh_tridiagonal(np.zeros(len(k) + 1), beside)
    return np.array([nodes + (start + stop + 1) / 2, size * vectors[0] ** 2])
