"""How rows to predict go beyond the training rows: in their values, their groups or their mix."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches

import numpy as np
import pandas as pd

from pmlcore.design import Design, Rows
from pmlcore.design.evaluation import evaluate
from pmlcore.design.groups import NEW
from pmlcore.design.selection import Selection
from pmlcore.errors import ExtrapolationWarning, NewGroupWarning, listing
from pmlcore.formula.expressions import Call, Column, Constant, Expression, columns_of, walk
from pmlcore.io.files import name_rows
from pmlcore.posterior import Posterior
from pmlcore.prediction.days import as_dates

MARGIN = 0.02  # of a column's range. New rows of the same kind often lie this little beyond it.
MOST_COMPARISONS = 100_000  # of a new label with a known one
LIKENESS = 0.75


def curved_ranges(design: Design) -> dict[str, list[float]]:
    """The least and greatest value of each column that the formula raises to a power."""
    variables = design.encoder.parsed.variables if design.encoder.parsed else ()
    powers = [part for variable in variables for part in walk(variable) if _is_power(part)]
    numeric = [c for c in columns_of(*powers) if design.encoder.types[c] in ("number", "date")]
    if not numeric:
        return {}
    rows = Selection.of(design.table)
    values = {name: evaluate(Column(name), rows, {}) for name in numeric}
    return {name: [float(np.nanmin(x)), float(np.nanmax(x))] for name, x in values.items()}


def _is_power(part: Expression) -> bool:
    if not isinstance(part, Call):
        return False
    if part.function == "Pow":
        exponent = part.arguments[1]
        return isinstance(exponent, Constant) and float(exponent.value) > 1
    if part.function == "Mult":
        return part.arguments[0] == part.arguments[1]
    if part.function == "bs":
        return part.options.get("extrapolation", "extend") == "extend"
    return part.function == "poly" and part.options.get("degree", 1) > 1


def novelties(
    fit: Posterior, rows: Rows, own_groups: bool = True, averaged: bool = False
) -> list[Warning]:
    """A warning for each kind of novelty. New groups count only if rows are to have their own.

    Nor does a mix that no training row had, if the rows are `averaged`: that average is NaN.
    """
    groups = _new_groups(fit, rows) if own_groups else ()
    mixes = () if averaged else _undetermined(fit, rows)
    return [*mixes, *_beyond_ranges(fit, rows), *groups]


def _undetermined(fit: Posterior, rows: Rows) -> Iterator[Warning]:
    if len(fit.redundancy.dropped) and (broken := fit.redundancy.broken(rows.X)).any():
        terms, where = np.array(fit.redundant)[broken.any(0)], rows.index[rows.complete]
        yield ExtrapolationWarning(
            f"The training rows said nothing about {listing(terms)}, so rows "
            f"{listing(where[broken.any(1)])} are predicted as if it had no effect."
        )


def _beyond_ranges(fit: Posterior, rows: Rows) -> Iterator[Warning]:
    for name, (low, high) in fit.ranges.items():
        assert rows.table is not None
        x, margin = evaluate(Column(name), rows.table, {}), MARGIN * (high - low)
        if (beyond := (x < low - margin) | (x > high + margin)).any():
            dated = fit.encoder.types[name] == "date"
            ends = (f"{as_dates(end):%Y-%m-%d}" if dated else _number(end) for end in (low, high))
            yield ExtrapolationWarning(
                f"The fit extrapolates in {name_rows(rows.table, beyond)}: "
                f"{name} lies outside its training range, "
                f"{' to '.join(ends)}, where a polynomial curve soon runs off. "
                f"cr({name}, df=4) would continue in a straight line."
            )


def _number(x: float) -> str:
    """A year has no comma."""
    return f"{x:,.6g}" if abs(x) >= 10_000 else f"{x:.6g}"


def _new_groups(fit: Posterior, rows: Rows) -> Iterator[Warning]:
    """A label that is nearly a known one is a reason for doubt, and any other is only news."""
    terms = zip(fit.encoder.groups, rows.inputs.groups, strict=True)
    for term, grouping in {term.name: (term, grouping) for term, grouping in terms}.values():
        if not (new := grouping.codes == NEW).any():
            continue
        assert rows.table is not None
        met = pd.DataFrame({name: rows.table.column(name)[new] for name in term.labels})
        met = met.drop_duplicates().astype(str)
        labels = map(":".join, met.itertuples(index=False))
        message = (
            f"{new.sum():,} of {len(new):,} rows {'is' if new.sum() == 1 else 'are'} in a new "
            f"group of {term.name} ({listing(map(repr, labels))}), and so predicted from the "
            "population of groups."
        )
        slips = [
            f"{known!r} for {label!r}"
            for name, levels in term.labels.items()
            for label, known in near_matches(met[name].unique(), [*map(str, levels)])
        ]
        if slips:
            yield ExtrapolationWarning(f"{message} Did you mean {listing(slips)}?")
        else:
            yield NewGroupWarning(message)


def near_matches(labels: Sequence[str], levels: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Labels that are no level, each with the level that it seems to misspell.

    Labels that hold different numbers are different, however alike they look.
    """
    known, by_numbers = dict.fromkeys(levels), defaultdict(list)
    for level in known:
        by_numbers[_numbers(level)].append(level)
    budget = MOST_COMPARISONS
    for label in (label for label in labels if label not in known):
        rivals = by_numbers[_numbers(label)]
        found = [text for text in _decoded_otherwise(label) if text in known]
        if not found and label.isdigit():
            found = [level for level in rivals if level.isdigit()]
        for level in found[:1] or get_close_matches(label, rivals, 1, LIKENESS):
            yield label, level
        if (budget := budget - len(rivals) - 20) < 0:
            return


def _numbers(label: str) -> tuple[str, ...]:
    return tuple(digits.lstrip("0") for digits in re.findall("[0-9]+", label))


def _decoded_otherwise(label: str) -> Iterator[str]:
    """What a label would be, had its bytes been taken for Western text by mistake."""
    for wrong in ("cp1252", "latin-1"):
        for right in ("utf-8", "cp1250", "cp1251"):
            with suppress(UnicodeError):
                yield label.encode(wrong).decode(right)
