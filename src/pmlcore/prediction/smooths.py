"""Each smooth term's own part of the linear predictor, on a grid, with its band and a rug."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, floor

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.design.smooths import Curve, curve_labels, curves_of
from pmlcore.formula.expressions import Expression
from pmlcore.formula.smooths import Smooth
from pmlcore.formula.transforms import SmoothBasis
from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.posterior.training import observations
from pmlcore.prediction.averages import outcomes
from pmlcore.prediction.days import as_dates
from pmlcore.prediction.draws import thinned
from pmlcore.prediction.outlying import describe_draws
from pmlcore.prediction.quantities import Of, Quantity
from pmlcore.report.digits import round_number

# For a curve and for a surface: about how many bins a rug has along each input, and the draws used.
BINS, DRAWS = (70, 22), (4000, 1000)
POINTS_PER_EDF, LEAST_POINTS, MOST_POINTS = 8, 120, 800
ENDS = tails(0.95)


@dataclass(frozen=True, eq=False)
class PartialEffect:
    """One curve or surface. It averages zero over its rows, unless it is a slope that varies.

    Attributes:
        level: of `by`, if that is a factor.
        tables: for each linear predictor's class, or else for None, the `estimate`, `sd`, `lower`
            and `upper`, indexed by a grid of the inputs.
        edges: of the rug's bins along each input. They are round numbers, and never a row's value.
        counts: the rows in each bin, or None if the fit has no rows.
        cycle: the period, if the rows span several and are shown folded into the first.
        overlaps: whether other terms hold some of its straight part, which is then missing here.
    """

    smooth: Smooth
    level: Label | None
    edf: float
    tables: dict[Label | None, pd.DataFrame]
    edges: list[pd.Index]
    counts: np.ndarray | None
    cycle: float | None
    overlaps: bool

    @property
    def is_slope(self) -> bool:
        return self.smooth.by is not None and self.level is None

    @property
    def is_surface(self) -> bool:
        return len(self.edges) == 2

    def among_rows(self) -> dict[Label | None, pd.DataFrame]:
        """The `tables`, but for a surface only at the middle of each bin that has rows."""
        if self.counts is None or not self.is_surface:
            return self.tables
        filled = np.zeros([2 * bins + 1 for bins in self.counts.shape], dtype=bool)
        filled[1::2, 1::2] = self.counts > 0
        return {outcome: table[filled.ravel()] for outcome, table in self.tables.items()}


def smooths_of(fit: Posterior, of: Of | None = None) -> tuple[Smooth, ...]:
    """The fit's smooths, or only those on which the quantity `of` depends."""
    smooths = fit.encoder.parsed.smooths if fit.encoder.parsed else ()
    if of is None:
        return smooths
    return tuple(s for s in smooths if s.owner.position in Quantity(fit.family, of).predictors)


def partial_effects(fit: Posterior) -> Iterator[PartialEffect]:
    """The partial effect of each smooth, or of each level of its `by`, computed lazily."""
    layout = fit.encoder.layout
    for smooth in smooths_of(fit):
        assert layout is not None
        basis = layout.learned[smooth.name]
        assert isinstance(basis, SmoothBasis)
        labels = curve_labels(smooth, layout.levels, layout.logicals)
        for curve, label in zip(curves_of(smooth, basis, labels), labels or [None], strict=True):
            yield _effect(fit, curve, label)


def _effect(fit: Posterior, curve: Curve, level: Label | None) -> PartialEffect:
    smooth, design = curve.smooth, fit.design
    edf, is_slope = fit.edf.get(curve.title, curve.lines), smooth.by is not None and level is None
    x, cycle = _folded(fit, curve)
    edges = [_edges(column, BINS[x.shape[1] - 1]) for column in x.T]
    counts = weights = None
    if design is not None:
        own = np.ones(len(x)) if level is None else design.by_values(curve)
        weights = own if (repeats := observations(fit)) is None else own * repeats
        counts = np.histogramdd(x, edges, weights=weights)[0]

    axes = _axes(edges, counts, edf)
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    columns, X = _columns(fit, curve, grid)
    if not is_slope and design is not None and weights is not None:
        X -= (weights @ design.X)[columns] / weights.sum()
    elif not is_slope and not curve.basis.is_centred:
        X -= X.mean(axis=0)

    axes = [_named(fit, *pair) for pair in zip(smooth.call.arguments, axes, strict=True)]
    index = axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes)
    classes = outcomes(fit)[1:] or outcomes(fit)  # The first of several is the reference.
    bands = _bands(fit, columns, X, DRAWS[len(axes) - 1])
    tables = {c: pd.DataFrame(b, index, COLUMNS) for c, b in zip(classes, bands, strict=True)}
    named = [_named(fit, *pair) for pair in zip(smooth.call.arguments, edges, strict=True)]
    lost = np.isin(columns, fit.redundancy.dropped).sum()
    overlaps = lost > len(_plain_columns(fit, curve, grid))
    return PartialEffect(smooth, level, edf, tables, named, counts, cycle, bool(overlaps))


def _folded(fit: Posterior, curve: Curve) -> tuple[np.ndarray, float | None]:
    """The inputs (row, input), or without rows their bounds, and the period that folds them."""
    x = curve.basis.extent if fit.design is None else fit.design.smooth_inputs(curve).copy()
    period = curve.basis.cycle
    if period is None or np.ptp(x[:, 0]) <= period:
        return x, None
    start = _edges(x[:, 0].min() + np.array([0, period]), BINS[x.shape[1] - 1])[0]
    x[:, 0] = start + (x[:, 0] - start) % period
    return x, period


def _edges(x: np.ndarray, bins: int) -> np.ndarray:
    """Multiples of a round width. Whole numbers that are few lie in the middle of a bin each."""
    width = round_number(np.ptp(x) / bins)
    if width <= 1 and np.ptp(x) > 8 and np.all(x == x.round()):
        return np.arange(x.min() - 0.5, x.max() + 1)
    edges = width * np.arange(floor(x.min() / width), ceil(x.max() / width) + 1)
    edges[[0, -1]] = min(edges[0], x.min()), max(edges[-1], x.max())  # against rounding error
    return edges


def _axes(edges: list[np.ndarray], counts: np.ndarray | None, edf: float) -> list[np.ndarray]:
    """A curve's grid spans the bins that have its rows. A surface's has two steps in each bin."""
    if len(edges) == 2:
        return [np.linspace(each[0], each[-1], 2 * len(each) - 1) for each in edges]
    filled = np.arange(len(edges[0]) - 1) if counts is None else np.flatnonzero(counts)
    points = int(np.clip(POINTS_PER_EDF * edf, LEAST_POINTS, MOST_POINTS))
    return [np.linspace(edges[0][filled[0]], edges[0][filled[-1] + 1], points)]


def _columns(fit: Posterior, curve: Curve, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curve's columns of the design, and their values on the grid where `by` is 1."""
    assert fit.encoder.layout is not None
    functions = curve.basis(grid)
    found = _plain_columns(fit, curve, grid) | {
        column: functions[:, pick[0].position]
        for term in fit.encoder.layout.terms
        if term.term == curve.smooth.term and term.owner == curve.smooth.owner
        for column, pick in zip(term.columns, term.picks, strict=True)
        if curve.level is None or pick[1].position == curve.level
    }
    return np.array([*found]) + fit.encoder.adds_intercept, np.column_stack([*found.values()])


def _plain_columns(fit: Posterior, curve: Curve, grid: np.ndarray) -> dict[int, np.ndarray]:
    """Other terms that belong with the curve: x beside s(x), and z beside s(x, by=z)."""
    assert fit.encoder.layout is not None
    smooth, wanted = curve.smooth, {}
    if smooth.by is not None and curve.level is None:
        wanted = {smooth.by.name: np.ones(len(grid))}
    elif smooth.by is None and curve.lines:
        wanted = dict(zip(smooth.inputs, grid.T, strict=True))
        if smooth.call.options.get("period"):
            del wanted[smooth.inputs[0]]
    return {
        term.start: wanted[term.term[0].name]
        for term in fit.encoder.layout.terms
        if len(term.term) == len(term.picks) == 1 and term.term[0].name in wanted
        if term.owner == smooth.owner
    }


def _bands(fit: Posterior, columns: np.ndarray, X: np.ndarray, draws: int) -> Iterator[np.ndarray]:
    """For each linear predictor, the (estimate, sd, lower, upper) of X @ beta[columns]."""
    kept = np.setdiff1d(np.arange(fit.encoder.width), fit.redundancy.dropped)
    used, form, values = np.isin(columns, kept), fit.result.closed_form, fit.result.values
    X, natural = X[:, used], fit.layout.natural
    for places in np.atleast_2d(fit.layout.coefficients)[:, np.searchsorted(kept, columns[used])]:
        estimate = X @ natural(fit.centre)[places]
        if form is None:
            beta = natural(thinned(values.reshape(-1, values.shape[-1]), draws))[:, places]
            yield np.column_stack([estimate, describe_draws(X @ beta.T, ENDS)[:, 1:]])
        else:
            sd = np.linalg.norm(X @ form.root[places], axis=1)
            ends = (estimate + t * sd for t in special.stdtrit(form.tail_df, ENDS))
            yield np.column_stack([estimate, sd, *ends])


def _named(fit: Posterior, argument: Expression, values: np.ndarray) -> pd.Index:
    is_date = fit.encoder.types.get(argument.name) == "date"
    return pd.Index(as_dates(values) if is_date else values, name=argument.name)
