"""Quantile regression, through the asymmetric Laplace likelihood (Yu and Moyeed 2001)."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import ndtri

from pmlcore._native.likelihoods import continuous
from pmlcore.errors import ModelError, shown
from pmlcore.families.contract import NullModel, Parameters, between
from pmlcore.families.parameters import SIGMA, DistributionalParameter
from pmlcore.families.resistant import Resistant
from pmlcore.families.statistics import Ranks, Statistics

# A quantile with a smaller tail needs so many rows beyond it, and one for each coefficient.
FAR, LEAST_BEYOND = 0.25, 4
TIED = 1e-6  # A residual of less than this share of sigma counts as zero.


@dataclass(frozen=True)
class Quantile(Resistant):
    """eta is the response's `q` quantile, and sigma the mean pinball loss."""

    name = "quantile"

    q: float = 0.5
    gain: float = field(default=1.0, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.q, Real) and 0 < self.q < 1):
            raise ModelError(f"`q` must lie between 0 and 1, such as 0.9, not {shown(self.q)}.")

    @property
    def working(self) -> Self:
        return self

    def with_gain(self, gain: float) -> Self:
        return replace(self, gain=gain)

    @property
    def level(self) -> float:
        return self.q

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SIGMA,)

    def describe(self, response: str | None) -> str:
        return f"quantile, at {self.q:g}"

    def kernel(self) -> continuous.AsymmetricLaplace:
        return self.rounded(0.0)

    def rounded(self, width: float) -> continuous.AsymmetricLaplace:
        return continuous.AsymmetricLaplace(self.q, width, self.gain)

    def null_model(self, statistics: Statistics) -> NullModel:
        moments, ranks = statistics
        centre = ranks.quantiles(self.q)
        sigma = self.gain * self.mean_loss(ranks.values - centre, ranks.counts)
        return NullModel(centre, self.unit(moments), self.score_variance(sigma), (sigma,))

    def mean_loss(self, residuals: np.ndarray, counts: np.ndarray | None) -> float:
        return float(np.average(residuals * (self.q - (residuals < 0)), weights=counts))

    def score_variance(self, sigma: float) -> float:
        return self.q * (1 - self.q) * (self.gain / sigma) ** 2

    def curvature(
        self, residuals: np.ndarray, counts: np.ndarray | None, parameters: Parameters, terms: int
    ) -> np.ndarray:
        """The density at the quantile over sigma, shared out by a kernel on the residuals' ranks.

        The density is Siddiqui's (1960), from the residuals within Hall and Sheather's (1988)
        bandwidth of the level. A kernel on their values would reach from a far tail into the bulk.
        """
        counts = np.ones(len(residuals)) if counts is None else counts
        rows, z, sigma = counts.sum(), ndtri(self.q), parameters[0]
        band = (
            ndtri(0.975) ** 2 * 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1) / rows
        ) ** (1 / 3)
        # Residuals that are zero by construction say nothing of the density.
        sizes, least = np.abs(residuals), TIED * sigma / self.gain
        fitted = min(terms, np.count_nonzero(sizes <= least))
        band += fitted / rows / 2
        ends = np.clip([self.q - band, self.q + band], 0.5 / rows, 1 - 0.5 / rows)
        inside = max(np.ptp(ends) * rows - fitted, 1)

        values, codes = np.unique(np.where(sizes > least, residuals, 0), return_inverse=True)
        repeats = np.bincount(codes, counts)
        ranks = (repeats.cumsum() - repeats / 2) / rows
        span = np.ptp(Ranks(values, repeats).quantiles(ends))
        # Ties may leave no span at all. Sigma then stands in, unless outliers have inflated it.
        untied = Ranks(np.where(sizes > least, sizes, sigma / self.gain), counts)
        span = max(span, 4 * band * min(sigma / self.gain, untied.quantiles(0.5)))

        distances = np.maximum(np.abs(ranks - self.q) - repeats / rows / 2, 0)[codes]
        kernel, trust = np.exp(-((distances / band) ** 2) / 2), inside / (inside + terms)
        shares = trust * kernel / np.average(kernel, weights=counts) + 1 - trust
        return shares * inside / (rows * span * sigma / self.gain)

    def require_rows(self, rows: float, coefficients: int) -> None:
        tail = min(self.q, 1 - self.q)
        if tail < FAR and round(tail * rows, 6) < (needed := max(LEAST_BEYOND, coefficients)):
            raise ModelError(
                f"Only about {tail * rows:.2g} of the {rows:,.0f} rows lie beyond the {self.q:g} "
                f"quantile, and its intervals need {needed:,}. Take a more central q or fewer "
                'terms, or use family="student", whose predict(of="outcome") gives quantiles.'
            )

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        return np.broadcast_to(parameters[0] ** 2 * (self.q**-2 + (1 - self.q) ** -2), eta.shape)

    def tails(
        self, y: np.ndarray, split: np.ndarray, eta: np.ndarray, parameters: Parameters
    ) -> np.ndarray:
        """Only the side of eta on which y lies is modelled, so each side is one step."""
        start, end = np.where(y > eta, self.q, 0), np.where(y < eta, self.q, 1)
        return between([start, 1 - start], [end, 1 - end], split)

    def quantile(self, u: np.ndarray, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        q = self.q
        z = np.where(u < q, np.log(u / q) / (1 - q), -np.log((1 - u) / (1 - q)) / q)
        return eta + parameters[0] * z
