"""Put a design, a family and a prior together."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from pmlcore import progress
from pmlcore.design import Design
from pmlcore.design.partitioned import PartitionedDesign
from pmlcore.errors import ModelError
from pmlcore.families import Family, WorkingLikelihood
from pmlcore.families.statistics import Statistics
from pmlcore.model.building_shrunk import build_shrunk
from pmlcore.model.coordinates import Diagonalized, diagonalize, stack
from pmlcore.model.factor import Factor
from pmlcore.model.geometry import CellSums, describe_geometry, sum_cells
from pmlcore.model.layout import Layout
from pmlcore.model.linear import LinearSummary
from pmlcore.model.model import Model, ScannedModel, refuse_partitions
from pmlcore.model.observations import Observations, PartitionedObservations
from pmlcore.model.outliers import resist_outliers
from pmlcore.model.prior import ModelPrior, require_variation, sigma_prior
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.priors import Prior, ScalePrior
from pmlcore.priors.contract import GaussianForm, Geometry
from pmlcore.priors.reference import Jeffreys, NoPrior
from pmlcore.priors.shrinkage import ScaleMixture


def build_model(
    design: Design, family: Family, prior: Prior, scale_prior: ScalePrior | None, threads: int
) -> Model:
    """Build the model of a family that has learned from the design's response."""
    block = resist_outliers(Observations.of(design, family), grouped=bool(design.groups))
    family = block.family
    rows = (
        PartitionedObservations(design, family) if isinstance(design, PartitionedDesign) else block
    )
    if too_wide := _is_too_wide(design, block):
        prior = prior.for_wide_design()
    if rows is not block:
        require_summable(family, family.linear, prior)
    if isinstance(prior, ScaleMixture):
        return build_shrunk(design, block, prior, scale_prior, threads)
    by_cell = family.separable and not isinstance(prior, NoPrior)
    progress.stage("Factorizing the design")
    factor, statistics, cells = rows.total(partial(_sums, by_cell))
    redundancy = _redundancy(design, factor, prior, too_wide)
    factor, null_model = factor.select(redundancy.kept), family.null_model(statistics)
    require_variation(design, null_model, prior)
    geometry = describe_geometry(design, block, cells, redundancy, factor, null_model)
    return _assemble(block, rows, factor, redundancy, geometry, scale_prior, threads, prior)


def _assemble(
    block: Observations,
    rows: Observations | PartitionedObservations,
    factor: Factor,
    redundancy: Redundancy,
    geometry: Geometry,
    scale_prior: ScalePrior | None,
    threads: int,
    prior: Prior,
) -> Model:
    """The model under a normal prior, once the sums over the rows are known."""
    family, null_model = block.family, geometry.null_model

    # Each linear predictor has the same prior about its own centre.
    mixing, kernel = family.contrasts(symmetric=not prior.literal)
    centres = np.linalg.solve(mixing, np.atleast_1d(null_model.centre))
    views = [replace(geometry, null_model=replace(null_model, centre=centre)) for centre in centres]
    forms = [prior.form(view) for view in views]
    parts = [_diagonalize(factor, *pair) for pair in zip(views, forms, strict=True)]
    form, diagonal = forms[0], stack(parts, mixing)
    basis = redundancy.expand(parts[0].coordinates.basis)
    coordinates, theta = diagonal.coordinates, diagonal.solution
    model_prior = ModelPrior(
        diagonal.root,
        diagonal.target,
        diagonal.log_determinant + form.log_weight,
        form.description,
        form.noise_scaled,
        sigma_prior(scale_prior, family, null_model, form),
        form.penalty(block.X @ basis, block.counts, block.offset) if form.penalty else None,
        () if isinstance(prior, NoPrior) else null_model.parameter_priors,
    )

    if family.linear:
        # Move the origin to the start, so that a precise fit loses no digits to a large theta.
        origin, squares = diagonal.mean, factor.squares
        residual = factor.response - diagonal.data @ theta
        if model_prior.flat:
            residual[:] = 0
            if rows is block:  # The last digits are not worth another scan.
                origin, squares = factor.least_squares(
                    block.X, block.y, block.counts, redundancy.kept
                )
        coordinates = replace(coordinates, origin=origin)
        model_prior = replace(model_prior, target=model_prior.target - model_prior.root * theta)
        squares = max(squares, factor.rounding**2)
        linear = LinearSummary(diagonal.data, residual, squares, factor.rows, factor.fits_exactly())
        start = np.append(np.zeros_like(theta), np.log(linear.squares / factor.rows) / 2)
    else:
        linear, start = None, np.concatenate([theta, np.log(null_model.parameters)])

    @cache
    def observed() -> RowBlocks:
        if rows is not block:
            refuse_partitions("work on single rows")
        y = block.y - block.X @ redundancy.expand(coordinates.origin) if linear else block.y
        return replace(block, y=y).row_blocks(kernel, basis, threads)

    make: Callable[..., Model] = Model
    if linear:
        likelihood = linear.as_rows(family, threads)
    elif isinstance(rows, PartitionedObservations):
        likelihood = block.row_blocks(kernel, basis, threads).weighted(rows.design.weights)
        make = partial(ScannedModel, scan=partial(rows.block_total, not prior.literal, basis))
    else:
        likelihood = observed()
    return make(
        family=family,
        layout=Layout.of(geometry.terms, family),
        redundancy=redundancy,
        coordinates=coordinates,
        prior=model_prior,
        start=start,
        spreads=geometry.spreads,
        rows=factor.rows,
        likelihood=likelihood,
        observed=observed,
        linear=linear,
        cells=block.cells,
        geometry=views[0],
        under=partial(_assemble, block, rows, factor, redundancy, geometry, scale_prior, threads),
    )


def require_summable(family: Family | None, linear: bool, prior: Prior) -> None:
    """Refuse what a partitioned table cannot serve, since it needs more of the rows than sums."""
    if isinstance(family, WorkingLikelihood):
        refuse_partitions(f"the {family.name} family")
    if isinstance(prior, ScaleMixture):
        refuse_partitions(f"the prior {prior}")
    if isinstance(prior, Jeffreys) and not linear:
        refuse_partitions("Jeffreys' prior for a family other than gaussian")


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


def _diagonalize(factor: Factor, geometry: Geometry, form: GaussianForm) -> Diagonalized:
    """Weigh the rows roughly as the posterior will, so that theta's sds are near 1.

    The solution is the least-squares compromise between the prior and y, or else the baseline.
    """
    null_model = geometry.null_model
    if geometry.family.linear:
        noise, aim = factor.residual_sd() or null_model.unit, factor.response
    else:
        noise, aim = null_model.information**-0.5, null_model.centre * factor.ones
    return diagonalize(factor.root, aim, noise, form)


def _redundancy(design: Design, factor: Factor, prior: Prior, too_wide: bool) -> Redundancy:
    rows, columns = design.rows, design.X.shape[1]
    if prior.identifies(design.encoder.terms):
        return Redundancy.none(columns)
    redundancy = Redundancy.find(factor.root, factor.rows)
    if too_wide and len(redundancy.kept) == factor.rows < columns:
        raise ModelError(
            f"There are {columns:,} columns and only {rows:,} rows, so the data alone cannot tell "
            "the coefficients apart. Use fewer terms, or sample under a prior that can, such as "
            "Ridge() or Normal(mean, sd)."
        )
    if not len(redundancy.kept):
        raise ModelError("Every term is zero in every row, so there is nothing to estimate.")
    return redundancy
