"""The chain of completed tables and their fits, which runs until its imputations are enough."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pmlcore.design import Design
from pmlcore.design.completed import CompletedDesign, completed
from pmlcore.errors import ModelError, listing
from pmlcore.families import Gaussian
from pmlcore.imputation.pooling import LEAST, Imputation, Pool
from pmlcore.imputation.table import CompletedTable
from pmlcore.inference import Result, Settings
from pmlcore.inference.result import ShortSettings
from pmlcore.parallel import serial_blas
from pmlcore.posterior import Posterior, Specification
from pmlcore.posterior.groups import by_level
from pmlcore.posterior.record import own_stream
from pmlcore.priors import Default

P = TypeVar("P", bound=Posterior)

WARM_UP, FEW_DRAWS = 4, 20  # the sweeps before any fit is kept, and the draws of their fits
# The sweeps that make the one table which a fit keeps: at least, and for each imputation, since a
# chain that needs many is also slow to forget its start.
LAST_SWEEPS, LAST_SHARE = 5, 0.15
OTHERS, OTHER_VALUES = (4, 20), 50_000  # more tables for averages, and the values to aim at in all
MOST_RESTARTS = 20
EASY_ESS, SHORTEST = 1000, 250


def fit_imputed(
    design: Design,
    specification: Specification,
    fit: Callable[[Design, Specification], P],
    refine: Callable[[Design, Specification], tuple[Design, list[str]]],
) -> P:
    """Pool the fits to many completions of a design.

    `fit` keeps a design's bases. `refine` gives one with finer bases, and any cautions about them.
    """
    started, settings = time.perf_counter(), specification.settings
    rng, guide = settings.generator().spawn(1)[0], _guide(specification)

    def fitted(wanted: Specification, settings: Settings) -> P:
        seeded = replace(settings, seed=int(rng.integers(2**48)))
        return fit(table.design, replace(wanted, settings=seeded))

    with serial_blas():
        table, brief = CompletedTable(design, guide.family, rng), Settings(0, FEW_DRAWS, 1)
        for _ in range(WARM_UP):
            table.sweep(fitted(guide, brief))
        finer, coarse = refine(table.design, specification)
        table.design = completed(finer, table.table)
        kept: list[Imputation] = []
        last, restarts, wanted = fitted(specification, settings), 0, LEAST
        short = _shortened(settings, last.result)
        while not (last.result.failures and specification.is_exact and settings.draws is None):
            kept.append(Imputation.of(last, settings.shape, wanted, rng))
            if len(kept) == wanted:
                if not (pool := Pool(kept, last.layout).settled()).lacking:
                    break
                wanted += pool.lacking
            table.sweep(last if guide is specification else fitted(guide, brief))
            before, last = last, fitted(specification, short)
            if last.result.failures and settings.draws is None:
                last = fitted(specification, settings)
            if last.layout != before.layout:  # The imputed rows have left a cell for good.
                kept, restarts, wanted = [], restarts + 1, LEAST
                _require_steady(before, last, restarts)
        else:
            return last  # Its checks failed, which is an error.
        dealt = pool.deal(settings.shape, rng)
        result = pool.result(dealt, settings.shape, rng)

    cautions = result.statistics.get("cautions", []) + coarse
    result = by_level(replace(result, statistics=result.statistics | {"cautions": cautions}))
    pooled = replace(
        last,
        specification=replace(last.specification, settings=settings),
        result=result,
        log_likelihood=result.statistics["log_likelihood"],
    )
    if bases := {curve.smooth.name: curve.basis for curve in last.encoder.curves}:
        design = design.with_bases(bases)
    design = replace(completed_design(design, pooled), fillings=pool.fillings(dealt))
    pooled = replace(pooled, design=design)
    seconds, checking = time.perf_counter() - started, result.seconds_checking
    return replace(
        pooled, timings=last.timings | {"inference": seconds - checking, "checks": checking}
    )


def completed_design(design: Design, fit: Posterior) -> CompletedDesign:
    """One completion under a pooled fit, for what reads its rows. A loaded fit gets the same."""
    fit = replace(fit, design=None)
    with serial_blas():
        table = _settled(design, fit)
    return replace(table.design, draw_others=partial(_others, design, fit))


def _settled(design: Design, fit: Posterior) -> CompletedTable:
    table = CompletedTable(design, fit.family, own_stream(fit, "imputation"))
    for _ in range(_sweeps(fit)):
        table.sweep(fit)
    return table


def _sweeps(fit: Posterior) -> int:
    return max(LAST_SWEEPS, round(LAST_SHARE * fit.imputations))


def _others(design: Design, fit: Posterior) -> list[dict[str, Any]]:
    """The imputed values of the tables that come after the `completed_design`."""
    count, found = np.clip(OTHER_VALUES // sum(fit.gaps.values()), *OTHERS), []
    with serial_blas():
        table = _settled(design, fit)
        for _ in range(count):
            for _ in range(_sweeps(fit) // LAST_SWEEPS):
                table.sweep(fit)
            found.append(table.design.imputed())
    return found


def _shortened(settings: Settings, first: Result) -> Settings:
    """Few of each fit's draws are kept, so it needs only as many as pass the checks with ease."""
    chains, draws = settings.shape
    ess = min(
        (x.min() for key, x in first.diagnostics.items() if "ess" in key and len(x)), default=0
    )
    wanted = first.values.shape[1] * EASY_ESS / ess if ess > 0 else EASY_ESS / chains
    return ShortSettings(0, settings.draws, chains, int(np.clip(wanted, SHORTEST, draws)))


def _guide(specification: Specification) -> Specification:
    """The model that imputes. A quantile's working likelihood says nothing of the other values."""
    if not specification.family.working:
        return specification
    normal = replace(specification, family=Gaussian(), method="auto")
    return replace(normal, prior=Default(), scale_prior=None)


def _require_steady(before: Posterior, after: Posterior, restarts: int) -> None:
    if restarts > MOST_RESTARTS:
        terms = sorted(set(before.terms) ^ set(after.terms))
        raise ModelError(
            f"Only imputed values say anything of {listing(terms)}. Merge rare levels, leave the "
            'term out, or use missing="indicate".'
        )
