"""A prior in the model's coordinates."""

from dataclasses import dataclass

import numpy as np

from pmlcore._native.densities.density import Callback, Density, NormalDensity, ScaleDensity
from pmlcore.design import Design
from pmlcore.errors import ModelError
from pmlcore.families import Family, NullModel
from pmlcore.families.contract import LogNormal, nothing_to_explain
from pmlcore.model.intercept import HeavyIntercept
from pmlcore.model.shrinkage import Shrinkage
from pmlcore.priors import HalfStudentT, Prior, ScalePrior
from pmlcore.priors.contract import GaussianForm, Penalty


@dataclass(frozen=True, eq=False)
class ModelPrior:
    """root * theta ~ N(target, v), flat where `root` is 0, with v = sigma^2 if `noise_scaled`.

    `scale_prior` is on sigma, whose logarithm follows theta in a point. `parameter_priors` are on the
    family's other parameters, which come next. With `shrinkage`, the slopes' `root` only
    tells their typical size, and theta's columns are not orthogonal. An `intercept` likewise
    takes the place of its `root`.
    """

    root: np.ndarray
    target: np.ndarray
    log_determinant: float
    description: str
    noise_scaled: bool = False
    scale_prior: ScalePrior | None = None
    penalty: Penalty | None = None
    parameter_priors: tuple[LogNormal, ...] = ()
    shrinkage: Shrinkage | None = None
    intercept: HeavyIntercept | None = None

    @property
    def mean(self) -> np.ndarray:
        """That of theta, if it is not flat."""
        return self.target / self.root

    @property
    def hierarchical(self) -> bool:
        """Whether the slopes have scales, global or local, that are themselves unknown."""
        return bool(self.shrinkage and (self.shrinkage.scale_prior or not self.shrinkage.normal))

    @property
    def flat(self) -> bool:
        """Whether only the data can keep some coefficient finite."""
        return not self.root.all() and self.penalty is None

    @property
    def proper(self) -> bool:
        """Whether it is normalized, as the evidence requires."""
        scale_is_proper = self.scale_prior is None or self.scale_prior.scale_form().proper
        return bool(self.root.all()) and scale_is_proper

    def density(self) -> Density:
        """The compiled log density of a point. Local scales are integrated out."""
        size, root, log_determinant = len(self.root), self.root, self.log_determinant
        density = self.parameters_density()
        if self.hierarchical and (shrinkage := self.shrinkage):
            root = np.where(shrinkage.shrunk | bool(self.intercept), 0, root)
            log_determinant = np.log(root[root > 0]).sum()
            end = size + (self.scale_prior is not None) + len(self.parameter_priors)
            end += shrinkage.scale_prior is not None
            density += Callback(shrinkage.value, shrinkage.gradient, end)
        if self.intercept:
            density += Callback(self.intercept.value, self.intercept.gradient, size)
        if self.penalty:
            density += Callback(self.penalty.value, self.penalty.gradient, size)
        constant = log_determinant - np.count_nonzero(root) * np.log(2 * np.pi) / 2
        noise = size if self.noise_scaled else None
        return NormalDensity(root, self.target * (root != 0), constant, noise) + density

    def parameters_density(self) -> Density:
        """The part of `density` that is on the family's parameters."""
        density = self.scale_density() if self.scale_prior else Density()
        if self.parameter_priors:
            median, sd = np.transpose(self.parameter_priors)
            before = np.zeros(len(self.root) + (self.scale_prior is not None))
            root, target = np.append(before, 1 / sd), np.append(before, np.log(median) / sd)
            density += NormalDensity(root, target, -np.log(2 * np.pi * sd**2).sum() / 2)
        return density

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw points, one in each row."""
        if not self.proper:
            raise ModelError(
                f"The prior ({self.description}) or sigma's is improper, so nothing can be drawn "
                "from it. Use the default prior, or another proper one such as Normal(mean, sd)."
            )
        scales = [self.scale_prior.sample(rng, count)] if self.scale_prior else []
        scales += [rng.lognormal(np.log(median), sd, count) for median, sd in self.parameter_priors]
        spread = scales[0][:, None] if self.noise_scaled else 1
        theta = (self.target + spread * rng.standard_normal((count, len(self.root)))) / self.root
        if shrinkage := self.shrinkage:
            scale = np.full(count, shrinkage.scale)
            if shrinkage.scale_prior:
                unit = scales[0] if shrinkage.relative else 1
                scales.append(scale := unit * shrinkage.scale_prior.sample(rng, count))
            theta[:, shrinkage.shrunk] = shrinkage.sample(rng, scale)
        if self.intercept:
            theta[:, self.intercept.positions] = self.intercept.sample(rng, count)
        return np.column_stack([theta, *np.log(scales)])

    def scale_density(self) -> ScaleDensity:
        assert self.scale_prior is not None
        return ScaleDensity(len(self.root), *self.scale_prior.scale_form())

    def curvature(self, point: np.ndarray) -> np.ndarray:
        """The diagonal precision of theta. As in Firth's method, a penalty's is left out."""
        return self.root**2 * (np.exp(-2 * point[len(self.root)]) if self.noise_scaled else 1)


def require_variation(design: Design, null_model: NullModel, prior: Prior) -> None:
    """Refuse a response with one value, unless the prior has a centre and a scale of its own."""
    if null_model.only_value is not None and not prior.identifies(design.encoder.terms):
        assert design.response is not None
        advice = " If that is no mistake, give a prior of your own, such as Normal(mean, sd)."
        raise nothing_to_explain(design.response.name, null_model.only_value, advice)


def sigma_prior(
    given: ScalePrior | None,
    family: Family,
    null_model: NullModel,
    form: GaussianForm | None = None,
) -> ScalePrior | None:
    """The user's, or else the one that the coefficients' prior brings, or else the default."""
    if "sigma" not in family.parameters:
        if given:
            raise ModelError(f"The {family.name} family has no sigma. Leave `scale_prior` out.")
        return None
    if given and form and form.insists:
        raise ModelError(f"{form.description} sets sigma's prior too. Leave `scale_prior` out.")
    return given or (form and form.scale_prior) or HalfStudentT(3, null_model.unit)
