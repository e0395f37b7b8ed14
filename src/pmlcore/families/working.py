"""The contract of a family that is a loss in the guise of a likelihood."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore.families.contract import Parameters
from pmlcore.families.resistant import Resistant


@dataclass(frozen=True)
class WorkingLikelihood(Resistant):
    """It locates one quantile of the response, and makes no claim about the rest.

    The loss has a kink, so it has no curvature of its own, and its spread is not the estimate's.
    These methods give what is needed to find the mode and to correct the spread.
    """

    # A model that pulls outliers in multiplies the loss by this, which leaves sigma as it was.
    gain: float = field(default=1.0, kw_only=True, repr=False)

    @abstractmethod
    def mean_loss(self, residuals: np.ndarray, counts: np.ndarray | None) -> float: ...

    @abstractmethod
    def rounded(self, width: float) -> Likelihood:
        """The kernel with its kink rounded off over `width` times sigma / gain."""

    @abstractmethod
    def curvature(
        self, residuals: np.ndarray, counts: np.ndarray | None, parameters: Parameters, terms: int
    ) -> np.ndarray:
        """Each row's share in an estimate of the expected curvature in eta."""

    @abstractmethod
    def require_rows(self, rows: float, coefficients: int) -> None:
        """Refuse rows that are too few for the corrected intervals to cover."""

    @abstractmethod
    def slope_variance(self, sigma: float) -> float:
        """The variance of a row's slope in eta, whatever the response's true distribution."""
