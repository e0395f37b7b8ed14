"""A table whose gaps hold imputed values, and one sweep of chained equations over it."""

from dataclasses import replace

import numpy as np

from pmlcore.design import Design
from pmlcore.design.completed import CompletedDesign, completed
from pmlcore.design.margins import FURTHEST, MOST_CLASSES, Margin
from pmlcore.design.selection import Selection
from pmlcore.design.survey import sum_by
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.formula.expressions import columns_of
from pmlcore.imputation.columns import Incomplete
from pmlcore.imputation.outcome import Outcome
from pmlcore.imputation.parts import Part
from pmlcore.posterior import Posterior

MOST_STARTS = 200  # of random values, in search of some at which the formula is defined
BENDS = 3  # of a smooth's penalized columns, which let another predictor curve with its input
MOST_FEATURES = 60  # of a term that are used


class CompletedTable:
    """Each incomplete column is modelled by the `features` of all the others.

    Those are their values, the formula's terms that read no incomplete column, any offset, and
    a random effect of each group, cluster or level of a wide factor.
    """

    def __init__(self, design: Design, family: Family, rng: np.random.Generator) -> None:
        """The `design` has typical values in its gaps."""
        formula = design.encoder.parsed
        assert formula is not None and design.response is not None
        self.rng, self.table = rng, Selection.of(design.table)
        self.y = family.columns(family.encode(design.response), design.known)
        survey, self.weights = design.survey, design.weights
        if survey and self.weights is not None:
            self.weights = self.weights * survey.effective_rows / survey.observations
        labelled, names = formula.label_columns, columns_of(*formula.variables)
        margins = [Margin.of(name, self.table, name in labelled) for name in names]
        values = {margin: margin.read(self.table) for margin in margins}
        gappy = [margin for margin in margins if margin.name in design.encoder.gaps]
        self.columns = [Incomplete.of(margin, values.pop(margin), design) for margin in gappy]
        _require_single_rows(design, self.columns)
        wide = [x for m, x in values.items() if m.discrete and len(m.support) > MOST_CLASSES]
        self.clusters = [*{group.name: group.codes for group in design.groups}.values()]
        self.clusters += [survey.clusters] if survey and survey.clusters is not None else []
        self.clusters += [np.nan_to_num(x).astype(int) for x in wide]
        known = [np.nan_to_num(margin.features(x)) for margin, x in values.items()]
        self.known = np.column_stack([np.ones(design.rows), *known, *_term_features(design)])
        self.parts: list[Part] = []
        self._start(design)

    def _start(self, design: Design) -> None:
        rows = np.arange(design.rows)
        for _ in range(MOST_STARTS):
            for column in self.columns:
                column.start(rows, self.rng)
                self._write(column)
            if not len(rows := np.flatnonzero(~design.encoder.defined_in(self.table))):
                break
        self.features = {c.margin.name: c.margin.features(c.values) for c in self.columns}
        self.design: CompletedDesign = completed(design, self.table)

    def _write(self, column: Incomplete) -> None:
        name, columns = column.margin.name, self.table.columns
        own = column.margin.column(column.values, columns[name])
        self.table = replace(self.table, columns={**columns, name: own})

    def sweep(self, fit: Posterior) -> None:
        """Draw every gap again under one draw of a fit, and make the `design` anew."""
        outcome = Outcome.drawn(fit, self.design, self.y, self.rng)
        if not self.parts or self.parts[0].encoder is not self.design.encoder:
            self.parts = [Part(c.margin, self.design.encoder, self.table) for c in self.columns]
        for column, part in zip(self.columns, self.parts, strict=True):
            own = self.features[column.margin.name]
            others = [x for x in self.features.values() if x is not own]
            features = np.hstack([self.known, *others])
            for codes in self.clusters if column.units is None else ():
                features = np.hstack([features, _cluster_effects(own, features, codes, self.rng)])
            column.update(features, self.weights, outcome, part, self.table, self.rng)
            own[column.rows] = column.margin.features(column.values[column.rows])
            self._write(column)
        self.design = completed(self.design, self.table)


def _require_single_rows(design: Design, columns: list[Incomplete]) -> None:
    if design.frequency is not None and any((design.frequency[c.rows] > 1).any() for c in columns):
        raise ModelError(
            "A row with a gap has a `frequency` above 1, and each of its cases needs imputed "
            'values of its own. Give each case a row, or use missing="indicate".'
        )


def _term_features(design: Design) -> list[np.ndarray]:
    """The offset, and the complete terms that are more than a column as it is, standardized."""
    layout, first = design.encoder.layout, design.encoder.adds_intercept
    assert layout is not None
    found = [] if design.offset is None else [design.offset.reshape(design.rows, -1)]
    for term in layout.terms:
        if term.is_bare or design.encoder.gaps.keys() & columns_of(*term.term):
            continue
        X = np.asarray(design.matrix[:, first + np.array(term.columns, dtype=int)])
        most = MOST_FEATURES if term.start < layout.unpenalized else BENDS
        found.append(X[:, np.argsort(-X.var(axis=0), kind="stable")[:most]])
    varying = (X[:, np.ptp(X, axis=0) > 0] for X in found)
    return [((X - X.mean(axis=0)) / X.std(axis=0)).clip(-FURTHEST, FURTHEST) for X in varying]


def _cluster_effects(
    own: np.ndarray, features: np.ndarray, codes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A draw of random intercepts for what the other `features` leave of a column's `own`.

    Given these the rows are independent, so that all of a cluster's gaps can be drawn at once.
    """
    gram = features.T @ features + np.eye(features.shape[1])
    residuals = own - features @ np.linalg.solve(gram, features.T @ own)
    sizes = np.maximum(np.bincount(codes), 1)[:, None]
    means, spare = sum_by(codes, residuals) / sizes, max(len(codes) - len(sizes), 1)
    within = np.sum((residuals - means[codes]) ** 2, axis=0) / spare + 1e-12
    between = np.average(means**2 - within / sizes, axis=0, weights=sizes[:, 0]).clip(0)
    shares = between / (between + within / sizes) * (len(codes) > len(sizes))
    return rng.normal(shares * means, np.sqrt(shares * within / sizes))[codes]
