"""How much of its basis each smooth uses, and whether that basis is fine enough."""

from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from pmlcore.design import Design
from pmlcore.formula.transforms import SmoothBasis
from pmlcore.formula.transforms.resolution import Resolution
from pmlcore.inference.gaussian.arrow import ArrowGaussian
from pmlcore.inference.scale_proposal import axis_quantiles
from pmlcore.inference.scanned_smooths import first_approximation
from pmlcore.model import Model
from pmlcore.model.terms.smooth import SmoothTerm

MOST_COLUMNS = 1200  # Past so many penalized ones in all, no basis grows.
ROUNDS = 2  # over the scales, in search of their medians


class Trial(NamedTuple):
    """The `model` with a start near its mode, any `finer` bases, and the smooths that lack one."""

    model: Model
    finer: dict[str, SmoothBasis]
    coarse: list[str]


def try_bases(model: Model, design: Design) -> Trial:
    """The random numbers are fixed, so that the bases do not depend on the seed."""
    rng = np.random.default_rng(0)
    gaussian, finer, coarse = first_approximation(model, rng), {}, []
    state, rows = gaussian.centre.copy(), model.rows.source.blocks
    lengths = _settle_scales(gaussian, state)
    scores = rows.density().derivatives(state)[1][: rows.kernel.predictors] * rows.frequencies()
    shares, columns = _shares(gaussian, state), model.index.dense.stop
    informed = _informed_columns(model)
    for smooth, grouped in groupby(model.smooths, lambda term: term.prior.curve.smooth):
        terms = list(grouped)
        curves = [term.prior.curve for term in terms]
        if smooth.call.options.get("k"):
            continue
        quartiles = np.array([lengths[:, term.scales[term.prior.sd_count :]] for term in terms])
        found = Resolution(
            np.max([shares[term] for term in terms], axis=(0, 1)),
            np.vstack([scores * design.by_values(curve) for curve in curves]),
            np.array([quartiles[:, 0].min(axis=0), quartiles[:, 1].max(axis=0)]),
        )
        basis = curves[0].basis
        if (refined := basis.refined(design.smooth_inputs(curves[0]), found)) is None:
            continue
        added = (refined.size - basis.size) * len(terms) * rows.kernel.predictors
        if columns + added > informed:
            continue
        if refined is basis or (added > 0 and columns + added > MOST_COLUMNS):
            coarse.append(smooth.name)
        else:
            finer[smooth.name], columns = refined, columns + added
    return Trial(replace(model, start=gaussian.centre, near_mode=True), finer, coarse)


def _informed_columns(model: Model) -> float:
    """A working likelihood overstates what the few rows beyond a far quantile can determine."""
    loss = model.family.working
    return model.rows.observations * (2 * loss.level * (1 - loss.level)) ** 2 if loss else np.inf


def smooth_statistics(gaussian: ArrowGaussian, states: np.ndarray) -> dict[str, Any]:
    """Each curve's effective degrees of freedom in one linear predictor, with its line's."""
    each, found = [_shares(gaussian, state) for state in states], {}
    for term in gaussian.model.smooths:
        penalized = np.mean([shares[term] for shares in each], axis=(0, 1)).sum()
        found[term.name] = float(penalized + term.prior.curve.lines)
    return {"edf": found}


def _shares(gaussian: ArrowGaussian, state: np.ndarray) -> dict[SmoothTerm, np.ndarray]:
    """The data's in the precision of each coefficient, as (linear predictor, column)."""
    covariance, model = gaussian.factorized(0, state).matrix.invert(), gaussian.model
    variances, places = np.diag(covariance.arrays[2]), gaussian.blocks[0].places - covariance.nodes
    found = {}
    for term in model.smooths:
        roots = term.prior.gaussian(term, model.index).roots(state[None])
        found[term] = (
            1 - roots.reshape(term.coefficients.shape) ** 2 * variances[places[term.coefficients]]
        )
    return found


def _settle_scales(gaussian: ArrowGaussian, state: np.ndarray) -> np.ndarray:
    """Move the state's scales to their medians. Give their quartiles, by position."""
    quartiles, scales = np.zeros((2, len(state))), gaussian.blocks[0].scales
    marginal, scores = gaussian.conditional().marginals, ndtri([0.25, 0.5, 0.75])
    for _ in range(ROUNDS):
        lower, state[scales], upper = axis_quantiles(marginal, state[scales], scores).T
    quartiles[:, scales] = np.exp([lower, upper])
    return quartiles
