"""Put a design and a family together with a shrinkage prior."""

from dataclasses import replace
from functools import cache

import numpy as np

from pmlcore.design import Design
from pmlcore.model.intercept import HeavyIntercept
from pmlcore.model.layout import Layout
from pmlcore.model.model import Model
from pmlcore.model.observations import Observations
from pmlcore.model.prior import ModelPrior, require_variation, sigma_prior
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.model.shrinkage import SCALE, Shrinkage
from pmlcore.model.standardized import Standardized, summarize_linear
from pmlcore.priors import ScalePrior
from pmlcore.priors.contract import WIDTH
from pmlcore.priors.shrinkage import ScaleMixture


def build_shrunk(
    design: Design,
    block: Observations,
    prior: ScaleMixture,
    scale_prior: ScalePrior | None,
    threads: int,
) -> Model:
    """The model in which theta multiplies standardized columns, as a scale mixture needs."""
    family, X, y, counts = block.family, block.X, block.y, block.counts
    columns, null_model = Standardized.of(X, counts), family.null_model(block.statistics())
    require_variation(design, null_model, prior)
    mixing, kernel = family.contrasts(symmetric=True)
    rows = len(X) if counts is None else int(counts.sum())
    shrunk = np.tile(columns.slopes, len(mixing))
    shrinkage = Shrinkage.of(prior, shrunk, null_model, rows, family.linear)
    layout = Layout.of(tuple(design.encoder.terms[j] for j in columns.redundancy.kept), family)

    # A linear model's origin is the baseline, so that y's own origin costs no digits.
    origin = null_model.centre if family.linear and not columns.slopes.all() else 0.0
    centres = np.linalg.solve(mixing, np.atleast_1d(null_model.centre - origin))
    mean, response = np.kron(centres, ~columns.slopes), y - origin
    root = 1 / np.where(shrunk, shrinkage.scale, WIDTH * null_model.unit)
    model_prior = ModelPrior(
        root,
        root * mean,
        np.log(root).sum(),
        str(shrinkage),
        scale_prior=sigma_prior(scale_prior, family, null_model),
        parameter_priors=null_model.parameter_priors,
        shrinkage=shrinkage,
    )
    if prior.heavy_intercept and family.separable and model_prior.hierarchical and not shrunk.all():
        intercept = HeavyIntercept(np.flatnonzero(~shrunk), mean[~shrunk], WIDTH * null_model.unit)
        model_prior = replace(model_prior, intercept=intercept)

    @cache
    def observed() -> RowBlocks:
        return replace(block, X=columns.apply(X), y=response).row_blocks(kernel, None, threads)

    linear = summarize_linear(columns.apply(X), response, counts) if family.linear else None
    if linear and linear.unexplained:
        likelihood = linear.as_rows(family, threads)
        floor = 2 * model_prior.scale_prior.scale_form().inner if model_prior.scale_prior else 0
        parameters = [np.sqrt((linear.unexplained + floor) / (linear.rows - len(mean)))]
    else:
        likelihood, parameters = observed(), list(null_model.parameters)
    if shrinkage.scale_prior:
        layout, parameters = layout.with_scale(SCALE), [*parameters, shrinkage.scale]
    return Model(
        family=family,
        layout=layout,
        redundancy=columns.redundancy,
        coordinates=columns.coordinates(mixing, origin),
        prior=model_prior,
        start=np.concatenate([mean, np.log(parameters)]),
        spreads=columns.units * columns.slopes,
        rows=rows,
        likelihood=likelihood,
        observed=observed,
        linear=linear,
    )
