"""Quantile regression, through the asymmetric Laplace likelihood (Yu and Moyeed 2001)."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import ndtri

from pmlcore._native import continuous
from pmlcore.errors import ModelError, shown
from pmlcore.families.contract import Baseline, Extras, FittedRows
from pmlcore.families.tallies import Ranks, Tally
from pmlcore.families.working import WorkingLikelihood

# With fewer rows beyond the quantile for each coefficient, the corrected intervals are doubtful.
LEAST_BEYOND = 5
TIED = 1e-6  # A residual of less than this share of sigma counts as zero.


@dataclass(frozen=True)
class Quantile(WorkingLikelihood):
    """eta is the response's `q` quantile, and sigma the mean pinball loss."""

    name = "quantile"

    q: float = 0.5

    def __post_init__(self) -> None:
        if not (isinstance(self.q, Real) and 0 < self.q < 1):
            raise ModelError(f"`q` must lie between 0 and 1, such as 0.9, not {shown(self.q)}.")

    @property
    def level(self) -> float:
        return self.q

    @property
    def extras(self) -> tuple[str, ...]:
        return ("sigma",)

    def describe(self, response: str | None) -> str:
        return f"quantile, at {self.q:g}"

    def kernel(self) -> continuous.AsymmetricLaplace:
        return self.rounded(0.0)

    def rounded(self, width: float) -> continuous.AsymmetricLaplace:
        return continuous.AsymmetricLaplace(self.q, width, self.gain)

    def baseline(self, tally: Tally) -> Baseline:
        moments, ranks = tally
        centre = ranks.quantiles(self.q)
        sigma = self.gain * self.mean_loss(ranks.values - centre, ranks.counts)
        return Baseline(centre, self.unit(moments), self.slope_variance(sigma), (sigma,))

    def mean_loss(self, residuals: np.ndarray, counts: np.ndarray | None) -> float:
        return float(np.average(residuals * (self.q - (residuals < 0)), weights=counts))

    def slope_variance(self, sigma: float) -> float:
        return self.q * (1 - self.q) * (self.gain / sigma) ** 2

    def curvature(
        self, residuals: np.ndarray, counts: np.ndarray | None, extras: Extras, terms: int
    ) -> np.ndarray:
        """The density at the quantile over sigma, by Powell's (1991) kernel estimate.

        The kernel spans the residuals within Hall and Sheather's (1988) bandwidth of the level.
        """
        rows, z = len(residuals) if counts is None else counts.sum(), ndtri(self.q)
        band = (
            ndtri(0.975) ** 2 * 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1) / rows
        ) ** (1 / 3)
        band += terms / rows  # So many residuals are zero by construction.
        ends = np.clip([self.q - band, self.q + band], 0, 1)
        low, high = Ranks(residuals, counts).quantiles(ends)
        # Ties may leave no span at all. Sigma then stands in, unless outliers have inflated it.
        sigma, sizes = extras[0] / self.gain, np.abs(residuals)
        untied = Ranks(np.where(sizes > TIED * sigma, sizes, sigma), counts)
        width = max((high - low) / 2, 2 * band * min(sigma, untied.quantiles(0.5)))
        return np.exp(-((residuals / width) ** 2) / 2) / (np.sqrt(2 * np.pi) * width * sigma)

    def variance(self, eta: np.ndarray, extras: Extras) -> np.ndarray:
        return np.broadcast_to(extras[0] ** 2 * (self.q**-2 + (1 - self.q) ** -2), eta.shape)

    def quantile(self, u: np.ndarray, eta: np.ndarray, extras: Extras) -> np.ndarray:
        q = self.q
        z = np.where(u < q, np.log(u / q) / (1 - q), -np.log((1 - u) / (1 - q)) / q)
        return eta + extras[0] * z

    def symptoms(self, rows: FittedRows) -> Tally:
        return (rows.frequency.sum(),)

    def cautions(self, symptoms: Tally, parameters: int, terms: Sequence[str]) -> list[str]:
        beyond = min(self.q, 1 - self.q) * symptoms[0]
        parameters = min(parameters, len(terms))  # Group effects have a rule of their own.
        if beyond >= LEAST_BEYOND * parameters:
            return []
        return [
            f"Only about {beyond:,.0f} rows lie beyond the {self.q:g} quantile, for {parameters:,} "
            "coefficients, so the intervals may be too narrow. Use fewer terms or a more central q."
        ]
