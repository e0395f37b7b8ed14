"""Gibbs sampling: the linear model's two blocks, and data augmentation for other families."""

import numpy as np

from pmlcore._native.samplers.gibbs import LatentGibbs, LinearGibbs
from pmlcore.inference.chains import GibbsChains
from pmlcore.inference.conflict import Collapsed, SigmaProfile
from pmlcore.inference.mode import rough_mode
from pmlcore.inference.multilevel import sample_terms
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import VARIATE_COST, sample
from pmlcore.inference.shrinkage import mixture_gibbs
from pmlcore.inference.student import (
    STUDENT_ADVICE,
    has_student_sweeps,
    student_modes,
    student_sweeps,
)
from pmlcore.model import Model


def gibbs_obstacle(model: Model) -> str | None:
    if _takes_sweeps(model):
        return None
    if model.prior.penalty:
        return "the prior is not Gaussian"
    if has_student_sweeps(model):
        return None
    if not (model.linear or model.likelihood.kernel.has_latent_form):
        base = model.family.base
        fault = model.family.at_fault(base.quadratic or base.heavy_tailed)
        return f"{fault} has no latent Gaussian form"
    if not model.linear and model.likelihood.weights is not None:
        return "the rows are weighted"
    return None


def _takes_sweeps(model: Model) -> bool:
    """Whether it has several terms, or Gaussian noise without a linear model's summary."""
    return not model.is_regression or (model.noise is not None and not model.linear)


def gibbs(model: Model, settings: Settings) -> Result:
    if _takes_sweeps(model):
        return sample_terms(model, settings, sweeps_only=True)
    generators = settings.generator().spawn(settings.chains)
    if (profile := SigmaProfile.of(model)) and (grid := profile.grid()) is not None:
        advice = "The prior contradicts the data, and the posterior has two modes. Widen the prior."
        return sample(model, [Collapsed(profile, grid, generators)], settings, advice)
    if model.prior.shrinkage:
        return mixture_gibbs(model, settings)
    if model.linear:
        sweeps = GibbsChains(
            model,
            [linear_chain(model, rng) for rng in generators],
            VARIATE_COST * (model.size + 10),
        )
        advice = "The prior may contradict the data. Widen it, or give `scale_prior` a tighter one."
    elif has_student_sweeps(model):
        sweeps, advice = student_sweeps(model, student_modes(model), generators), STUDENT_ADVICE
    else:
        laplace = rough_mode(model).laplace()
        starts = (laplace.points(2 * rng.standard_normal(model.size)) for rng in generators)
        sweeps = GibbsChains(
            model,
            [latent_chain(model, *pair) for pair in zip(starts, generators, strict=True)],
            model.rows.observations * (VARIATE_COST + model.size**2) + model.size**3,
        )
        advice = (
            'Data augmentation hardly moves on rare events or near separation. Use method="auto".'
        )
    return sample(model, [sweeps], settings, advice)


def linear_chain(model: Model, rng: np.random.Generator) -> LinearGibbs:
    """A chain whose sigma starts a random factor away from the least-squares one."""
    linear, prior = model.linear, model.prior
    assert linear is not None
    return LinearGibbs(
        model.start + rng.standard_normal(model.size),
        rng,
        slope=linear.slope,
        curvature=linear.curvature,
        squares=linear.squares,
        count=linear.rows,
        root=prior.root,
        target=prior.target,
        noise_scaled=prior.noise_scaled,
        scale_prior=model.parameter_prior.sigma_density(model.index),
    )


def latent_chain(model: Model, start: np.ndarray, rng: np.random.Generator) -> LatentGibbs:
    rows, prior = model.likelihood.density(), model.prior
    return LatentGibbs(start, rng, rows=rows, root=prior.root, target=prior.target)
