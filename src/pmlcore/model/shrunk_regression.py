"""The model of a design's unpenalized columns under a shrinkage prior."""

from dataclasses import replace
from functools import partial

import numpy as np

from pmlcore.design import Design
from pmlcore.families import NullModel
from pmlcore.families.parameters import unconstrain
from pmlcore.model.layout import Layout
from pmlcore.model.model import Model
from pmlcore.model.observations import Observations
from pmlcore.model.parameters import ParameterPrior
from pmlcore.model.predictor import Predictor
from pmlcore.model.row_blocks import RowBlocks
from pmlcore.model.rows import Rows, Source
from pmlcore.model.standardized import Standardized, summarize_linear
from pmlcore.model.terms import Dense, Term, place
from pmlcore.model.terms.shrunk import LocalScales
from pmlcore.priors import ScalePrior
from pmlcore.priors.shrinkage import ScaleMixture


def shrunk_regression(
    design: Design,
    observed: Observations,
    null_model: NullModel,
    mixture: ScaleMixture,
    scale_prior: ScalePrior | None,
    threads: int,
) -> Model:
    """A regression on standardized columns, as a scale mixture needs."""
    family, X, counts = observed.family, observed.X, observed.counts
    columns, (mixing, _) = Standardized.of(X, counts), family.contrasts(symmetric=True)
    count = len(X) if counts is None else int(counts.sum())
    # A linear model's origin is the null model, so that y's own origin costs no digits.
    origin = null_model.centre if family.linear and not columns.slopes.all() else 0.0
    centres = np.linalg.solve(mixing, np.atleast_1d(null_model.centre - origin))
    shrunk, mean = np.tile(columns.slopes, len(mixing)), np.kron(centres, ~columns.slopes)
    prior = LocalScales.of(mixture, shrunk, mean, family, null_model, count)
    parameter_prior = ParameterPrior.of(scale_prior, family, null_model)
    term = Term("unpenalized", Dense(len(columns.slopes)), prior)
    placed, index = place([term], len(mixing), family.parameters)

    source = Source(observed, None, partial(_pack, columns, origin), threads)
    linear, sufficient, parameters = None, None, null_model.parameters
    if family.linear:
        linear = summarize_linear(columns.apply(X), observed.y - origin, counts)
    if linear and linear.unexplained and parameter_prior.sigma:
        sufficient = linear.as_rows(family, threads)
        squares = linear.unexplained + 2 * parameter_prior.sigma.scale_form().inner
        parameters = (np.sqrt(squares / (linear.rows - len(mean))),)
    terms = tuple(design.encoder.terms[j] for j in columns.redundancy.kept)
    return Model(
        family=family,
        predictors=(Predictor(None, null_model, slice(0, len(terms))),),
        terms=placed,
        mixing=mixing,
        parameter_prior=parameter_prior,
        rows=Rows(count, source, sufficient, sufficient is not None, linear),
        index=index,
        start=np.concatenate(
            [mean, unconstrain(family.declared, parameters), prior.start(term, 1.0)]
        ),
        layout=Layout.of(terms, family).extended(*prior.scales),
        redundancy=columns.redundancy,
        coordinates=columns.coordinates(mixing, origin),
        spreads=columns.units * columns.slopes,
    )


def _pack(columns: Standardized, origin: float, rows: Observations, threads: int) -> RowBlocks:
    standardized = replace(rows, X=columns.apply(rows.X), y=rows.y - origin)
    return standardized.row_blocks(rows.family.contrasts(symmetric=True)[1], None, threads)
