"""How much of its basis each smooth uses, and whether that basis is fine enough."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from pmlcore.design import Design
from pmlcore.formula.transforms import SmoothBasis
from pmlcore.formula.transforms.resolution import Resolution
from pmlcore.inference.curve_modes import in_highest_mode
from pmlcore.inference.gaussian.arrow import ArrowGaussian, compiled_priors
from pmlcore.inference.scale_proposal import axis_quantiles
from pmlcore.inference.scanned_smooths import first_approximation
from pmlcore.model import Model, RowBlocks
from pmlcore.model.curvature import RowCurvature, with_parameters
from pmlcore.model.terms.smooth import SmoothTerm

MOST_COLUMNS = 1200  # Past so many penalized ones in all, no basis grows.
PRECISEST = 2.0  # times the median row's curvature
ROUNDS = 2  # over the scales, in search of their medians


class Trial(NamedTuple):
    """The `model` with a start near its mode, any `finer` bases, and the smooths that lack one."""

    model: Model
    finer: dict[str, SmoothBasis]
    coarse: list[str]


def try_bases(model: Model, design: Design, hyperprior: bool) -> Trial:
    """Make a trial fit, and refine the bases that it finds too coarse.

    Its random numbers are fixed, so that the bases do not depend on the seed. `hyperprior` says
    whether the scales' priors count in the choice among their modes.
    """
    first, finer, coarse = first_approximation(model, np.random.default_rng(0)), {}, []
    gaussian = in_highest_mode(first, hyperprior)
    state, rows = gaussian.centre.copy(), model.rows.source.blocks
    lengths = _settle_scales(gaussian, state)
    scores = rows.density().derivatives(state)[1][: rows.kernel.predictors] * rows.frequencies()
    shares, columns = _shares(_evened(gaussian, state), state[None]), model.index.dense.stop
    informed = _informed_columns(model)
    if model.survey and model.survey.clusters is not None:
        # The likelihood takes what a cluster's rows share for detail, so only a pattern counts.
        shares = {term: 0 * own for term, own in shares.items()}
    for name in dict.fromkeys(term.prior.curve.smooth.name for term in model.smooths):
        terms = [term for term in model.smooths if term.prior.curve.smooth.name == name]
        smooth = (curves := [term.prior.curve for term in terms])[0].smooth
        if smooth.call.options.get("k"):
            continue
        quartiles = np.array([lengths[:, term.scales[term.prior.sd_count :]] for term in terms])
        found = Resolution(
            np.max([shares[term] for term in terms], axis=(0, 1)),
            np.vstack([scores[_owners(model, t)] * design.by_values(t.prior.curve) for t in terms]),
            np.array([quartiles[:, 0].min(axis=0), quartiles[:, 1].max(axis=0)]),
        )
        basis = curves[0].basis
        if (refined := basis.refined(design.smooth_inputs(curves[0]), found)) is None:
            continue
        added = (refined.size - basis.size) * len(terms) * len(model.mixing)
        if columns + added > informed:
            continue
        if refined is basis or (added > 0 and columns + added > MOST_COLUMNS):
            coarse.append(smooth.name)
        else:
            finer[smooth.name], columns = refined, columns + added
    return Trial(replace(model, start=gaussian.centre, near_mode=True), finer, coarse)


def _evened(gaussian: ArrowGaussian, state: np.ndarray) -> ArrowGaussian:
    """The approximation in which no row is far more precise than most, if a spread has terms.

    One sd serves a whole curve, so among the quietest rows it would follow the noise with any
    basis. A finer one would then let it pass through them, and take their spread for none.
    """
    model = gaussian.model
    if not any(predictor.spike for predictor in model.predictors):
        return gaussian
    return ArrowGaussian.around(model, gaussian.blocks, state[None], partial(_capped, state))


def _capped(state: np.ndarray, rows: RowBlocks) -> RowCurvature:
    found = np.einsum("kki->ik", with_parameters(rows, state)).clip(0)
    found[:, 0] = found[:, 0].clip(max=PRECISEST * np.median(found[found[:, 0] > 0, 0]))
    return RowCurvature.of_whole(rows, np.eye(found.shape[1])[..., None] * found.T)


def _owners(model: Model, term: SmoothTerm) -> slice:
    return slice(term.owner.position, term.owner.position + len(model.mixing))


def _informed_columns(model: Model) -> float:
    """A working likelihood overstates what the few rows beyond a far quantile can determine."""
    loss = model.family.working
    return model.rows.observations * (2 * loss.level * (1 - loss.level)) ** 2 if loss else np.inf


def smooth_statistics(gaussian: ArrowGaussian, states: np.ndarray) -> dict[str, Any]:
    """Each curve's effective degrees of freedom in one linear predictor, with its line's."""
    shares = _shares(gaussian, states)
    return {
        "edf": {
            t.name: float(s.mean(axis=0).sum() + t.prior.curve.lines) for t, s in shares.items()
        }
    }


def _shares(gaussian: ArrowGaussian, states: np.ndarray) -> dict[SmoothTerm, np.ndarray]:
    """The data's mean share in each coefficient's precision, as (linear predictor, column)."""
    block, priors = gaussian.blocks[0], compiled_priors(gaussian.model)
    conditional, variances = gaussian.conditional(priors=priors), []
    for scales in states.take(block.scales, axis=1):
        conditional.marginals(scales[None])
        variances.append(np.diag(conditional.matrix.invert().arrays[2]).copy())
    found = {}
    for term in gaussian.model.smooths:
        own = np.take(variances, block.places[term.coefficients] - len(block.parent), axis=1)
        found[term] = 1 - np.mean(priors[term].roots(states).reshape(own.shape) ** 2 * own, axis=0)
    return found


def _settle_scales(gaussian: ArrowGaussian, state: np.ndarray) -> np.ndarray:
    """Move the state's scales to their medians. Give their quartiles, by position."""
    quartiles, scales = np.zeros((2, len(state))), gaussian.blocks[0].scales
    marginal, scores = gaussian.conditional().marginals, ndtri([0.25, 0.5, 0.75])
    for _ in range(ROUNDS):
        lower, state[scales], upper = axis_quantiles(marginal, state[scales], scores).T
    quartiles[:, scales] = np.exp([lower, upper])
    return quartiles
