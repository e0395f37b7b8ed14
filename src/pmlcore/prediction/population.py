"""Groups that a fit has not seen, whose effects are drawn from the population of groups."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import iadd
from typing import Self

import numpy as np
from scipy.special import ndtri, roots_hermitenorm, softmax

from pmlcore._native.likelihoods.pointwise import log_likelihoods
from pmlcore.design import DesignRows, Grouping
from pmlcore.design.groups import NEW
from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.families import Family
from pmlcore.families.contract import Parameters
from pmlcore.families.histogram import HazardLikelihood
from pmlcore.families.parameters import SIGMA
from pmlcore.families.survival import Survival
from pmlcore.formula.owners import MEAN
from pmlcore.inference.gaussian.dense import cubature
from pmlcore.model.row_blocks import as_blocks
from pmlcore.posterior import Posterior
from pmlcore.prediction.quantities import Quantity

GRID, ZOOMS = np.linspace(-12, 12, 49), 12
WIDENING = 1.3
NODES, HALVINGS = 32, 12  # of the search for a population's median
# Which effects a row gets: its own group's, none, or those of all groups on average.
CHOICES = ("own", "typical", "population")
REACH, LEAST_SPACING = 6, 0.1  # of the nodes over a standard normal effect
SIGMA_REACH = 3  # Over all the normal effects on its log sigma, a lognormal has no mean.
SMALL_EFFECTS = 0.8
ROTATIONS = 8  # of the nodes over the effects of several linear predictors
POOL, STEP = 1_000_003, 618_035  # normals for independent levels, and between the levels' places

Nodes = list[tuple[np.ndarray, float]]  # standard scores, each with its weight


def require_choice(groups: object) -> None:
    if not isinstance(groups, str) or groups not in CHOICES:
        raise ModelError(f"`groups` cannot be {shown(groups)}. {suggestion(groups, CHOICES)}")


def default_groups(fit: Posterior) -> str:
    """ "population" if a slope varies, since the groups at hand only sample it, or else "own"."""
    varies = any(term.components != ("Intercept",) for term in fit.encoder.groups)
    return "population" if varies else "own"


def regrouped(rows: DesignRows, groups: str) -> DesignRows:
    """The rows as they are, without group effects, or each in a new group of every term."""
    if groups == "own":
        return rows
    size = float(groups == "population")
    terms = (
        replace(g, codes=np.full_like(g.codes, NEW), Z=size * g.Z, new_levels=None)
        for g in rows.groups
    )
    return replace(rows, groups=tuple(terms))


@dataclass(frozen=True, eq=False)
class RowLikelihood:
    """Some rows' log likelihoods, as functions of their linear predictors. Index it by rows."""

    family: Family
    columns: np.ndarray
    parameters: np.ndarray  # on their links' scales, as (draw, parameter)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, columns=self.columns[rows])

    def at_draws(self, eta: np.ndarray) -> np.ndarray:
        return log_likelihoods(self.family.kernel(), as_blocks(self.columns), eta, self.parameters)

    def at_estimate(self, eta: np.ndarray) -> np.ndarray:
        typical = np.tile(self.parameters.mean(axis=0), (eta.shape[-1], 1))
        return replace(self, parameters=typical).at_draws(eta)


@dataclass(frozen=True, eq=False)
class Population:
    """The effects of new levels, for each draw.

    A row by itself needs only one new level of each term, which all such rows share. The normals
    behind it are evenly spread, so that the row's answer is accurate. Rows that are taken together
    number their `new_levels`, and those are independent.
    """

    roots: Sequence[np.ndarray]  # of each term's covariance, as (draw, component, component)
    seed: int
    predictors: int = 1  # more, if parameters of the family have linear predictors

    def shift(self, term: int, rows: Grouping, positions: np.ndarray | None = None) -> np.ndarray:
        """What new levels add to the linear predictor (..., row, draw), or 0 for a known level.

        `positions` says which of the fit's draws these are.
        """
        width, root = rows.Z.shape[1], self.roots[term]
        if rows.new_levels is None:
            shifts = where_new(rows) @ self.effects[term].T.reshape(-1, width, len(root))
        else:
            loadings = np.tensordot(
                root.reshape(len(root), -1, width, root.shape[2]), where_new(rows), (2, 1)
            )
            normals = self._independent(term, rows.new_levels, positions)
            shifts = np.einsum("dkcr,crd->krd", loadings, normals)
        return self.along(rows.owner.position, shifts if len(shifts) > 1 else shifts[0])

    def _independent(
        self, term: int, levels: np.ndarray, positions: np.ndarray | None
    ) -> np.ndarray:
        """Normals (component, row, draw). Each level reads the pool from a place of its own."""
        count, components, _ = self.roots[term].shape
        positions = np.arange(count) if positions is None else positions
        places = np.add.outer(STEP * levels.astype(np.int64) % POOL, positions)
        pools = (_pool(self.seed, term, k) for k in range(components))
        return np.array([pool.take(places, mode="wrap") for pool in pools]) * (positions >= 0)

    def along(self, predictor: int, shifts: np.ndarray) -> np.ndarray:
        """Shifts (row, draw) of one linear predictor, as shifts of them all."""
        if self.predictors == 1:
            return shifts
        every = np.zeros((self.predictors, *shifts.shape))
        every[predictor] = shifts
        return every

    def variance(self, groups: Sequence[Grouping], predictor: int = 0) -> np.ndarray:
        """The variance (row, draw) that all terms' new levels add to a linear predictor.

        Every class's has the same. Rows that are all alike get one row.
        """
        pairs = zip(groups, self.roots, strict=True)
        own = [(where_new(rows), root) for rows, root in pairs if rows.owner.position == predictor]
        terms = ((Z[:1] if (Z[:1] == Z).all() else Z, root) for Z, root in own)
        squares = ((Z @ column) ** 2 for Z, root in terms for column in root[:, : Z.shape[1]].T)
        return reduce(np.add, squares, np.zeros((1, 1)))

    def mean(
        self,
        quantity: Quantity,
        eta: np.ndarray,
        groups: Sequence[Grouping],
        parameters: Parameters,
    ) -> np.ndarray:
        """The quantity, averaged over the effects that new levels add to `eta`."""
        family = quantity.family
        variances = {k: self.variance(groups, k) for k in quantity.predictors}
        is_time = isinstance(family.base, Survival) and (family.has_baseline or family.log_link)
        if is_time and quantity.of == "median":
            eta, own = family.of_rows(eta, parameters)
            eta = eta + _to_population(family.base, variances[0], own)
            return family.base.quantile(np.array(0.5), eta, own)

        def over(predictors: list[int], eta: np.ndarray) -> np.ndarray:
            if not predictors:
                return np.array(quantity(eta, parameters))
            (*inner, k), variance = predictors, variances[predictors[-1]]
            is_mean = k == 0 and quantity.of == "mean"
            if is_mean and (mean := family.log_normal_mean(eta, variance, parameters)) is not None:
                return mean
            sd = np.sqrt(variance)
            if family.linear_predictors:
                nodes = self._class_nodes(groups[0].Z.shape[1])
            else:
                nodes = _normal_nodes(sd / quantity.bend(k, eta, parameters))
            if (
                k
                and not quantity.is_parameter
                and family.modelled[k - 1] == SIGMA
                and family.log_link
            ):
                nodes = [(np.clip(z, -SIGMA_REACH, SIGMA_REACH), share) for z, share in nodes]
            means = ((over(inner, eta + z * self.along(k, sd)), share) for z, share in nodes)
            return reduce(iadd, (np.multiply(each, share, out=each) for each, share in means))

        return over([k for k, variance in variances.items() if variance.any()], eta)

    def _class_nodes(self, width: int) -> Nodes:
        """Every term's effects have the same correlations between the linear predictors."""
        root = self.roots[0][0, ::width]
        root = np.linalg.cholesky(root @ root.T / (root[0] @ root[0]))
        nodes = cubature(len(root), ROTATIONS, np.random.default_rng(0)) @ root.T
        return [(z[:, None, None], 1 / len(nodes)) for z in nodes]

    def refine(
        self,
        logs: np.ndarray,
        likelihood: RowLikelihood | HazardLikelihood,
        eta: np.ndarray,
        groups: Sequence[Grouping],
    ) -> np.ndarray:
        """Improve the log likelihoods (row, draw) at `eta` as estimates of their population mean.

        A likelihood that is narrow, or far out, has few of the new effects under it. So as many
        again are drawn around its peak, and the two sets are weighted by the balance heuristic
        (Veach and Guibas 1995).
        """
        if not (own := [rows for rows in groups if rows.owner == MEAN]):
            return logs
        if not (new := are_new(own)).any():
            return logs
        likelihood, groups = likelihood[new], [rows[new] for rows in groups]
        every = eta[..., new, :].reshape(-1, new.sum(), eta.shape[-1])
        shifts = sum(self.shift(term, rows) for term, rows in enumerate(groups))
        eta, further, mean = every[0], every[1:], (every - shifts)[0]
        variance = self.variance(groups) + 1e-200
        overall = variance.mean(axis=1, keepdims=True) + mean.var(axis=1, keepdims=True)
        typical, centre = further.mean(axis=-1, keepdims=True), mean.mean(axis=1, keepdims=True)
        peak, width = _peak(lambda x: likelihood.at_estimate(_stacked(x, typical)), centre, overall)

        def log_share(at: np.ndarray) -> np.ndarray:
            odds = _log_normal(at, peak, width**2) - _log_normal(at, mean, variance)
            return -np.logaddexp(0, odds)

        near = peak + width * self._normals[-1][:, 0]
        second = likelihood.at_draws(_stacked(near, further)) + log_share(near)
        logs[new] = np.logaddexp(logs[new] + log_share(eta), second)
        return logs

    @cached_property
    def _normals(self) -> list[np.ndarray]:
        """(draw, component) for each term, and one more column."""
        rng, count = np.random.default_rng([self.seed, 1]), len(self.roots[0])
        scores = ndtri((np.arange(count) + 0.5) / count)
        widths = [*(root.shape[1] for root in self.roots), 1]
        return [rng.permuted(np.tile(scores[:, None], width), axis=0) for width in widths]

    @cached_property
    def effects(self) -> list[np.ndarray]:
        """(draw, component) for each term's new level."""
        return [np.vecdot(root, self._normals[k][:, None]) for k, root in enumerate(self.roots)]


@lru_cache(16)
def _pool(seed: int, term: int, component: int) -> np.ndarray:
    return np.random.default_rng([seed, 2, term, component]).standard_normal(POOL)


def are_new(groups: Sequence[Grouping]) -> np.ndarray:
    """Which rows get an effect from a new level of some term."""
    return np.any([where_new(rows).any(axis=1) for rows in groups], axis=0)


def _to_population(family: Family, variance: np.ndarray, parameters: Parameters) -> np.ndarray:
    """What to add to a typical group's eta, for it to have the median of all groups together.

    Survival depends on time and eta through one sum, so the shift is the same at any time.
    """
    assert isinstance(family, Survival)
    median = (
        1 if family.has_baseline else family.quantile(np.array(0.5), np.zeros((1, 1)), parameters)
    )

    def share(effect: np.ndarray) -> np.ndarray:
        """Of a group with this effect, on that side of the typical median which it empties."""
        if family.has_baseline:
            return 0.5 ** np.exp(effect)
        return 1 - family.survival(1.0, effect - np.log(np.maximum(median, 1e-300)), parameters)

    scores, sd = ndtri((np.arange(NODES) + 0.5) / NODES), np.sqrt(variance)
    shift, step = np.zeros(()), sd / 2
    for _ in range(HALVINGS):
        is_short = sum(share(sd * z - shift) for z in scores) < NODES / 2
        shift, step = shift + np.where(is_short, step, -step), step / 2
    return shift


def _normal_nodes(bends: np.ndarray) -> Nodes:
    """Gauss and Hermite's rule serves while the effects are under a bend, then the trapezoid."""
    spread = np.sqrt(np.sum(bends**2) / max(np.count_nonzero(bends), 1))
    if spread < SMALL_EFFECTS:
        nodes, weights = roots_hermitenorm(4 + int(8 * spread))
        return list(zip(nodes, weights / weights.sum(), strict=True))
    spacing = max(LEAST_SPACING, 1 / (1.5 * spread))
    nodes = spacing * np.arange(-(REACH // spacing), REACH // spacing + 1)
    return list(zip(nodes, softmax(-(nodes**2) / 2), strict=True))


def where_new(rows: Grouping) -> np.ndarray:
    """Z, with zeros in the rows of known levels."""
    return rows.Z * (rows.codes == NEW)[:, None]


def _stacked(first: np.ndarray, further: np.ndarray) -> np.ndarray:
    return np.array([first, *(np.broadcast_to(eta, first.shape) for eta in further)])


def _peak(
    likelihood: Callable[[np.ndarray], np.ndarray], mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the integrand lies and how wide it is, from grids that close in on it."""
    peak, width = mean, np.sqrt(variance)
    for _ in range(ZOOMS):
        eta = peak + width * GRID
        logs = np.fmax(likelihood(eta), -1e300) + _log_normal(eta, mean, variance)
        shares = softmax(logs, axis=1)
        peak = np.vecdot(shares, eta)[:, None]
        spread = np.sqrt(np.vecdot(shares, (eta - peak) ** 2))[:, None]
        beyond = shares[:, :1] + shares[:, -1:] > 0.1
        width = np.where(beyond, 4 * width, np.maximum(spread, width / 8))
    return peak, WIDENING * width


def _log_normal(x: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Less its constant."""
    return -((x - mean) ** 2 / variance + np.log(variance)) / 2
