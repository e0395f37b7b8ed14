"""Independence Metropolis-Hastings over coefficients, effects and scales together.

A proposal takes the scales from a Student t, and everything else from the stand-in at those scales.
That costs one factorization and one pass over the rows, a tenth of a sweep. It serves wherever the
stand-in is close: for the gaussian family, and for the others when groups are large.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.special import softmax

from pmlcore import progress
from pmlcore.diagnostics import Check, efficiency
from pmlcore.inference.approximation import Approximation
from pmlcore.inference.groups.record import record
from pmlcore.inference.groups.stand_in import StandIn
from pmlcore.inference.independence import (
    MIN_EFFICIENCY,
    PILOT,
    Proposal,
    Spherical,
    weights_check,
)
from pmlcore.inference.pooling import WARM_UP, resample

PAIRS = 18  # of opposite states, to which the stand-in is fitted
TRIAL = 2 * PILOT
# Trials go on while they reach these efficiencies, and until one is good.
LEAST_EFFICIENCIES, GOOD_EFFICIENCY = (0.05, 0.35, MIN_EFFICIENCY), 0.65
BATCH_COST = 2e8  # the most multiply-adds between two looks at Ctrl-C


@dataclass(frozen=True, eq=False)
class GroupProposal:
    stand_in: StandIn
    scales: Proposal

    @property
    def cost(self) -> float:
        model, (block,) = self.stand_in.model, self.stand_in.blocks
        return model.rows.cost + 30 * model.slots[0].size + block.cost + 200 * model.state_size

    @property
    def batch(self) -> int:
        return 8 * int(np.clip(BATCH_COST / self.cost / 8, 1, PILOT / 8))

    def trial(self, rng: np.random.Generator) -> tuple["GroupProposal", float]:
        """The proposal with the scales' moments under some trial weights, and their efficiency."""
        (block,), around = self.stand_in.blocks, self.scales.around
        batches = map(Proposer(self, rng).draw, [self.batch] * -(-TRIAL // self.batch))
        parts = [(states[:, block.scales], log_weights) for states, log_weights in batches]
        scales, log_weights = map(np.concatenate, zip(*parts, strict=True))
        if not (evenness := efficiency(log_weights)):
            return self, evenness
        # The present proposal counts as a draw for each scale, which keeps the covariance regular.
        weights, u = softmax(log_weights), around.whiten(scales)
        shift, share = weights @ u, u.shape[1] / (u.shape[1] + evenness * len(u))
        covariance = (1 - share) * (weights * (u - shift).T) @ (u - shift)
        covariance += share * np.eye(len(shift))
        around = around.refined(shift, np.linalg.inv(covariance))
        return replace(self, scales=replace(self.scales, around=around)), evenness


class Proposer:
    """A proposal's working space, for one thread."""

    def __init__(self, proposal: GroupProposal, rng: np.random.Generator) -> None:
        stand_in, self.scales, self.rng = proposal.stand_in, proposal.scales, rng
        (self.block,), self.density = stand_in.blocks, stand_in.model.density()
        self.rest = Spherical(len(self.block.members))
        (self.transport,) = stand_in.chain(stand_in.centre, rng).blocks

    def draw(self, count: int, spread: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """States and their log weights."""
        u, z = (spread * part.draw(self.rng, count) for part in (self.scales, self.rest))
        states, log_determinants = self.transport.carry(self.scales.around.points(u), z)
        return states, self._weigh(states, u, z, log_determinants)

    def log_weights(self, states: np.ndarray) -> np.ndarray:
        u = self.scales.around.whiten(states[:, self.block.scales])
        return self._weigh(states, u, *self.transport.whiten(states))

    def _weigh(
        self, states: np.ndarray, u: np.ndarray, z: np.ndarray, log_determinants: np.ndarray
    ) -> np.ndarray:
        proposed = self.scales.log_density(u) + self.rest.log_density(z) + log_determinants
        return np.fmax(self.density.values(states) - proposed, -np.inf)


def fit_proposal(stand_in: StandIn, rng: np.random.Generator) -> GroupProposal | None:
    """A proposal whose trial weights are nearly even, if there is one."""
    if len(stand_in.blocks) > 1:
        return None
    progress.stage("Trying independent proposals")
    proposal = _first_proposal(stand_in, rng)
    for least in LEAST_EFFICIENCIES:
        proposal, evenness = proposal.trial(rng)
        if evenness >= GOOD_EFFICIENCY:
            break
        if evenness < least:
            return None
    return proposal


def _first_proposal(stand_in: StandIn, rng: np.random.Generator) -> GroupProposal:
    """Fit the stand-in again to its own draws, since a skewed effect's mean is not its mode."""
    model, (block,), chain = stand_in.model, stand_in.blocks, stand_in.chain(stand_in.centre, rng)
    (transport,), z = chain.blocks, rng.standard_normal((PAIRS, len(block.members)))
    scales = np.empty((PAIRS, len(block.scales)))
    for k in range(PAIRS):
        transport.settle(z[k], 1)
        scales[k] = chain.position[block.scales]
    states, _ = transport.carry(np.vstack([scales, scales]), np.vstack([z, -z]))
    around = Approximation(scales.mean(axis=0), np.diag(scales.std(axis=0)))
    refitted = StandIn.around(model, [block], states, np.ones(model.state_size))
    return GroupProposal(refitted, Proposal(around, heavy=True))


class Walker:
    """One chain. It starts far out, and stays there if the posterior's tail is the heavier."""

    def __init__(self, proposal: GroupProposal, rng: np.random.Generator) -> None:
        self.done, self.stopped = 0, False
        self.log_weights: list[np.ndarray] = []
        self.path = self._walk(Proposer(proposal, rng), proposal.batch, rng)

    def cancel(self) -> None:
        self.stopped = True

    def run(self, draws: int, thin: int) -> np.ndarray:
        return np.array(list(islice(self.path, thin - 1, draws * thin, thin)))

    def _walk(
        self, proposer: Proposer, batch: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        state, weight = proposer.draw(1, spread=2)
        while not self.stopped:
            warming = self.done < WARM_UP
            states, log_weights = proposer.draw(count := min(batch, WARM_UP) if warming else batch)
            self.log_weights.append(log_weights)
            self.done += count
            states, log_weights = np.vstack([state, states]), np.append(weight, log_weights)
            chosen = resample(log_weights, count, rng)
            state, weight = states[chosen[-1]], log_weights[chosen[-1]]
            if not warming:
                yield from states[chosen]


class GroupIndependence:
    name, effort = "independence", 0.0

    def __init__(self, proposal: GroupProposal, generators: list[np.random.Generator]) -> None:
        self.model, self.cost = proposal.stand_in.model, proposal.cost
        self.chains = [Walker(proposal, rng) for rng in generators]

    def draw(self, draws: int, thin: int) -> np.ndarray:
        self.record = record(self.model, self.chains, draws, thin)
        return self.record.points

    def checks(self) -> list[Check]:
        return [weights_check(np.concatenate([w for c in self.chains for w in c.log_weights]))]
