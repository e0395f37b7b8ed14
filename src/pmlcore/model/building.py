"""Put a design, a family and priors together: the regression first, and then the other terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from pmlcore.design import Design
from pmlcore.errors import ModelError
from pmlcore.families import Family
from pmlcore.formula.owners import MEAN
from pmlcore.model.coordinates import Coordinates
from pmlcore.model.factor import Factor
from pmlcore.model.index import Index, positions
from pmlcore.model.layout import BASIS, REFERENCE, Layout
from pmlcore.model.linear import LinearSummary
from pmlcore.model.model import Model
from pmlcore.model.observations import Observations
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.regression import build_regression
from pmlcore.model.row_blocks import RowBlocks, Slots, as_blocks
from pmlcore.model.rows import Rows
from pmlcore.model.terms import Term, place
from pmlcore.model.terms.group import group_terms
from pmlcore.model.terms.smooth import smooth_terms
from pmlcore.model.terms.wide import Split
from pmlcore.priors import Default, Prior, ScalePrior


@dataclass(frozen=True, eq=False)
class Blueprint:
    """The makings of a model. Wide factors get columns unless the method `takes_indexed` ones."""

    design: Design
    family: Family
    prior: Prior
    scale_prior: ScalePrior | None = None
    group_prior: ScalePrior | None = None
    threads: int = 1
    takes_indexed: bool = True

    @cached_property
    def priors(self) -> list[Prior]:
        """The prior of each linear predictor's unpenalized coefficients."""
        encoder = self.design.encoder
        prior = self.prior.for_slopes() if self.family.has_baseline else self.prior
        return prior.by_predictor([encoder.terms[span] for span in encoder.spans], Default())

    def regression(self, priors: Sequence[Prior] = ()) -> Model:
        """The model of the unpenalized dense columns. `priors` may be wider forms of its own."""
        design = self._split.narrow if self._split else self.design
        if design.encoder.indexed:
            design = replace(design, matrix=np.asarray(design.matrix))
        priors = priors or self.priors
        return build_regression(design, self.family, priors, self.scale_prior, self.threads)

    def model(self, regression: Model | None = None) -> Model:
        """The `regression` with the other terms added."""
        regression = regression or self.regression()
        if self.group_prior and not self.design.groups:
            raise ModelError("The formula has no term such as (1 | g). Leave `group_prior` out.")
        if not (terms := self._other_terms(regression)):
            return regression
        if regression.prior.penalty:
            raise ModelError(
                "Jeffreys' prior has no formula once smooths or group effects are integrated out. "
                "Use the default prior, which also keeps separated estimates finite."
            )
        copies, parameters = len(regression.mixing), self.family.parameters
        placed, index = place([*regression.terms, *terms], copies, parameters)
        model = replace(regression, terms=placed, index=index, without_terms=regression)
        redundancy = self._redundancy(regression)
        return replace(
            model,
            rows=_rows(model),
            start=embedded(regression.start, model),
            layout=self._layout(model, redundancy),
            redundancy=redundancy,
            coordinates=_coordinates(model, self._split, redundancy.kept),
            spreads=self._spreads(regression),
            under=None,
        )

    @cached_property
    def _split(self) -> Split | None:
        """A resistant family's pilot fits need every column."""
        known = self.priors[0].level_sds(np.ones(1), self.family, 1.0) is not None
        able = self.takes_indexed and known and not self.family.resistant
        return Split.of(self.design) if able else None

    def _other_terms(self, regression: Model) -> list[Term[Any, Any]]:
        null_model, rows = regression.null_model, regression.rows.source.at_hand
        mixing, family, prior = regression.mixing, regression.family.base, self.priors[0]
        units = [predictor.unit for predictor in regression.predictors]
        factors, group_units = self._split.factors if self._split else (), [self._unit, *units[1:]]
        return [
            *smooth_terms(self.design, rows.penalized, units),
            *(factor.term(prior, family, null_model, len(mixing)) for factor in factors),
            *group_terms(
                self.design, rows.counts, mixing, self.group_prior, group_units, regression.flat
            ),
        ]

    @property
    def _unit(self) -> float:
        """The null model's unit with no outliers pulled in, since those may be far groups."""
        if not self.design.groups:
            return 1.0
        return self.family.null_model(Observations.of(self.design, self.family).statistics()).unit

    def _redundancy(self, regression: Model) -> Redundancy:
        own, encoder = [regression.redundancy], self.design.encoder
        if self._split:
            own = [self._split.redundancy, regression.redundancy.after(len(self._split.columns))]
        return Redundancy.joined([*own, Redundancy.none(encoder.width - len(encoder.terms))])

    def _layout(self, model: Model, redundancy: Redundancy) -> Layout:
        encoder = self.design.encoder
        assert encoder.layout is not None
        terms = tuple(encoder.terms[j] for j in redundancy.kept if j < len(encoder.terms))
        scales = (scale for term in model.terms for scale in term.prior.scales)
        layout = Layout.of(terms, self.family).extended(*scales)
        functions = encoder.layout.names[encoder.layout.unpenalized :]
        factors = [factor.name for factor in self._split.factors] if self._split else []
        return layout.unlisted(BASIS, "function", functions).unlisted(REFERENCE, "factor", factors)

    def _spreads(self, regression: Model) -> np.ndarray:
        if not self._split:
            return regression.spreads
        spreads = np.zeros(self.design.encoder.spans[0].stop + 1)
        for factor in self._split.factors:
            shares = np.bincount(factor.codes) / len(factor.codes)
            spreads[factor.columns] = np.sqrt(shares * (1 - shares))
        spreads[self._split.columns], further = np.split(
            regression.spreads, [len(self._split.columns)]
        )
        return np.append(spreads[self._split.redundancy.kept], further)


def embedded(point: np.ndarray, model: Model, spread: float | None = None) -> np.ndarray:
    """A state from a point of the model's regression. The mean's terms each add about `spread`."""
    own, index, state = model.regression.index, model.index, np.zeros(model.index.size)
    state[model.unpenalized.coefficients.ravel()] = point[own.dense]
    state[index.parameters] = point[own.parameters]
    for term in model.terms:
        own_spread = spread if term.owner == MEAN else None
        state[term.scales] = term.prior.start(term, own_spread or model.unit(term))
    return state


def projected(states: np.ndarray, model: Model) -> np.ndarray:
    """The points of the model's regression within these states."""
    own = [model.unpenalized.coefficients, positions(model.index.parameters)]
    return states[..., np.concatenate([*own, model.unpenalized.scales], axis=None)]


def _rows(model: Model) -> Rows:
    """The regression's rows with the other terms' bases, compressed if the model is linear."""
    rows, slots = model.regression.rows, _slots(model.indexed, model.index)
    source = replace(rows.source, pack=partial(_pack, rows.source.pack, slots))
    columns = model.index.dense.stop
    if slots or not model.family.linear:
        return Rows(rows.observations, source)
    if not source.partitions and len(source.at_hand.X) < 2 * columns:
        return Rows(rows.observations, source)
    factor = source.total(_factor)
    summary = LinearSummary(factor.root, factor.response, factor.squares, rows.observations, False)
    return Rows(rows.observations, source, summary.as_rows(model.family, source.threads), True)


def _factor(rows: RowBlocks) -> Factor:
    counts = None if rows.weights is None else rows.frequencies()
    return Factor.of(rows.dense(), rows.response(), counts)


def _pack(
    unpenalized: Callable[[Observations, int], RowBlocks],
    slots: Slots | None,
    rows: Observations,
    threads: int,
) -> RowBlocks:
    return replace(unpenalized(rows, threads).beside(rows.penalized, rows.owners), slots=slots)


def _slots(terms: Sequence[Term], index: Index) -> Slots | None:
    if not terms:
        return None
    copies = terms[0].coefficients.shape[1] // terms[0].basis.width
    positions = np.hstack([term.coefficients[term.basis.codes] for term in terms])
    multipliers = np.hstack([np.tile(term.basis.values, copies) for term in terms])
    each = (np.repeat(term.owner.position + np.arange(copies), term.basis.width) for term in terms)
    owners = np.concatenate([*each])
    packed = as_blocks(positions).astype(np.int32)
    return Slots(packed, as_blocks(multipliers), owners, index)


def _coordinates(model: Model, split: Split | None, kept: np.ndarray) -> Coordinates:
    """The regression's coordinates, extended to the smooths' and the wide factors' coefficients."""
    own, mixing = model.regression.coordinates, model.mixing
    wide = (term.coefficients.T for term in model.indexed if not term.basis.grouped)
    if not (others := [*(term.coefficients for term in model.smooths), *wide]):
        return own
    # Each matrix below works on the coefficients as (linear predictor, column).
    parts = [model.unpenalized.coefficients, np.hstack(others)]
    size, count = model.index.coefficients.stop, parts[1].shape[1]
    identity, rest = sparse.eye_array(size, format="csr"), sparse.eye_array(count)
    by_term = identity[np.concatenate(parts, axis=None)]
    places = np.arange(size).reshape(len(mixing), -1)
    together = identity[np.concatenate(np.hsplit(places, [parts[0].shape[1]]), axis=None)].T
    basis = together @ sparse.block_diag([own.basis, sparse.kron(mixing, rest)]) @ by_term
    inverse = sparse.block_diag([own.inverse, sparse.kron(np.linalg.inv(mixing), rest)])
    inverse = by_term.T @ inverse @ together.T
    origin = together @ np.append(own.origin, np.zeros(parts[1].size))
    if split:
        ahead, back = (sparse.kron(np.eye(len(mixing)), part) for part in split.contrasts(kept))
        origin, basis, inverse = ahead @ origin, ahead @ basis, inverse @ back
    spare = len(split.factors) if split else 0
    penalized = sum(term.basis.width for term in model.smooths)
    ends = places.shape[1] - np.array([spare + penalized, spare])
    reported = identity[np.concatenate(np.hsplit(places, ends), axis=None)]
    return Coordinates(
        reported @ origin, (reported @ basis).tocsr(), (inverse @ reported.T).tocsr()
    )
