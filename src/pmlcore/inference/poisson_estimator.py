"""An unbiased estimate of the likelihood from a few rows (Wagner 1987; Fearnhead et al. 2010).

Each row's log likelihood is its second-order expansion at a centre plus a remainder r. The
expansions add up once and for all. Within an ellipsoid, the row's leverage and the family's third
derivative bound r (Cornish, Vanetti, Bouchard-Cote, Deligiannidis and Doucet 2019). Draw the row
a Poisson number of times, with a mean m above that bound. The product of 1 + r / m over those draws
is positive, and has the expectation exp(r).

Rows whose bounds are large, and states outside the ellipsoid, are evaluated exactly.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from pmlcore._native.likelihoods.subsample import Quadratic, Steps, Subsample, segments
from pmlcore.diagnostics import Check
from pmlcore.families import Family
from pmlcore.families.bounds import Segment
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.model import Expansion, Model, RowBlocks
from pmlcore.model.curvature import likelihood_expansion
from pmlcore.model.row_blocks import from_blocks, pieces
from pmlcore.parallel import sum_threads

MARGIN = 1.25  # a mean over its bound, which keeps every factor above 1/5
ROUNDING = 2e-6  # added to each row's bound, at a usual state
# The ellipsoid's radius over that of the furthest trial state, and at most over their last decile.
WIDER, WIDEST = 1.5, 3.0
LEAST_SIZE = 0.1  # of a state, whose bounds are that many times a usual state's
DRAW_COST = 50  # of a row that is drawn, over that of one among consecutive rows


@dataclass(frozen=True, eq=False)
class Envelope:
    """The states within `radius` sds of a Gaussian's mean, and the rows' bounds there.

    The Gaussian is over the coefficients and the family's parameters. A bound grows as the cube of
    a state's distance, and is given for one at the `usual` distance. A row that would be drawn
    `most` times there, or more, is evaluated exactly.
    """

    family: Family
    positions: np.ndarray  # as `RowBlocks` has them
    mixing: np.ndarray
    around: DenseGaussian
    radius: float
    usual: float
    most: float

    @classmethod
    def of(cls, model: Model, around: DenseGaussian, states: np.ndarray) -> Self:
        """An envelope that holds nearly all states that are drawn as these were."""
        distances = np.linalg.norm(around.whiten(states[:, : around.size]), axis=1)
        radius = min(WIDER * distances.max(), WIDEST * np.quantile(distances, 0.9))
        usual = np.cbrt(np.mean(distances[distances <= radius] ** 3))
        positions = model.likelihood.positions
        mixing = np.kron(np.eye(len(model.predictors)), model.mixing)
        return cls(model.family, positions, mixing, around, radius, usual, 1 / DRAW_COST)

    def sizes(self, points: np.ndarray) -> np.ndarray:
        """The factor on the bounds at each point, or 0 outside the ellipsoid."""
        distances = np.linalg.norm(self.around.whiten(points), axis=1)
        sizes = np.maximum((distances / self.usual) ** 3, LEAST_SIZE)
        return np.where(distances <= self.radius, sizes, 0)

    def rates(self, rows: RowBlocks) -> np.ndarray:
        """How often each row is drawn at a usual state, or 0 if it is evaluated exactly."""
        rates = self._rates(rows)
        return np.where(rates < self.most, rates, 0)

    def share(self, rows: RowBlocks) -> float:
        """An estimate's cost over the likelihood's, where `rows` are a sample of equal weights."""
        rates = self.rates(rows)
        return float(np.mean(np.where(rates > 0, DRAW_COST * rates, 1)))

    def keeping(self, share: float, rows: RowBlocks) -> Self:
        """The envelope that evaluates this share of the rows exactly.

        `rows` are a sample of them.
        """
        rates = np.nan_to_num(self._rates(rows), nan=np.inf)
        return replace(self, most=np.quantile(rates, 1 - share, method="lower"))

    def _rates(self, rows: RowBlocks) -> np.ndarray:
        predictors, logs = self._segments
        each = [segments(rows.x, own.start, own.reach)[:, : rows.count] for own in predictors]
        starts, reaches = np.stack(each, axis=1) if len(each) > 1 else each[0]
        if rows.offset is not None:
            np.atleast_2d(starts)[: rows.offset.shape[1]] += from_blocks(rows.offset, rows.count).T
        with np.errstate(all="ignore"):
            third = self.family.third_derivative(rows.response(), Segment(starts, reaches), logs)
            third = third if rows.weights is None else third * rows.frequencies()
        return MARGIN * (self.usual / self.radius) ** 3 / 6 * third + MARGIN * ROUNDING

    @cached_property
    def _segments(self) -> tuple[list[Segment], list[Segment]]:
        """The segments of each reported predictor's coefficients, and of the family's parameters.

        The reach of coefficients is a lower triangle, which gives a row's reach as a length.
        """
        count = self.around.size - len(self.family.parameters)
        mean, root = self.around.mean, self.radius * self.around.root
        is_own = self.positions >= 0
        starts = self.mixing @ (mean[self.positions] * is_own)
        roots = np.tensordot(self.mixing, root[self.positions] * is_own[..., None], 1)
        triangles = (each.root.T.copy() for each in map(DenseGaussian.from_gaps, starts, roots.mT))
        logs = map(Segment, mean[count:], np.linalg.norm(root[count:], axis=1))
        return list(map(Segment, starts, triangles)), list(logs)


@dataclass(frozen=True, eq=False)
class Remainders:
    """What some rows add to the expansion at each point. `excess` is the most |r| / its bound."""

    logs: np.ndarray
    excess: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(self.logs + other.logs, max(self.excess, other.excess))


class Request(NamedTuple):
    """Points at which to estimate, their `Envelope.sizes`, and a seed for drawing the rows."""

    centre: np.ndarray
    points: np.ndarray
    sizes: np.ndarray
    seed: int


@dataclass(frozen=True, eq=False)
class Expanded:
    """Rows, their `Envelope.rates`, and the expansion of those that are not `exact`."""

    rows: RowBlocks
    rates: np.ndarray
    exact: RowBlocks
    expansion: tuple[float, np.ndarray, np.ndarray]

    @classmethod
    def of(cls, envelope: Envelope, rows: RowBlocks) -> Self:
        rates = np.empty(rows.count)

        def expand(part: slice) -> tuple[float, np.ndarray, np.ndarray]:
            rates[part] = own = envelope.rates(run := replace(rows.run(part), threads=1))
            drawn = run if own.all() else run.weighted(1.0 * (own > 0))
            return likelihood_expansion(drawn, envelope.around.mean)

        total = sum_threads(expand, pieces(rows.count, envelope.around.size**2 + 200), rows.threads)
        return cls(rows, rates, rows.select(np.flatnonzero(rates == 0)), total)

    def remainders(self, request: Request) -> Remainders:
        """At a point outside the ellipsoid they are the whole log likelihood."""
        rows, (centre, points, sizes, seed) = self.rows, request
        logs, inside = np.zeros(len(points)), sizes > 0
        if not inside.all():
            logs[~inside] = rows.values(points[~inside])
        if not inside.any():
            return Remainders(logs)
        if self.exact.count:
            logs[inside] = self.exact.values(points[inside])
        steps = Steps(centre, points - centre, sizes)

        def draw(part: slice) -> Remainders:
            run = rows.run(part)
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=run.place))
            products, largest = Subsample(run.density(), self.rates[part], steps).estimate(rng)
            return Remainders(products, MARGIN * largest)

        # The draws of a piece are queued, and a long queue has full blocks for each point.
        cost = 1 + self.rates.mean() * sizes.sum() * DRAW_COST * rows.cost / rows.count / 10
        return Remainders(logs) + sum_threads(draw, pieces(rows.count, cost), rows.threads)


@dataclass(eq=False)
class PoissonEstimator:
    """The estimator, for a model whose terms are all dense.

    Each call scans a partitioned table once. `excess` is the largest remainder that it has ever
    met, over its bound.
    """

    model: Model
    envelope: Envelope
    rng: np.random.Generator
    excess: float = 0.0

    def log_posterior(self, states: np.ndarray) -> np.ndarray:
        """The logarithms of independent estimates."""
        envelope, centre = self.envelope, self.envelope.around.mean
        points = np.ascontiguousarray(states[:, : len(centre)])
        request = Request(centre, points, envelope.sizes(points), int(self.rng.integers(2**63)))
        if self.model.rows.scanned:
            terms, found = self.model.rows.total(partial(_in_one_scan, envelope, request))
        else:
            terms, found = self._expanded.expansion, self._expanded.remainders(request)
        self.excess = max(self.excess, found.excess)
        quadratic = np.where(request.sizes > 0, Quadratic(centre, *terms).values(points), 0)
        return np.fmax(quadratic + found.logs + self.model.log_prior(states), -np.inf)

    def check(self) -> Check:
        detail = f"the largest remainder is {self.excess:.2g} times its bound (should be at most 1)"
        return Check("Subsampling bounds", self.excess <= 1, detail)

    def surrogate(self) -> Model:
        """The posterior without the remainders that are estimated, for rows in memory."""
        rest = Expansion(*self._expanded.expansion)
        return self.model.on(self._expanded.exact).plus(self.envelope.around.mean, rest)

    @cached_property
    def _expanded(self) -> Expanded:
        return Expanded.of(self.envelope, self.model.likelihood)


def _in_one_scan(envelope: Envelope, request: Request, rows: RowBlocks) -> tuple:
    expanded = Expanded.of(envelope, rows)
    return expanded.expansion, expanded.remainders(request)
