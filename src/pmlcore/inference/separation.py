"""Separation: refusing it under a flat prior, and naming it where the prior bounds it."""

from dataclasses import replace

import numpy as np

from pmlcore.errors import ConvergenceError, ModelError
from pmlcore.inference.mode import ROUGH, find_mode, rough_mode
from pmlcore.inference.unbounded import Separated, Unbounded, raise_unbounded, raise_uninformed
from pmlcore.model import Model
from pmlcore.model.terms.smooth import SmoothTerm

# In a separating direction, the prior supplies more than this share of the precision at the mode.
LEAST_SHARE = 0.005
FAR, LEVEL = 40.0, 1e-6  # a shift of a linear predictor, and a slope there that counts as none
# Sds, in the family's units, at which classes count as separated: outright, and if a run fails.
WIDEST, WIDEST_UNMIXED = 100.0, 15.0
SEPARATING = 30.0  # the least range of a curve that separates them, in those units


def require_bounded_curves(model: Model, state: np.ndarray, widest: float) -> None:
    """Refuse a smooth that separates the classes: its sd at `state` is over `widest` units.

    A small but fast curve has as large an sd, so the curve itself must be large too.
    """
    for term in model.smooths if model.family.scores else ():
        sd, unit = np.exp(state[term.log_sds].max()) * term.prior.size, model.unit(term)
        if sd > widest * unit and _span(model, term, state) > SEPARATING * unit:
            raise ModelError(
                f"The data show separation: with {term.name} the model predicts the response "
                "almost perfectly, so the rows set no upper limit on that curve's size. Check "
                "whether the response is computed from the predictors. If not, use poly()."
            )


def _span(model: Model, term: SmoothTerm, state: np.ndarray) -> float:
    """The range of what the term adds to a linear predictor, over the rows."""
    without = state.copy()
    without[term.coefficients] = 0
    curves = model.linear_predictors(state) - model.linear_predictors(without)
    return float(np.ptp(curves, axis=1).max())


def require_bounded_levels(model: Model) -> None:
    """Refuse a wide factor's level whose likelihood never falls in some direction."""
    flat = [term for term in model.indexed if term.prior.flat]
    if not (flat and model.family.base.separable):
        return
    rows, mixing = model.likelihood, model.mixing
    classes = np.vstack([np.eye(len(mixing)), np.ones(len(mixing))]) @ np.linalg.inv(mixing).T
    for direction in np.unique(np.vstack([classes, -classes]), axis=0):
        shift = np.pad(FAR * direction, (0, len(model.predictors) - 1))
        scores = rows.density().derivatives(model.start, shift)[1][: len(mixing)]
        for term in flat:
            slopes = np.bincount(term.basis.codes, direction @ scores * rows.frequencies())
            if len(levels := np.flatnonzero(slopes > -LEVEL)):
                step = np.zeros(model.size)
                step[term.coefficients[levels]] = direction
                raise_unbounded(model, step)


def require_informed(model: Model) -> None:
    """Under a flat prior, refuse terms that only rows with no say in their predictor set apart.

    Those are a hurdle's zeros. A baseline hazard also absorbs what the rows at risk all share.
    """
    if not (model.prior.flat and model.family.separable and model.rows.source.is_whole):
        return
    rows = model.likelihood
    if rows.coupled:
        sizes, axes = np.linalg.eigh(rows.expansion(model.start)[2])
        if sizes[0] < 1e-10 * sizes[-1]:
            raise_uninformed(model, np.pad(axes[:, 0], (0, model.size - len(sizes))), 0)
        return
    _, scores, curvatures = rows.density().derivatives(model.start)
    for k, predictor in enumerate(model.predictors):
        if not (has_say := (scores[k] != 0) | (curvatures != 0)).all():
            own, step = predictor.columns, np.zeros(model.size)
            sizes, axes = np.linalg.eigh(rows.weighted(1.0 * has_say).gram()[own, own])
            if sizes[0] < 1e-12 * sizes[-1]:
                step[own] = axes[:, 0]
                raise_uninformed(model, step, k)


def separation_cautions(model: Model) -> list[str]:
    """A sentence on the terms that have no maximum likelihood estimate, if there are any."""
    prior = model.prior
    if not (model.family.separable and prior.root.all()) or prior.shrinkage:
        return []
    if model.rows.scanned:  # A sample may be separated where the table is not.
        return []
    try:
        mode = rough_mode(model)
        spread = prior.root[:, None] * mode.laplace().root[model.index.coefficients]
        if np.linalg.norm(spread, 2) ** 2 > LEAST_SHARE:
            # The gaps between cutpoints must be free too, or they would hold the slopes in.
            flat = model.with_prior(replace(prior, root=0 * prior.root, target=0 * prior.target))
            if model.family.cutpoints:
                flat = replace(flat, parameter_prior=replace(model.parameter_prior, others=()))
            require_informed(flat)
            find_mode(flat, ROUGH, mode.point)
    except Separated as found:
        return [
            f"{found.cause}. The data put no bound on {found.subject}, so its estimate rests on "
            "the prior. If it is a rare level, merge that with another."
        ]
    except (Unbounded, ConvergenceError):
        pass
    return []
