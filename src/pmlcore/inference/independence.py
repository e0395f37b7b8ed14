"""Independence Metropolis-Hastings, for a posterior that is close to Gaussian.

Proposals do not depend on the chain, so all are scored in one pass over the rows.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from pmlcore.diagnostics import Check, efficiency, pareto_smooth
from pmlcore.inference.approximation import Approximation
from pmlcore.inference.pooling import WARM_UP, walk
from pmlcore.model import Model

PILOT = 128
# Below this, Hamiltonian steps are the better buy.
MIN_EFFICIENCY = 0.6


@dataclass(frozen=True)
class Spherical:
    """A standard Student t in `size` dimensions.

    Its tails outlast those of any log-concave posterior, so the weights are bounded. Its degrees of
    freedom grow with the dimension, since otherwise its radius alone would make them uneven.
    `heavy` tails give up some of that evenness to cover a skewed posterior.
    """

    size: int
    heavy: bool = False

    @property
    def df(self) -> int:
        return self.size // 2 + 4 if self.heavy else 4 * self.size + 8

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        z = rng.standard_normal((count, self.size))
        return z * np.sqrt(self.df / rng.chisquare(self.df, (count, 1)))

    def log_density(self, z: np.ndarray) -> np.ndarray:
        size, df = self.size, self.df
        constant = math.lgamma((df + size) / 2) - math.lgamma(df / 2)
        constant -= size * math.log(df * math.pi) / 2
        return constant - (df + size) / 2 * np.log1p(np.vecdot(z, z) / df)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A Student t around a Gaussian approximation."""

    around: Approximation
    heavy: bool = False

    @property
    def standard(self) -> Spherical:
        return Spherical(len(self.around.mean), self.heavy)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw in the approximation's z."""
        return self.standard.draw(rng, count)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """The log density of the points that belong to z."""
        return self.standard.log_density(z) - self.around.log_determinant

    def log_weights(self, model: Model, z: np.ndarray) -> np.ndarray:
        """Log importance weights, whose mean weight is the evidence."""
        return model.log_posterior(self.around.points(z)) - self.log_density(z)

    def suits(self, model: Model, rng: np.random.Generator) -> bool:
        """Whether a few trial weights are nearly even."""
        return efficiency(self.log_weights(model, self.draw(rng, PILOT))) >= MIN_EFFICIENCY


@dataclass
class Independence:
    model: Model
    proposal: Proposal
    generators: list[np.random.Generator]
    name: str = "independence"
    effort: float = 0.0
    proposed: np.ndarray = field(init=False)  # the last run's z, in the order of their weights
    log_weights: np.ndarray = field(init=False)

    @property
    def cost(self) -> float:
        return self.model.likelihood.cost

    def draw(self, draws: int, thin: int) -> np.ndarray:
        steps = WARM_UP + draws * thin
        z = np.stack([self.proposal.draw(rng, steps) for rng in self.generators])
        z[:, 0] *= 2  # Chains start far out, and stay there if the posterior's tail is the heavier.
        flat = self.proposal.log_weights(self.model, z.reshape(-1, self.model.size))
        weights = flat.reshape(z.shape[:2])
        self.proposed = z[:, 1:].reshape(-1, self.model.size)
        self.log_weights = weights[:, 1:].ravel()
        kept = [
            path[walk(weight, draws, rng)]
            for path, weight, rng in zip(z, weights, self.generators, strict=True)
        ]
        return self.proposal.around.points(np.stack(kept))

    def checks(self) -> list[Check]:
        return [weights_check(self.log_weights)]


def weights_check(log_weights: np.ndarray) -> Check:
    """A chain that has not met a heavy tail looks converged, but its weights give it away.

    Pareto k ignores scale, so it says nothing while the largest weight is near the mean.
    """
    if np.spacing(abs(log_weights.max())) > 0.1:  # Then any weights would look even.
        return Check("Proposal weights", False, "the proposals lie far from the posterior")
    largest = 1 / np.exp(log_weights - log_weights.max()).mean()
    passed, detail = largest < 5, f"the largest is {largest:.1f} times the mean"
    if not passed:
        shape = float(pareto_smooth(log_weights)[1])
        passed, detail = shape < 0.5 and largest < 15, f"{detail}, and Pareto k is {shape:.2f}"
    return Check("Proposal weights", bool(passed), detail)
