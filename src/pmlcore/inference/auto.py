"""The default: the cheapest exact sampler whose draws pass the checks."""

from collections.abc import Callable, Generator, Iterator

import numpy as np

from pmlcore.inference.chains import MAX_DIVERGENT
from pmlcore.inference.gaussian.dense import cubature, improve, maximize_elbo
from pmlcore.inference.gibbs import gibbs
from pmlcore.inference.hamiltonian import Hamiltonian, dispersed
from pmlcore.inference.independence import Independence, weights_check
from pmlcore.inference.mode import Mode, rough_mode
from pmlcore.inference.multilevel import sample_terms
from pmlcore.inference.proposals import MIN_EFFICIENCY, Proposal
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.ridge import sample_tall_ridge
from pmlcore.inference.sampling import Sampler, sample
from pmlcore.inference.scanning import sample_by_scans
from pmlcore.inference.shrinkage import mixture_hamiltonian
from pmlcore.inference.slices import Slices
from pmlcore.inference.student import (
    STUDENT_ADVICE,
    has_rivals,
    has_student_sweeps,
    student_modes,
    student_sweeps,
)
from pmlcore.inference.subsampling import Reweighted, Subsampling, cheap_estimator
from pmlcore.model import Model

LONG_WARM_UP = 25, 25, 50, 100, 200
ADVICE = (
    "The data say too little about some coefficients for so wide a prior, or one row says too "
    "much. Use a tighter prior, merge rare levels or drop terms, and look for far values among "
    "the predictors, such as a code for a missing value."
)


def auto(model: Model, settings: Settings) -> Result:
    """The one place where a model's structure chooses its samplers."""
    if model.rows.scanned:
        return sample_by_scans(model, settings)
    if not model.is_regression:
        return sample_terms(model, settings)
    if result := sample_tall_ridge(model, settings):
        return result
    if model.linear:
        return gibbs(model, settings)
    if model.prior.shrinkage:
        return mixture_hamiltonian(model, settings)
    if has_student_sweeps(model):
        return sample(model, _student_ladder(model, settings), settings, STUDENT_ADVICE)
    return sample(model, _ladder(model, settings), settings, ADVICE)


def _ladder(model: Model, settings: Settings) -> Iterator[Sampler]:
    """Samplers from the fastest to the sturdiest, each built only if the last one failed."""
    rng = settings.generator()
    generators, mode = rng.spawn(settings.chains), rough_mode(model)
    yield from _subsampled(_rungs, model, mode, rng, generators)
    yield from _rungs(model, mode, rng, generators)


def _subsampled(
    rungs: Callable[..., Iterator[Sampler]],
    model: Model,
    mode: Mode,
    rng: np.random.Generator,
    generators: list[np.random.Generator],
) -> Iterator[Sampler]:
    """The same samplers on few rows, if their bounds allow it and for as long as those hold."""
    if not (estimator := cheap_estimator(model, Proposal(mode.laplace()), rng)):
        return
    for sampler in rungs(surrogate := estimator.surrogate(), mode, rng, generators):
        if isinstance(sampler, Independence):
            yield Subsampling(model, sampler.proposal, generators, estimator=estimator)
        else:
            yield (reweighted := Reweighted(sampler, surrogate.log_posterior, estimator, rng))
            if not weights_check(reweighted.log_weights).passed:
                return
        if not estimator.check().passed:
            return


def _rungs(
    model: Model, mode: Mode, rng: np.random.Generator, generators: list[np.random.Generator]
) -> Iterator[Sampler]:
    sampler = yield from _around_mode(model, mode, rng, generators)

    if sampler.divergent <= MAX_DIVERGENT and not sampler.is_walled:
        sampler = sampler.adapted(acceptance=0.9, effort=2e11).warm_up(LONG_WARM_UP)
        if not sampler.is_walled:
            yield sampler

    slices = Slices(model, sampler.around, sampler.points[:, -1], generators)
    yield slices.warm_up(slices.windows)
    yield sampler.adapted(acceptance=0.98, effort=4e12).warm_up(LONG_WARM_UP)


def _student_ladder(model: Model, settings: Settings) -> Iterator[Sampler]:
    rng = settings.generator()
    generators = rng.spawn(settings.chains)
    if len(modes := student_modes(model)) == 1 and not has_rivals(model, modes[0]):
        yield from _subsampled(_around_mode, model, modes[0], rng, generators)
        yield from _around_mode(model, modes[0], rng, generators)
    yield student_sweeps(model, modes, generators)


def _around_mode(
    model: Model, mode: Mode, rng: np.random.Generator, generators: list[np.random.Generator]
) -> Generator[Sampler, None, Hamiltonian]:
    """Independent proposals if they suit, and then Hamiltonian paths, which are also returned."""
    # A skewed posterior's mean is not its mode, and that gap is most of Laplace's error.
    z, laplace = cubature(model.size, max(1, 32 // model.size), rng), mode.laplace()
    around, change = improve(model, laplace, z)
    for proposal in Proposal(around), Proposal(around, heavy=True):
        if not proposal.efficiency(model, rng) >= MIN_EFFICIENCY:
            break
        yield Independence(model, proposal, generators)

    if change > 0.02 * model.size:
        around, _, _ = maximize_elbo(model, laplace, z, 0.02 * model.size, steps=30)
    starts = dispersed(model, around, rng, len(generators))
    sampler = Hamiltonian(model, around, starts, generators, acceptance=0.8, effort=0)
    if not sampler.warm_up((10, 15, 25, 50)).is_walled:
        yield sampler
    return sampler
