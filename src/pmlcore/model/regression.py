"""The model of a design's unpenalized columns, in coordinates that suit its prior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pmlcore import progress
from pmlcore.design import Design
from pmlcore.design.partitioned import PartitionedDesign
from pmlcore.families import Family, NullModel
from pmlcore.families.contract import nothing_to_explain
from pmlcore.families.parameters import unconstrain
from pmlcore.families.statistics import Statistics
from pmlcore.model.coordinates import stack
from pmlcore.model.factor import Factor
from pmlcore.model.further import with_further_predictors
from pmlcore.model.geometry import (
    CellSums,
    describe_geometry,
    diagonalized,
    kept_columns,
    sum_cells,
)
from pmlcore.model.layout import Layout
from pmlcore.model.linear import LinearSummary
from pmlcore.model.model import Model
from pmlcore.model.observations import Observations, PartitionedObservations
from pmlcore.model.outliers import resist_outliers
from pmlcore.model.parameters import ParameterPrior
from pmlcore.model.predictor import Predictor
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.model.rows import Rows, Source, refuse_partitions
from pmlcore.model.shrunk_regression import shrunk_regression
from pmlcore.model.terms import Dense, Term, place
from pmlcore.model.terms.fixed import Fixed
from pmlcore.priors import Prior, ScalePrior
from pmlcore.priors.contract import Geometry


def build_regression(
    design: Design,
    family: Family,
    priors: Sequence[Prior],
    scale_prior: ScalePrior | None,
    threads: int,
) -> Model:
    """The model of the unpenalized columns, with a prior for each linear predictor.

    `family` has already learned from the design's response.
    """
    multilevel = bool(design.groups or design.encoder.curves)
    at_hand, partitions = resist_outliers(Observations.of(design, family), multilevel), None
    if isinstance(design, PartitionedDesign):
        partitions = PartitionedObservations(design, at_hand.family)
    model = _of_mean(design.of_predictor(0), at_hand, partitions, priors[0], scale_prior, threads)
    return with_further_predictors(model, design, priors[1:]) if family.modelled else model


def _of_mean(
    design: Design,
    at_hand: Observations,
    partitions: PartitionedObservations | None,
    prior: Prior,
    scale_prior: ScalePrior | None,
    threads: int,
) -> Model:
    family, separable = at_hand.family, at_hand.family.base.separable
    if too_wide := _is_too_wide(design, at_hand):
        prior = prior.for_wide_design()
    if partitions:
        require_summable(family, family.linear, prior)
    if mixture := prior.mixture:
        null_model = family.null_model(at_hand.statistics())
        _require_variation(design, null_model, prior)
        at_hand = replace(at_hand, X=np.asarray(at_hand.X))
        return shrunk_regression(design, at_hand, null_model, mixture, scale_prior, threads)
    progress.stage("Factorizing the design")
    by_cell = separable and not prior.absent
    factor, statistics, cells = (partitions or at_hand).total(partial(_sums, by_cell))
    redundancy = kept_columns(design, factor, prior, too_wide)
    factor, null_model = factor.select(redundancy.kept), family.null_model(statistics)
    _require_variation(design, null_model, prior)
    geometry = describe_geometry(design, at_hand, cells, redundancy, factor, null_model, separable)
    return _assemble(at_hand, partitions, factor, redundancy, geometry, scale_prior, threads, prior)


def _assemble(
    at_hand: Observations,
    partitions: PartitionedObservations | None,
    factor: Factor,
    redundancy: Redundancy,
    geometry: Geometry,
    scale_prior: ScalePrior | None,
    threads: int,
    prior: Prior,
) -> Model:
    """The model under a normal prior, once the sums over the rows are known."""
    family, null_model = at_hand.family, geometry.null_model
    # Each linear predictor has the same prior about its own centre.
    mixing, _ = family.contrasts(symmetric=not prior.literal)
    centres = np.linalg.solve(mixing, np.atleast_1d(null_model.centre))
    views = [replace(geometry, null_model=replace(null_model, centre=centre)) for centre in centres]
    forms = [prior.form(view) for view in views]
    parts = [diagonalized(factor, *pair) for pair in zip(views, forms, strict=True)]
    form, diagonal = forms[0], stack(parts, mixing)
    basis = redundancy.expand(parts[0].coordinates.basis)
    coordinates, theta = diagonal.coordinates, diagonal.solution
    X, counts, linear, origin = at_hand.X, at_hand.counts, None, None
    fixed = Fixed(
        diagonal.root,
        diagonal.target,
        diagonal.log_determinant + form.log_weight,
        form.description,
        form.noise_scaled,
        form.penalty(X @ basis, counts, at_hand.offset) if form.penalty else None,
    )
    if family.linear:
        # Move the origin to the start, so that a precise fit loses no digits to a large theta.
        mean, squares = diagonal.mean, factor.squares
        residual = factor.response - diagonal.data @ theta
        if fixed.flat:
            residual[:] = 0
            if not partitions:  # The last digits are not worth another scan.
                mean, squares = factor.least_squares(X, at_hand.y, counts, redundancy.kept)
        coordinates, origin = replace(coordinates, origin=mean), redundancy.expand(mean)
        fixed = replace(fixed, target=fixed.target - fixed.root * theta)
        squares = max(squares, factor.rounding**2)
        linear = LinearSummary(diagonal.data, residual, squares, factor.rows, factor.fits_exactly())
        start = np.append(np.zeros_like(theta), np.log(linear.squares / factor.rows) / 2)
    else:
        start = np.concatenate([theta, unconstrain(family.declared, null_model.parameters)])
    source = Source(at_hand, partitions, partial(_pack, not prior.literal, basis, origin), threads)
    sufficient = linear.as_rows(family, threads) if linear else None
    parameter_prior = ParameterPrior.of(scale_prior, family, null_model, form)
    term = Term("unpenalized", Dense(basis.shape[1]), fixed)
    terms, index = place([term], len(mixing), family.parameters)
    return Model(
        family=family,
        predictors=(Predictor(None, null_model, slice(0, basis.shape[1]), views[0]),),
        terms=terms,
        mixing=mixing,
        parameter_prior=replace(parameter_prior, others=()) if prior.absent else parameter_prior,
        rows=Rows(factor.rows, source, sufficient, family.linear, linear),
        index=index,
        start=start,
        layout=Layout.of(geometry.terms, family),
        redundancy=redundancy,
        coordinates=coordinates,
        spreads=geometry.spreads,
        cells=at_hand.cells,
        under=partial(
            _assemble, at_hand, partitions, factor, redundancy, geometry, scale_prior, threads
        ),
    )


def _pack(
    symmetric: bool, basis: np.ndarray, origin: np.ndarray | None, rows: Observations, threads: int
) -> RowBlocks:
    if origin is not None:
        rows = replace(rows, y=rows.y - rows.X @ origin)
    return rows.row_blocks(rows.family.contrasts(symmetric)[1], basis, threads)


def require_summable(family: Family | None, linear: bool, prior: Prior) -> None:
    """Refuse what a partitioned table cannot serve, since it needs more of the rows than sums."""
    if family and (family.working or family.has_baseline):
        refuse_partitions(f"the {family.name} family")
    if prior.needs_rows(linear):
        other = "" if prior.needs_rows(True) else " for a family other than gaussian"
        refuse_partitions(f"the prior {prior}{other}")


def _require_variation(design: Design, null_model: NullModel, prior: Prior) -> None:
    """Refuse a response with one value, unless the prior has a centre and a scale of its own."""
    if null_model.only_value is not None and not prior.identifies(design.encoder.terms):
        assert design.response is not None
        advice = " If that is no mistake, give a prior of your own, such as Normal(mean, sd)."
        raise nothing_to_explain(design.response.name, null_model.only_value, advice)


def _is_too_wide(design: Design, block: Observations) -> bool:
    """Whether the columns outnumber what the rows can tell.

    With a column for each row, that depends on how much each row tells. A table of counts with a
    row for each cell has more columns than rows only because some of its cells are empty.
    """
    columns = block.X.shape[1]
    rows = design.rows if block.counts is None else max(design.rows, block.counts.sum())
    if columns < rows:
        return False
    tabulated = any(len(np.unique(term.codes)) == design.rows for term in design.cells)
    return columns >= max(rows, block.family.events(block.y)) or (columns > rows and not tabulated)


def _sums(by_cell: bool, block: Observations) -> tuple[Factor, Statistics, CellSums]:
    factor = Factor.of(block.X, block.y if block.family.linear else None, block.counts)
    return factor, block.statistics(), sum_cells(block) if by_cell else {}
