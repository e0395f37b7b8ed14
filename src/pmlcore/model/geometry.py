"""Describe a linear predictor's columns to a prior, and take its answer."""

from functools import partial

import numpy as np
from scipy.sparse import csc_array

from pmlcore.design import Design
from pmlcore.errors import ModelError
from pmlcore.families import NullModel
from pmlcore.model.coordinates import Diagonalized, diagonalize
from pmlcore.model.factor import Factor
from pmlcore.model.observations import Observations
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import pieces
from pmlcore.model.steps import NumericTerms
from pmlcore.priors.contract import GaussianForm, Geometry, Prior

CellSums = dict[tuple[int, ...], dict[int, np.ndarray]]
"""The sums of the indicator columns, by a term's columns and then by the code of its cell."""


def describe_geometry(
    design: Design,
    block: Observations,
    cells: CellSums,
    redundancy: Redundancy,
    factor: Factor,
    null_model: NullModel,
    separable: bool,
) -> Geometry:
    """Summarize columns for a prior.

    `block` has the rows at hand, and `factor` is the QR factor of the kept columns in all rows.
    """
    rows, indicators, weights = factor.rows, _indicators(design), design.row_weights(block.counts)
    terms = (*design.cells, *design.slopes)
    sources = {column: term.sources for term in terms for column in term.columns}
    return Geometry(
        family=block.family,
        null_model=null_model,
        terms=tuple(design.encoder.terms[j] for j in redundancy.kept),
        rows=rows,
        separable=separable,
        root=factor.root / np.sqrt(rows),
        constant=factor.ones / np.sqrt(rows),
        spreads=factor.spreads(),
        indicators=np.isin(redundancy.kept, indicators),
        cell_sums=partial(_along, cells, indicators, redundancy, rows),
        numbers=NumericTerms(
            block.X, weights, design.cells, design.slopes, redundancy.kept, factor
        ),
        sources=tuple(sources[j] for j in redundancy.kept),
    )


def diagonalized(factor: Factor, geometry: Geometry, form: GaussianForm) -> Diagonalized:
    """Diagonalize with the rows weighted roughly as the posterior will, so theta's sds are near 1.

    The solution is the least-squares compromise between the prior and y, or else the null model.
    """
    null_model = geometry.null_model
    if geometry.family.linear:
        noise, aim = factor.residual_sd() or null_model.unit, factor.response
    else:
        noise, aim = null_model.information**-0.5, null_model.centre * factor.ones
    return diagonalize(factor.root, aim, noise, form)


def kept_columns(
    design: Design, factor: Factor, prior: Prior, too_wide: bool = False
) -> Redundancy:
    rows, columns = design.rows, len(design.encoder.terms)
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


def sum_cells(block: Observations) -> CellSums:
    if not (varying := [cells for cells in block.cells if cells.codes.any()]):
        return {}
    columns, terms = _indicators(block), [cells.codes for cells in varying]
    starts = np.cumsum([0, *(int(codes.max()) + 1 for codes in terms)])
    sums = np.zeros((starts[-1], len(columns) + 1))
    counts = np.ones(len(block.X)) if block.counts is None else block.counts
    for rows in pieces(len(block.X), 1000 * len(columns)):
        places = np.column_stack([codes[rows] for codes in terms]) + starts[:-1]
        pointers = np.arange(0, places.size + 1, len(terms))
        weights = np.repeat(counts[rows], len(terms))
        member = csc_array((weights, places.ravel(), pointers), (len(sums), len(places)))
        sums += member @ np.column_stack([block.X[rows, columns], np.ones(len(places))])
    return {
        cells.columns: {code: row[:-1] for code, row in enumerate(part) if row[-1]}
        for cells, part in zip(varying, np.split(sums, starts[1:-1]), strict=True)
    }


def _indicators(rows: Design | Observations) -> list[int]:
    return [column for cells in rows.cells for column in cells.columns]


def _along(
    cells: CellSums,
    indicators: list[int],
    redundancy: Redundancy,
    rows: int,
    directions: np.ndarray,
) -> np.ndarray:
    kept = set(redundancy.kept)
    terms = (
        sums for columns, sums in cells.items() if kept.intersection(columns) and len(sums) > 1
    )
    stacked = np.reshape(
        [sums[code] for sums in terms for code in sorted(sums)], (-1, len(indicators))
    )
    return stacked @ redundancy.expand(directions)[indicators] / rows
