"""The Gaussian approximation of a partitioned table's model with smooths."""

from dataclasses import replace
from functools import partial

import numpy as np

from pmlcore import progress
from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate
from pmlcore.inference.proposals import refitted
from pmlcore.inference.tall_smooths import ROUGH, approximate_tall, is_tall
from pmlcore.model import Model, RowBlocks
from pmlcore.model.building import embedded
from pmlcore.model.curvature import RowCurvature, with_parameters

SCANS = 4


def first_approximation(model: Model, rng: np.random.Generator) -> ArrowGaussian:
    """An approximation to guide a search, whether the rows are in memory or not."""
    if model.rows.scanned and not model.rows.source.is_whole:
        return approximate_by_scans(model, rng)
    if is_tall(model):
        return approximate_tall(model.for_search(), rng, ROUGH)
    return approximate(model.for_search(), rng)


def approximate_by_scans(model: Model, rng: np.random.Generator) -> ArrowGaussian:
    """Start from the sample's approximation, and refit it to its own draws in each scan."""
    gaussian = replace(approximate(_sample_alone(model), rng), model=model)
    progress.stage("Refining the proposals")
    is_concave = model.family.quadratic or not model.family.base.parameters
    for scan in range(SCANS):
        hessian = partial(_hessian, gaussian.centre)
        gaussian = refitted(gaussian, rng, hessian if scan and not is_concave else None)
    return gaussian


def _hessian(state: np.ndarray, rows: RowBlocks) -> RowCurvature:
    """Minus the second derivatives, with those in the family's parameters.

    The usual curvature is never indefinite in any row, and so is too high in those parameters.
    """
    return RowCurvature.of_whole(rows, with_parameters(rows, state))


def _sample_alone(model: Model) -> Model:
    """The sample, with weights that add up to its effective size (Kish 1965).

    If they added up to the table's size, a smooth would take the sample's noise for a curve.
    """
    assert model.rows.source.partitions is not None
    weights = model.rows.source.partitions.design.weights
    share = np.full(len(weights), weights.sum() / (weights @ weights))
    alone = model.for_search().on(model.likelihood.weighted(share))
    return replace(alone, start=embedded(model.regression.start, model), near_mode=False)
