"""Give a regression of the mean the unpenalized columns of its further linear predictors."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pmlcore.design import Design
from pmlcore.model.coordinates import Coordinates
from pmlcore.model.factor import Factor
from pmlcore.model.geometry import (
    CellSums,
    describe_geometry,
    diagonalized,
    kept_columns,
    sum_cells,
)
from pmlcore.model.layout import Layout
from pmlcore.model.model import Model
from pmlcore.model.observations import Observations
from pmlcore.model.predictor import Predictor
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.model.terms import Dense, Term, place
from pmlcore.model.terms.fixed import Fixed
from pmlcore.priors import Prior
from pmlcore.priors.contract import Geometry


class _Columns(NamedTuple):
    """One linear predictor's columns, as the sums over the rows describe them."""

    factor: Factor
    redundancy: Redundancy
    geometry: Geometry


def with_further_predictors(mean: Model, design: Design, priors: Sequence[Prior]) -> Model:
    """Add the predictors of the family's parameters. Their default prior is as for a logit."""
    source, described = mean.rows.source, []
    sums = (source.partitions or source.at_hand).total(_sums)
    for k, (prior, null_model) in enumerate(zip(priors, mean.null_model.further, strict=True), 1):
        own, rows = design.of_predictor(k), source.at_hand.of_predictor(k)
        factor, cells = sums[k - 1]
        factor = factor.select((redundancy := kept_columns(own, factor, prior)).kept)
        geometry = describe_geometry(own, rows, cells, redundancy, factor, null_model, True)
        described.append(_Columns(factor, redundancy, geometry))
    return _joined(replace(mean, cells=design.cells), described, priors)


def _sums(block: Observations) -> tuple[tuple[Factor, CellSums], ...]:
    each = (block.of_predictor(k + 1) for k in range(len(block.further)))
    return tuple((Factor.of(rows.X, None, rows.counts), sum_cells(rows)) for rows in each)


def _joined(mean: Model, further: Sequence[_Columns], priors: Sequence[Prior]) -> Model:
    family, fixed, predictors = mean.family, mean.prior, list(mean.predictors)
    coordinates, starts, bases = [mean.coordinates], [mean.start[mean.index.dense]], []
    for parameter, own, prior in zip(family.modelled, further, priors, strict=True):
        form = prior.form(own.geometry)
        part = diagonalized(own.factor, own.geometry, form)
        columns = slice(len(fixed.root), len(fixed.root) + len(part.root))
        predictors.append(Predictor(parameter, own.geometry.null_model, columns, own.geometry))
        is_same = form.description == mean.prior.description
        description = "" if is_same else f"{parameter.name}: {form.description}"
        weight = part.log_determinant + form.log_weight
        fixed = fixed.joined(Fixed(part.root, part.target, weight, description))
        coordinates.append(part.coordinates)
        starts.append(part.solution)
        bases.append(own.redundancy.expand(part.coordinates.basis))
    term = Term(mean.unpenalized.name, Dense(len(fixed.root)), fixed)
    terms, index = place([term], 1, family.parameters)
    names = sum((own.geometry.terms for own in further), mean.layout.terms)
    source = replace(mean.rows.source, pack=partial(_pack, mean.rows.source.pack, bases))
    return replace(
        mean,
        predictors=tuple(predictors),
        terms=terms,
        rows=replace(mean.rows, source=source),
        index=index,
        start=np.concatenate([*starts, mean.start[mean.index.dense.stop :]]),
        layout=Layout.of(names, family).extended(*fixed.scales),
        redundancy=Redundancy.joined([mean.redundancy, *(own.redundancy for own in further)]),
        coordinates=Coordinates.joined(coordinates),
        spreads=np.concatenate([mean.spreads, *(own.geometry.spreads for own in further)]),
        under=mean.under and partial(_under, mean, further),
    )


def _under(mean: Model, further: Sequence[_Columns], prior: Prior, *others: Prior) -> Model:
    assert mean.under is not None
    return _joined(replace(mean.under(prior), cells=mean.cells), further, others)


def _pack(
    of_mean: Callable[[Observations, int], RowBlocks],
    bases: Sequence[np.ndarray],
    rows: Observations,
    threads: int,
) -> RowBlocks:
    blocks = of_mean(rows, threads)
    columns = [X @ basis for (X, _), basis in zip(rows.further, bases, strict=True)]
    owners = (k for k, basis in enumerate(bases, 1) for _ in range(basis.shape[1]))
    return replace(blocks, owners=(0,) * blocks.x.shape[1]).beside(np.hstack(columns), (*owners,))
