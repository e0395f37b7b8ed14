"""What one scan learns of a partitioned table: a few telling rows, and the transforms' moments."""

import hashlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import eigh_tridiagonal

from pmlcore.design.evaluation import blaming, evaluate, known_operand
from pmlcore.design.factors import is_declared_factor
from pmlcore.design.selection import Selection
from pmlcore.errors import FormulaError
from pmlcore.formula.expressions import Call, Constant, Expression, walk
from pmlcore.formula.limits import MAX_DEGREE, MAX_TERM_COLUMNS
from pmlcore.formula.parsing import Formula
from pmlcore.formula.transforms import SMOOTHS, TRANSFORMS, Center, Polynomial, Scale, Transform
from pmlcore.formula.transforms.moments import recurrence

SAMPLE_CELLS, LEAST_SAMPLE = 1_000_000, 5000
# The rows that one factor may add to the sample, and that one of its levels may.
FACTOR_ROWS, LEVEL_ROWS = 10_000, 500
# A response with more values than this has no classes.
MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Complete rows from which a formula learns the levels, kinds and bounds of the whole table.

    They hold every level and every extreme, and the rows with the least random `keys`, overall and
    within each level. Choosing from two such sets gives the set for all of their rows.
    """

    formula: Formula
    table: pd.DataFrame
    keys: np.ndarray
    weights: np.ndarray  # how many rows each stands for (Horvitz and Thompson 1952)

    @classmethod
    def among(cls, formula: Formula, table: pd.DataFrame, rows: Selection, keys: Any) -> Self:
        order, needed = np.argsort(keys), np.zeros(len(rows), dtype=bool)
        size = max(LEAST_SAMPLE, SAMPLE_CELLS // table.shape[1])
        chances = np.full(len(rows), keys[order[size - 1]] if len(rows) >= size else 1.0)
        for expression in _watched(formula):
            values = evaluate(expression, rows.needing(expression not in formula.guarded), {})
            if np.ndim(values) == 0:
                continue
            if not isinstance(values, pd.Categorical):
                if not (known := np.isfinite(values)).all():
                    values = np.where(known, values, values[known.argmax()] if known.any() else 0)
                low, high = values.argmin(), values.argmax()
                for part in values[:16], values:  # A third value is most often among the first.
                    if (between := (part != values[low]) & (part != values[high])).any():
                        break
                needed[[low, high, known.argmax(), third := between.argmax()]] = True
                if between[third] and not _may_be_labels(formula, expression, values):
                    continue
            codes = pd.factorize(values, use_na_sentinel=False)[0]
            chances = np.maximum(chances, _thresholds(codes[order], keys[order])[codes])
        kept = np.flatnonzero((sampled := keys <= chances) | needed)
        weights = np.where(sampled, 1 / chances, 1)[kept]
        return cls(formula, table.take(rows.take(kept).positions), keys[kept], weights)

    def __add__(self, other: Self) -> Self:
        table, keys = pd.concat([self.table, other.table]), np.append(self.keys, other.keys)
        return self.among(self.formula, table, Selection.of(table), keys)


def _watched(formula: Formula) -> list[Expression]:
    """The parts of the formula that can be evaluated before any transform has learned."""
    parts = (p for p in formula.parts if p != formula.survival)
    return [p for p in parts if not isinstance(p, Constant) and not _transforms(p)]


def _may_be_labels(formula: Formula, expression: Expression, values: np.ndarray) -> bool:
    if is_declared_factor(expression):
        return True
    return expression == formula.response and all(
        len(pd.unique(part)) <= MOST_CLASSES for part in (values[:1000], values)
    )


def _thresholds(codes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Each level's largest key to keep, of sorted `keys`. An ID keeps enough to be refused."""
    counts = np.bincount(codes)
    each = int(np.clip(FACTOR_ROWS // len(counts), 2, LEVEL_ROWS))
    by_level = np.argsort(codes.astype(np.min_scalar_type(len(counts))), kind="stable")
    last = by_level[counts.cumsum() - counts + np.minimum(counts, each) - 1]
    thresholds = np.where(counts < each, 1, keys[last])
    thresholds[MAX_TERM_COLUMNS + 1 :] = 0
    return thresholds


@dataclass(frozen=True, eq=False)
class Quadrature:
    """At most `size` nodes with a column's first 2 size - 1 moments (Golub and Welsch 1969)."""

    nodes: np.ndarray
    weights: np.ndarray
    size: int

    @classmethod
    def of(cls, x: np.ndarray, weights: np.ndarray, size: int) -> Self:
        if len(np.unique(x[:1000])) <= size and len(nodes := np.unique(x)) <= size:
            return cls(nodes, np.bincount(np.searchsorted(nodes, x), weights), size)
        centers, norms = recurrence(x - (mean := np.average(x, weights=weights)), weights, size)
        nodes, vectors = eigh_tridiagonal(centers, norms[1:-1])
        return cls(mean + nodes, weights.sum() * vectors[0] ** 2, size)

    def __add__(self, other: Self) -> Self:
        nodes, weights = np.append(self.nodes, other.nodes), np.append(self.weights, other.weights)
        return self.of(nodes, weights, self.size)

    def teach(self, call: Call) -> Transform:
        """What center, scale or poly would learn from the column itself."""
        x, weights, options = self.nodes, self.weights, dict(call.options)
        mean = float(np.average(x, weights=weights))
        with blaming(call):
            learned = TRANSFORMS[call.function].learn(x, **options)
            if isinstance(learned, Polynomial) and learned.norms:
                return Polynomial(learned.degree, *recurrence(x, weights, learned.degree))
            if isinstance(learned, Scale) and len(x) > 1:
                center = mean if options.get("center", True) is True else learned.mean
                spare = weights.sum() - options.get("ddof", 1)
                sd = float(np.sqrt(np.sum(weights * (x - center) ** 2) / spare))
                return Scale(center, sd if options.get("scale", True) is True else learned.sd)
            return Center(mean) if isinstance(learned, Center) else learned


def quadratures(formula: Formula, rows: Selection) -> dict[Call, Quadrature]:
    """A quadrature for each transform that learns from moments. Splines learn only their bounds."""
    found = {}
    for call in formula.parts:
        if isinstance(call, Call) and call.function in ("center", "scale", "poly"):
            x = known_operand(call, rows.needing(call not in formula.guarded), {})
            degree = call.options.get("degree")
            size = 1 + (degree if type(degree) is int and 0 < degree <= MAX_DEGREE else 1)
            if len(x):
                found[call] = Quadrature.of(x, np.ones(len(x)), size)
    return found


@dataclass(frozen=True)
class Digest:
    """SHA-256 of a partition, or of two digests in order."""

    text: str

    def __add__(self, other: Self) -> Self:
        return type(self)(hashlib.sha256((self.text + other.text).encode()).hexdigest())


def require_one_scan(formula: Formula) -> None:
    """Refuse the terms that could not learn what they need in the first pass."""
    if formula.bars:
        raise FormulaError(
            f"Group terms such as (1 | {formula.bars[0].name}) cannot be fitted to a partitioned "
            f"table. If the groups are few, use a factor: C({formula.bars[0].columns[0]})."
        )
    for call in (part for part in formula.parts if isinstance(part, Call)):
        # The first pass itself must find the levels, and the rows that are used.
        early = _learns(call) or call.function in ("C", "cut", "ifelse")
        sides = call.arguments if call.function in ("And", "Or") and formula.guarded else ()
        if inner := _transforms(
            *call.arguments[: len(call.arguments) if call.function in SMOOTHS else early], *sides
        ):
            problem = (
                f"it would have to wait for {inner[0].name}. Add that to the table as a column"
            )
        elif call.function == "cr" and call.options.get("df") is not None:
            problem = "df needs all the distinct values. Give knots=c(...), or use ns"
        elif call.function == "cr" and call.options.get("constraints"):
            problem = "its constraint needs all rows. Leave out `constraints`"
        else:
            continue
        raise FormulaError(f"{call.name} cannot be used on a partitioned table, because {problem}.")


def _transforms(*expressions: Expression) -> list[Call]:
    return [p for e in expressions for p in walk(e) if isinstance(p, Call) and _learns(p)]


def _learns(call: Call) -> bool:
    """Whether a call's value in one row depends on the other rows."""
    if call.function == "as.numeric":
        return is_declared_factor(call.arguments[0])
    return call.function in TRANSFORMS and not isinstance(call.options.get("breaks"), list)
