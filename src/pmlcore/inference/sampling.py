"""Run samplers until their draws pass the checks, moving to a sturdier one when they do not."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Protocol

import numpy as np

from pmlcore import progress
from pmlcore.diagnostics import Check, diagnose_chains
from pmlcore.inference.draws import Draws
from pmlcore.inference.result import DEFAULT_DRAWS, Result, Settings
from pmlcore.model import Model

MAX_R_HAT = 1.01
MIN_ESS = 400
# Among thousands of coefficients a few miss by chance. This share may, by at most these bounds.
SHARE_EXCUSED, EXCUSED_R_HAT, EXCUSED_ESS = 1 / 200, 1.03, 100
# Longer runs are thinned to this many draws per chain.
MAX_KEPT = 4000
# Multiply-adds that one random variate is worth.
VARIATE_COST = 400


class Sampler(Protocol):
    """Several chains. A run may continue the previous one, which then serves as warm-up."""

    @property
    def name(self) -> str: ...

    @property
    def cost(self) -> float:
        """Multiply-adds for one step of one chain."""

    @property
    def effort(self) -> float:
        """The most that a longer run may cost. It is counted, not timed, so that seeds repeat."""

    def draw(self, draws: int, thin: int) -> Draws: ...

    def checks(self) -> list[Check]:
        """The sampler's own tests of its last run. A longer run would not mend a failure."""


def sample(model: Model, samplers: Iterable[Sampler], settings: Settings, advice: str) -> Result:
    """Give the first run that passes, or else the last. `samplers` are made as they are needed."""
    checking, coefficients = 0.0, model.layout.beta.size
    for sampler in samplers:
        growth = 1
        while growth:
            draws, thin = _length(settings, growth, model.size)
            progress.stage(f"Sampling ({sampler.name}, {draws * thin:,} steps a chain)")
            points, effects, every = sampler.draw(draws, thin)
            values = model.constrain(points)
            progress.stage("Checking")
            started = time.perf_counter()
            names, watched = _watched(model, points, values)
            diagnostics, own = diagnose_chains(watched, model.threads), sampler.checks()
            checks = (*mixing_checks(diagnostics, names, coefficients), *own)
            checking += time.perf_counter() - started
            result = Result(
                sampler.name,
                values,
                diagnostics={key: x[: len(model.layout.names)] for key, x in diagnostics.items()},
                checks=checks,
                seconds_checking=checking,
                effects=effects,
                effects_every=every,
                roots=model.roots(points),
            )
            if not result.failures:
                return result
            if not all(check.passed for check in own):
                break
            if settings.draws is not None:
                return replace(result, advice="Ask for more draws, or leave `draws` unset.")
            growth = _next_growth(growth, diagnostics, sampler, settings)
    return replace(result, advice=advice)


def _watched(model: Model, points: np.ndarray, values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The listed parameters, and the height of each smooth's curve at a few rows.

    A baseline hazard's level is watched too.
    """
    names, parts = model.layout.names, [values[..., model.layout.listed]]
    if model.family.has_baseline:
        names, parts = [*names, "the baseline's level"], [*parts, values[..., :1]]
    for term in model.smooths:
        heights = points[..., term.coefficients] @ term.basis.probes.T
        parts.append(heights.reshape(*points.shape[:2], -1))
        names += [f"the curve {term.name}"] * parts[-1].shape[-1]
    return names, np.concatenate(parts, axis=-1) if parts[1:] else parts[0]


def mixing_checks(
    diagnostics: dict[str, np.ndarray], names: list[str], coefficients: int = 0
) -> list[Check]:
    """Hold the worst parameter to each bound. Only leading `coefficients` may miss by chance."""
    excused = int(SHARE_EXCUSED * coefficients) if coefficients >= 1000 else 0

    def check(label: str, key: str, sign: int, bound: float, far: float, shown: str) -> Check:
        excess = np.nan_to_num(sign * diagnostics[key], nan=np.inf)
        worst, missing = excess.argmax(), excess > sign * bound
        misses = np.count_nonzero(missing)
        if np.isnan(value := diagnostics[key][worst]):
            return Check(
                label, False, f"unknown for {names[worst]}, which has too few distinct draws"
            )
        limit = f"at {'most' if sign > 0 else 'least'} {bound}"
        passed = (
            misses <= excused and excess[worst] <= sign * far and not missing[coefficients:].any()
        )
        aside = f"; {misses} of {len(names):,} miss by chance" if passed and misses else ""
        detail = f"{value:{shown}} at worst, for {names[worst]} (should be {limit}{aside})"
        return Check(label, bool(passed), detail)

    return [
        check("R-hat", "r_hat", 1, MAX_R_HAT, EXCUSED_R_HAT, ".3f"),
        check("Bulk ESS", "ess_bulk", -1, MIN_ESS, EXCUSED_ESS, ",.0f"),
        check("Tail ESS", "ess_tail", -1, MIN_ESS, EXCUSED_ESS, ",.0f"),
    ]


def _length(settings: Settings, growth: int, size: int) -> tuple[int, int]:
    """The draws to keep, and the steps between them, for a run `growth` times the first."""
    first = settings.shape[1]
    draws = max(first, min(first * growth, MAX_KEPT, settings.most_draws(size)))
    return draws, -(-first * growth // draws)


def _next_growth(
    growth: int, diagnostics: dict[str, np.ndarray], sampler: Sampler, settings: Settings
) -> int:
    """The length of a run that should pass, over the first's, or 0 if that would cost too much."""
    ess = np.nan_to_num([diagnostics["ess_bulk"], diagnostics["ess_tail"]], nan=1).min()
    affordable = max(4, int(sampler.effort / (sampler.cost * settings.chains * DEFAULT_DRAWS)))
    if growth * max(MIN_ESS / ess, 1.5) > affordable:
        return 0
    # R-hat is reliably under its bound only with a few times the least ESS.
    return min(growth * int(np.clip(np.ceil(3 * MIN_ESS / ess), 2, 32)), affordable)
