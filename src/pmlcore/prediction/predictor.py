"""A fit's draws meeting rows of the design, a few at a time so that memory never holds them all."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from pmlcore.design import Beside, Grouping
from pmlcore.design.groups import NEW
from pmlcore.model import RowBlocks
from pmlcore.parallel import map_threads, serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.groups import MEAN
from pmlcore.prediction.population import Population, RowLikelihood
from pmlcore.prediction.predictive import ClosedFormT, InNewGroups, OverDraws

R = TypeVar("R")
CELLS = 2**17  # rows x draws in one piece, which then stays in cache
PLUG_IN_OUTCOMES = 4000
NOTHING = Beside()


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fit's draws or, with `plug_in`, its estimate alone, ready to meet rows of the design."""

    fit: Posterior
    plug_in: bool

    @classmethod
    def of(cls, fit: Posterior, plug_in: bool) -> Predictor:
        """The one behind a prediction's `estimate`. A fit that optimizes always plugs in."""
        return cls(fit, plug_in or fit.result.estimate is not None)

    @cached_property
    def values(self) -> np.ndarray:
        """(draw, parameter). Even at the estimate, a new group's effect has many draws."""
        if self.plug_in:
            return np.tile(self.fit.estimate, (PLUG_IN_OUTCOMES if self.fit.groups else 1, 1))
        return paired_values(self.fit).reshape(-1, len(self.fit.estimate))

    @property
    def positions(self) -> np.ndarray | None:
        """Which draws of the group effects go with `values`, or None for all in order."""
        return np.array([MEAN]) if self.plug_in else None

    @cached_property
    def population(self) -> Population:
        result = self.fit.result
        roots = [np.concatenate(root[:, :: result.effects_every]) for root in result.roots]
        if self.positions is not None:  # MEAN is the position of the last.
            chosen = np.resize(self.positions, len(self.values))
            roots = [np.concatenate([root, [_root_of_mean(root)]])[chosen] for root in roots]
        return Population(roots, self.fit.seed)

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
        """The coefficients (..., term, draw) of the design's kept columns, and the extras."""
        family, layout = self.fit.family, self.fit.layout
        shape = (*layout.parameters[0].shape[:-1], len(layout.design_terms))
        natural, size = np.ascontiguousarray(layout.natural(self.values).T), math.prod(shape)
        return natural[:size].reshape(*shape, -1), list(
            natural[size : size + len(family.parameters)]
        )

    def at(self, X: np.ndarray, beside: Beside = NOTHING) -> OverDraws | ClosedFormT:
        return self.student(X, beside) if self.is_student else self.over_draws(X, beside)

    def over_draws(
        self, X: np.ndarray, beside: Beside = NOTHING, weights: np.ndarray | None = None
    ) -> OverDraws:
        """Without the rows' trials, it is that of a single trial.

        If X is the mean of some rows by `weights`, their group effects are averaged likewise.
        """
        beta, parameters = self.coefficients
        eta = X @ beta
        if (offset := self._offset(beside)) is not None:
            eta += offset[:, None]
        assert len(beside.groups) == len(self.fit.groups), "no groups"
        for term, rows in enumerate(beside.groups):
            eta += self.shift(term, rows, weights)
        known = [] if beside.known is None else [beside.known[:, None]]
        parts = self.fit.family, eta, [*parameters, *known], self.uniforms
        if weights is not None or all((rows.codes != NEW).all() for rows in beside.groups):
            return OverDraws(*parts)
        terms = zip(self.fit.groups, beside.groups, strict=True)
        highest = [draws.highest(rows.Z) * (rows.codes == NEW) for draws, rows in terms]
        return InNewGroups(*parts, self.population, beside.groups, np.sum(highest, axis=0))

    def shift(self, term: int, rows: Grouping, weights: np.ndarray | None = None) -> np.ndarray:
        """What a group term adds to the linear predictor (row, draw), or to its weighted mean."""
        known = self.fit.groups[term].known(rows, self.positions, weights)
        if (rows.codes != NEW).all():
            return known
        new = self.population.shift(term, rows)
        return known + (new if weights is None else weights @ new)

    def student(self, X: np.ndarray, beside: Beside = NOTHING) -> ClosedFormT:
        form = self.fit.result.closed_form
        assert form is not None
        centre, noise = X @ form.location[:-1], np.exp(form.location[-1])
        if (offset := self._offset(beside)) is not None:
            centre += offset
        return ClosedFormT(centre, self.errors(X), noise, form.df, self.fit.result.estimate is None)

    def errors(self, X: np.ndarray) -> np.ndarray:
        """The scale of each row's linear predictor, under the closed form."""
        form = self.fit.result.closed_form
        assert form is not None
        return np.linalg.norm(X @ form.root[: X.shape[1]], axis=1)

    def log_density(self, X: np.ndarray, y: np.ndarray, beside: Beside = NOTHING) -> np.ndarray:
        """`y` is the response as the family encodes it."""
        if self.is_student:
            return self.student(X, beside).log_density(y)
        if self.fit.groups:
            means = self.in_pieces(X, lambda *rows: log_mean(self.pointwise(*rows)), y, beside)
            return np.concatenate(means)
        family, threads = self.fit.family, self.fit.specification.threads
        columns = family.columns(y, beside.known)
        panels = RowBlocks.pack(family.kernel(), X, columns, None, threads, self._offset(beside))
        return panels.log_mean(self.fit.layout.unconstrain(self.values))

    def pointwise(self, X: np.ndarray, y: np.ndarray, beside: Beside) -> np.ndarray:
        """The log likelihoods (row, draw), for a family with one linear predictor."""
        at, family = self.over_draws(X, beside), self.fit.family
        parameters = np.log(np.column_stack(self.coefficients[1] or [np.ones(len(self.values))]))
        likelihood = RowLikelihood(family, family.columns(y, beside.known), parameters)
        logs = likelihood.at_draws(at.eta)
        if beside.known is None and family.scores:  # One class's likelihood is never narrow.
            return logs
        return self.population.refine(logs, likelihood, at.eta, beside.groups)

    def in_pieces(
        self, X: np.ndarray, work: Callable[..., R], *more: Any, split: int = 1
    ) -> list[R]:
        """Apply `work` to successive rows of X and of `more`. No rows make one empty piece.

        Work that holds many arrays at once can `split` each piece into several.
        """
        size = max(16, CELLS // len(self.uniforms)) // split
        pieces = [slice(start, start + size) for start in range(0, max(len(X), 1), size)]
        with serial_blas():
            return map_threads(
                lambda rows: work(X[rows], *(part[rows] for part in more)),
                pieces,
                self.fit.specification.threads,
            )

    def _offset(self, beside: Beside) -> np.ndarray | None:
        assert beside.offset is not None or "offset" not in self.fit.encoder.expressions
        return beside.offset


@dataclass(frozen=True, eq=False)
class AtPoints(Predictor):
    """A predictor whose draws are the given `points` (point, parameter).

    `chosen` gives the position of each among the draws of any group effects.
    """

    points: np.ndarray
    chosen: np.ndarray

    @classmethod
    def spread_over(cls, predictor: Predictor, count: int) -> Self:
        """Evenly spaced draws of a predictor, which repeat if it has too few."""
        chosen = np.resize(thinned(np.arange(len(predictor.values)), count), count)
        return cls(predictor.fit, False, predictor.values[chosen], chosen)

    @property
    def positions(self) -> np.ndarray:
        return self.chosen

    @cached_property
    def values(self) -> np.ndarray:
        return self.points

    @property
    def is_student(self) -> bool:
        return False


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


def _root_of_mean(roots: np.ndarray) -> np.ndarray:
    """That of the draws' mean covariance, which unlike mean sds and correlations has no origin."""
    return np.linalg.qr(np.concatenate(roots.mT)).R.T / np.sqrt(len(roots))
