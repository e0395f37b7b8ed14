"""The contract of a family that is a loss in the guise of a likelihood."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood


class WorkingLoss(Protocol):
    """A loss that locates one quantile of the response, and makes no claim about the rest.

    The loss has a kink, so it has no curvature of its own, and its spread is not the estimate's.
    These methods give what is needed to find the mode and to correct the spread.
    """

    @property
    def level(self) -> float: ...

    @property
    def gain(self) -> float:
        """A model that pulls outliers in multiplies the loss by this, to leave sigma as it was."""

    def with_gain(self, gain: float) -> Any:
        """The family with another `gain`."""

    def mean_loss(self, residuals: np.ndarray, counts: np.ndarray | None) -> float: ...

    def rounded(self, width: float) -> Likelihood:
        """The kernel with its kink rounded off over `width` times sigma / gain."""

    def curvature(
        self,
        residuals: np.ndarray,
        counts: np.ndarray | None,
        parameters: Sequence[np.ndarray],
        terms: int,
    ) -> np.ndarray:
        """Each row's share in an estimate of the expected curvature in eta."""

    def require_rows(self, rows: float, coefficients: int) -> None:
        """Refuse rows that are too few for the corrected intervals to cover."""

    def score_variance(self, sigma: float) -> float:
        """The variance of a row's score in eta, whatever the response's true distribution."""
