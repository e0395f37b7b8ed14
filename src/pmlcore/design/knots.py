"""A spline's knots at the exact quantiles of a partitioned table, in four scans and fixed memory.

The bits of a float sort as the float does, once the sign is dealt with. Each scan counts the values
of the next 16 bits among the rows that share the earlier ones with the order statistic sought.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pmlcore.design.evaluation import Learned, known_operand, learn_transform
from pmlcore.design.selection import Selection
from pmlcore.errors import FormulaError
from pmlcore.formula.expressions import Call
from pmlcore.formula.parsing import Formula
from pmlcore.formula.transforms.splines import are_piled

Scan = Callable[[Callable[[Selection], Any]], Any]
"""Adds up a function of the used rows of each partition."""

BITS = 16
_SIGN = np.uint64(1 << 63)


def splines_at_quantiles(formula: Formula, witnesses: Selection, scan: Scan) -> Learned:
    """What bs and ns would learn from all the rows, given `df`. The witnesses hold the bounds."""
    learned: dict[str, Any] = {}
    for call in formula.parts:
        if isinstance(call, Call) and call.function in ("bs", "ns") and call.options.get("df"):
            learn_transform(call, witnesses, learned)
            lower, *inner, upper = (spline := learned[call.name]).knots
            if not inner:
                continue
            shares = np.linspace(0, 1, len(inner) + 2)[1:-1]
            inner = _quantiles(scan, partial(_within, call, lower, upper), shares)
            if are_piled(inner, lower, upper, getattr(spline, "degree", 3)):
                raise FormulaError(
                    f"{call.name} cannot be used on a partitioned table, because so many values "
                    "are tied that its knots would meet. Give knots=c(...) instead."
                )
            learned[call.name] = replace(spline, knots=[lower, *inner, upper])
    return learned


def _within(call: Call, lower: float, upper: float, rows: Selection) -> np.ndarray:
    x = known_operand(call, rows, {})
    return x[(lower <= x) & (x <= upper)]


def _quantiles(
    scan: Scan, values: Callable[[Selection], np.ndarray], shares: np.ndarray
) -> list[float]:
    """Exact quantiles, interpolated between the order statistics as NumPy does."""
    counts = scan(partial(_count, values, 64 - BITS, [0]))
    places = shares * (counts[0].sum() - 1)
    ranks = np.concatenate([np.floor(places), np.ceil(places)]).astype(int).tolist()
    prefixes = [0] * len(ranks)
    for shift in range(64 - BITS, -1, -BITS):
        for i, prefix in enumerate(prefixes):
            digit = int(np.searchsorted(counts[prefix].cumsum(), ranks[i], side="right"))
            ranks[i] -= int(counts[prefix][:digit].sum())
            prefixes[i] = prefix << BITS | digit
        if shift:
            counts = scan(partial(_count, values, shift - BITS, sorted(set(prefixes))))
    keys = np.array(prefixes, dtype=np.uint64)
    below, above = np.split(np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64), 2)
    return (below + places % 1 * (above - below)).tolist()


def _count(
    values: Callable[[Selection], np.ndarray], shift: int, prefixes: list[int], rows: Selection
) -> dict[int, np.ndarray]:
    """For each prefix, how often each digit follows it. `shift` bits come after the digit."""
    bits = values(rows).view(np.uint64)
    keys = np.where(bits & _SIGN, ~bits, bits | _SIGN) >> shift
    heads, digits = keys >> BITS, (keys % 2**BITS).astype(np.intp)
    return {head: np.bincount(digits[heads == head], minlength=2**BITS) for head in prefixes}
