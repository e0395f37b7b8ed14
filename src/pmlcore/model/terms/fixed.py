"""A term whose prior has no unknown scale: the default, a user's normal, flat or conjugate one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pmlcore._native.densities import terms as compiled
from pmlcore._native.densities.density import Callback, Density
from pmlcore.model.index import Index
from pmlcore.model.terms.contract import Term, TermPrior
from pmlcore.priors.contract import Penalty


@dataclass(frozen=True, eq=False)
class Fixed(TermPrior):
    """root * theta ~ N(target, v), flat where `root` is 0, with v = sigma^2 if `noise_scaled`.

    `log_determinant` normalizes it. A `penalty` is a further factor that is not Gaussian.
    """

    root: np.ndarray
    target: np.ndarray
    log_determinant: float
    description: str
    noise_scaled: bool = False
    penalty: Penalty | None = None

    @property
    def mean(self) -> np.ndarray:
        """The prior mean of theta, if the prior is not flat."""
        return self.target / self.root

    @property
    def shrinkage(self) -> Any:
        """This prior if it is a `LocalScales`, which has its own samplers, or else None."""
        return None

    @property
    def hierarchical(self) -> bool:
        """Whether the slopes have scales, global or local, that are themselves unknown."""
        return False

    @property
    def flat(self) -> bool:
        return not self.root.all() and self.penalty is None

    @property
    def proper(self) -> bool:
        return bool(self.root.all())

    def joined(self, other: "Fixed") -> Self:
        """The prior of these coefficients and then of others, which are independent of them."""
        return replace(
            self,
            root=np.append(self.root, other.root),
            target=np.append(self.target, other.target),
            log_determinant=self.log_determinant + other.log_determinant,
            description="; ".join(filter(None, [self.description, other.description])),
        )

    def gaussian(self, term: Term, index: Index, hyperprior: bool = True) -> compiled.Diagonal:
        constant = self.log_determinant - np.count_nonzero(self.root) * np.log(2 * np.pi) / 2
        sigma = index.sigma if self.noise_scaled else None
        target = self.target * (self.root != 0)
        return compiled.Normal(term.coefficients, self.root, target, constant, sigma)

    def density(self, term: Term, index: Index) -> Density:
        normal = self.gaussian(term, index)
        if not self.penalty:
            return normal
        return normal + Callback(self.penalty.value, self.penalty.gradient, index.dense.stop)

    def top_density(self, term: Term, index: Index, points: np.ndarray) -> np.ndarray:
        return self.density(term, index).values(points)

    def precision(self, index: Index, point: np.ndarray) -> np.ndarray:
        """The diagonal of the precision. As in Firth's method, a penalty adds nothing to it."""
        return self.root**2 * (np.exp(-2 * point[index.sigma]) if self.noise_scaled else 1)

    def sample(
        self, term: Term, index: Index, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        spread = np.exp(points[:, index.sigma, None]) if self.noise_scaled else 1
        z = rng.standard_normal((len(points), len(self.root)))
        points[:, term.coefficients.ravel()] = (self.target + spread * z) / self.root
