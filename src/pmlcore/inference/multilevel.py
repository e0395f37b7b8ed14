"""The samplers for a model with several terms, from the fastest to the sturdiest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pmlcore.inference.calibration.multilevel import Residuals
from pmlcore.inference.calibration.weighted import WeightedSweeps
from pmlcore.inference.curve_modes import curve_modes
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate
from pmlcore.inference.gaussian.blocks import partition
from pmlcore.inference.groups.identification import require_overlap
from pmlcore.inference.groups.modes import find_modes, has_torn_levels
from pmlcore.inference.resolution import smooth_statistics
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import Sampler, sample
from pmlcore.inference.separation import WIDEST_UNMIXED, require_bounded_curves
from pmlcore.inference.strata import Strata
from pmlcore.inference.sweeps import WARM_UP, Sweeps
from pmlcore.inference.tall_smooths import approximate_tall, is_tall
from pmlcore.inference.weighted_terms import weighted_samplers
from pmlcore.model import Model

ADVICE = (
    "The data may say too little to tell the terms apart, from each other or from the noise. "
    "Drop a term, or give `group_prior` a tighter prior, or a smooth a smaller k."
)
# The allowances for a border, unless blocks keep over MOST_PERSISTENCE of a gap. A further block
# costs passes over the rows, unless the approximation is exact.
LEAN, LEAN_IF_EXACT, MOST_PERSISTENCE = 2.0, 0.2, 0.5
DEAR = 1e6  # multiply-adds in a pass over the rows, which exact sweeps never make
MANY_NODES, FEW_DRAWS, MOST_SPREAD = 500, 16, 1.2  # The last is an sd of log weights.
STATES_FOR_SMOOTHS, EFFORT_FOR_SMOOTHS = (8, 64), 2e8  # the least and most, and multiply-adds


def sample_terms(model: Model, settings: Settings, *, sweeps_only: bool = False) -> Result:
    rng = settings.generator()
    generators, gaussian = rng.spawn(settings.chains), blocked_approximation(model, rng)
    result = sample(model, _ladder(gaussian, generators, rng, sweeps_only), settings, ADVICE)
    return with_statistics(gaussian, result)


def with_statistics(gaussian: ArrowGaussian, result: Result) -> Result:
    """Add the smooths' degrees of freedom, and the log likelihood at the groups' mean effects."""
    model = gaussian.model
    if not model.multilevel:
        return result
    draws, statistics = Draws.of(model, result), dict(result.statistics)
    if model.groups:
        statistics["log_likelihood"] = model.reported_log_likelihood(draws.mean(model))
    if model.smooths:
        count = int(np.clip(EFFORT_FOR_SMOOTHS / gaussian.blocks[0].cost, *STATES_FOR_SMOOTHS))
        states = draws.spread_states(model, count)
        if loss := model.family.working:  # Its rows were weighted to their true information.
            weighted = model.reweighted(Residuals(model, loss, states).learning_rates())
            gaussian = ArrowGaussian.around(weighted, gaussian.blocks, states)
        statistics |= smooth_statistics(gaussian, states)
    return replace(result, statistics=statistics)


def blocked_approximation(model: Model, rng: np.random.Generator) -> ArrowGaussian:
    """Approximate crossed terms in cheap blocks of their own, unless those hold each other back."""
    if is_tall(model):
        return approximate_tall(model, rng)
    scales = sum(len(term.scales) for term in model.terms)  # Each takes more factorizations.
    lean = (LEAN_IF_EXACT if model.family.quadratic else LEAN) / max(1, scales - 3) ** 2
    gaussian = approximate(model, rng, blocks=partition(model, lean))
    if len(gaussian.blocks) == 1 or not (kept := gaussian.persistence(rng)) > MOST_PERSISTENCE:
        return gaussian
    joined = partition(model, LEAN / max(1 - kept, 0.02))
    if len(joined) == len(gaussian.blocks):
        return gaussian
    return approximate(model, rng, gaussian.centre, joined)


def _ladder(
    gaussian: ArrowGaussian,
    generators: list[np.random.Generator],
    rng: np.random.Generator,
    sweeps_only: bool,
) -> Iterator[Sampler]:
    model, modes = gaussian.model, curve_modes(gaussian)
    if not (sweeps_only or len(modes) > 1 or _needs_sweeps(gaussian, rng)):
        yield from weighted_samplers(gaussian, generators, rng)
    yield (sampler := _sweeps(gaussian, modes, generators, rng).warm_up(WARM_UP))
    require_bounded_curves(model, sampler.drawn.mean(model), 2 * WIDEST_UNMIXED)
    require_overlap(model, sampler.drawn.mean(model), WIDEST_UNMIXED)
    yield sampler.aiming(acceptance=0.95, effort=4e12).warm_up((50, 100, 200))
    if not all(check.passed for check in sampler.checks()):
        yield sampler.aiming(acceptance=0.99, effort=4e12).warm_up((50, 100))


def _needs_sweeps(gaussian: ArrowGaussian, rng: np.random.Generator) -> bool:
    """Independent proposals know no local scales, nor the second mode of a level with far rows.

    Every level's error adds to the spread of their weights, so with many a few draws rule them out.
    """
    model, (block, *others) = gaussian.model, gaussian.blocks
    if others or ((model.indexed or model.likelihood.cost > DEAR) and gaussian.is_exact):
        return True
    if len(block.parent) > MANY_NODES:
        z = rng.standard_normal((FEW_DRAWS, gaussian.size))
        states, _ = gaussian.states(np.tile(gaussian.centre[block.scales], (FEW_DRAWS, 1)), z)
        if not np.std(model.log_posterior(states).clip(-1e100) + np.vecdot(z, z) / 2) < MOST_SPREAD:
            return True
    if model.family.heavy_tailed and has_torn_levels(model, gaussian.centre):
        return True
    return bool(model.family.working or model.prior.hierarchical)


def _sweeps(
    gaussian: ArrowGaussian,
    modes: list[ArrowGaussian],
    generators: list[np.random.Generator],
    rng: np.random.Generator,
) -> Sweeps | Strata:
    family = gaussian.model.family
    if family.working:
        return WeightedSweeps(gaussian, family.working, generators, rng)
    if family.heavy_tailed:
        modes = max(find_modes(gaussian, rng), modes, key=len)
    return Strata(modes, generators) if len(modes) > 1 else Sweeps(modes[0], generators)
