"""Labels as the numbers that the kernels take.

Numeric labels stand for themselves, so their column is neither copied nor searched. Others are
coded by position. Either way, a class's key is the number that stands for it.
"""

import warnings
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design.response import Classes
from pmlcore.errors import DataError, FitWarning, ModelError, listing
from pmlcore.io.labels import Label, find_label, plain
from pmlcore.losses.arguments import Argument

# A column of numbers, and the keys of the classes.
Keyed = tuple[np.ndarray, np.ndarray]


def positions(wanted: Iterable[Any], labels: Iterable[Any], owner: str, place: str) -> np.ndarray:
    """Find each of `owner`'s labels among those of `place`, however it is typed."""
    known = [plain(label) for label in labels]
    exact = {label: position for position, label in enumerate(known)}
    if len(exact) < len(known):
        raise DataError(f"A label occurs twice in {place}: {_quoted(known)}.")
    found = []
    for label in map(plain, wanted):
        found.append(exact[label] if label in exact else find_label(label, known))
        if found[-1] is None:
            raise DataError(f"{owner} has {label!r}, which is not among {place}: {_quoted(known)}.")
    return np.array(found, dtype=np.intp)


def keyed(argument: Argument, labels: pd.Index, place: str) -> Keyed:
    """Match a column with a list of labels, which must hold all of its own."""
    if argument.single().is_numeric and not argument.strict and labels.is_unique:
        return argument.numbers(), np.array([_key(plain(label)) for label in labels])
    codes, present = argument.columns()[0].factorize()
    column = positions(present, labels, argument.name, place)[codes]
    return column[:, None], np.arange(len(labels), dtype=float)


def binary(y: Argument, event: Any) -> Keyed:
    """Return y, and the keys of the other class and of the event."""
    if y.single().is_numeric and not y.strict:
        values = y.numbers()
        ends = sorted({plain(values.min()), plain(values.max())})
        keys = np.array([_key(label) for label in ends])
        if np.isfinite(keys).all():
            if len(ends) == 1:
                return values, _lone_keys(ends[0], keys[0], event)
            if (last := 1 if event is None else find_label(event, ends)) is not None:
                return values, keys[[1 - last, last]]

    [column] = y.columns()
    declared = isinstance(column.dtype, pd.CategoricalDtype) and len(column.cat.categories) == 2
    if declared:
        codes, present = column.cat.codes.to_numpy(), column.cat.categories
        levels = pd.Series(pd.Categorical(present, dtype=column.dtype))
    else:
        codes, present = column.factorize()
        levels = pd.Series(present)
    if len(present) > 2:
        raise DataError(
            f"One column of probabilities or scores is for two classes, but y has "
            f"{_quoted(present)}. For 'log' or 'brier', pass a DataFrame with a column for each."
        )
    if len(present) == 1:
        return codes[:, None], _lone_keys(plain(present[0]), 0, event)
    return codes[:, None], Classes.learn(levels, event).codes(levels).argsort().astype(float)


def other_and_event(classes: pd.Index, event: Any, loss: str) -> np.ndarray:
    """Find the other class and the event among two classes."""
    if len(classes) != 2:
        raise ModelError(
            f"The {loss} loss gives a decision for two classes only, not for {_quoted(classes)}. "
            "Use 'zero_one' or a table of costs, or the probabilities themselves."
        )
    levels = pd.Series(classes)
    return Classes.learn(levels, event).codes(levels).argsort()


def coded_alike(y: pd.Series, prediction: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Code two columns of labels so that equal labels get equal codes."""
    (truth, classes), (guess, guessed) = y.factorize(), prediction.factorize()
    known, wanted = [plain(x) for x in classes], [plain(x) for x in guessed]
    exact = {label: code for code, label in enumerate(known)}
    found = [exact.get(label) for label in wanted]
    strangers = [label for label in wanted if label not in exact]
    if (odd := _fractions(strangers)) and not _fractions(known):
        raise DataError(
            f"This loss needs predicted labels, but prediction has {_quoted(odd)}. "
            "For probabilities, use 'log' or 'brier'."
        )
    # One label in common shows that both are spelled alike, and then "AA" is not "aa".
    if len(strangers) == len(wanted):
        found = [find_label(label, known) for label in wanted]
        if set(found) == {None} and _are_text(known) != _are_text(wanted):
            raise DataError(
                f"y ({_quoted(known)}) and prediction ({_quoted(wanted)}) have no label in "
                "common, and only one of them is text. Use y's labels in both."
            )
    return truth, np.array([-1 if code is None else code for code in found])[guess]


def _lone_keys(label: Label, key: float, event: Any) -> np.ndarray:
    """Return the keys for a sample with one label, which cannot show by itself what it is."""
    if event is not None:
        happened = find_label(event, [label]) is not None
    elif (answer := find_label(label, [-1, False, True])) is not None:
        happened = answer == 2
    else:
        raise DataError(
            f"y has only the label {label!r}, so it does not show which class the prediction is "
            "for. Name that class with event=."
        )
    if event is None and str(label) in ("1", "1.0"):
        warnings.warn(
            "y is 1 in every row, which is taken as the event. Pass event=1 to confirm that, or "
            "event=2 if the labels are 1 and 2.",
            FitWarning,
            stacklevel=7,
        )
    return np.array([np.nan, key] if happened else [key, np.nan])


def _key(label: Label) -> float:
    """A label as a double, or NaN, which matches nothing, if no double is its alone."""
    return float(label) if isinstance(label, Real) and abs(label) < 2**53 else np.nan


def _fractions(labels: list[Label]) -> list[float]:
    return [label for label in labels if isinstance(label, float) and not label.is_integer()]


def _are_text(labels: list[Label]) -> bool:
    return all(isinstance(label, str) for label in labels)


def _quoted(labels: Iterable[Any]) -> str:
    return listing((repr(plain(label)) for label in labels), most=8)
