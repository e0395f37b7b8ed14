"""Put a design and a family together with a shrinkage prior."""

from dataclasses import replace
from functools import cache

import numpy as np

from pmlcore.data import Design
from pmlcore.model.blocks import Block
from pmlcore.model.intercept import HeavyIntercept
from pmlcore.model.layout import Layout
from pmlcore.model.model import Model
from pmlcore.model.panels import Panels
from pmlcore.model.prior import ModelPrior, require_variation, sigma_prior
from pmlcore.model.shrinkage import SCALE, Shrinkage
from pmlcore.model.standardized import Standardized, summarize_linear
from pmlcore.priors import ScalePrior
from pmlcore.priors.contract import WIDTH
from pmlcore.priors.shrinkage import ScaleMixture


def build_shrunk(
    design: Design, block: Block, prior: ScaleMixture, scale_prior: ScalePrior | None, threads: int
) -> Model:
    """The model in which theta multiplies standardized columns, as a scale mixture needs."""
    family, X, y, counts = block.family, block.X, block.y, block.counts
    columns, baseline = Standardized.of(X, counts), family.baseline(block.tally())
    require_variation(design, baseline, prior)
    mixing, kernel = family.predictors(symmetric=True)
    rows = len(X) if counts is None else int(counts.sum())
    shrunk = np.tile(columns.slopes, len(mixing))
    shrinkage = Shrinkage.of(prior, shrunk, baseline, rows, family.linear)
    layout = Layout.of(tuple(design.encoder.terms[j] for j in columns.redundancy.kept), family)

    # A linear model's origin is the baseline, so that y's own origin costs no digits.
    origin = baseline.centre if family.linear and not columns.slopes.all() else 0.0
    centres = np.linalg.solve(mixing, np.atleast_1d(baseline.centre - origin))
    mean, response = np.kron(centres, ~columns.slopes), y - origin
    root = 1 / np.where(shrunk, shrinkage.scale, WIDTH * baseline.unit)
    model_prior = ModelPrior(
        root,
        root * mean,
        np.log(root).sum(),
        str(shrinkage),
        scale_prior=sigma_prior(scale_prior, family, baseline),
        extra_priors=baseline.extra_priors,
        shrinkage=shrinkage,
    )
    if prior.heavy_intercept and family.separable and model_prior.hierarchical and not shrunk.all():
        intercept = HeavyIntercept(np.flatnonzero(~shrunk), mean[~shrunk], WIDTH * baseline.unit)
        model_prior = replace(model_prior, intercept=intercept)

    @cache
    def observed() -> Panels:
        return replace(block, X=columns.apply(X), y=response).panels(kernel, None, threads)

    linear = summarize_linear(columns.apply(X), response, counts) if family.linear else None
    if linear and linear.unexplained:
        likelihood = linear.as_rows(family, threads)
        floor = 2 * model_prior.scale_prior.scale_form().inner if model_prior.scale_prior else 0
        extras = [np.sqrt((linear.unexplained + floor) / (linear.rows - len(mean)))]
    else:
        likelihood, extras = observed(), list(baseline.extras)
    if shrinkage.scale_prior:
        layout, extras = layout.with_scale(SCALE), [*extras, shrinkage.scale]
    return Model(
        family=family,
        layout=layout,
        redundancy=columns.redundancy,
        coordinates=columns.coordinates(mixing, origin),
        prior=model_prior,
        start=np.concatenate([mean, np.log(extras)]),
        spreads=columns.units * columns.slopes,
        rows=rows,
        likelihood=likelihood,
        observed=observed,
        linear=linear,
    )
