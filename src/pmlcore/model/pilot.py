"""Quantile fits and the sizes of their residuals, neither of which outliers can drag."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.model.row_blocks import RowBlocks, as_blocks

FAR = 6.0  # An outlier's residual is over this many times its row's spread.
MAX_STEPS = 100
ROUGH, PRECISE = 0.1, 1e-7  # in usual residuals


@dataclass(frozen=True, eq=False)
class Pilot:
    """A regression of y on the columns of `rows`."""

    rows: RowBlocks
    y: np.ndarray

    @classmethod
    def of(cls, rows: RowBlocks) -> Self:
        """A pilot for the rows' response, less their offset."""
        offset = rows.linear_predictor(np.zeros(rows.x.shape[1]))
        return cls(replace(rows, offset=None), rows.response() - offset)

    def rough_quantile(self, level: float) -> np.ndarray:
        """A quantile fit by reweighted least squares. It stalls where the loss is nearly level."""
        theta = _least_squares(self.rows, self.y)
        eta = self.rows.linear_predictor(theta)
        for _ in range(MAX_STEPS):
            residuals = self.y - eta
            sizes, usual = np.abs(residuals), self.usual(residuals)
            weights = np.abs(level - (residuals < 0)) / (sizes + ROUGH * usual)
            theta += _least_squares(self.rows.weighted(weights), residuals)
            before, eta = eta, self.rows.linear_predictor(theta)
            if (np.abs(eta - before) < ROUGH * (sizes + usual)).all():
                break
        return eta

    def quantile(self, level: float) -> np.ndarray:
        """A quantile fit by a primal-dual interior-point method (Portnoy and Koenker 1997).

        A residual is the difference of two `parts`, and each has a dual `share`. The shares of a
        row add up to 1, and the products of parts and shares are driven to zero together.
        """
        eta = self.rows.linear_predictor(_least_squares(self.rows, self.y))
        signs, residuals = np.array([[1.0], [-1.0]]), self.y - eta
        parts = np.maximum(signs * residuals, 0) + np.abs(residuals).mean() + self._rounding
        shares = np.array([[level], [1 - level]]) * np.ones_like(parts)
        for _ in range(MAX_STEPS):
            if (gap := np.mean(parts * shares)) < PRECISE * self.usual(self.y - eta):
                break
            aims, weights = 0.1 * gap / shares, 1 / (parts / shares).sum(axis=0)
            target = self.y - eta - (aims[0] - aims[1])
            step = self.rows.linear_predictor(_least_squares(self.rows.weighted(weights), target))
            share_step = signs * weights * (step - target)
            part_step = aims - parts - parts / shares * share_step
            length = _inside(parts, part_step)
            eta, parts = eta + length * step, parts + length * part_step
            shares += _inside(shares, share_step) * share_step
        return eta

    def coefficients(self, eta: np.ndarray) -> np.ndarray:
        """The least-squares coefficients that give this linear predictor."""
        return _least_squares(self.rows, eta)

    def spreads(self, residuals: np.ndarray) -> np.ndarray:
        """The size that each row's residual tends to have, log-linear in the columns."""
        usual = self.usual(residuals)
        logs = np.log(np.maximum(np.abs(residuals) / usual, 1))
        for _ in range(MAX_STEPS):
            fitted = np.maximum(self.rows.linear_predictor(_least_squares(self.rows, logs)), 0)
            before, logs = logs, np.minimum(logs, fitted + np.log(FAR))
            if (before - logs).max() < 0.5:
                break
        return usual * np.exp(fitted)

    def usual(self, residuals: np.ndarray) -> float:
        """The median size. Ties in y count once, and the rows that a fit passes through never."""
        codes, values = self._ties
        sizes = np.zeros(len(values))
        np.maximum.at(sizes, codes, np.abs(residuals))
        distinct = len(values) if len(values) == len(codes) else len(pd.unique(residuals))
        place = int((len(values) - 1) * min(1 + self.rows.x.shape[1] / distinct, 2) / 2)
        return max(np.partition(sizes, place)[place], self._rounding)

    @cached_property
    def _ties(self) -> tuple[np.ndarray, np.ndarray]:
        return pd.factorize(self.y)

    @cached_property
    def _rounding(self) -> float:
        return 1e-13 * np.median(np.abs(self._ties[1])) + 1e-100


def _inside(values: np.ndarray, step: np.ndarray) -> float:
    """The share of a step that keeps the values positive."""
    return 0.99 / max(np.max(-step / values), 0.99)


def _least_squares(rows: RowBlocks, values: np.ndarray) -> np.ndarray:
    packed = as_blocks(values) if rows.weights is None else rows.weights * as_blocks(values)
    gram = rows.gram()
    gram += 1e-14 * np.trace(gram) * np.eye(len(gram))
    return np.linalg.solve(gram, (rows.x @ packed.mT).sum(axis=0)[:, 0])
