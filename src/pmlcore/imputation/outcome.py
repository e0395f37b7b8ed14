"""How likely the responses are under other values of a predictor, at one draw of a fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmlcore.design import Design
from pmlcore.design.selection import Selection
from pmlcore.families.parameters import LARGEST_LOG, unconstrain
from pmlcore.imputation.parts import Part
from pmlcore.posterior import Posterior
from pmlcore.prediction.draws import paired_values
from pmlcore.prediction.population import RowLikelihood

ROUNDING = 1e-6  # of a redundant column's size


@dataclass(eq=False)
class Outcome:
    """The model of the response at one draw, with `eta` (linear predictor, row) kept up to date.

    `y` is the response as the family's kernel reads it. `effects` has each group term's, as
    (level, linear predictor, component).
    """

    fit: Posterior
    design: Design
    y: np.ndarray
    beta: np.ndarray  # (linear predictor, column), with zeros for the redundant columns
    parameters: np.ndarray
    effects: list[np.ndarray]
    roots: list[np.ndarray]
    eta: np.ndarray
    hazards: np.ndarray | None = None  # each row's cumulative baseline hazard

    @classmethod
    def drawn(cls, fit: Posterior, design: Design, y: np.ndarray, rng: np.random.Generator) -> Self:
        """The `design` is that of the table as it is completed now."""
        values, result = paired_values(fit), fit.result
        chain, draw = (rng.integers(size) for size in values.shape[:2])
        kept, parameters = fit.unpack(values[chain, draw])
        beta = fit.redundancy.expand(np.atleast_2d(kept).T).T
        eta = np.array((design.matrix @ beta.T).T, order="C")
        if design.offset is not None:
            offsets = design.offset.reshape(design.rows, -1).T
            eta[: len(offsets)] += offsets
        effects = [
            each[chain, draw].reshape(len(rows.levels), -1, rows.Z.shape[1]).copy()
            for each, rows in zip(result.effects, design.groups, strict=True)
        ]
        roots = [root[chain, draw * result.effects_every] for root in result.roots]
        free = np.array(unconstrain(fit.family.declared, parameters) or [0.0])
        outcome = cls(fit, design, y, beta, free, effects, roots, eta)
        for k, rows in enumerate(design.groups):
            outcome._add_effects(eta, k, rows.codes, rows.Z)
        if fit.family.has_baseline:
            outcome.hazards = _cumulative_hazards(y, eta[0], design.weights, rng)
        return outcome

    def contribution(
        self, part: Part, table: Selection, rows: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        """What a part would add to the linear predictors of some rows, if they had the values x.

        Below those is its share in each departure from the redundant columns' recipes. Where the
        formula is undefined, all are NaN.
        """
        X, slopes, defined = part.at(table, rows, x)
        found, own = (
            (X @ self._loadings[:, part.columns].T).T,
            rows if defined is None else rows[defined],
        )
        for k, Z in zip(part.slopes, slopes, strict=True):
            self._add_effects(found, k, self.design.groups[k].codes[own], Z)
        if defined is None:
            return found
        every = np.full((len(found), len(rows)), np.nan)
        every[:, defined] = found
        return every

    @cached_property
    def _loadings(self) -> np.ndarray:
        redundancy = self.fit.redundancy
        departures = -redundancy.expand(redundancy.recipes).T
        departures[np.arange(len(departures)), redundancy.dropped] = 1
        sizes = np.where(redundancy.sizes > 0, redundancy.sizes, 1)
        return np.vstack([self.beta, departures / sizes[:, None]])

    def _add_effects(self, eta: np.ndarray, term: int, codes: np.ndarray, Z: np.ndarray) -> None:
        effects, first = self.effects[term], self.design.groups[term].owner.position
        eta[first : first + effects.shape[1]] += np.vecdot(effects[codes], Z[:, None]).T

    def log_likelihoods(self, rows: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(row, candidate), after `changes` (..., row, candidate) in a `contribution`.

        No imputation may fill a cell that the fit found empty, since its effect is unknown.
        """
        own, departures = changes[: len(self.eta)], changes[len(self.eta) :]
        eta = np.add(self.eta[:, rows, None], own, order="C")
        if self.hazards is None:
            parameters = self.parameters[None].repeat(eta.shape[-1], axis=0)
            logs = RowLikelihood(self.fit.family, self.y[rows], parameters).at_draws(eta)
        else:
            risks = np.exp(np.minimum(eta[0], LARGEST_LOG))
            logs = self.y[rows, :1] * eta[0] - self.hazards[rows, None] * risks
        possible = (np.abs(departures) < ROUNDING).all(axis=0) & ~np.isnan(logs + own[0])
        return np.where(possible, logs, -np.inf)


def _cumulative_hazards(
    y: np.ndarray, eta: np.ndarray, weights: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Over each row's time at risk, from a gamma draw around each of Breslow's jumps."""
    counts = 1.0 if weights is None else weights
    happened, begin, end = counts * y[:, 0], y[:, 1].astype(int), y[:, 2].astype(int)
    risks, count = counts * np.exp(np.minimum(eta, LARGEST_LOG)), end.max() + 1
    changes = np.bincount(end, risks, count) - np.bincount(begin, risks, count)
    at_risk = np.maximum(changes[::-1].cumsum()[::-1], np.finfo(float).tiny)
    totals = np.cumsum(rng.standard_gamma(np.bincount(end, happened, count)) / at_risk)
    return totals[end] - totals[begin]
