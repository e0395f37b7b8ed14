"""Maximum likelihood, REML and the posterior mode, with smooths and effects integrated out."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pmlcore.errors import ModelError, listing
from pmlcore.inference.closed import draws_from
from pmlcore.inference.draws import Draws
from pmlcore.inference.gaussian.blocks import has_whole_coupling
from pmlcore.inference.marginal import LaplaceMarginal, Peak
from pmlcore.inference.marginal_mode import MarginalMode, Search
from pmlcore.inference.optimizing import criteria
from pmlcore.inference.proposals import CELLS
from pmlcore.inference.resolution import smooth_statistics
from pmlcore.inference.result import ClosedForm, Result, Settings
from pmlcore.inference.scanned_smooths import first_approximation
from pmlcore.inference.separation import WIDEST, require_bounded_curves
from pmlcore.inference.starts import first_state
from pmlcore.inference.tall_marginal import tall_maximum
from pmlcore.inference.tall_smooths import is_tall
from pmlcore.model import Model
from pmlcore.model.index import positions
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.model.terms import Dense, Term
from pmlcore.model.terms.fixed import Fixed

MOST_CONTRASTED = 300  # coefficients, for any contrast to have its own degrees of freedom
STEP = 1e-4
VANISHED = 4.0  # the variance of a log sd whose estimate is all but zero
LEAST_SPARE = 2.0  # the degrees of freedom that must be left for the noise
LEVELS_IN_STRATUM = 20  # With fewer, the levels' `Coupling` cannot be left out.
ADVICE = 'Drop a term, or use method="auto", which needs no maximum.'


def marginal_obstacle(model: Model) -> str | None:
    if model.family.working:
        return "Laplace's approximation needs a curvature, which the quantile's loss lacks"
    if isinstance(rows := model.likelihood, RiskBlocks) and not has_whole_coupling(model):
        strata = len(np.unique(rows.strata))
        if (
            any(term.basis.levels < LEVELS_IN_STRATUM * strata for term in model.groups)
            and strata > 1
        ):
            return "Laplace's approximation is too dear for many groups within small strata"
    return None


def marginal_estimate(method: str, model: Model, settings: Settings) -> Result:
    """Maximize the marginal likelihood.

    REML integrates the unpenalized coefficients out too, and "map" keeps the priors.
    """
    joint, columns = (
        LaplaceMarginal(model, model.terms, method == "map"),
        _integrated(method, model),
    )
    integrated: list[Term] = (
        [*model.terms[1:]] if method == "reml" else [*model.smooths, *model.groups]
    )
    if method == "reml" and columns.all():
        integrated.insert(0, model.unpenalized)
    elif columns.any():
        zeros, own = np.zeros(columns.sum()), model.unpenalized.coefficients[:, columns]
        integrated.insert(0, Term("", Dense(len(zeros)), Fixed(zeros, zeros, 0.0, ""), own))
    marginal = LaplaceMarginal(model, integrated, method == "map")
    start = _start(model)
    mode = tall_maximum(marginal, joint, start) if is_tall(model) else None
    mode = mode or Search(marginal, joint, start).run()
    require_bounded_curves(model, mode.peak.state, WIDEST)
    whole = joint.peak(mode.peak.state)
    _require_spare_rows(whole)
    state, steps = mode.peak.state, _outer_steps(marginal, mode)
    inner = marginal.covariance_root(mode.peak, positions(model.index.point))
    free = _free_steps(model, state)
    estimate = model.constrain(state[model.index.point])
    root = free(np.vstack([steps[:, model.index.point], inner.T[inner.any(axis=0)]])).T
    form = ClosedForm(model.layout.unconstrain(estimate), root)
    if model.family.linear:
        form = _with_satterthwaite(form, joint, marginal, mode)
    result = Result(
        method, estimate[None, None], estimate, form, checks=(mode.check,), advice=ADVICE
    )
    result = replace(result, statistics=_statistics(method, whole, marginal, mode))
    if not model.groups:
        return replace(result, values=draws_from(form, model, settings))
    draws = _joint_draws(model, mode.peak, steps, settings)
    at_mode = np.broadcast_to(state[model.index.point], draws.points.shape)
    values = model.layout.constrain(form.location + free(draws.points - at_mode))
    roots = model.roots(at_mode)
    return replace(
        result, values=values, effects=draws.effects, effects_every=draws.every, roots=roots
    )


def _integrated(method: str, model: Model) -> np.ndarray:
    """Which unpenalized columns are integrated out.

    REML takes the mean's, as in nlme and glmmTMB, and those of a formula with smooths, as in mgcv.
    The others take only the level of a baseline hazard, which leaves the partial likelihood.
    """
    chosen = np.zeros(model.unpenalized.basis.width, dtype=bool)
    chosen[0] = model.family.has_baseline and model.prior.flat
    for position in (0, *(term.owner.position for term in model.smooths)) * (method == "reml"):
        chosen[model.predictors[position].columns] = True
    return chosen


def _start(model: Model) -> np.ndarray:
    if model.near_mode or not model.multilevel:
        return first_state(model)
    return first_approximation(model, np.random.default_rng(0)).centre


def _require_spare_rows(whole: Peak) -> None:
    model = whole.gaussian.model
    if model.smooths and model.index.sigma is not None:
        used = sum(whole.gaussian.degrees_of_freedom(whole.state).values())
        if model.rows.observations - used < LEAST_SPARE:
            raise ModelError(
                "The likelihood is greatest where the smooths pass through every row, which leaves "
                'sigma unknown. Use method="auto", which averages over that, or a smaller k.'
            )


def _statistics(
    method: str, whole: Peak, marginal: LaplaceMarginal, mode: MarginalMode
) -> dict[str, Any]:
    model, state, value = marginal.model, mode.peak.state, mode.peak.value
    if method != "reml":
        alone = LaplaceMarginal(model, marginal.block.terms, hyperprior=False)
        outer = [alone.priors[term] for term in model.terms if term not in alone.block.terms]
        value = alone.peak(state).value - model.prior_density(outer).values(state[None])[0]
    if (own := np.tile(_integrated(method, model), len(model.mixing))).any():
        # The flat prior is on the coefficients as they are reported.
        value += np.linalg.slogdet(model.regression.coordinates.basis[np.ix_(own, own)])[1]
        if isinstance(rows := model.likelihood, RiskBlocks):
            value -= np.log(2 * np.pi / rows.events) / 2  # That is the level's own integral.
    found: dict[str, Any] = {"likelihood": "restricted" if method == "reml" else "marginal"}
    found |= {"log_likelihood": float(value)} if method == "map" else criteria(model, float(value))
    if model.smooths:
        found |= smooth_statistics(whole.gaussian, state[None])
    open_ended, names = marginal.outer[mode.open_ended], np.array(model.layout.names)
    sds = (j for term in model.groups for j in term.log_sds if j in open_ended)
    if vanished := [j for j in sds if mode.covariance[(marginal.outer == j,) * 2] > VANISHED]:
        places = model.reported(np.array(vanished)) - model.layout.listed.start
        found["cautions"] = [
            f"{listing(names[places])} is estimated at about zero, "
            "though the rows allow more. The other intervals take that as known. "
            'method="auto" averages over the sd instead.'
        ]
    return found


def _outer_steps(marginal: LaplaceMarginal, mode: MarginalMode) -> np.ndarray:
    """Rows whose outer products add up to the state's covariance that is due to psi.

    As in lme4 and mgcv, the coefficients that are integrated out do not follow the scales.
    """
    jacobian, model = mode.jacobian.copy(), marginal.model
    is_scale = np.isin(marginal.outer, positions(model.index.scales))
    jacobian[np.ix_(marginal.block.members, is_scale)] = 0
    return (jacobian @ np.linalg.cholesky(mode.covariance)).T


def _free_steps(model: Model, state: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The linear map from changes of a point to those of the free values, near this state."""
    scales = np.concatenate([np.arange(0), *(term.scales for term in model.groups)])
    nudges = STEP * np.eye(model.size)[scales]
    ahead, behind = (
        model.layout.unconstrain(model.constrain(state[model.index.point] + sign * nudges))
        for sign in (1, -1)
    )
    jacobian = (ahead - behind)[:, model.reported(scales)] / (2 * STEP)

    def free(steps: np.ndarray) -> np.ndarray:
        changes = model.directions(steps)
        changes[..., model.reported(scales)] = steps[..., scales] @ jacobian
        return changes

    return free


def _joint_draws(model: Model, peak: Peak, steps: np.ndarray, settings: Settings) -> Draws:
    """Normal draws of the whole state, whose mean is exactly the mode."""
    (chains, count), rng = settings.shape, settings.generator()
    draws, (block,) = Draws.empty(model, chains, count), peak.gaussian.blocks
    length = max(1, CELLS // len(peak.state))
    for chain, start in np.ndindex(chains, -(-count // length)):
        z = rng.standard_normal((min(length, count - start * length), len(block.members)))
        states, _ = peak.conditional.carry(np.tile(peak.state[block.scales], (len(z), 1)), z)
        draws.put(
            model, chain, start * length, states + rng.standard_normal((len(z), len(steps))) @ steps
        )
    centre = Draws.empty(model, 1, 1)
    centre.put(model, 0, 0, peak.state[None])
    for drawn, mode in zip(
        (draws.points, *draws.effects), (centre.points, *centre.effects), strict=True
    ):
        drawn += mode - drawn.mean(axis=(0, 1))
    return draws


def _with_satterthwaite(
    form: ClosedForm, joint: LaplaceMarginal, marginal: LaplaceMarginal, mode: MarginalMode
) -> ClosedForm:
    """Degrees of freedom 2 v^2 / var(v), for each variance v (Giesbrecht and Burns 1985)."""
    model, state = joint.model, mode.peak.state
    varied = (marginal.outer >= model.coefficients) & ~mode.open_ended
    listed = model.layout.family_parameters(model.family).start
    weights, whole = model.coordinates.basis[:listed], listed <= MOST_CONTRASTED

    def covariance(position: int, step: float) -> np.ndarray:
        """Of many coefficients, only the variances."""
        peak = joint.peak(state + step * (np.arange(len(state)) == position))
        root = weights @ joint.covariance_root(peak, positions(model.index.coefficients))
        return root @ root.T if whole else np.vecdot(root, root)

    ahead, behind = (
        np.array([covariance(j, x) for j in marginal.outer[varied]]) for x in (STEP, -STEP)
    )
    scales = np.linalg.cholesky(mode.covariance[np.ix_(varied, varied)])
    errors, variances = (
        np.tensordot(scales.T, (ahead - behind) / (2 * STEP), 1),
        (ahead[0] + behind[0]) / 2,
    )
    shares = errors.diagonal(0, 1, 2) / variances.diagonal() if whole else errors / variances
    df = np.full(len(model.layout.positive), np.inf)
    df[:listed] = np.clip(
        2 / np.maximum(np.sum(shares**2, axis=0), 1e-12), 1, model.rows.observations
    )
    return replace(form, own_df=df, covariance_errors=errors if whole else np.zeros(0))
