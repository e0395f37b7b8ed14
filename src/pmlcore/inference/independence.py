"""Independence Metropolis-Hastings, for a posterior that is close to its Gaussian approximation.

Proposals do not depend on the chain, so many are scored in one pass over the rows.
"""

from dataclasses import dataclass, field

import numpy as np

from pmlcore import progress
from pmlcore.diagnostics import Check, pareto_smooth
from pmlcore.inference.draws import Draws
from pmlcore.inference.pooling import WARM_UP, walk
from pmlcore.inference.proposals import CELLS, Proposal
from pmlcore.model import Model
from pmlcore.parallel import map_threads


@dataclass
class Independence:
    """Metropolis-Hastings chains whose proposals do not depend on their states.

    `proposed` has the last batch's points, and `log_weights` the weights of the whole last run.
    """

    model: Model
    proposal: Proposal
    generators: list[np.random.Generator]
    name: str = "independence"
    effort: float = 0.0
    proposed: np.ndarray = field(init=False)
    log_weights: np.ndarray = field(init=False)

    @property
    def cost(self) -> float:
        return self.model.likelihood.cost

    def draw(self, draws: int, thin: int) -> Draws:
        """Each batch of proposals is pooled with the chain's state. The first has a warm-up."""
        model, kept = self.model, Draws.empty(self.model, len(self.generators), draws)
        room = max(8, CELLS // (model.index.size * thin))
        batch, weighed = draws if model.rows.scanned else room, []
        ends: list[tuple[np.ndarray, float]] = []
        for start in range(0, draws, batch):
            count = min(batch, draws - start)
            states, log_weights = self._propose(count * thin, WARM_UP * (not start))
            weighed.append(log_weights[:, not start :].ravel())
            self.proposed = states[:, not start :, model.index.point].reshape(-1, model.size)
            pools = list(zip(states, log_weights, strict=True))
            for k, (state, weight) in enumerate(ends):
                pools[k] = np.vstack([state, pools[k][0]]), np.append(weight, pools[k][1])
            ends = []
            for k, ((pool, weights), rng) in enumerate(zip(pools, self.generators, strict=True)):
                path = walk(weights, count, rng, 1 if start else WARM_UP)
                kept.put(model, k, start, pool[path])
                ends.append((pool[path[-1]], weights[path[-1]]))
            progress.advance((start + count) / draws)
        self.log_weights = np.concatenate(weighed)
        return kept

    def checks(self) -> list[Check]:
        return [weights_check(self.log_weights)]

    def log_posterior(self, states: np.ndarray) -> np.ndarray:
        return self.model.log_posterior(states)

    def _propose(self, count: int, warm_up: int) -> tuple[np.ndarray, np.ndarray]:
        """Chains start far out, and stay there if the posterior's tail is the heavier."""
        spread = np.ones((warm_up + count, 1))
        spread[0] += bool(warm_up)
        threads = 1 if self.model.is_regression else self.model.threads
        drawn = map_threads(
            lambda rng: self.proposal.draw(rng, len(spread), spread), self.generators, threads
        )
        states, densities = (np.stack(part) for part in zip(*drawn, strict=True))
        heights = self.log_posterior(states.reshape(-1, states.shape[-1]))
        return states, np.fmax(heights.reshape(densities.shape) - densities, -np.inf)


def weights_check(log_weights: np.ndarray) -> Check:
    """The check of the importance weights, which reveal a heavy tail that a chain has not met.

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
