"""The samplers for group effects, from the fastest to the sturdiest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pmlcore.families import Student, WorkingLikelihood
from pmlcore.inference.groups.identification import require_identified, require_overlap
from pmlcore.inference.groups.independence import GroupIndependence, fit_proposal
from pmlcore.inference.groups.modes import find_modes, has_torn_levels
from pmlcore.inference.groups.quantile import QuantileSweeps
from pmlcore.inference.groups.stand_in import StandIn, climb
from pmlcore.inference.groups.strata import Strata
from pmlcore.inference.groups.sweeps import Sweeps
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.sampling import sample
from pmlcore.model.groups import GroupedModel

ADVICE = (
    "The data may say too little to tell the group terms apart, from each other or from the noise. "
    "Drop a term, or give `group_prior` a tighter prior."
)
# Sds on a link's scale at which classes count as separated: outright, and if a first run fails.
WIDEST, WIDEST_UNMIXED = 100.0, 15.0


def sample_groups(model: GroupedModel, settings: Settings, *, sweeps_only: bool = False) -> Result:
    model.fixed.require_proper_sigma()
    require_identified(model)
    rng = settings.generator()
    generators = rng.spawn(settings.chains)
    stand_in = climb(model, rng)
    sampler: GroupIndependence | Sweeps | Strata

    def ladder() -> Iterator[GroupIndependence | Sweeps | Strata]:
        nonlocal sampler
        if not (sweeps_only or _needs_sweeps(stand_in)) and (fitted := fit_proposal(stand_in, rng)):
            yield (sampler := GroupIndependence(fitted, generators))
        sampler = _sweeps(stand_in, generators, rng)
        sampler.warm_up((5, 10, 20, 40), acceptance=0.9, effort=0)
        require_overlap(model, sampler.centre, WIDEST)
        yield sampler
        require_overlap(model, sampler.record.mean, WIDEST_UNMIXED)
        yield sampler.warm_up((50, 100, 200), acceptance=0.95, effort=4e12)

    result = sample(model, ladder(), settings, ADVICE)
    points, effects, every, mean = sampler.record
    statistics = {"log_likelihood": float(model.likelihood().values(mean[None])[0])}
    roots = model.roots(points)
    return replace(result, effects=effects, effects_every=every, roots=roots, statistics=statistics)


def _needs_sweeps(stand_in: StandIn) -> bool:
    """Independent proposals would miss the second mode of a level that has many rows far off."""
    family = stand_in.model.fixed.family
    if isinstance(family, Student):
        return has_torn_levels(stand_in.model, stand_in.centre)
    return isinstance(family, WorkingLikelihood)


def _sweeps(
    stand_in: StandIn, generators: list[np.random.Generator], rng: np.random.Generator
) -> Sweeps | Strata:
    family = stand_in.model.fixed.family
    if isinstance(family, WorkingLikelihood):
        return QuantileSweeps(stand_in, family, generators, rng)
    modes = find_modes(stand_in, rng) if isinstance(family, Student) else [stand_in]
    return Strata(modes, generators) if len(modes) > 1 else Sweeps(modes[0], generators)
