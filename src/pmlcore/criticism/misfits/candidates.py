"""The terms that a fit's formulas lack: curves, interactions, and terms for other parameters."""

import keyword
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.criticism.misfits.score_tests import Candidate
from pmlcore.design.selection import Selection
from pmlcore.formula.expressions import Call, Expression, columns_of
from pmlcore.formula.terms import Term
from pmlcore.posterior import Posterior
from pmlcore.prediction.days import as_days

MOST_COLUMNS, MOST_CROSSED = 150, 12  # of those with the clearest effects, if there are more
MOST_LEVELS, MOST_CROSSED_LEVELS = 24, 5  # the commonest
LEAST_FOR_SMOOTH, WAVES = 8, 4  # distinct values, and the cosines that stand in for a smooth
MONOTONE = {"log", "log1p", "log2", "log10", "sqrt"}


@dataclass(frozen=True, eq=False)
class Predictor:
    """A column on some rows, in the form that the formula gives it, such as log(x) or C(x).

    `columns` is a standardized number, or indicators of the commonest levels but the first.
    """

    name: str
    text: str
    columns: np.ndarray
    values: int  # how many are distinct
    is_factor: bool
    is_grouping: bool

    @classmethod
    def of(cls, name: str, text: str, x: np.ndarray, is_factor: bool, is_grouping: bool) -> Self:
        codes, distinct = pd.factorize(x)
        if is_factor:
            common = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
            columns = 1.0 * np.equal.outer(codes, common[len(common) == len(distinct) :])
        else:
            columns = standardized(x)[:, None]
        return cls(name, text, columns, len(distinct), is_factor, is_grouping)

    @cached_property
    def line(self) -> Candidate:
        is_random = self.is_grouping or (self.is_factor and self.values > MOST_LEVELS / 2)
        text = f"(1 | {quoted(self.name)})" if is_random else self.text
        return Candidate(text, (self.name,), self.columns)

    @cached_property
    def curve(self) -> Candidate | None:
        if self.is_factor or self.values < 3:
            return None
        text = f"s({self.text})" if self.values >= LEAST_FOR_SMOOTH else f"C({quoted(self.name)})"
        return Candidate(text, (self.name,), bends(self.columns[:, 0]), (self.columns,), True)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The terms that a fit could gain. The `predictors` with the clearest effects come first."""

    fit: Posterior
    predictors: list[Predictor]

    @classmethod
    def of(cls, fit: Posterior, rows: np.ndarray) -> Self:
        table = fit.training_rows("a predictive check").table
        parsed, clarity = fit.encoder.parsed, _clarity(fit)
        used = parsed.predictors if parsed else fit.encoder.predictors
        names = sorted(used, key=lambda name: -clarity.get(name, 0))[:MOST_COLUMNS]
        table = table[names].iloc[rows]
        found = (_predictor(fit, name, table) for name in names if table[name].notna().all())
        return cls(fit, [predictor for predictor in found if predictor.values > 1])

    def for_mean(self) -> list[Candidate]:
        plain = [p for p in self.predictors if not p.is_grouping]
        terms = [{*columns_of(*term)} for term in self._terms("")]
        pairs = combinations(plain[:MOST_CROSSED], 2)
        crossed = (
            _crossed(a, b) for a, b in pairs if not any({a.name, b.name} <= t for t in terms)
        )
        return [*self._curves(""), *crossed]

    def for_parameter(self, parameter: str) -> list[Candidate]:
        present = {term[0].name for term in self._terms(parameter) if len(term) == 1}
        grouped = {g.name for g in self.fit.encoder.groups if g.owner.parameter == parameter}
        present |= grouped | self._smoothed(parameter)
        lines = (p.line for p in self.predictors if not {p.name, p.text} & present)
        return [*lines, *self._curves(parameter)]

    def _curves(self, parameter: str) -> list[Candidate]:
        smoothed = self._smoothed(parameter)
        return [p.curve for p in self.predictors if p.curve and p.name not in smoothed]

    def _smoothed(self, parameter: str) -> set[str]:
        """The columns in a smooth whose basis is as fine as the rows need."""
        smooths = self.fit.encoder.parsed.smooths if self.fit.encoder.parsed else ()
        own = (s.call for s in smooths if s.owner.parameter == parameter)
        return {*columns_of(*(call for call in own if not call.options.get("k")))}

    def _terms(self, parameter: str) -> list[Term]:
        layout = self.fit.encoder.layout
        return [t.term for t in layout.terms if t.owner.parameter == parameter] if layout else []


def standardized(x: np.ndarray) -> np.ndarray:
    return (x - x.mean()) / (x.std() or 1)


def uniform_scores(x: np.ndarray) -> np.ndarray:
    """Mid-ranks, between 0 and 1."""
    _, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / len(x))[codes]


def bends(x: np.ndarray) -> np.ndarray:
    """Columns that test for a curve: the square for the tails, and cosines of the ranks."""
    waves = np.cos(np.pi * np.outer(uniform_scores(x), 1 + np.arange(WAVES)))
    return np.column_stack([standardized(standardized(x) ** 2), waves])


def quoted(name: str) -> str:
    """A column's name as a formula must write it."""
    is_word = keyword.iskeyword(name) or name in ("TRUE", "FALSE")
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) and not is_word else f"`{name}`"


def _predictor(fit: Posterior, name: str, table: pd.DataFrame) -> Predictor:
    parsed, layout, column = fit.encoder.parsed, fit.encoder.layout, table[name]
    uses: list[Expression] = (
        [v for v in parsed.variables if name in columns_of(v)] if parsed else []
    )
    calls = [v for v in uses if isinstance(v, Call) and columns_of(v) == [name]]
    is_grouping = parsed is not None and name in parsed.grouping_columns and not uses
    coded = [call.name for call in calls if call.function == "C"]
    if coded or is_grouping or column.dtype.kind not in "iufM":
        return Predictor.of(name, [*coded, quoted(name)][0], column.to_numpy(), True, is_grouping)
    if layout and len(calls) == len(uses) == 1 and calls[0].function in MONOTONE:
        values = layout.values(calls[0], Selection.of(table)).ravel()
        return Predictor.of(name, calls[0].name, values, False, False)
    return Predictor.of(name, quoted(name), as_days(pd.Index(column)).astype(float), False, False)


def _crossed(a: Predictor, b: Predictor) -> Candidate:
    left, right = (p.columns[:, :MOST_CROSSED_LEVELS] for p in (a, b))
    products = (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
    return Candidate(f"{a.text}:{b.text}", (a.name, b.name), products, (left, right))


def _clarity(fit: Posterior) -> dict[str, float]:
    """For each column, the most sds that one of its coefficients lies from zero."""
    summary, encoder = fit.summary(), fit.encoder
    sds = (summary["estimate"] / summary["sd"]).abs().fillna(0).to_dict()
    if encoder.layout is None:
        return sds
    found: dict[str, float] = {}
    for term in encoder.layout.terms:
        most = max((sds.get(encoder.layout.names[j], 0) for j in term.columns), default=0)
        found |= {name: max(most, found.get(name, 0)) for name in columns_of(*term.term)}
    return found
