"""A response: its values on some rows, and those as numbers or as classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design.evaluation import evaluate
from pmlcore.design.factors import is_declared_factor, learn_levels, level_codes, reference_level
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.roles import whole_numbers
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FormulaError, ModelError, listing, shown, suggestion
from pmlcore.formula.expressions import Call, Column, Expression, calls_to
from pmlcore.formula.transforms import Transform
from pmlcore.io.files import name_rows, row_error
from pmlcore.io.labels import Label, find_label, match_levels, present_labels
from pmlcore.io.spellings import are_yes_no


def evaluate_response(
    response: Expression, rows: Selection, learned: dict[str, Transform]
) -> pd.Series:
    """The left side of a formula. A bare column keeps its type."""
    values = evaluate(response, rows, learned)
    if np.ndim(values) > 1:
        raise FormulaError(f"The response must be one column, and {response.name} is several.")
    if isinstance(response, Column):
        values = rows.column(response.name)
    elif is_declared_factor(response):
        values = _declared_classes(response, values, rows)
    elif isinstance(response, Call) and response.options.get("ordered_result"):
        values = pd.Categorical(values, ordered=True)
    observed = pd.Series(values, index=rows.index, name=response.name, copy=True)
    observed.attrs = rows.attrs
    if observed.dtype.kind == "f":
        require_moderate(observed.to_numpy(), [response.name], rows, rows.training)
    return observed


def _declared_classes(response: Expression, values: Any, rows: Selection) -> pd.Categorical:
    """C(y) makes classes, which its options may put in order, or begin with one that is chosen."""
    assert isinstance(response, Call)
    ordered, calls = response.options["ordered"], calls_to("C", response)
    arranged = any(c.options[key] is not None for c in calls for key in ("levels", "ref", "first"))
    if not rows.training or not (ordered or arranged):
        return pd.Categorical(values)
    levels = list(learn_levels(response, values, rows))
    if ordered:
        declared = values.categories if isinstance(values, pd.Categorical) else levels
        own = response.options["levels"] is None or response.options["labels"] is not None
        levels = _with_unused(levels, declared if own else response.options["levels"])
    levels.insert(0, levels.pop(reference_level(response, levels)))
    return pd.Categorical.from_codes(level_codes(response, values, rows, levels), levels, ordered)


def _with_unused(used: list[Label], listed: Any) -> list[Label]:
    """A class that no row has keeps its place on the scale."""
    places = ((label, find_label(label, used)) for label in listed)
    return list(dict.fromkeys(label if k is None else used[k] for label, k in places))


def numeric_response(series: pd.Series) -> np.ndarray:
    """A response as finite float64 values. True and False count as 1 and 0."""
    name = _name(series)
    if series.dtype.kind in "mM":
        raise DataError(
            f"{name} holds dates, where the family needs numbers. "
            "Model a duration in days instead, such as I(end - start)."
        )
    if series.dtype.kind not in "biuf":
        labels = present_labels(series)
        if not all(isinstance(label, bool) for label in labels):
            raise DataError(
                f"{name} holds labels ({listing(map(repr, labels), most=3)}), where the family "
                "needs numbers. Choose a family for classes, such as logit."
            )
    values = series.to_numpy(dtype=np.float64, na_value=np.nan)
    if not (finite := np.isfinite(values)).all():
        raise DataError(
            f"{name} is infinite or missing in {name_rows(series, ~finite)}. "
            "Correct or remove those rows."
        )
    return values


def count_response(series: pd.Series, advice: str) -> np.ndarray:
    """A response as whole numbers from 0 up. `advice` is for one that holds others."""
    return whole_numbers(numeric_response(series), series, _name(series), advice)


def refuse_values(series: pd.Series, faulty: np.ndarray, fault: str, advice: str) -> None:
    """Name the rows, if any, in which a response is outside its family's range."""
    if faulty.any():
        note = f"{_name(series)} is {fault}"
        raise row_error(f"{note} in {name_rows(series, faulty)}. {advice}", series, faulty, note)


@dataclass(frozen=True)
class Classes:
    """The labels of a response, in the order of their codes. The last is the event."""

    labels: tuple[Label, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "labels", tuple(self.labels))

    @classmethod
    def learn(cls, series: pd.Series, event: object = None) -> Self:
        """The labels present, in category order or else sorted, with the event moved last.

        The default event is "yes" or True, or else the label that is last already.
        """
        labels = present_labels(series)
        if len(labels) < 2:
            found = f"only the value {labels[0]!r}" if labels else "no values"
            raise DataError(f"{_name(series)} has {found} in the rows used; two are needed.")
        if event is None:
            last = find_label("yes", labels) if are_yes_no(labels) else None
        elif (last := find_label(event, labels)) is None:
            raise ModelError(
                f"The event {shown(event)} does not occur in the response. "
                + suggestion(event, labels)
            )
        if last is not None:
            labels.append(labels.pop(last))
        return cls(tuple(labels))

    @classmethod
    def in_order(cls, series: pd.Series) -> Self:
        """The labels present, in category order or else sorted, with none singled out."""
        return cls.learn(series, present_labels(series)[-1])

    @property
    def event(self) -> Label:
        """The label whose probability a binary model gives."""
        return self.labels[-1]

    def codes(self, series: pd.Series) -> np.ndarray:
        """Each row's position in `labels`."""
        codes = match_levels(series, self.labels).cat.codes.to_numpy(dtype=np.intp)
        if (unknown := (codes < 0) | (codes >= len(self.labels))).any():
            message = (
                f"{_name(series)} is {listing(map(repr, series[unknown].unique().tolist()))} in "
                f"{name_rows(series, unknown)}, "
                f"but the classes are {listing(map(repr, self.labels), most=12)}."
            )
            notes = [f"The fit has no class {series.name} = {x}" for x in series[unknown]]
            raise row_error(message, series, unknown, notes)
        return codes

    def position(self, label: object) -> int:
        """Where a label stands, however it is typed: "1" finds 1, and True finds "yes"."""
        if (position := find_label(label, self.labels)) is None:
            raise DataError(f"There is no class {shown(label)}. {suggestion(label, self.labels)}")
        return position


def _name(series: pd.Series) -> str:
    return "The response" if series.name is None else f"The response {series.name!r}"
