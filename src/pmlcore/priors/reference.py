"""Priors that try to say nothing."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.families import Family
from pmlcore.priors.contract import GaussianForm, Geometry, Penalty, Prior
from pmlcore.priors.scales import LogFlat, ScaleForm, ScalePrior


@dataclass(frozen=True)
class Flat(Prior, ScalePrior):
    """Constant over the coefficients, or over a standard deviation. It is improper."""

    name = "flat"
    suits_any_scale = True

    @property
    def suits_any_family(self) -> bool:
        return True

    def level_sds(self, shares: np.ndarray, family: Family, unit: float) -> np.ndarray:
        return np.full_like(shares, np.inf)

    def form(self, geometry: Geometry) -> GaussianForm:
        return GaussianForm(*_nothing(geometry), "Flat()")

    def scale_form(self) -> ScaleForm:
        return ScaleForm()


@dataclass(frozen=True)
class NoPrior(Flat):
    """The likelihood alone."""

    name = "none"
    absent = True

    def form(self, geometry: Geometry) -> GaussianForm:
        return GaussianForm(*_nothing(geometry), "none", scale_prior=LogFlat())


@dataclass(frozen=True)
class Jeffreys(Prior):
    """The square root of the Fisher information's determinant.

    For the linear model it is taken separately for the coefficients and sigma, which makes it flat
    on the coefficients and on log sigma. For logit its mode is the estimate of Firth (1993).
    """

    name = "jeffreys"

    def needs_rows(self, linear: bool) -> bool:
        return not linear

    def form(self, geometry: Geometry) -> GaussianForm:
        family = geometry.family
        if not family.linear:
            family.information(np.zeros(1))  # A family without any refuses now, not mid-search.
        penalty = None if family.linear else partial(LogDeterminant, family)
        return GaussianForm(
            *_nothing(geometry), "Jeffreys()", scale_prior=LogFlat(), penalty=penalty
        )


@dataclass(frozen=True, eq=False)
class LogDeterminant(Penalty):
    """log det(Z' W Z) / 2, where W holds each row's information."""

    family: Family
    design: np.ndarray
    counts: np.ndarray | None
    offset: np.ndarray | None

    def value(self, theta: np.ndarray) -> float:
        return np.linalg.slogdet(self._information(theta))[1] / 2

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        step = 1e-5
        rise = self._weights(theta, step) - self._weights(theta, -step)
        return (self._variances(theta) * rise / (4 * step)) @ self.design

    def curvature(self, theta: np.ndarray) -> np.ndarray:
        """Minus the Hessian, roughly: each row adds -leverage (log w)'' / 2.

        That is exact if each row has its own coefficient.
        """
        step = 1e-2
        below, here, above = (np.maximum(self._weights(theta, s), 1e-300) for s in (-step, 0, step))
        bend = np.maximum(np.log((here / below) * (here / above)), 0) / step**2
        return (self.design.T * (self._variances(theta) * here * bend / 2)) @ self.design

    def _variances(self, theta: np.ndarray) -> np.ndarray:
        """The variance x' I^-1 x of each row's linear predictor, where I is the information."""
        try:
            factor = np.linalg.cholesky(self._information(theta))
        except np.linalg.LinAlgError:  # So far out that the weights underflow.
            return np.full(len(self.design), np.nan)
        whitened = solve_triangular(factor, self.design.T, lower=True, check_finite=False)
        return np.vecdot(whitened.T, whitened.T)

    def _information(self, theta: np.ndarray) -> np.ndarray:
        return (self.design.T * self._weights(theta)) @ self.design

    def _weights(self, theta: np.ndarray, shift: float = 0.0) -> np.ndarray:
        eta = self.design @ theta + (shift if self.offset is None else shift + self.offset)
        return self.family.information(eta) * (1 if self.counts is None else self.counts)


def _nothing(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((0, len(geometry.terms))), np.empty(0)
