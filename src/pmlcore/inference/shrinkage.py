"""Samplers for scale-mixture priors: Gibbs if the likelihood can be made Gaussian, else HMC."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pmlcore._native.algebra.shrinkage_regression import Regression, regression
from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.densities.terms import LocalScales
from pmlcore._native.samplers.moves import Move
from pmlcore._native.samplers.shrinkage import LatentMixtureGibbs, MixtureChain, MixtureGibbs
from pmlcore._native.samplers.shrinkage_hamiltonian import LocalUpdates, MixtureHamiltonian
from pmlcore.diagnostics import Check
from pmlcore.errors import ConvergenceError
from pmlcore.inference.chains import Chains, Paths, divergence_check
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.gaussian.wide import as_linear_model
from pmlcore.inference.mode import rough_mode
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import sample
from pmlcore.model import Model
from pmlcore.model.terms.intercept import DF

# The steps in each window of warm-up, and the rate at which widths adapt during it.
TUNING_RATES = {10: 0.3, 20: 0.2, 40: 0.1, 130: 0.03}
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


class MixtureChains(Chains):
    """Chains under a scale mixture. A draw takes `steps` steps, each of `passes` over the rows.

    Many local scales pin the global one, which then needs more steps than 1,000 draws give.
    """

    name, effort = "gibbs", 3e13
    chains: Sequence[MixtureChain]

    def __init__(self, model: Model, chains: Sequence[MixtureChain], passes: float) -> None:
        self.model, self.chains, self.rate = model, chains, 0.0
        rows, size = model.likelihood.count, model.size
        order, self.steps = min(rows, size), 1 if model.prior.shrinkage.normal else 2
        cost = order**2 * (size + 3 * order) + UPDATE_COST * (size + 5) + ROW_COST * passes * rows
        self.cost = self.steps * cost

    def prepare(self) -> None:
        for chain in self.chains:
            chain.tuning = self.rate

    def advance(self, steps: int) -> np.ndarray:
        self.rate = TUNING_RATES[steps]
        return super().advance(steps)

    def draw(self, draws: int, thin: int) -> Draws:
        self.rate = 0.0
        return super().draw(draws, thin * self.steps)


class MixturePaths(MixtureChains):
    """Hamiltonian chains, shaped by a linear model that follows the draws until the last window."""

    name = "hmc"
    chains: Sequence[MixtureHamiltonian]

    def prepare(self) -> None:
        super().prepare()
        self.paths = Paths([chain.hamiltonian for chain in self.chains])

    def adapt(self, states: np.ndarray) -> bool:
        if (steps := states.shape[1]) < max(TUNING_RATES):
            late = states[:, steps // 2 :].reshape(-1, self.model.size)
            columns, aim = as_linear_model(self.model, late)
            for chain in self.chains:
                chain.use(_regression(_prior(self.model, late[0]), columns, aim))
        return True

    def checks(self) -> list[Check]:
        return [divergence_check(self.paths)]


def mixture_gibbs(model: Model, settings: Settings) -> Result:
    """Gibbs sampling for the linear model, and by data augmentation for a latent form."""
    chains = [gibbs_chain(model, rng) for rng in settings.generator().spawn(settings.chains)]
    sampler = MixtureChains(model, chains, 0 if model.linear else 1 + model.size / 10)
    advice = ADVICE if model.linear else 'Data augmentation mixes slowly here. Use method="auto".'
    result = sample(model, [sampler.warm_up(TUNING_RATES)], settings, advice)
    if model.linear and not model.linear.unexplained and model.prior.shrinkage.mixture.sparse:
        return replace(result, statistics=result.statistics | {"cautions": [OPEN_SIGMA]})
    return result


def mixture_hamiltonian(model: Model, settings: Settings) -> Result:
    """Hamiltonian Monte Carlo under a scale mixture, for any family."""
    generators, near = settings.generator().spawn(settings.chains), _barely_shrunk(model)
    starts = [_drawn(model, near, rng) if near else _dispersed(model, rng) for rng in generators]
    first = as_linear_model(model, np.array(starts) if near else model.start[None])
    chains = [
        hamiltonian_chain(model, start, rng, _prior(model, start), *first)
        for start, rng in zip(starts, generators, strict=True)
    ]
    sampler = MixturePaths(model, chains, 20 + 3 * model.size).warm_up(TUNING_RATES)
    return sample(model, [sampler], settings, ADVICE)


def local_updates(gaussian: ArrowGaussian, prior: Any, rng: np.random.Generator) -> list[Move]:
    """The move that a model with more terms needs, if its compiled `prior` has local scales."""
    model, (part, *_) = gaussian.model, gaussian.parts
    if not (shrinkage := model.prior.shrinkage) or (shrinkage.normal and not shrinkage.intercept):
        return []
    places = part.block.places[model.unpenalized.coefficients.ravel()] - len(part.block.parent)
    # These updates read only each column's curvature, which one row can hold.
    columns = np.sqrt(np.diag(part.curvature[2])[places] + 1e-100)[:, None]
    chain = hamiltonian_chain(model, gaussian.centre, rng, prior, columns, np.zeros(1))
    return [LocalUpdates(chain)]


def gibbs_chain(model: Model, rng: np.random.Generator) -> MixtureGibbs:
    start, linear = _dispersed(model, rng), model.linear
    prior = _prior(model, start)
    if linear is None:
        count, rows = model.likelihood.count, model.likelihood.density()
        empty = np.zeros((model.index.dense.stop, count)), np.zeros(count)
        return LatentMixtureGibbs(start, rng, rows=rows, **_mixture(model, prior, *empty))
    return MixtureGibbs(
        start,
        rng,
        noise_prior=model.parameter_prior.sigma_density(model.index),
        spare=linear.rows - len(linear.data),
        unexplained=linear.unexplained,
        **_mixture(model, prior, linear.data.T, linear.residual),
    )


def hamiltonian_chain(
    model: Model,
    start: np.ndarray,
    rng: np.random.Generator,
    prior: LocalScales,
    columns: np.ndarray,
    aim: np.ndarray,
) -> MixtureHamiltonian:
    return MixtureHamiltonian(
        start,
        rng,
        rows=model.likelihood.density(),
        parameters_prior=model.parameter_prior.density(model.index),
        **_mixture(model, prior, columns, aim),
    )


def _dispersed(model: Model, rng: np.random.Generator) -> np.ndarray:
    """A start whose scales differ from the other chains'."""
    start, dense = model.start.copy(), model.index.dense
    start[dense.stop :] += rng.uniform(-1, 1, model.size - dense.stop)
    root = np.maximum(model.prior.root, 0.01 / model.null_model.unit)
    start[dense] += rng.uniform(-0.1, 0.1, dense.stop) / root
    return start


def _barely_shrunk(model: Model) -> DenseGaussian | None:
    """The posterior with a wide normal prior on the slopes, if there are rows enough to have one.

    Warm-up alone would take long to climb from the model without predictors to a precise fit.
    """
    if model.likelihood.count >= 2 * model.size:
        with suppress(ConvergenceError):
            wide = model.with_prior(model.prior.shrinkage.barely_shrunk())
            return rough_mode(wide).laplace()
    return None


def _drawn(model: Model, near: DenseGaussian, rng: np.random.Generator) -> np.ndarray:
    """A start from `near`, with a learned scale at about the size of its typical slope."""
    shrinkage, start = model.prior.shrinkage, near.points(rng.standard_normal(near.size))
    if not shrinkage.scale_prior:
        return start
    slopes = np.abs(start[model.index.dense][shrinkage.shrunk])
    typical = np.median if shrinkage.mixture.sparse else np.mean
    scale = typical(slopes) if len(slopes) else shrinkage.scale
    return np.append(start, np.log(scale) + rng.uniform(-1, 1))


def _prior(model: Model, start: np.ndarray) -> LocalScales:
    """Local scales start large enough for their slopes, which the first sweep would else shrink."""
    shrinkage, term = model.prior.shrinkage, model.unpenalized
    sizes = np.abs(start[model.index.dense]) / np.exp(shrinkage.log_scales(term, start))
    return shrinkage.given(term, model.index, 1.0 if shrinkage.normal else np.maximum(sizes, 1))


def _regression(prior: LocalScales, columns: np.ndarray, aim: np.ndarray) -> Regression:
    return regression(np.ascontiguousarray(columns), np.ascontiguousarray(aim), *prior.arrays)


def _mixture(
    model: Model, prior: LocalScales, columns: np.ndarray, aim: np.ndarray
) -> dict[str, Any]:
    """The arguments that every chain takes."""
    local, intercept = model.prior.shrinkage.mixture.local(), model.prior.shrinkage.intercept
    return {
        "regression": _regression(prior, columns, aim),
        "prior": prior,
        "local_prior": local and ScaleDensity(0, *local),
        "intercept": intercept and (DF, intercept.scale),
    }
