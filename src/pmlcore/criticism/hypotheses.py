"""Hypotheses about a fit's parameters: by arithmetic on the draws, or by the delta method."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.errors import FitWarning, FormulaError, ModelError, listing, shown
from pmlcore.formula.expressions import Column, Constant, Expression, calls_to, columns_of
from pmlcore.formula.hypotheses import Hypothesis, Reader, evaluate
from pmlcore.posterior import Posterior
from pmlcore.posterior.delta_method import DeltaMethod
from pmlcore.posterior.parameter_names import ParameterNames
from pmlcore.posterior.summary import COLUMNS, tails

NEGLIGIBLE = 1e-6  # A change of fewer sds is rounding.
DRAWS_PER_COEFFICIENT = 10  # that a joint test needs
CROSSING = 0.001  # A divisor that has the other sign in this share of the draws can be zero.


def hypothesis(fit: Posterior, asked: Sequence[Any], level: float) -> pd.DataFrame:
    ends, points, labelled = tails(level), Points(fit), [*_labelled(asked)]
    if not labelled:
        raise ModelError(f'Give a hypothesis, such as "{fit.layout.names[-1]} > 0".')
    reader, rows = Reader(points.names.positions), []
    for _, text in labelled:
        with np.errstate(all="ignore"):
            row, doubt = Contrast(points, reader.read(text)).judged(ends)
        if doubt:
            warnings.warn(f"{shown(text)}: {doubt}", FitWarning, stacklevel=3)
        rows.append(row)
    columns = dict.fromkeys([*COLUMNS, points.verdict, *(name for row in rows for name in row)])
    index = pd.Index([label for label, _ in labelled], name="hypothesis")
    return pd.DataFrame(rows, index, [*columns], dtype=float)


def _labelled(asked: Sequence[Any]) -> Iterator[tuple[Any, str]]:
    for each in asked:
        texts = each if isinstance(each, list | tuple | np.ndarray | pd.Index) else [each]
        for label, text in each.items() if isinstance(each, Mapping) else ((x, x) for x in texts):
            if not isinstance(text, str):
                raise ModelError(
                    f'A hypothesis is text, such as "x > 0", not {shown(text)}. The intervals\' '
                    "level is given by name, as in level=0.9."
                )
            yield label, text


@dataclass(frozen=True, eq=False)
class Points:
    """The values (point, parameter) at which a fit's hypotheses are evaluated."""

    fit: Posterior

    @cached_property
    def names(self) -> ParameterNames:
        return ParameterNames(self.fit)

    @cached_property
    def verdict(self) -> str:
        return "p_value" if self.fit.has_p_values else "probability"

    @cached_property
    def draws(self) -> np.ndarray:
        return self.fit.result.values.reshape(-1, len(self.fit.centre))

    @cached_property
    def delta_method(self) -> DeltaMethod:
        form = self.fit.result.closed_form
        assert form is not None
        return DeltaMethod(form, self.fit.layout)

    @cached_property
    def shifted(self) -> np.ndarray:
        """The estimate moved by up to an sd along each direction that the rows leave free."""
        directions, size = self.names.free_directions, len(self.fit.centre)
        reach = np.abs(directions[:, :size] / np.maximum(self.draws.std(axis=0), 1e-300)).max(
            axis=1
        )
        centre = np.append(self.fit.centre, np.zeros(len(directions)))
        return centre + directions / np.where(reach > 0, reach, 1)[:, None]


@dataclass(frozen=True, eq=False)
class Contrast:
    """Left minus right. A whole term, or a chain of equalities, has several such parts."""

    points: Points
    asked: Hypothesis

    def __post_init__(self) -> None:
        if not self._positions:
            raise FormulaError("A hypothesis needs the name of a parameter, as summary() gives it.")
        for name, places in self._positions.items():
            if len(places) > 1 and not self._is_about_zero():
                names = self.points.names.positions
                own = [
                    other for other, each in names.items() if len(each) == 1 and each[0] in places
                ]
                raise FormulaError(
                    f'{name} has {len(places):,} coefficients. Test them together with "{name} = 0"'
                    + (f", or name one, such as {own[0]}." if own else ".")
                )

    def judged(self, ends: np.ndarray) -> tuple[dict[str, float], str]:
        """The contrast's row of the table, and any reason for doubt."""
        estimate, draws = self.at(self.points.fit.centre[None])[:, 0], self.at(self.points.draws)
        combinations, blamed = self._determined(estimate, draws)
        if not len(combinations):
            return {}, (
                f"the rows do not determine it, since they cannot tell {listing(blamed)} from the "
                "other terms. Leave what is redundant out of the formula."
            )
        is_wald = self.points.verdict == "p_value"
        spread = self._errors if is_wald else draws
        if not (np.isfinite(spread).all() and np.isfinite(estimate).all()):
            return {}, "it has no finite value for some parameters that the fit finds plausible."
        if len(combinations) > (most := self.points.fit.design_df or np.inf):
            return {}, f"the sampling units allow a joint test of at most {most:,} coefficients."
        if len(estimate) > 1:
            return self._joint(combinations @ estimate, combinations @ spread), ""
        row = (
            self._wald(estimate[0], spread[0], ends)
            if is_wald
            else self._drawn(estimate[0], draws[0], ends)
        )
        return self._qualified(row, draws[0])

    def at(self, values: np.ndarray) -> np.ndarray:
        """(part, point). Redundant terms' coefficients are zero unless the values include them."""
        named = self._named(values)
        *sides, last = (evaluate(side, named) for side in self._sides)
        return np.vstack([np.subtract(side, last) + np.zeros((1, len(values))) for side in sides])

    # One part

    def _drawn(self, estimate: float, draws: np.ndarray, ends: np.ndarray) -> dict[str, float]:
        estimate = draws.mean() if self.points.fit.result.estimate is None else estimate
        numbers = estimate, draws.std(ddof=min(1, len(draws) - 1)), *np.quantile(draws, ends)
        above, below = np.mean(draws > 0), np.mean(draws < 0)
        chances = {">": above, "<": below, "=": min(2 - 2 * max(above, below), 1)}
        return dict(zip(COLUMNS, numbers, strict=True), probability=chances[self.asked.relation])

    def _wald(self, estimate: float, errors: np.ndarray, ends: np.ndarray) -> dict[str, float]:
        sd, df = np.linalg.norm(errors), self._df
        numbers = np.r_[estimate, sd, estimate + sd * special.stdtrit(df, ends)]
        high, low = special.stdtr(df, np.array([-1, 1]) * estimate / sd)
        p_values = {">": high, "<": low, "=": 2 * min(high, low)}
        return dict(zip(COLUMNS, numbers, strict=True), p_value=p_values[self.asked.relation])

    def _qualified(self, row: dict[str, float], draws: np.ndarray) -> tuple[dict[str, float], str]:
        fit, verdict = self.points.fit, self.points.verdict
        (name, (place, *_)), *_ = self._positions.items()
        is_foregone = self.asked.relation == "=" or verdict == "p_value"
        is_positive = place < len(fit.centre) and fit.layout.positive[place]
        if is_positive and is_foregone and self._is_about_zero(self.asked.relation):
            return row | {verdict: np.nan}, (
                f"{name} is above zero in every such model. To learn whether it is needed, fit the "
                "model without it too, and use pml.compare."
            )
        named = self._named(self.points.draws)
        divisors = (evaluate(x.arguments[1], named) for x in calls_to("Div", *self.asked.sides))
        if not any(CROSSING < np.mean(np.greater(x, 0)) < 1 - CROSSING for x in divisors):
            return row, ""
        if fit.result.estimate is None:
            doubt = (
                "its divisor could be zero, so it has no mean or sd. The estimate is its median."
            )
            return row | {"estimate": np.median(draws), "sd": np.nan}, doubt
        return row, "its divisor could be zero, so its errors are rough. Multiply both sides by it."

    # Several parts

    def _joint(self, estimate: np.ndarray, spread: np.ndarray) -> dict[str, float]:
        """Wald's test, or the share of the draws that lie further from their mean than zero does.

        Most of a smooth's coefficients are held by its prior, so it counts for its edf alone.
        """
        fit, is_wald = self.points.fit, self.points.verdict == "p_value"
        smooths = {name: x for name, x in self.points.names.edf.items() if name in self._positions}
        if not is_wald:
            self._require_draws(*spread.shape)
            centre = spread.mean(axis=1)
            estimate = centre if fit.result.estimate is None else estimate
            spread = (spread - centre[:, None]) / np.sqrt(spread.shape[1])
        sds = np.maximum(np.linalg.norm(spread, axis=1), 1e-300)
        axes, sizes, scores = np.linalg.svd(spread / sds[:, None], full_matrices=False)
        used = sizes > 1e-3 * NEGLIGIBLE * sizes[0]
        distance = np.sum((estimate / sds @ axes[:, used] / sizes[used]) ** 2)
        count = len(estimate) if smooths else used.sum()
        count = max(count + sum(x - len(self._positions[name]) for name, x in smooths.items()), 1)
        if is_wald:
            ratio, df = distance / count, self._df
            if units := fit.design_df:  # The covariance is itself an estimate (Korn and Graubard).
                ratio, df = ratio * (units - count + 1) / units, min(df, units - count + 1)
            chance = (
                special.chdtrc(count, distance) if np.isinf(df) else special.fdtrc(count, df, ratio)
            )
            return {"p_value": chance, "statistic": ratio, "df": count}
        if smooths:
            return {"probability": special.chdtrc(count, distance)}
        # Like zero, each draw is measured against the covariance of the others.
        leverages = np.sum(scores[used] ** 2, axis=0)
        return {"probability": np.mean(len(leverages) * leverages / (1 - leverages) >= distance)}

    def _require_draws(self, parts: int, draws: int) -> None:
        if draws < (needed := DRAWS_PER_COEFFICIENT * parts):
            raise ModelError(
                f"A joint test of {parts:,} coefficients needs {needed:,} draws, and the fit has "
                f'{draws:,}. Fit with more `draws`, or with method="mle".'
            )

    # What both need

    def _determined(self, estimate: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """The parts' combinations that no redundant term moves, and the terms that move any."""
        if not self.points.fit.redundant:
            return np.eye(len(estimate)), []
        changes = self.at(self.points.shifted) - estimate[:, None]
        sizes = np.fmax(np.nan_to_num(draws.std(axis=1)), np.abs(changes).max(axis=1))
        sizes[~(sizes > 0)] = 1
        changes = np.nan_to_num(changes / sizes[:, None], nan=1)
        axes, moved, _ = np.linalg.svd(changes)
        combinations = axes.T[np.count_nonzero(moved > NEGLIGIBLE) :] / sizes
        blamed = self.points.names.blamed((np.abs(changes) > NEGLIGIBLE).any(axis=0))
        return combinations, blamed

    @cached_property
    def _errors(self) -> np.ndarray:
        """(part, independent error)."""
        method = self.points.delta_method
        return method.errors(self.at(method.points).T).T

    @property
    def _df(self) -> float:
        """The fewest degrees of freedom among its parts."""
        return float(self.points.delta_method.degrees_of_freedom(self._errors.T).min())

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        return {name: self.points.names.positions[name] for name in columns_of(*self.asked.sides)}

    @property
    def _sides(self) -> Sequence[Expression]:
        """The last is taken from each of the others. In a chain it is any number."""
        sides = self.asked.sides
        return sides if len(sides) == 2 else sorted(sides, key=lambda x: isinstance(x, Constant))

    def _named(self, values: np.ndarray) -> dict[str, np.ndarray]:
        last = values.shape[1] - 1
        return {
            name: (values[:, np.minimum(places, last)] * np.less_equal(places, last)).T
            for name, places in self._positions.items()
        }

    def _is_about_zero(self, relation: str = "=") -> bool:
        """Whether names stand alone on their sides, beside a zero."""
        sides = self.asked.sides
        zeros = [side for side in sides if isinstance(side, Constant) and side.value == 0]
        is_bare = all(isinstance(side, Column) or side in zeros for side in sides)
        return is_bare and bool(zeros) and self.asked.relation == relation
