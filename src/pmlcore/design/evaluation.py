"""The values of a formula's expressions on the rows of a typed table."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.factors import (
    Values,
    as_numbers,
    chosen_labels,
    is_factor,
    is_logical,
    level_codes,
    numbered_levels,
    renamed,
    spelt_numbers,
)
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.selection import Selection
from pmlcore.errors import FormulaError, listing, suggestion
from pmlcore.formula.expressions import NA, Call, Column, Constant, Expression
from pmlcore.formula.functions import ARITHMETIC, COMPARISONS
from pmlcore.formula.transforms import SMOOTHS, TRANSFORMS, Positions, Transform, Typical
from pmlcore.formula.transforms.checks import require
from pmlcore.io.files import name_rows, row_error
from pmlcore.io.labels import find_label, plain

Learned = dict[str, Transform]

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")
_OTHERWISE = "Correct or remove those rows, or use another transform."
_DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10"), ("above 0", _OTHERWISE)),
    "log1p": ("above -1", _OTHERWISE),
    "sqrt": ("of 0 or more", _OTHERWISE),
    "cut": (
        "within its breaks",
        "Add -Inf or Inf to the breaks or, for a value on the outer one, include.lowest=TRUE.",
    ),
    "as.character": ("that spell numbers", "Correct or remove those rows."),
}


def evaluate(expression: Expression, rows: Selection, learned: Learned) -> Values:
    """Compute an expression. A transform not yet in `learned` learns from `rows` and is added.

    The values mean nothing in the rows where the expression `is_missing`, unless a `Typical` value
    is learned for the column.
    """
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Column):
        values = rows.column(expression.name)
        if not isinstance(values, pd.Categorical):
            values = (values - _EPOCH) / _DAY if values.dtype.kind == "M" else values
            values = values.astype(np.float64, copy=False)
        if isinstance(typical := learned.get(expression.name), Typical):
            values = typical(values)
        if isinstance(values, pd.Categorical):
            return values
    elif expression.function == "I":
        return evaluate(expression.arguments[0], rows, learned)
    elif expression.function == "C":
        return _factor(expression, rows, learned)
    else:
        with np.errstate(all="ignore"):
            values = _SPECIAL.get(expression.function, _apply)(expression, rows, learned)
    defined = values.codes >= 0 if isinstance(values, pd.Categorical) else np.isfinite(values)
    if not defined.all() and np.any(rows.needed):
        if defined.ndim == 0:
            raise FormulaError(f"{expression.name} is not a finite number.")
        faulty = ~defined.reshape(len(rows), -1).all(axis=1) & rows.needed
        refuse_undefined(faulty & ~is_missing(expression, rows, learned), expression, rows)
    return values


def is_missing(expression: Expression, rows: Selection, learned: Learned) -> np.ndarray:
    """The rows in which R would give NA, because a value that the result depends on is missing."""
    if isinstance(expression, Constant):
        return np.full(len(rows), expression == NA)
    if isinstance(expression, Column):
        return pd.isna(rows.column(expression.name))
    if expression.function == "is.na":
        return np.zeros(len(rows), dtype=bool)
    arguments, unchecked = expression.arguments, rows.needing(False)
    gaps = np.array([is_missing(argument, rows, learned) for argument in arguments])
    if expression.function == "ifelse":
        test = _truth(arguments[0], expression, unchecked, learned)
        return gaps[0] | np.where(test, gaps[1], gaps[2])
    if expression.function in ("And", "Or") and gaps.any():
        truths = np.array([_truth(side, expression, unchecked, learned) for side in arguments])
        decisive = ~gaps & (truths == (expression.function == "Or"))
        return gaps.any(axis=0) & ~decisive.any(axis=0)
    return (np.logical_and if expression.options.get("na_rm") else np.logical_or).reduce(gaps)


def refuse_undefined(faulty: np.ndarray, expression: Expression, rows: Selection) -> None:
    """Name the rows, if there are any, in which an expression is infinite or undefined."""
    if not faulty.any():
        return
    where = name_rows(rows, faulty)
    if isinstance(expression, Call) and expression.function in _DOMAINS:
        domain, advice = _DOMAINS[expression.function]
        note = f"{expression.name} needs values {domain}"
        message = f"{note}, which {expression.arguments[0].name} lacks in {where}. {advice}"
    else:
        note = f"{expression.name} is infinite or undefined"
        message = f"{note} in {where}. Correct or remove those rows."
    raise row_error(message, rows, faulty, note)


def known_operand(call: Call, rows: Selection, learned: Learned) -> np.ndarray:
    """The numbers that a transform learns from: its arguments, in the rows that have them."""
    columns, known = [], np.ones(len(rows), dtype=bool)
    for argument in call.arguments:
        columns.append(x := _numbers(evaluate(argument, rows, learned), argument, call))
        known &= np.isfinite(x) & ~is_missing(argument, rows, learned)
        require_moderate(np.where(known, x, 0), [argument.name], rows)
    x = _operand(call, columns)
    return x if known.all() else x[known]


def operand(call: Call, rows: Selection, learned: Learned) -> np.ndarray:
    """The numbers that a transform is applied to, in every row."""
    return _operand(call, [_numbers(evaluate(x, rows, learned), x, call) for x in call.arguments])


def _operand(call: Call, columns: list[np.ndarray]) -> np.ndarray:
    return np.column_stack(columns) if call.function in SMOOTHS else columns[0]


def learn_transform(call: Call, rows: Selection, learned: Learned) -> None:
    """Let a transform learn from all the rows, without forming its columns."""
    x = known_operand(call, rows, learned)
    with blaming(call), np.errstate(all="ignore"):
        require(len(x) > 0, "every value is missing")
        learned[call.name] = TRANSFORMS[call.function].learn(x, **call.options)


@contextmanager
def blaming(call: Call) -> Iterator[None]:
    """Say in which call a transform found something wrong."""
    try:
        yield
    except ValueError as error:
        raise FormulaError(f"In {call.name}, {error}.") from None


def _apply(call: Call, rows: Selection, learned: Learned) -> Values:
    values = [evaluate(argument, rows, learned) for argument in call.arguments]
    if call.function in COMPARISONS:
        values = _comparable(call, values, rows)
    numbers = [_numbers(*pair, call) for pair in zip(values, call.arguments, strict=True)]
    if call.options.get("na_rm"):
        gaps = (is_missing(argument, rows, learned) for argument in call.arguments)
        numbers = [np.where(gap, np.nan, x) for gap, x in zip(gaps, numbers, strict=True)]
    if call.function in ARITHMETIC:
        return ARITHMETIC[call.function](*numbers, **call.options)
    if call.name not in learned:
        learn_transform(call, rows, learned)
    with blaming(call):
        return learned[call.name](_operand(call, numbers))


def _single(values: Values, call: Call) -> Values:
    if np.ndim(values) > 1:
        raise FormulaError(f"{call.name} cannot take the several columns of poly or a spline.")
    return values


def _numbers(values: Values, argument: Expression, call: Call) -> np.ndarray:
    return as_numbers(_single(values, call), argument, call.name)


def _truth(test: Expression, call: Call, rows: Selection, learned: Learned) -> np.ndarray:
    return np.broadcast_to(_numbers(evaluate(test, rows, learned), test, call) != 0, len(rows))


def _factor(call: Call, rows: Selection, learned: Learned) -> Values:
    argument = call.arguments[0]
    is_code = isinstance(argument, Column) and rows.columns[argument.name].dtype.kind == "i"
    # As floats, long codes would run together.
    values = rows.column(argument.name) if is_code else None
    if values is None or values.dtype.kind == "f":
        values = evaluate(argument, rows, learned)
    _single(values, call)
    return renamed(call, values, rows) if call.options["labels"] else values


def _is_na(call: Call, rows: Selection, learned: Learned) -> np.ndarray:
    evaluate(call.arguments[0], rows, learned)  # What is undefined is an error, and not missing.
    return is_missing(call.arguments[0], rows, learned)


def _ifelse(call: Call, rows: Selection, learned: Learned) -> Values:
    test, *branches = call.arguments
    chosen, known = _truth(test, call, rows, learned), ~is_missing(test, rows, learned)
    yes = evaluate(branches[0], rows.needing(known & chosen), learned)
    no = evaluate(branches[1], rows.needing(known & ~chosen), learned)
    given = [(e, x) for e, x in zip(branches, (yes, no), strict=True) if e != NA]
    labelled = [isinstance(x, str) or is_factor(branch, x) for branch, x in given]
    if labelled and all(labelled):
        return chosen_labels(chosen, yes, no)
    values = np.where(chosen, _numbers(yes, branches[0], call), _numbers(no, branches[1], call))
    return values == 1 if all(is_logical(*branch) for branch in given) else values


def _as_numeric(call: Call, rows: Selection, learned: Learned) -> np.ndarray:
    argument = call.arguments[0]
    values = evaluate(argument, rows, learned)
    if not is_factor(argument, values):
        learned.setdefault(call.name, Positions([]))
        return _numbers(values, argument, call)
    if call.name not in learned:
        levels = numbered_levels(argument, values, rows)
        if call.options.get("count", len(levels)) != len(levels):
            raise FormulaError(
                f"{argument.name} has the levels {listing(map(repr, levels), most=12)} in the rows "
                "used. Give one label for each, or give `levels` too."
            )
        learned[call.name] = Positions(levels)
    positions: Any = learned[call.name]
    codes = level_codes(argument, values, rows, positions.levels)
    return np.where(codes < 0, np.nan, codes + 1.0)


def _label_numbers(call: Call, rows: Selection, learned: Learned) -> np.ndarray:
    """as.character, which stands only within as.numeric."""
    values = _single(evaluate(call.arguments[0], rows, learned), call)
    return spelt_numbers(values if np.ndim(values) else np.full(len(rows), values))


# The functions that take more than numbers, or that do not need every argument in every row.
_SPECIAL: dict[str, Callable[[Call, Selection, Learned], Values]] = {
    "is.na": _is_na,
    "ifelse": _ifelse,
    "as.numeric": _as_numeric,
    "as.character": _label_numbers,
}


def _comparable(call: Call, values: list[Values], rows: Selection) -> list[Values]:
    """Turn the two sides of a comparison with text, or between labels, into numbers."""
    labelled = [isinstance(value, pd.Categorical) for value in values]
    is_equality = call.function in ("Eq", "NotEq")
    if all(labelled) and is_equality:
        return [np.asarray(values[0], dtype=str) == np.asarray(values[1], dtype=str), 1.0]
    for this, other in ((0, 1), (1, 0)):
        constant, side = values[other], call.arguments[this]
        if labelled[this] and is_equality and isinstance(constant, str | float | bool):
            labels = [plain(label) for label in values[this].categories]
            position = find_label(constant, labels)
            if position is None and rows.training and rows.kinds.get(side.name) == "factor":
                hint = suggestion(constant, labels)
                raise FormulaError(f"In {call.name}, {side.name!r} has no such label. {hint}")
            return [np.zeros(len(rows)) if position is None else values[this].codes == position, 1]
        if isinstance(constant, str) and rows.kinds.get(side.name) == "date":
            if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+)?", constant):
                raise FormulaError(f"In {call.name}, write the date like '2024-03-01'.")
            with blaming(call):
                values[other] = (np.datetime64(constant) - _EPOCH) / _DAY
    return values
