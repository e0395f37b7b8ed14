"""Linear predictors and predictive distributions of design rows, under a fit's draws.

Rows are taken in pieces, so that memory never holds an array of every row at every draw.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from pmlcore.design import DesignRows, Grouping
from pmlcore.design.groups import NEW
from pmlcore.families.baseline import Hazards
from pmlcore.families.histogram import HazardLikelihood
from pmlcore.families.parameters import unconstrain
from pmlcore.model import RowBlocks
from pmlcore.parallel import map_threads, serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.groups import MEAN, GroupDraws
from pmlcore.prediction.population import Population, RowLikelihood
from pmlcore.prediction.predictive import ClosedFormT, InNewGroups, OverDraws
from pmlcore.prediction.quantities import Of, Quantity

R = TypeVar("R")
CELLS = 2**17  # rows x draws in one piece, which then stays in cache
PLUG_IN_OUTCOMES = 4000

# Once it has freed a block this large, glibc keeps each piece's arrays for the next piece.
# Otherwise it returns them to the system, and page faults take longer than the arithmetic.
np.empty(30 * 2**20, np.uint8)


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """The parameter values that a prediction averages over: the draws, or the estimate alone.

    Its methods take rows that have only the kept columns, as `Posterior.kept_columns` gives them,
    and compute eta = X @ beta + offset + Z @ effects for each draw.
    """

    fit: Posterior
    plug_in: bool

    @classmethod
    def of(cls, fit: Posterior, plug_in: bool) -> PosteriorDraws:
        """The draws behind a prediction's `estimate`. A fit that optimizes always plugs in."""
        return cls(fit, plug_in or fit.result.estimate is not None)

    @cached_property
    def values(self) -> np.ndarray:
        """(draw, parameter). Even at the estimate, a new group or a gap has many draws."""
        if self.plug_in:
            has_draws = self.fit.groups or self.fit.predicts_gaps
            return np.tile(self.fit.centre, (PLUG_IN_OUTCOMES if has_draws else 1, 1))
        return paired_values(self.fit).reshape(-1, len(self.fit.centre))

    @property
    def positions(self) -> np.ndarray | None:
        """Which draws of the group effects go with `values`, or None for all in order."""
        return np.array([MEAN]) if self.plug_in else None

    @cached_property
    def effects(self) -> list[GroupDraws]:
        """The group terms with only the draws at `positions`."""
        return [replace(group, table=group.at(self.positions)) for group in self.fit.groups]

    @cached_property
    def population(self) -> Population:
        result = self.fit.result
        roots = [np.concatenate(root[:, :: result.effects_every]) for root in result.roots]
        if self.positions is not None:  # MEAN is the position of the last.
            chosen = np.resize(self.positions, len(self.values))
            roots = [np.concatenate([root, [_root_of_mean(root)]])[chosen] for root in roots]
        return Population(roots, self.fit.seed, 1 + len(self.fit.family.modelled))

    @cached_property
    def hazards(self) -> Hazards:
        """A Cox model's baseline."""
        return Hazards(self.fit.baseline, self.positions)

    @cached_property
    def uniforms(self) -> np.ndarray:
        count = PLUG_IN_OUTCOMES if self.plug_in else len(self.values)
        return (np.random.default_rng(self.fit.seed).permutation(count) + 0.5) / count

    @property
    def is_student(self) -> bool:
        form = self.fit.result.closed_form
        return not self.plug_in and form is not None and bool(np.isfinite(form.df))

    @cached_property
    def coefficients(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The coefficients (..., term, draw) of the kept columns, and the family's parameters."""
        return self.fit.unpack(self.values)

    def at(self, rows: DesignRows) -> OverDraws | ClosedFormT:
        """The rows' predictive distribution, in closed form if the fit has one."""
        return self.student(rows) if self.is_student else self.over_draws(rows)

    def over_draws(
        self, rows: DesignRows, weights: np.ndarray | None = None, of: Of = "mean"
    ) -> OverDraws:
        """The rows' predictive distribution. Without their trials, it is that of a single trial.

        If X is the mean of some rows by `weights`, their group effects are averaged likewise.
        """
        known = [] if rows.known is None else [rows.known[:, None]]
        quantity, eta = Quantity(self.fit.family, of), self.eta(rows, weights)
        needs_baseline = self.fit.family.has_baseline and of != "link"
        own: list[Any] = [self.hazards] if needs_baseline else self.coefficients[1]
        parts = quantity, eta, [*own, *known], self.uniforms
        if weights is not None or all((g.codes != NEW).all() for g in quantity.among(rows.groups)):
            return OverDraws(*parts)
        return InNewGroups(*parts, self.population, rows.groups, self.fit.groups)

    def each(self, rows: DesignRows, groups: str, of: Of) -> np.ndarray:
        """A quantity as (..., row, draw), for rows that are `regrouped` as `groups` says."""
        at = self.over_draws(rows, of=of)
        if groups == "population" and isinstance(at, InNewGroups):
            return at.population_means
        return at.means

    def eta(self, rows: DesignRows, weights: np.ndarray | None = None) -> np.ndarray:
        """The linear predictors (..., row, draw)."""
        eta = rows.X @ self.coefficients[0]
        if self._offset(rows) is not None:
            for own, offset in zip(eta if eta.ndim == 3 else [eta], rows.offsets.T, strict=False):
                own += offset[:, None]
        assert len(rows.groups) == len(self.fit.groups), "no groups"
        for term, grouping in enumerate(rows.groups):
            eta += self.shift(term, grouping, weights)
        if rows.gaps:
            eta += self.gap_shifts(rows)
        return eta

    def gap_shifts(self, rows: DesignRows) -> np.ndarray:
        """What unknown values add to the linear predictors (..., row, draw), beyond typical ones.

        The draws take a row's completions in turn. A single one takes their mean.
        """
        assert rows.gaps is not None
        count, lacking = len(self.values), rows.gaps.lacking
        own = rows[lacking]
        assert own.gaps is not None
        columns, changes, slopes = own.gaps.departures(self.fit.encoder.groups)
        turns = np.arange(count) % changes.shape[1]

        def in_turn(changes: np.ndarray) -> np.ndarray:
            return changes if count > 1 else changes.mean(axis=1, keepdims=True)

        beta = self._every_coefficient[..., columns + self.fit.encoder.adds_intercept, :]
        shifts = _by_turns(in_turn(changes), beta)
        for term, Z in slopes.items():
            group = own.groups[term]
            for k, unit in enumerate(np.eye(Z.shape[-1])):
                alone = replace(group, Z=np.outer(group.Z.any(axis=1), unit))
                shifts += in_turn(Z)[:, turns, k] * self.shift(term, alone)
        every = np.zeros((*shifts.shape[:-2], len(rows), count))
        every[..., lacking, :] = shifts
        return every

    @cached_property
    def _every_coefficient(self) -> np.ndarray:
        """With zeros for the redundant columns."""
        kept = np.moveaxis(self.fit.unpack(self.values)[0], -2, 0)
        return np.moveaxis(self.fit.redundancy.expand(kept), 0, -2)

    def shift(self, term: int, rows: Grouping, weights: np.ndarray | None = None) -> np.ndarray:
        """What a group term adds to the linear predictor (row, draw), or to its weighted mean."""
        if weights is None and self.positions is not None and len(self.positions) > 1:
            known = partial(self.effects[term].known, rows, None)
        else:
            known = partial(self.fit.groups[term].known, rows, self.positions, weights)
        along = partial(self.population.along, rows.owner.position)
        if not (new := rows.codes == NEW).any():
            return along(known())
        drawn = self.population.shift(term, rows, self.positions)
        drawn = drawn if weights is None else np.atleast_2d(weights) @ drawn
        return drawn if new.all() else drawn + along(known())

    def student(self, rows: DesignRows) -> ClosedFormT:
        form = self.fit.result.closed_form
        assert form is not None
        beta, (log_noise,) = self.fit.unpack(form.location)
        centre, noise = rows.X @ beta, np.exp(log_noise)
        if (offset := self._offset(rows)) is not None:
            centre += offset
        integrated = self.fit.result.estimate is None
        return ClosedFormT(centre, self.errors(rows.X), noise, form.df, integrated)

    def errors(self, X: np.ndarray) -> np.ndarray:
        """The scale of the linear predictors (..., row), under the closed form."""
        return np.linalg.norm(X @ self._coefficient_root, axis=-1)

    @cached_property
    def _coefficient_root(self) -> np.ndarray:
        form = self.fit.result.closed_form
        assert form is not None
        return self.fit.by_predictor(form.root[self.fit.layout.coefficients])

    def log_density(self, rows: DesignRows, y: np.ndarray) -> np.ndarray:
        """`y` is the response as the family encodes it."""
        if self.is_student:
            pieces = self.in_pieces(rows, lambda part, y: self.student(part).log_density(y), y)
            return np.concatenate(pieces)
        if rows.gaps or rows.groups or self.fit.encoder.indexed or self.fit.family.has_baseline:
            means = self.in_pieces(rows, lambda *x: log_mean(self.pointwise(*x)), y, scale=2)
            return np.concatenate(means)
        family, layout, threads = self.fit.family, self.fit.layout, self.fit.specification.threads
        columns = family.columns(y, rows.known)
        offset, owners = self._offset(rows), (*self.fit.owners.tolist(),) if family.modelled else ()
        blocks = RowBlocks.pack(family.kernel(), rows.X, columns, None, threads, offset, owners)
        order = np.r_[layout.coefficients.ravel(), layout.family_parameters(family)]
        return blocks.log_mean(np.ascontiguousarray(layout.unconstrain(self.values)[:, order]))

    def pointwise(self, rows: DesignRows, y: np.ndarray) -> np.ndarray:
        """The log likelihoods (row, draw)."""
        eta, family = self.eta(rows), self.fit.family
        logs = (likelihood := self.likelihood(rows, y)).at_draws(eta)
        if rows.known is None and family.scores:  # One class's likelihood is never narrow.
            return logs
        return self.population.refine(logs, likelihood, eta, rows.groups)

    def likelihood(self, rows: DesignRows, y: np.ndarray) -> RowLikelihood | HazardLikelihood:
        family = self.fit.family
        if family.has_baseline:
            return replace(self._hazard_likelihood, y=y, strata=rows.known)
        free = unconstrain(family.declared, self.coefficients[1]) or [np.zeros(len(self.values))]
        return RowLikelihood(family, family.columns(y, rows.known), np.column_stack(free))

    @cached_property
    def _hazard_likelihood(self) -> HazardLikelihood:
        """A likelihood without rows, whose histograms are shared by all that are made from it."""
        return HazardLikelihood(self.fit.baseline, self.positions)

    def in_pieces(
        self, rows: DesignRows, work: Callable[..., R], *more: Any, scale: float = 1
    ) -> list[R]:
        """Apply `work` to successive pieces of `rows` and of `more`. No rows make one empty piece.

        `scale` shrinks the pieces for work that holds many arrays at once, or enlarges them.
        """
        size = int(scale * max(16, CELLS // len(self.uniforms)))
        pieces = [slice(start, start + size) for start in range(0, max(len(rows), 1), size)]
        with serial_blas():
            return map_threads(
                lambda piece: work(rows[piece], *(part[piece] for part in more)),
                pieces,
                self.fit.specification.threads,
            )

    def _offset(self, rows: DesignRows) -> np.ndarray | None:
        assert rows.offset is not None or "offset" not in self.fit.encoder.expressions
        return rows.offset


@dataclass(frozen=True, eq=False)
class ParameterPoints(PosteriorDraws):
    """Given parameter values, `points` (point, parameter), in place of the fit's draws.

    `chosen` gives the position of each among the draws of any group effects.
    """

    points: np.ndarray
    chosen: np.ndarray

    @classmethod
    def at_estimate(cls, fit: Posterior) -> Self:
        """One point, with the known groups' mean effects."""
        return cls(fit, False, fit.centre[None], np.array([MEAN]))

    @classmethod
    def spread_over(cls, draws: PosteriorDraws, count: int) -> Self:
        """`count` evenly spaced draws, which repeat if there are too few."""
        chosen = np.resize(thinned(np.arange(len(draws.values)), count), count)
        return cls(draws.fit, False, draws.values[chosen], chosen)

    @property
    def positions(self) -> np.ndarray:
        return self.chosen

    @cached_property
    def values(self) -> np.ndarray:
        return self.points

    @property
    def is_student(self) -> bool:
        return False


class AcrossStrata(ParameterPoints):
    """Points for an average over a Cox model's strata.

    A prediction adds half an event to its stratum. Here all share one half, or a mean is biased.
    """

    @cached_property
    def hazards(self) -> Hazards:
        assert self.fit.follow_up is not None
        return Hazards(self.fit.baseline, self.positions, 0.5 / self.fit.follow_up.strata)


def paired_values(fit: Posterior) -> np.ndarray:
    """The draws (chain, draw, parameter) whose group effects were kept too."""
    return fit.result.values[:, :: fit.result.effects_every if fit.groups else 1]


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most `most` evenly spaced entries along the first axis."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).astype(int)]


def log_mean(logs: np.ndarray) -> np.ndarray:
    """The logarithm of the mean of exp(logs) in each row."""
    top = np.maximum(logs.max(axis=1), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top[:, None]).mean(axis=1))


def _by_turns(X: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """(..., row, draw) from X (row, turn, column) and beta (..., column, draw)."""
    (rows, turns, _), count = X.shape, beta.shape[-1]
    rounds = -(-count // turns)
    dealt = beta.take(np.arange(turns)[:, None] + turns * np.arange(rounds), axis=-1, mode="wrap")
    products = np.ascontiguousarray(X.swapaxes(0, 1)) @ np.ascontiguousarray(dealt.swapaxes(-2, -3))
    return np.moveaxis(products, -3, -1).reshape(*beta.shape[:-2], rows, -1)[..., :count]


def _root_of_mean(roots: np.ndarray) -> np.ndarray:
    """A root of the draws' mean covariance, which does not depend on a predictor's origin."""
    return np.linalg.qr(np.concatenate(roots.mT)).R.T / np.sqrt(len(roots))
