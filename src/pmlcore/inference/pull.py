"""How hard a normal prior pulls on the estimates, and the variances that would pull little enough.

All is in coordinates w in which the prior is N(0, I). There the data's estimate has a marginal
precision W, and its score is W times that estimate (Tipping and Faul 2003).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmlcore.inference.mode import Mode
from pmlcore.model import Model
from pmlcore.model.predictor import Predictor

MOST_PULL = 0.2  # how far the prior may move a well determined estimate, in standard errors
OPEN_PULL = 1.0  # and one that has no bound. That gives up one or two units of log likelihood.
BEYOND = 3.0  # in standard errors: where a likelihood with a maximum has clearly fallen


def least_share(predictor: Predictor) -> float:
    """The data's share in the posterior precision, below which an estimate earns no wider prior.

    Where a parameter runs off, the family only loses a part that the rows do not need. And towards
    a spike the likelihood rises for ever, so that no prior is wide enough.
    """
    return (0.8 if predictor.spike else 0.5) if predictor.parameter else 0.0


@dataclass(frozen=True, eq=False)
class Pull:
    """The likelihood's expansion at a posterior mode. A step in w moves `point` by basis @ step."""

    model: Model
    point: np.ndarray
    basis: np.ndarray
    gaps: np.ndarray  # w at the mode
    covariance: np.ndarray  # of w and the distributional parameters, with w
    has_maximum: bool = False  # whether the likelihood is known to

    @classmethod
    def at(cls, model: Model, mode: Mode, root: np.ndarray) -> Self:
        """`mode` is that under the prior root @ (theta - mean) ~ N(0, I)."""
        size, (point, (_, gradient, curvature)) = len(root), mode
        basis = np.eye(model.size)
        basis[:size, :size] = np.linalg.inv(root)
        covariance = np.linalg.inv(basis.T @ curvature @ basis)
        point = point + basis @ (covariance @ (gradient @ basis))
        gaps = root @ (point[:size] - model.prior.mean)
        return cls(model, point, basis, gaps, covariance[:, :size])

    def least_variances(
        self, spans: Iterable[np.ndarray], variances: np.ndarray, least_shares: Sequence[float]
    ) -> np.ndarray:
        """For each span of directions D, which now adds `variances` D D' to the prior's covariance.

        None is below 1. Each change counts before the next is judged, so no two have one cause.
        """
        score, size = self.gaps, len(self.gaps)
        precision, least = np.eye(size) - self.covariance[:size], np.empty_like(variances)
        for k, (span, variance) in enumerate(zip(spans, variances, strict=True)):
            across = precision @ span
            own, scores = span.T @ across, score @ span
            least[k] = self._least_variance(span, own, scores, variance, least_shares[k])
            if change := least[k] - variance:
                gain = change * np.linalg.solve(np.eye(len(own)) + change * own, across.T).T
                score, precision = score - gain @ scores, precision - gain @ across.T
        return least

    def _least_variance(
        self,
        span: np.ndarray,
        precision: np.ndarray,
        scores: np.ndarray,
        variance: float,
        least_share: float,
    ) -> float:
        """The least prior variance that bounds the pull along every principal axis of the span.

        An estimate z standard errors from the centre is pulled back by z / (1 + variance / se^2)
        of them. Among many axes some z is large by chance, so z^2 counts 2 less for each other one.
        """
        shares, axes = np.linalg.eigh(variance * precision)
        shares = np.clip(shares, 1e-14, 1 - 1e-14)  # the data's, of the posterior precision
        z = scores @ axes * np.sqrt(variance / (shares * (1 - shares)))
        allowed = _allowed_pull(np.sqrt(np.maximum(z**2 - 2 * (len(z) - 1), 0)))
        squared_errors, least = variance * (1 - shares) / shares, 1.0
        pulled = (np.abs(z) / allowed - 1) * squared_errors > 1
        for k in np.flatnonzero(pulled & (shares > least_share)):
            axis = span @ axes[:, k], z[k] * (1 - shares[k])
            fall = np.inf if self.has_maximum else self._fall_beyond(*axis)
            pull = max(allowed[k], OPEN_PULL * (1 - max(fall, 0) / 2))
            least = max(least, (abs(z[k]) / pull - 1) * squared_errors[k])
        return least

    def _fall_beyond(self, direction: np.ndarray, pull: float) -> float:
        """How far the likelihood falls past its expansion's peak, with no prior in one direction.

        It falls by BEYOND^2 / 2 if it is quadratic, and not at all under separation.
        """
        direction = direction / np.linalg.norm(direction)
        step = self.covariance @ direction
        share = np.clip(step[: len(direction)] @ direction, 1e-14, 1 - 1e-14)
        steps = np.outer([pull, pull + np.copysign(BEYOND, pull)], step / (share - share**2) ** 0.5)
        gaps, logs = self.gaps + steps[:, : len(direction)], steps[:, len(direction) :]
        np.log1p(logs, out=logs, where=logs > 0)  # Gaps between cutpoints grow as the slopes do.
        gaps -= np.outer(gaps @ direction, direction)
        points, model = self.point + steps @ self.basis.T, self.model
        values = model.log_likelihood(points) + model.parameter_prior.density(model.index).values(
            points
        )
        peak, beyond = np.nan_to_num(values, nan=-1e300, neginf=-1e300) - np.vecdot(gaps, gaps) / 2
        return peak - beyond


def is_negligible(model: Model, mode: Mode) -> bool:
    """Whether all of a model's own prior together pulls by less than any one direction may."""
    theta, pull = model.index.coefficients, model.prior_density().gradients(mode.point[None])[0]
    pull[model.index.parameters], information = 0, mode.expansion.curvature.copy()
    information[theta, theta] -= np.diag(model.prior.root**2)
    scales, axes = np.linalg.eigh(information)
    return scales[0] > 0 and np.sum((pull @ axes) ** 2 / scales) < MOST_PULL**2


def _allowed_pull(z: np.ndarray) -> np.ndarray:
    """The pull allowed on an estimate z standard errors out: 16 / z^3, and at least `MOST_PULL`."""
    return np.maximum(16 / np.maximum(z, 0.1) ** 3, MOST_PULL)
