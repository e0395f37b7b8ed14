"""Factors: learning their levels, and numbering rows by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.selection import Selection
from pmlcore.errors import FormulaError, listing, suggestion
from pmlcore.formula.contrasts import CONTRASTS, Contrasts
from pmlcore.formula.expressions import Call, Column, Expression
from pmlcore.formula.limits import MAX_IDENTIFIED_ROWS, MAX_STRATA, MAX_TERM_COLUMNS
from pmlcore.io.columns import kind_of
from pmlcore.io.files import name_rows, row_error
from pmlcore.io.labels import Label, find_label, plain
from pmlcore.io.spellings import is_answer, is_yes

FEW_LEVELS = 100  # It is quicker to go through so many than to find those that occur.

Values = Any
"""A float or bool array with a row for each row, a pd.Categorical, or a constant."""


def is_declared_factor(variable: Expression) -> bool:
    """Whether a variable is written as C(...), factor(...) or relevel(...)."""
    return isinstance(variable, Call) and variable.function == "C"


def is_factor(variable: Expression, values: Values) -> bool:
    """Whether a variable has levels of its own, which a logical one has not."""
    return is_declared_factor(variable) or (
        isinstance(values, pd.Categorical) and values.categories.inferred_type != "boolean"
    )


def is_logical(variable: Expression, values: Values) -> bool:
    """Whether a variable is True or False: a factor with these two levels, whichever occur."""
    labelled = isinstance(values, pd.Categorical)
    return not is_factor(variable, values) and (labelled or np.asarray(values).dtype == bool)


def as_numbers(values: Values, expression: Expression, use: str) -> np.ndarray:
    """Values as float64, with yes as 1 and no as 0. `use` names what needs them."""
    if isinstance(values, pd.Categorical):
        if kind_of(pd.Series(values[:0])) == "yes/no":
            return np.array([*map(is_yes, values.categories), np.nan], dtype=float)[values.codes]
        raise FormulaError(
            f"{use} needs numbers, but {expression.name!r} holds labels "
            f"({listing(map(repr, values.categories), most=3)})."
        )
    if isinstance(values, str):
        raise FormulaError(f"{use} needs numbers, not the text {values!r}.")
    return np.asarray(values, dtype=np.float64)


def learn_levels(variable: Expression, values: Values, rows: Selection) -> tuple[Label, ...]:
    """The levels that occur: in the order of `levels=` or of the categories, or else sorted."""
    uniques = pd.factorize(values, sort=True)[1]
    if isinstance(variable, Call) and variable.function == "cut":
        # A number can move through an interval that happens to be empty.
        uniques = values.categories[values.codes.min() : values.codes.max() + 1]
    count, most = len(uniques), most_levels(variable.name)
    if count > most or count == len(rows) > MAX_IDENTIFIED_ROWS:
        source = _source(variable).name
        why = "one for every row" if count == len(rows) else f"the limit is {most:,}"
        raise FormulaError(
            f"The factor {variable.name!r} has {count:,} levels ({why}). If it is an ID, leave it "
            f"out, as in `. - {source}`, or make it a group effect: (1 | {source})."
        )
    return tuple(_in_order(variable, _labels(variable, uniques, rows)))


def most_levels(name: str) -> int:
    """Strata have no columns, so they may be as many as the matched sets of a large study."""
    return MAX_STRATA if name.startswith("strata(") else MAX_TERM_COLUMNS


def numbered_levels(variable: Expression, values: Values, rows: Selection) -> list[Label]:
    """The levels that as.numeric counts. As in R, a declared one counts though no row has it."""
    if is_declared_factor(variable) and not _option(variable, "labels"):
        return list(learn_levels(variable, values, rows))
    levels = [plain(label) for label in values.categories]
    spelt = spelt_numbers(np.array(levels, dtype=object))
    is_text = isinstance(variable, Column) and all(isinstance(level, str) for level in levels)
    if is_text and not np.isnan(spelt).any() and (spelt != np.arange(len(levels)) + 1).any():
        raise FormulaError(
            f"The labels of {variable.name!r} spell numbers ({listing(levels, most=3)}). For those "
            f"write as.numeric(as.character({variable.name})), and for the levels' positions "
            f"as.numeric(factor({variable.name}))."
        )
    return levels


def spelt_numbers(values: Values) -> np.ndarray:
    """The number that each label spells, or NaN."""
    codes, uniques = pd.factorize(values)
    numbers = pd.to_numeric(pd.Series(list(map(str, uniques)), dtype=object), errors="coerce")
    return np.append(numbers.to_numpy(dtype=float), np.nan)[codes]


def renamed(factor: Call, values: Values, rows: Selection) -> pd.Categorical:
    """The values of factor(x, levels, labels). Levels that share a label become one."""
    levels, (codes, uniques) = factor.options["levels"], pd.factorize(values)
    found = _labels(factor.arguments[0], uniques, rows)
    places = _places(found, levels)
    merged, labels = pd.factorize(pd.Index(factor.options["labels"]))
    recoded = np.array([*(-1 if k is None else merged[k] for k in places), -1])[codes]
    if (unlisted := (recoded < 0) & (codes >= 0) & rows.needed).any():
        absent = (repr(found[k]) for k in pd.unique(codes[unlisted]))
        message = (
            f"{factor.name} does not list the levels {listing(absent)}, which "
            f"{name_rows(rows, unlisted)} have. List them, or remove those rows."
        )
        raise row_error(message, rows, unlisted, _unseen(factor, found, codes[unlisted]))
    return pd.Categorical.from_codes(recoded, labels)


def chosen_labels(chosen: np.ndarray, yes: Values, no: Values) -> pd.Categorical:
    """The values of an ifelse between labels, as text in sorted order."""
    sides = [x if isinstance(x, pd.Categorical) else pd.Categorical([x]) for x in (yes, no)]
    texts = [side.categories.map(str) for side in sides]
    levels = pd.Index(sorted({*texts[0], *texts[1]}))
    first, second = (
        np.append(levels.get_indexer(text), -1)[side.codes]
        for text, side in zip(texts, sides, strict=True)
    )
    return pd.Categorical.from_codes(np.where(chosen, first, second), levels)


def contrasts_of(variable: Expression) -> Contrasts:
    return CONTRASTS[_option(variable, "contrasts") or "treatment"]


def reference_level(variable: Expression, levels: Sequence[Label]) -> int:
    """The position of the level that the others are compared with."""
    wanted = _option(variable, "ref")
    return 0 if wanted is None else _position(wanted, levels, variable)


def level_codes(
    variable: Expression, values: Values, rows: Selection, levels: Sequence[Label]
) -> np.ndarray:
    """Each row's position in `levels`, or -1 where its value is missing."""
    if isinstance(values, pd.Categorical) and len(values.categories) <= FEW_LEVELS:
        codes, uniques = values.codes, values.categories.tolist()
    else:
        codes, uniques = pd.factorize(values)
    labels = _labels(variable, uniques, rows)
    known = {level: i for i, level in enumerate(levels)}
    places = [*(known.get(label, -1) for label in labels), -1]
    positions = np.array(places, dtype=np.min_scalar_type(-len(levels) - 256))[codes]
    if -1 in places[:-1] and (new := (positions < 0) & (codes >= 0) & rows.needed).any():
        unseen = [labels[k] for k in pd.unique(codes[new])]
        message = (
            f"{_source(variable).name!r} has a level that the fit has not seen: "
            f"{listing(map(repr, unseen))}, in {name_rows(rows, new)}. "
            + suggestion(unseen[0], levels)
        )
        raise row_error(message, rows, new, _unseen(variable, labels, codes[new]))
    return positions


def only_answers(column: pd.Series) -> pd.Series:
    """New rows of a yes/no column, which would be no number with any third label."""
    answers = [*filter(is_answer, column.cat.categories)]
    level_codes(Column(str(column.name)), column.array, Selection.of(column.to_frame()), answers)
    return column.cat.set_categories(answers)


def _unseen(variable: Expression, labels: Sequence[Label], codes: np.ndarray) -> list[str]:
    return [f"The fit has not seen {_source(variable).name} = {labels[k]}" for k in codes]


def _option(variable: Expression, name: str) -> Any:
    if isinstance(variable, Call) and variable.function == "C":
        return variable.options[name]
    return None


def _in_order(variable: Expression, levels: list[Label]) -> list[Label]:
    """Apply the `levels=` or the relevel of each call, from the innermost out."""
    if not (isinstance(variable, Call) and variable.function == "C") or variable.options["labels"]:
        return levels
    levels = _in_order(variable.arguments[0], levels)
    if (order := variable.options["levels"]) is not None:
        listed = dict.fromkeys(i for i in _places(order, levels) if i is not None)
        if absent := [repr(level) for i, level in enumerate(levels) if i not in listed]:
            raise FormulaError(f"{variable.name} does not list the levels {listing(absent)}.")
        levels = [levels[i] for i in listed]
    if (first := variable.options["first"]) is None:
        return levels
    if isinstance(first, str | bool):
        k = _position(first, levels, variable)
    elif (k := first - 1) not in range(len(levels)):
        raise FormulaError(
            f"In {variable.name}, a number is a level's position, from 1 to {len(levels)}. "
            f"For the label, write ref='{first}'."
        )
    return [levels[int(k)], *levels[: int(k)], *levels[int(k) + 1 :]]


def _places(wanted: Sequence[Label], levels: Sequence[Label]) -> list[int | None]:
    exact = {level: i for i, level in enumerate(levels)}
    return [exact[label] if label in exact else find_label(label, levels) for label in wanted]


def _position(wanted: Label, levels: Sequence[Label], variable: Expression) -> int:
    if (position := find_label(wanted, levels)) is None:
        raise FormulaError(
            f"The reference of {variable.name} is not in the rows used. "
            + suggestion(wanted, levels)
        )
    return position


def _source(variable: Expression) -> Expression:
    while isinstance(variable, Call) and variable.function in ("C", "I"):
        variable = variable.arguments[0]
    return variable


def _labels(variable: Expression, uniques: Values, rows: Selection) -> list[Label]:
    """Undo what evaluation made of whole numbers and dates, so that levels read as they should."""
    source = _source(variable)
    if isinstance(uniques, np.ndarray) and uniques.dtype.kind == "f":
        kind = rows.columns[source.name].dtype.kind if isinstance(source, Column) else None
        if kind == "M":
            uniques = pd.to_datetime(np.rint(uniques * 86_400_000), unit="ms")
        elif kind != "f" and np.all(uniques % 1 == 0):
            return [int(number) for number in uniques]
    return [plain(label) for label in uniques]
