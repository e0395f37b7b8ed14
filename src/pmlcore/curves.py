"""Survival curves by group, with no model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import Design, Times, build_design
from pmlcore.design.evaluation import evaluate
from pmlcore.design.factors import level_codes
from pmlcore.design.selection import Selection
from pmlcore.design.times import events_of, learn_event
from pmlcore.errors import FormulaError, ModelError, listing, shown
from pmlcore.families.survival import refuse_times
from pmlcore.formula.expressions import Expression
from pmlcore.nonparametric import LogRank, SurvivalCurve, log_rank, survival_curve
from pmlcore.nonparametric.kaplan_meier import rows_by_code
from pmlcore.nonparametric.risk_sets import frequencies, has_intervals, rows_of
from pmlcore.pages.printout import describe_rows
from pmlcore.posterior.summary import tails
from pmlcore.report.display import Legible, Page, Shown

MOST_VALUES = 50  # of a number that sorts the rows into groups


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeier(Shown):
    """A curve for each of the `groups`. Nothing is stated past a group's last follow-up.

    `log_rank` has the `statistic`, `df` and `p_value` of the test that the groups do not differ.
    It is None for one group, and for left- or interval-censored times.
    """

    groups: pd.Index
    curves: list[SurvivalCurve]
    log_rank: LogRank | None
    _lines: dict[str, str]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's `n`, `events` and `median` with its interval. One not reached is NaN."""
        tails(level)
        rows = [(round(c.rows), round(c.events), *c.median(level)) for c in self.curves]
        return pd.DataFrame(rows, self.groups, ["n", "events", "median", "lower", "upper"])

    def at(self, times: Any, level: float = 0.95) -> pd.DataFrame:
        """`survival`, `sd`, `lower`, `upper` and the number `at_risk`, by group and time."""
        tails(level)
        tables = [curve.at(_as_times(times), level) for curve in self.curves]
        if self.groups.names == [None]:
            return Legible(tables[0])
        return Legible(pd.concat(tables, keys=self.groups, names=self.groups.names))

    def restricted_mean(self, time: float, level: float = 0.95) -> pd.DataFrame:
        """The mean time without the event up to `time`: `estimate`, `sd`, `lower` and `upper`."""
        from scipy.special import ndtri

        if len(times := _as_times(time)) != 1:
            raise ModelError(f"A restricted mean takes one time, not {shown(time)}.")
        estimate, sd = np.transpose([curve.restricted_mean(times[0]) for curve in self.curves])
        lower, upper = estimate + np.outer(ndtri(tails(level)), sd)
        columns = {"estimate": estimate, "sd": sd, "lower": lower, "upper": upper}
        return Legible(columns, self.groups)

    def _page(self) -> Page:
        cells = self.summary().map(lambda x: "" if np.isnan(x) else f"{x:,.{5 + 7 * (x > 9999)}g}")
        notes = ["The median has a 95% interval. What is blank is not reached."]
        if any(np.isnan(curve.greenwood).any() for curve in self.curves):
            notes = ["The curves are Turnbull's, which have no intervals or test."]
            cells = cells.drop(columns=["lower", "upper"])
        if test := self.log_rank:
            notes.append(
                f"Log-rank test: chi-squared {test.statistic:.3g} on {test.df} df, "
                f"p = {test.p_value:.2g}"
            )
        pairs = zip(self.groups, self.curves, strict=True)
        emptied = [
            str(g) for g, curve in pairs if (curve.times[curve.survival == 0] < curve.end).any()
        ]
        caution = (
            f"The curve of {listing(emptied)} falls to 0 before later rows enter, because all the "
            "few then at risk had the event. Start later: drop the rows that end before some time."
        )
        is_delayed = any(np.isfinite(curve.risk_set.entries.times[0]) for curve in self.curves)
        return Page(
            self._lines, cells, "\n".join(notes), (), [caution] * bool(emptied and is_delayed)
        )


def kaplan_meier(
    formula: str, data: Any, *, frequency: Any = None, event: Any = None
) -> KaplanMeier:
    """Estimate a survival curve in each group, and test whether they differ.

    Args:
        formula: such as "Surv(time, event) ~ sex", or "~ 1" for one curve. Each combination of the
            terms' values is a group. The test compares groups only within any `strata(g)`.
        data: a table, or the path of a file.
        frequency: how many times each row occurred.
        event: the label of the event, as in `fit`.
    """
    design = build_design(formula, data, roles={"frequency": frequency})
    parsed, response = design.encoder.parsed, design.response
    assert parsed is not None
    if not isinstance(response, pd.DataFrame):
        raise FormulaError("kaplan_meier needs a response such as Surv(time, event).")
    if parsed.bars or parsed.smooths or parsed.further or "offset" in parsed.roles:
        raise FormulaError("kaplan_meier takes only terms that name groups. For more, use pml.fit.")
    classes = learn_event(labels := events_of(response), event)
    times = Times.of(y := response.iloc[:, 1:].to_numpy(dtype=float, copy=True))
    negative = ((y < 0) & np.isfinite(y)).any(axis=1)
    refuse_times(response, negative, "a negative time", "Times are counted from 0.")
    times.upper[classes.codes(labels) == 0] = np.inf
    counts = frequencies(times, design.frequency)

    keys = {variable: _groups(variable, design) for variable in parsed.variables}
    members = rows_by_code(_combined(list(keys.values()), design.rows))
    first = [rows[0] for rows in members]
    names = pd.DataFrame({variable.name: np.asarray(key[first]) for variable, key in keys.items()})
    groups = names.set_index(list(names)).index if keys else pd.Index(["all"])
    compared = _combined([k for v, k in keys.items() if v not in parsed.strata], design.rows)
    is_testable = compared.any() and not has_intervals(times)
    lines = {
        "Curves": formula,
        "Rows": describe_rows(design.rows, design.dropped),
        "Events": f"{counts @ times.happened:,.0f}"
        + f", where {labels.name} is {classes.event}"
        * (labels.nunique() > 1 and not has_intervals(times)),
    }
    return KaplanMeier(
        groups,
        [survival_curve(rows_of(times, rows), counts[rows]) for rows in members],
        log_rank(times, compared, counts, design.strata) if is_testable else None,
        lines,
    )


def _groups(variable: Expression, design: Design) -> pd.Categorical:
    assert design.encoder.layout is not None
    rows = Selection.of(design.table)
    values = evaluate(variable, rows, design.encoder.layout.learned)
    if levels := design.encoder.levels.get(variable.name):
        return pd.Categorical.from_codes(level_codes(variable, values, rows, levels), levels)
    if np.ndim(values) != 1 or len(pd.unique(values)) > MOST_VALUES:
        raise FormulaError(
            f"{variable.name} has too many values for a curve of each. Make groups with cut(...), "
            "or fit a model with pml.fit."
        )
    return pd.Categorical(pd.Series(values).convert_dtypes())


def _combined(keys: list[pd.Categorical], rows: int) -> np.ndarray:
    """A code from 0 up for each combination, in the order of the levels."""
    codes = np.zeros(rows, dtype=int)
    for key in keys:
        codes = np.unique(codes * len(key.categories) + key.codes, return_inverse=True)[1]
    return codes


def _as_times(given: Any) -> np.ndarray:
    times = np.atleast_1d(given)
    if times.dtype.kind not in "iuf" or times.ndim > 1 or not (times >= 0).all():
        raise ModelError(
            f"Times are numbers from 0 up, in the response's units, not {shown(given)}."
        )
    return times
