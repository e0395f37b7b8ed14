"""Counts that vary more than Poisson's do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pmlcore._native.likelihoods import counts
from pmlcore.families.bounds import Bounds, Segment, softplus
from pmlcore.families.contract import Caution, FittedRows, NullModel, Parameters
from pmlcore.families.counts import Count, poisson_null_model
from pmlcore.families.katz import Katz
from pmlcore.families.parameters import Boundary, DistributionalParameter, LinkNormal
from pmlcore.families.statistics import Statistics

OVERSHOOT = 2.0
POISSON = Boundary(1, 1e4, "The counts vary no more than Poisson's do", "poisson", per_mean=True)
SHAPE = DistributionalParameter("shape", boundaries=(POISSON,))


@dataclass(frozen=True)
class NegativeBinomial(Count):
    """Mean exp(eta), and variance mean + mean^2 / shape. statsmodels' alpha is 1 / shape."""

    name = "negative_binomial"

    @property
    def declared(self) -> tuple[DistributionalParameter, ...]:
        return (SHAPE,)

    def describe(self, response: str | None) -> str:
        return f"{self.name}, for counts: the terms add up to the logarithm of the mean"

    def kernel(self) -> counts.NegativeBinomial:
        return counts.NegativeBinomial()

    def third_derivative(self, y: np.ndarray, eta: Segment, logs: Sequence[Segment]) -> np.ndarray:
        """With the shape r and t = eta - log r, all that is not linear in the log likelihood is

        the sum of log(r + j) over j < y, less (y + r) log(1 + exp(t)).
        """
        count, shape = y[:, 0], logs[0].exp()
        rising = shape.size * np.log1p(count / shape.size) * logs[0].cube
        return rising + ((Bounds(count, 0.0) + shape) * softplus(eta - logs[0])).third

    def hazard(self, eta: Segment, logs: Sequence[Segment]) -> tuple[np.ndarray, Bounds]:
        """-log P(0) = r log(1 + exp(eta) / r), which rises with both eta and the shape r."""
        shape = logs[0]
        least, most = (
            np.exp(log) * np.logaddexp(0, x - log)
            for x, log in ((eta.lowest, shape.lowest), (eta.highest, shape.highest))
        )
        return least, replace(shape.exp() * softplus(eta - shape), size=most)

    def null_model(self, statistics: Statistics) -> NullModel:
        """The prior spans shapes from below 1 to beyond the mean, where the counts are Poisson."""
        poisson = poisson_null_model(statistics)
        size = max(mean := poisson.information, 1.0)
        prior = LinkNormal(2 * size**0.5, 2 + np.log(size) / 8)
        return replace(
            poisson, information=mean / (1 + mean), parameters=(1.0,), parameter_priors=(prior,)
        )

    def variance(self, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        mean = self.mean(eta, parameters)
        return mean + mean**2 / parameters[0]

    def as_katz(self, eta: np.ndarray, parameters: Parameters) -> Katz:
        return Katz(self.mean(np.minimum(eta, 300), ()), 1 / parameters[0])

    def diagnostics(self, rows: FittedRows) -> Statistics:
        means = self.mean(np.minimum(rows.eta, 300), ())
        return rows.frequency @ means, rows.frequency @ rows.y[:, 0]

    def cautions(
        self, diagnostics: Statistics, fitted_parameters: int, terms: Sequence[str]
    ) -> list[Caution]:
        """Warn of fitted means far above the counts, which this likelihood hardly penalizes."""
        fitted, observed = diagnostics
        if not fitted > OVERSHOOT * observed > 0:
            return []
        text = (
            f"The fitted means add up to {fitted / observed:,.3g} times the counts, because they "
            "grow exponentially along a predictor that has far values. Enter its logarithm, as "
            "log1p(x), or as an offset if it measures exposure."
        )
        return [Caution(text, "pattern")]
