"""Independent proposals of whole states: the scales, and then the rest given those."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from pmlcore import progress
from pmlcore.diagnostics import efficiency
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.gaussian.quadratic import Measure
from pmlcore.inference.scale_proposal import ScaleProposal
from pmlcore.model import Model

PILOT = 128
# Below this, Hamiltonian steps are the better buy.
MIN_EFFICIENCY = 0.6
PAIRS = 18  # of opposite states, to which an approximation is fitted
# Trials go on while they reach these efficiencies, and until one is good.
LEAST_EFFICIENCIES, GOOD_EFFICIENCY = (0.05, 0.3, 0.5), 0.65
CELLS = 2**19  # states x positions that are drawn at once


class Spherical(NamedTuple):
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
    """A Student t around a Gaussian approximation, at scales that come from `scales`."""

    around: DenseGaussian | ArrowGaussian
    heavy: bool = False
    scales: ScaleProposal | None = None
    positions: np.ndarray | None = None  # those of the scales in a state

    @classmethod
    def of(cls, gaussian: ArrowGaussian, heavy: bool = False) -> Self:
        """The proposal for an approximation that has one block."""
        (block,) = gaussian.blocks
        if not len(block.scales):
            return cls(gaussian, heavy)
        scales = ScaleProposal.fit(gaussian.conditional().marginals, gaussian.centre[block.scales])
        return cls(gaussian, heavy, scales, block.scales)

    def draw(
        self, rng: np.random.Generator, count: int, spread: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """States, and their log densities. `spread` multiplies their standard scores."""
        w, z = (spread * part.draw(rng, count) for part in self._standard)
        scales, narrowness = self.scales.scales(w) if self.scales else (w, np.zeros(count))
        states, log_determinants = self.around.states(scales, z)
        return states, self._standard_density(w, z) + narrowness + log_determinants

    def log_density(self, states: np.ndarray) -> np.ndarray:
        z, log_determinants = self.around.scores(states)
        w, narrowness = z[:, :0], np.zeros(len(z))
        if self.scales:
            w, narrowness = self.scales.scores(states[:, self.positions])
        return self._standard_density(w, z) + narrowness + log_determinants

    def log_weights(
        self, model: Model, rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The points of new proposals, and log weights whose mean weight is the evidence."""
        step, points, weights = max(8, CELLS // model.index.size), [], []
        for start in range(0, count, step):
            states, densities = self.draw(rng, min(step, count - start))
            points.append(states[:, model.index.point])
            weights.append(np.fmax(model.log_posterior(states) - densities, -np.inf))
        return np.vstack(points), np.concatenate(weights)

    def efficiency(self, model: Model, rng: np.random.Generator) -> float:
        """How even a few trial weights are."""
        return efficiency(self.log_weights(model, rng, PILOT)[1])

    def matched(self, points: np.ndarray, weights: np.ndarray) -> Self:
        """The proposal with its scales moved towards those of these weighted points."""
        if not self.scales:
            return self
        return replace(self, scales=self.scales.matched(points[:, self.positions], weights))

    @property
    def _standard(self) -> tuple[Spherical, Spherical]:
        count = len(self.scales.knots) if self.scales else 0
        return Spherical(count, self.heavy), Spherical(self.around.size, self.heavy)

    def _standard_density(self, w: np.ndarray, z: np.ndarray) -> np.ndarray:
        scales, rest = self._standard
        return rest.log_density(z) + (scales.log_density(w) if scales.size else 0)


def refitted(
    gaussian: ArrowGaussian, rng: np.random.Generator, measure: Measure | None = None
) -> ArrowGaussian:
    """The approximation around its own draws, since a skewed posterior's mean is not its mode."""
    if gaussian.model.family.linear:
        return gaussian
    scales, z = Proposal.of(gaussian).scales, rng.standard_normal((PAIRS, gaussian.size))
    drawn = (
        scales.scales(rng.standard_normal((PAIRS, len(scales.knots))))[0] if scales else z[:, :0]
    )
    states, _ = gaussian.states(np.vstack([drawn, drawn]), np.vstack([z, -z]))
    return ArrowGaussian.around(gaussian.model, gaussian.blocks, states, measure)


def even_proposal(gaussian: ArrowGaussian, rng: np.random.Generator) -> Proposal | None:
    """A proposal whose trial weights are nearly even, if there is one. It needs a single block."""
    progress.stage("Trying independent proposals")
    return evened(Proposal.of(refitted(gaussian, rng)), gaussian.model, rng)


def evened(proposal: Proposal, model: Model, rng: np.random.Generator) -> Proposal | None:
    """The proposal with its scales moved to make its trial weights nearly even, if that can be."""
    for least in LEAST_EFFICIENCIES:
        points, log_weights = proposal.log_weights(model, rng, 2 * PILOT)
        if (evenness := efficiency(log_weights)) >= GOOD_EFFICIENCY:
            break
        if evenness < least:
            return None
        proposal = proposal.matched(points, softmax(log_weights))
    return proposal
