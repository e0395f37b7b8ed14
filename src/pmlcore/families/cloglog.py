"""The complementary log-log link."""

from dataclasses import dataclass

import numpy as np

from pmlcore._native.likelihoods import cloglog
from pmlcore._native.prediction import links
from pmlcore.families.binary import Binary
from pmlcore.families.bounds import GUMBEL_THIRD, Segment
from pmlcore.families.inverses import GUMBEL_VARIANCE


@dataclass(frozen=True)
class Cloglog(Binary):
    """P(event) = 1 - exp(-exp(eta)), the chance of at least one at the rate exp(eta)."""

    name = "cloglog"
    ratio = "rate ratio"
    noise = GUMBEL_VARIANCE
    inverse_link = links.GumbelCdf()

    def trial(self) -> cloglog.Cloglog:
        return cloglog.Cloglog()

    def trial_bounds(self, eta: Segment) -> tuple[float, np.ndarray]:
        return GUMBEL_THIRD, np.exp(eta.highest)

    def link(self, probability: float) -> float:
        return np.log(-np.log1p(-probability))

    def information(self, eta: np.ndarray) -> np.ndarray:
        eta = np.clip(eta, -700, 50)
        return np.exp(2 * eta - np.exp(eta)) / self.probability(eta)
