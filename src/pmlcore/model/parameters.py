"""The prior of a family's distributional parameters, such as sigma and a shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pmlcore._native.densities.density import Density, ScaleDensity
from pmlcore._native.densities.terms import Normal
from pmlcore.errors import ModelError
from pmlcore.families import Family, NullModel
from pmlcore.model.index import Index, positions
from pmlcore.priors import HalfStudentT, ScalePrior
from pmlcore.priors.contract import GaussianForm


@dataclass(frozen=True)
class ParameterPrior:
    """The prior on sigma, and for the `others` a normal (mean, sd) on each one's link scale.

    It is empty if they have no prior.
    """

    sigma: ScalePrior | None = None
    others: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(
        cls,
        given: ScalePrior | None,
        family: Family,
        null_model: NullModel,
        form: GaussianForm | None = None,
    ) -> Self:
        """Sigma's prior is the user's, or else a conjugate prior's, or else the default."""
        links = (own.link for own in family.declared if own.name != "sigma")
        pairs = zip(links, null_model.parameter_priors, strict=True)
        others = tuple((link.unconstrain(median), sd) for link, (median, sd) in pairs)
        if "sigma" not in family.parameters:
            if given and "sigma" in family.base.parameters:
                raise ModelError(
                    "sigma has a formula, so leave `scale_prior` out. Its terms take priors by "
                    'name, as in prior=Normal(sd={"sigma: x": 0.5}).'
                )
            if given:
                raise ModelError(f"The {family.name} family has no sigma. Leave `scale_prior` out.")
            return cls(None, others)
        if given and form and form.insists:
            raise ModelError(f"{form.description} sets sigma's prior too. Leave `scale_prior` out.")
        sigma = given or (form and form.scale_prior) or HalfStudentT(3, null_model.unit)
        return cls(sigma, others)

    @property
    def proper(self) -> bool:
        return self.sigma is None or self.sigma.scale_form().proper

    def density(self, index: Index) -> Density:
        density = self.sigma_density(index) if self.sigma else Density()
        return density + self.normal(index) if self.others else density

    def sigma_density(self, index: Index) -> ScaleDensity:
        assert self.sigma is not None and index.sigma is not None
        return ScaleDensity(index.sigma, *self.sigma.scale_form())

    def normal(self, index: Index) -> Normal:
        """The density of the parameters other than sigma."""
        mean, sd = np.reshape(self.others, (-1, 2)).T
        constant = -np.log(2 * np.pi * sd**2).sum() / 2
        return Normal(self._positions(index), 1 / sd, mean / sd, constant)

    def sample(self, index: Index, points: np.ndarray, rng: np.random.Generator) -> None:
        """Draw the parameters of each point, in place."""
        if self.sigma:
            points[:, index.sigma] = np.log(self.sigma.sample(rng, len(points)))
        for position, (mean, sd) in zip(self._positions(index), self.others, strict=True):
            points[:, position] = rng.normal(mean, sd, len(points))

    def _positions(self, index: Index) -> np.ndarray:
        every = positions(index.parameters)
        return every[every != index.sigma][: len(self.others)]
