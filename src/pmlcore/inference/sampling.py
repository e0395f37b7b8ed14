"""Run samplers until their draws pass the checks, moving to a sturdier one when they do not."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pmlcore import progress
from pmlcore._native.task import Chain
from pmlcore.diagnostics import Check, diagnose_chains
from pmlcore.inference.correcting import corrected_points
from pmlcore.inference.result import DEFAULT_DRAWS, Result, Settings
from pmlcore.model import Model
from pmlcore.model.groups import GroupedModel
from pmlcore.parallel import run_tasks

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

    def draw(self, draws: int, thin: int) -> np.ndarray:
        """Return points as (chain, draw, coordinate)."""

    def checks(self) -> list[Check]:
        """The sampler's own tests of its last run. A longer run would not mend a failure."""


@dataclass(frozen=True)
class Sweeps:
    """Compiled chains that need no tuning. A fifth as many sweeps as a run has come before it."""

    chains: list[Chain]
    threads: int
    cost: float
    name: str = "gibbs"
    effort: float = 2e12

    def draw(self, draws: int, thin: int) -> np.ndarray:
        warm_up = max(draws // 5, 200 // thin)
        return run_chains(self.chains, warm_up + draws, thin, self.threads)[:, warm_up:]

    def checks(self) -> list[Check]:
        return []


def run_chains(chains: Sequence[Chain], draws: int, thin: int, threads: int) -> np.ndarray:
    """Advance compiled chains on threads."""
    return np.stack(run_tasks(lambda chain: chain.run(draws, thin), chains, threads, draws * thin))


def sample(
    model: Model | GroupedModel, samplers: Iterable[Sampler], settings: Settings, advice: str
) -> Result:
    """Give the first run that passes, or else the last. `samplers` are made as they are needed."""
    checking, coefficients = 0.0, math.prod(model.layout.parameters[0].shape)
    for sampler in samplers:
        growth = 1
        while growth:
            draws, thin = _length(settings, growth, model.size)
            progress.stage(f"Sampling ({sampler.name}, {draws * thin:,} steps a chain)")
            points = sampler.draw(draws, thin)
            if isinstance(model, Model):
                points = corrected_points(model, points)
            values = model.report(points)

            progress.stage("Checking")
            started = time.perf_counter()
            diagnostics = diagnose_chains(values, model.threads)
            own = sampler.checks()
            checks = (*mixing_checks(diagnostics, model.layout.names, coefficients), *own)
            checking += time.perf_counter() - started

            result = Result(sampler.name, values, None, None, diagnostics, {}, checks, "", checking)
            if not result.failures:
                return result
            if not all(check.passed for check in own):
                break
            if settings.draws is not None:
                return replace(result, advice="Ask for more draws, or leave `draws` unset.")
            growth = _next_growth(growth, diagnostics, sampler, settings)
    return replace(result, advice=advice)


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
    """How long a run should pass, or 0 if the sampler cannot afford one."""
    ess = np.nan_to_num([diagnostics["ess_bulk"], diagnostics["ess_tail"]], nan=1).min()
    affordable = max(4, int(sampler.effort / (sampler.cost * settings.chains * DEFAULT_DRAWS)))
    if growth * max(MIN_ESS / ess, 1.5) > affordable:
        return 0
    # R-hat is reliably under its bound only with a few times the least ESS.
    return min(growth * int(np.clip(np.ceil(3 * MIN_ESS / ess), 2, 32)), affordable)
