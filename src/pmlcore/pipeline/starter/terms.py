"""The terms that a first model may have: each one's text, and its columns in the sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pmlcore.formula.transforms.smooths import PenalizedSpline
from pmlcore.pipeline.starter.columns import FEW_ROWS, NARROW, Column, is_whole, spelt

COARSE, FINE, SURFACE, BY_LEVEL = 8, 20, 25, 6  # the sizes of bases
PERIODS = (1, 7, 365.25)  # days
MOST_LEVELS = 100  # A wider factor is judged by so many of its commonest levels.
MOST_CELLS, MOST_CURVES = 150, 4
FAR = 6.0  # sds
TAME = 0.9  # the share of a product's variance that must be left if it is cut off at `FAR`


@dataclass(frozen=True, eq=False)
class Term:
    """A candidate for the formula.

    Attributes:
        columns: those of the table that it reads.
        matrix: makes its columns in the sample, less those of the terms that it `replaces`.
        width: how many columns it adds to the real fit.
        scales: how many sds of its own it has. With none, it falls under the ridge.
        price: the log Bayes factor that it must earn, besides that for being one of many.
        replaces: a simpler term that it contains.
        is_rule: whether it tests its columns against cuts that were sought.
    """

    text: str
    columns: tuple[Column, ...]
    matrix: Callable[[], np.ndarray]
    width: int = 1
    scales: int = 0
    price: float = 0.0
    replaces: "Term | None" = None
    is_rule: bool = False


def main_effect(column: Column) -> Term:
    """A line, a factor or a group term, with the indicator of any gaps."""
    matrix, width = partial(_main_columns, column), max(column.levels - 1, 1)
    if column.is_grouping:
        return Term(f"(1 | {spelt(column.name)})", (column,), matrix, column.levels, 1, 0.5)
    return Term(column.text, (column,), matrix, width)


def curves(line: Term) -> Iterator[Term]:
    """The ways in which a number's effect may leave its line. A date's trend stays straight."""
    (column,), x = line.columns, line.columns[0].filled
    if column.levels or column.stays_plain:
        return
    if column.is_date:
        for period in PERIODS:
            if np.ptp(x) > 2 * period and len(np.unique(np.round(x / period % 1, 3))) > 4:
                text = f"s({column.text}, period={period}, k={COARSE})"
                yield Term(text, (column,), partial(_bends, COARSE, x, period=period), COARSE, 1, 3)
        return
    values, counts = np.unique(x, return_counts=True)
    if values[0] == 0 and len(values) > COARSE and 0.05 < counts[0] / len(x) < 0.95:
        flag = partial(standardized, (x > 0)[:, None])
        yield Term(f"I({spelt(column.name)} > 0)", (column,), flag, price=2)
    if not column.gaps and is_whole(column.values) and NARROW < len(values) < len(x) / FEW_ROWS:
        # The numbers may be codes, whose order says little.
        codes = np.argsort(np.argsort(-counts, kind="stable"))[np.searchsorted(values, x)]
        text = f"(1 | {spelt(column.name)})"
        yield Term(text, (column,), partial(_indicators, codes), len(values), 1, 8)
    for size, least, price in ((COARSE, 3, 0.3), (FINE, COARSE + 1, 4)):
        if _can_bend(column, least):
            text, width = f"s({column.text}, k={size})", min(size, len(values))
            line = Term(text, (column,), partial(_bends, size, x), width, 1, price, line)
            yield line


def interactions(a: Column, b: Column) -> Iterator[Term]:
    """The ways in which the effect of one column may depend on the other."""
    a, b = sorted((a, b), key=lambda column: column.levels)
    pair, x, z = (a, b), a.filled, b.filled
    if a.levels:
        cells = np.unique(x * b.levels + z, return_inverse=True)[1]
        # `missing` does not fill a column that is both a factor and a grouping.
        can_group = all(column.is_grouping or not column.gaps for column in pair)
        if b.levels == 2:
            yield Term(f"{a.text}:{b.text}", pair, partial(_product, x, z))
        elif can_group and (count := cells.max() + 1) <= min(MOST_CELLS, len(x) / FEW_ROWS):
            text = f"(1 | {spelt(a.name)}:{spelt(b.name)})"
            yield Term(text, pair, partial(_indicators, cells, count), count, 1)
    elif not b.levels:
        if _product(x, z).var() < TAME:  # A few rows would set its slope, and new ones run off.
            return
        product = Term(f"center({a.text}):center({b.text})", pair, partial(_product, x, z))
        yield product
        if _can_bend(a, 4) and _can_bend(b, 4):
            text = f"s({a.text}, {b.text}, k={SURFACE})"
            yield Term(text, pair, partial(_bends, SURFACE, x, z), SURFACE, 2, 1, product)
    elif b.is_grouping:
        text = f"(0 + scale({a.text}) | {spelt(b.name)})"
        if b.levels <= MOST_LEVELS:
            yield Term(text, pair, partial(_slopes, x, z), b.levels, 1)
    else:
        slopes = Term(f"center({a.text}):{b.text}", pair, partial(_slopes, x, z), b.levels)
        yield slopes
        if b.levels <= MOST_CURVES and _can_bend(a, 4):
            by = f"C({b.text})" if b.values.dtype.kind in "iuf" and b.levels == 2 else b.text
            text, matrix = f"s({a.text}, by={by}, k={BY_LEVEL})", partial(_bends_by, x, z)
            yield Term(text, pair, matrix, BY_LEVEL * b.levels, b.levels, 1, slopes)


def _can_bend(column: Column, values: int) -> bool:
    """Whether it has so many values, and keeps three in any fold."""
    counts = np.sort(np.unique(column.filled, return_counts=True)[1])
    return len(counts) >= values and counts[:-2].sum() >= 2 * FEW_ROWS


def _main_columns(column: Column) -> np.ndarray:
    gaps = np.isnan(column.numbers)[:, None]
    if column.is_grouping:
        return _indicators(np.nan_to_num(column.numbers + 1), MOST_LEVELS)
    own = _indicators(column.filled)[:, 1:] if column.levels else column.filled[:, None]
    return standardized(np.hstack([own, gaps]) if gaps.any() else own)


def standardized(X: np.ndarray) -> np.ndarray:
    sds = X.std(axis=0)
    return ((X - X.mean(axis=0)) / np.where(sds > 0, sds, 1)).clip(-FAR, FAR)


def _indicators(codes: np.ndarray, most: int = MOST_LEVELS) -> np.ndarray:
    return (codes[:, None] == np.arange(min(codes.max() + 1, most))).astype(float)


def _product(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return standardized(((x - x.mean()) * (z - z.mean()))[:, None])


def _slopes(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return standardized(x[:, None]) * _indicators(codes)


def _bends(size: int, *inputs: np.ndarray, period: float | None = None) -> np.ndarray:
    """A smooth's penalized columns, so scaled that their coefficients share one variance."""
    x = np.column_stack(inputs)
    basis = PenalizedSpline.learn(x, size, period)
    return basis(x)[:, basis.unpenalized :] / np.sqrt(basis.roughness.sum(axis=0))


def _bends_by(x: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return (_indicators(codes)[:, :, None] * _bends(BY_LEVEL, x)[:, None]).reshape(len(x), -1)
