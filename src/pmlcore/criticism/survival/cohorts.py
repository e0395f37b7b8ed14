"""Ways to divide a fit's rows into a few cohorts, each with a survival curve."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from pmlcore.formula.expressions import columns_of
from pmlcore.posterior import Posterior
from pmlcore.posterior.baseline import are_sparse
from pmlcore.posterior.training import is_time_to_event, sample_rows
from pmlcore.prediction.draws import ParameterPoints
from pmlcore.prediction.variables import Variable

PURPOSE = "its survival curves"
MOST_COHORTS = 6
EVENTS_PER_STRATUM = 10
THIRDS = {1: ["all rows"], 2: ["lower", "higher"], 3: ["lowest", "middle", "highest"]}


@dataclass(frozen=True, eq=False)
class Cohorts:
    """Each training row's place among the `labels`. `name` is that of any column that gives it."""

    kind: Literal["all", "strata", "factor", "risk"]
    name: str
    labels: list[str]
    codes: np.ndarray


def has_sparse_strata(fit: Posterior) -> bool:
    """Whether the strata are many and small, as matched sets are.

    Each one's baseline then owes much to its prior, and so would an average over them.
    """
    seen = fit.follow_up
    return seen is not None and are_sparse(seen.strata, seen.events, EVENTS_PER_STRATUM)


def fitted_risk(fit: Posterior) -> np.ndarray:
    """The linear predictor without group effects, signed so that the higher has the event first."""
    rows = fit.kept_columns(fit.training_rows(PURPOSE).inputs)
    typical = replace(rows, groups=tuple(replace(term, Z=0 * term.Z) for term in rows.groups))
    eta = ParameterPoints.at_estimate(fit).eta(typical)[..., 0]
    return (eta[0] if fit.family.modelled else eta) * (1 if fit.family.has_baseline else -1)


def everyone(fit: Posterior) -> Cohorts:
    return Cohorts("all", "", THIRDS[1], np.zeros(fit.rows, int))


def by_strata(fit: Posterior) -> Cohorts | None:
    strata, parsed, layout = (
        fit.training_rows(PURPOSE).strata,
        fit.encoder.parsed,
        fit.encoder.layout,
    )
    if strata is None or parsed is None or layout is None:
        return None
    present, codes = np.unique(strata, return_inverse=True)
    if not 1 < len(present) <= MOST_COHORTS:
        return None
    levels = [layout.levels[factor.name] for factor in parsed.strata]
    places = np.transpose(np.unravel_index(present.astype(int), [*map(len, levels)]))
    labels = [", ".join(_label(x[k]) for x, k in zip(levels, own, strict=True)) for own in places]
    return Cohorts("strata", ", ".join(columns_of(*parsed.strata)), labels, codes)


def by_factors(variables: Iterable[Variable]) -> list[Cohorts]:
    """Cohorts by level, for each variable that has few levels."""
    found = []
    for variable in (v for v in variables if v.levels is not None):
        if (count := len(variable.levels)) <= MOST_COHORTS:
            codes = pd.Index(variable.levels).get_indexer(variable.seen)
            labels = [*map(variable.label, range(count))]
            found.append(Cohorts("factor", variable.name, labels, codes))
    return found


def by_risk(fit: Posterior, risk: np.ndarray) -> Cohorts | None:
    """Thirds of the rows, as nearly as ties allow."""
    counts = fit.training_rows(PURPOSE).weights
    sample = np.sort(risk[sample_rows(fit, 100_000, counts)])
    ranks = np.searchsorted(sample, risk) + np.searchsorted(sample, risk, "right")
    present, codes = np.unique(np.minimum(3 * ranks // (2 * len(sample)), 2), return_inverse=True)
    if not is_time_to_event(fit):  # Then they are in order of the fitted value.
        codes = len(present) - 1 - codes
    return Cohorts("risk", "", THIRDS[len(present)], codes) if len(present) > 1 else None


def _label(level: object) -> str:
    return f"{level:.12g}" if isinstance(level, float) else str(level)
