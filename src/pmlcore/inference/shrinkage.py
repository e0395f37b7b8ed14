"""Samplers for scale-mixture priors: Gibbs if the likelihood can be made Gaussian, else HMC."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from pmlcore import progress
from pmlcore._native.algebra.shrinkage_regression import Regression, regression
from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.samplers.shrinkage import LatentMixtureGibbs, MixtureChain, MixtureGibbs
from pmlcore._native.samplers.shrinkage_hamiltonian import MixtureHamiltonian, mean_derivatives
from pmlcore.diagnostics import Check
from pmlcore.errors import ConvergenceError
from pmlcore.inference.approximation import Approximation
from pmlcore.inference.mode import ROUGH, find_mode
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import run_chains, sample
from pmlcore.model import Model
from pmlcore.model.intercept import DF

# The steps in each window of warm-up, and the rate at which widths adapt during it.
WINDOWS = ((10, 0.3), (20, 0.2), (40, 0.1), (130, 0.03))
# Multiply-adds that one update of a coefficient, and one row's likelihood, are worth.
UPDATE_COST, ROW_COST = 20_000, 200
ADVICE = (
    "The data leave the prior's scale, or the choice among similar columns, too open. "
    "Give the prior a `scale`, use Ridge(), or drop terms."
)
OPEN_SIGMA = (
    "With more columns than rows, the data cannot tell noise from many small slopes, so sigma and "
    'its interval rest on the prior. For the error in a new row, use predict(of="outcome").'
)


@dataclass
class Tuned:
    """Chains whose warm-up is over. Each draw takes `steps` steps."""

    chains: Sequence[MixtureChain]
    threads: int
    name: str
    cost: float
    steps: int = 1
    effort: float = 3e13

    def draw(self, draws: int, thin: int) -> np.ndarray:
        return run_chains(self.chains, draws, thin * self.steps, self.threads)

    def checks(self) -> list[Check]:
        return []


def mixture_gibbs(model: Model, settings: Settings) -> Result:
    """For the linear model, and by data augmentation for families with a latent form."""
    chains = [gibbs_chain(model, rng) for rng in settings.generator().spawn(settings.chains)]
    for steps, rate in WINDOWS:
        _tune(model, chains, steps, rate)
    advice = ADVICE if model.linear else 'Data augmentation mixes slowly here. Use method="auto".'
    passes = 0 if model.linear else 1 + model.size / 10
    result = sample(model, [_sampler(model, chains, "gibbs", passes)], settings, advice)
    assert model.prior.shrinkage is not None
    if model.linear and not model.linear.unexplained and model.prior.shrinkage.prior.sparse:
        return replace(result, statistics=result.statistics | {"cautions": [OPEN_SIGMA]})
    return result


def mixture_hamiltonian(model: Model, settings: Settings) -> Result:
    """For any family. The Gaussian stand-in follows the draws during warm-up, and then stays."""
    generators, near = settings.generator().spawn(settings.chains), _barely_shrunk(model)
    starts = [_drawn(model, near, rng) if near else _dispersed(model, rng) for rng in generators]
    first = stand_in(model, np.array(starts) if near else model.start[None])
    chains = [
        hamiltonian_chain(model, start, rng, *first)
        for start, rng in zip(starts, generators, strict=True)
    ]
    for steps, rate in WINDOWS[:-1]:
        points = _tune(model, chains, steps, rate)[:, steps // 2 :]
        columns, aim = stand_in(model, points.reshape(-1, model.size))
        for chain in chains:
            chain.use(_regression(model, columns, aim))
    _tune(model, chains, *WINDOWS[-1])
    return sample(model, [_sampler(model, chains, "hmc", 20 + 3 * model.size)], settings, ADVICE)


def gibbs_chain(model: Model, rng: np.random.Generator) -> MixtureGibbs:
    start, linear = _dispersed(model, rng), model.linear
    if linear is None:
        count = model.likelihood.count
        empty = np.zeros((len(model.prior.root), count)), np.zeros(count)
        rows = model.likelihood.density()
        return LatentMixtureGibbs(start, rng, rows=rows, **_mixture(model, start, *empty))
    return MixtureGibbs(
        start,
        rng,
        noise_prior=model.prior.scale_density(),
        spare=linear.rows - len(linear.data),
        unexplained=linear.unexplained,
        **_mixture(model, start, linear.data.T, linear.residual),
    )


def hamiltonian_chain(
    model: Model, start: np.ndarray, rng: np.random.Generator, columns: np.ndarray, aim: np.ndarray
) -> MixtureHamiltonian:
    return MixtureHamiltonian(
        start,
        rng,
        rows=model.likelihood.density(),
        parameters_prior=model.prior.parameters_density(),
        **_mixture(model, start, columns, aim),
    )


def stand_in(model: Model, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A' and aim of a Gaussian likelihood that has the real one's mean gradient and curvature.

    Every linear predictor borrows the first one's curvature.
    """
    rows, size = model.likelihood, len(model.prior.root)
    slopes, curvature = mean_derivatives(rows.density(), points)
    # A row that is fitted all but surely may lie far out, where a floor would outweigh the rest.
    floor = 1e-4 * np.abs(curvature).mean()
    misfit = np.abs(slopes).max(axis=0) / (np.abs(slopes).mean() + 1e-100)
    curvature = np.maximum(curvature, floor * np.minimum(misfit, 1) + 1e-100)
    if rows.count < rows.x.shape[1]:
        columns = np.hstack(list(rows.x))[:, : rows.count] * np.sqrt(curvature)
        residuals = slopes / np.sqrt(curvature)
    else:
        plain = replace(rows, weights=None)
        squares, axes = np.linalg.eigh(plain.weighted(curvature).gram())
        lengths = np.sqrt(np.maximum(squares, 1e-14 * squares[-1]))
        gradient = rows.gradients(points).mean(axis=0)[:size].reshape(len(slopes), -1)
        columns, residuals = axes * lengths, gradient @ axes / lengths
    columns = block_diag(*[columns] * len(slopes))
    return columns, (points.mean(axis=0)[:size] - model.prior.mean) @ columns + residuals.ravel()


def _tune(model: Model, chains: Sequence[MixtureChain], steps: int, rate: float) -> np.ndarray:
    progress.stage("Warming up")
    for chain in chains:
        chain.tuning = rate
    points = run_chains(chains, steps, 1, model.threads)
    for chain in chains:
        chain.tuning = 0
    return points


def _dispersed(model: Model, rng: np.random.Generator) -> np.ndarray:
    """A start whose scales differ from the other chains'."""
    start, size = model.start.copy(), len(model.prior.root)
    start[size:] += rng.uniform(-1, 1, model.size - size)
    start[:size] += rng.uniform(-0.1, 0.1, size) / model.prior.root
    return start


def _barely_shrunk(model: Model) -> Approximation | None:
    """The posterior with a wide normal prior on the slopes, if there are rows enough to have one.

    Warm-up alone would take long to climb from the model without predictors to a precise fit.
    """
    prior, rows = model.prior, model.likelihood
    assert prior.shrinkage is not None
    if rows.count < 2 * model.size:
        return None
    learned = prior.shrinkage.scale_prior is not None
    root = np.full_like(prior.root, prior.root.min()) if learned else prior.root
    prior = replace(prior, root=root, target=root * prior.mean, shrinkage=None, intercept=None)
    with suppress(ConvergenceError):
        wide = replace(model, prior=prior, start=model.start[: model.size - learned])
        return find_mode(wide, ROUGH).laplace()
    return None


def _drawn(model: Model, near: Approximation, rng: np.random.Generator) -> np.ndarray:
    """A start from `near`, with a learned scale at about the size of its typical slope."""
    shrinkage, start = model.prior.shrinkage, near.points(rng.standard_normal(len(near.mean)))
    assert shrinkage is not None
    if not shrinkage.scale_prior:
        return start
    slopes = np.abs(start[np.flatnonzero(shrinkage.shrunk)])
    typical = np.median if shrinkage.prior.sparse else np.mean
    scale = typical(slopes) if len(slopes) else shrinkage.scale
    return np.append(start, np.log(scale) + rng.uniform(-1, 1))


def _regression(
    model: Model, columns: np.ndarray, aim: np.ndarray, scales: np.ndarray | float = 1.0
) -> Regression:
    prior = model.prior
    assert prior.shrinkage is not None
    local = np.where(prior.shrinkage.shrunk, scales, 1 / prior.root)
    shrunk = prior.shrinkage.shrunk.astype(np.uint8)
    return regression(np.ascontiguousarray(columns), np.ascontiguousarray(aim), local, shrunk)


def _mixture(
    model: Model, start: np.ndarray, columns: np.ndarray, aim: np.ndarray
) -> dict[str, Any]:
    """The arguments that every chain takes."""
    shrinkage = model.prior.shrinkage
    assert shrinkage is not None
    local, learned = shrinkage.prior.local(), shrinkage.scale_prior
    # Local scales start large enough for their slopes, which the first sweep would else shrink.
    sizes = np.abs(start[: len(shrinkage.shrunk)]) / np.exp(shrinkage.log_scale(start))
    scales = np.maximum(sizes, 1) if local else 1.0
    return {
        "regression": _regression(model, columns, aim, scales),
        "centre": model.prior.mean,
        "log_scale": shrinkage.log_scale(start),
        "local_prior": local and ScaleDensity(0, *local),
        "scale_prior": learned and ScaleDensity(0, *learned.scale_form()),
        "relative": shrinkage.relative,
        "slab": shrinkage.slab,
        "intercept": model.prior.intercept and (DF, model.prior.intercept.scale),
    }


def _sampler(model: Model, chains: Sequence[MixtureChain], name: str, passes: float) -> Tuned:
    """A step factors the regression and goes `passes` times over the rows.

    Many local scales pin the global one, which then needs more steps than 1,000 draws give.
    """
    assert model.prior.shrinkage is not None
    rows, size = model.likelihood.count, model.size
    order, steps = min(rows, size), 1 if model.prior.shrinkage.normal else 2
    cost = order**2 * (size + 3 * order) + UPDATE_COST * (size + 5) + ROW_COST * passes * rows
    return Tuned(chains, model.threads, name, steps * cost, steps)
