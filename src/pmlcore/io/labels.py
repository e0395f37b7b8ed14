"""Levels and classes as plain values, and finding the one that a user or a new row means."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.io.cells import MARKERS
from pmlcore.io.spellings import are_yes_no, is_answer, is_yes, label_key

Label = str | bool | int | float
_NUMPY_LABEL = np.number | np.bool_ | np.str_


def plain(label: object) -> Label:
    """A label as a value that JSON keeps."""
    if isinstance(label, _NUMPY_LABEL):
        label = label.item()
    return label if isinstance(label, Label) else str(label)


def in_words(label: object) -> str:
    """A label as its table spells it: 1, though a gap in the column has made it 1.0."""
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def present_labels(values: Any) -> list[Label]:
    """The labels that occur in an array, in category order or else sorted."""
    distinct = pd.Series(values, copy=False).unique()
    return [plain(label) for label in pd.factorize(pd.Series(distinct, copy=False), sort=True)[1]]


def find_label(wanted: object, labels: Sequence[Label]) -> int | None:
    """The position of the label meant, by the strictest reading that singles one out."""
    readings: list[Callable[[Label], object]] = [repr, str, _folded, _meaning]
    for read in readings:
        target = read(plain(wanted))
        matches = [i for i, label in enumerate(labels) if read(label) == target]
        if len(matches) == 1:
            return matches[0]
    return None


def _folded(label: Label) -> str:
    return str(label).strip().casefold()


def _meaning(label: Label) -> object:
    """The number that a label spells, with yes as 1 and no as 0."""
    try:
        return float(label)
    except (ValueError, OverflowError):
        return is_yes(label) if are_yes_no([label, "yes", "no"]) else _folded(label)


def match_levels(column: pd.Series, levels: Sequence[object]) -> pd.Series:
    """Respell new data's labels as the `levels` of a fit: north as North, 7.0 as "7", Y as yes.

    The result is categorical: `levels` in order, then any labels that match none of them.
    """
    factor = column.astype("category").array
    known = {level: code for code, level in enumerate(levels)}
    codes = [known.get(label) for label in factor.categories]
    unseen: list[object] = []
    if None in codes:
        nearest = _nearest(levels)
        for position, label in enumerate(factor.categories):
            if codes[position] is None and (code := nearest(label)) is None:
                code = len(levels) + len(unseen)
                unseen.append(label)
            codes[position] = code if codes[position] is None else codes[position]
    recoded = np.array([*codes, -1], np.min_scalar_type(-1 - len(levels) - len(unseen)))[
        factor.codes
    ]
    matched = pd.Categorical.from_codes(recoded, pd.Index([*levels, *unseen]))
    return pd.Series(matched, index=column.index, name=column.name)


def _nearest(levels: Sequence[object]) -> Callable[[object], int | None]:
    """Make the look-up from a label to the position of its level; -1 means missing."""
    spelt = {str(level): code for code, level in enumerate(levels)}
    loose = {label_key(level): code for code, level in enumerate(levels)}
    if len(loose) < len(levels):
        loose = {}  # Case matters in a factor with AA and Aa, so aa is a level of its own.
    answers = {is_yes(level): code for code, level in enumerate(levels) if are_yes_no(levels[:3])}
    values = pd.to_numeric(pd.Series(list(spelt), dtype=object), errors="coerce")
    valued = dict(zip(values, spelt.values(), strict=True)) if values.dropna().is_unique else {}
    textual = all(isinstance(level, str) for level in levels)

    def nearest(label: object) -> int | None:
        if (code := spelt.get(str(label), loose.get(label_key(label)))) is not None:
            return code
        if str(label).casefold() in MARKERS:
            return -1
        value = pd.to_numeric(str(label), errors="coerce")
        if answers and (is_answer(label) or value in (0, 1)):
            return answers.get(is_yes(label) or value == 1)
        # As text, 7 and 007 are different codes. A stored number has lost its zeros.
        return None if pd.isna(value) or (textual and isinstance(label, str)) else valued.get(value)

    return nearest
