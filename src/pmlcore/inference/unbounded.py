"""Estimates that do not exist: separation, a vanishing sigma, or a family at its limit."""

from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from pmlcore.errors import ModelError, listing
from pmlcore.families.censored import Censored
from pmlcore.families.parameters import Boundary, DistributionalParameter
from pmlcore.model import Expansion, Model
from pmlcore.model.risk_blocks import RiskBlocks

FLAT = 1e-6  # a curvature, where that of the model without predictors is near 1
SPIKE = 27  # units from the null model, or from the typical row: for sigma, six digits
SPIKES = 37  # and the typical row's own, if it has a formula: eight digits
HELD = 45  # about the largest logarithm of a parameter that the kernels follow
CERTAIN = 1e-10  # a log likelihood at which the fit gives every interval all its chance
EXACT = "The predictors reproduce the response exactly"
ROWS_FOR_A_MODE = 5  # for each coefficient, under heavy tails


class Unbounded(ModelError):
    """The log posterior keeps rising as some coefficients go to infinity."""


class Separated(Unbounded):
    """The error for separation: some rows gain for ever as the coefficients run off.

    `cause` names the terms, and `subject` what has no bound.
    """

    def __init__(self, message: str, cause: str = "", subject: str = "") -> None:
        super().__init__(message)
        self.cause, self.subject = cause, subject


class AtBoundary(Unbounded):
    """The likelihood still rises at `point`, where the family has all but reached its limit."""

    def __init__(self, message: str, point: np.ndarray) -> None:
        super().__init__(message)
        self.point = point


def falls_beyond(model: Model, point: np.ndarray, here: Expansion, drift: np.ndarray) -> bool:
    """Whether going on by `drift` leads measurably downhill, as it does from a summit.

    It stops where the kernels would hold a modelled parameter still while the mean went on.
    """
    if logs := [k for k, own in enumerate(model.family.modelled, 1) if np.isinf(own.link.high)]:
        room = HELD - np.abs(model.linear_predictors(point)[logs])
        drift = drift / np.max(np.abs(_moves(model, drift)[logs] / room), where=room > 0, initial=1)
    return model.log_posterior((point + drift)[None])[0] < here.value - 1e-6


def flat_part(path: np.ndarray, here: Expansion) -> np.ndarray | None:
    """The part of a path along which the curvature has vanished, if it is a long one."""
    scales, axes = np.linalg.eigh(here.curvature)
    axes = axes[:, np.abs(scales) < FLAT]
    part = axes @ (path @ axes)
    return part if part @ part > 1 else None


class Limit(NamedTuple):
    """A `boundary` of the parameter at `position`, which lies at `free` on its link's scale."""

    position: int
    boundary: Boundary
    free: float
    message: str


def least_sigma(model: Model) -> float:
    """The least sigma that is more than rounding, or 0 if the model needs no such floor."""
    if model.family.linear or model.index.sigma is None:
        return 0.0
    return _rounding(model.likelihood.y[:, 0])


def parameter_limits(model: Model) -> list[Limit]:
    """The boundaries of the family's parameters, unless a prior keeps them away from those."""
    rows, found = model.likelihood, []
    for own in model.family.declared:
        for boundary in (b for b in own.boundaries if b.firm or not model.parameter_prior.others):
            size = max(rows.y[:, 0].sum() / rows.count, 1.0) if boundary.per_mean else 1.0
            free = own.link.unconstrain(boundary.value * size)
            found.append(Limit(model.position(own.name), boundary, free, _at(own, boundary)))
    return found


def _at(parameter: DistributionalParameter, boundary: Boundary) -> str:
    end = parameter.link.high if boundary.side > 0 else parameter.link.low
    estimate = "infinite" if np.isinf(end) else f"{end:g}"
    ways = [f'family="{boundary.limit}", which is that limit'] * bool(boundary.limit)
    ways += [] if boundary.firm else ["a method that uses the prior"]
    advice = ", or ".join(ways)
    return f"{boundary.cause}, so the estimate of {parameter.name} is {estimate}. Use {advice}."


def _rounding(y: np.ndarray) -> float:
    """A little over that of the larger responses. The largest may be an outlier."""
    sizes = np.abs(y[y != 0])
    return 4e-15 * np.quantile(sizes, 0.8, method="lower") if len(sizes) else 0.0


def check_limits(
    model: Model, point: np.ndarray, here: Expansion, floor: float, limits: Sequence[Limit]
) -> None:
    """Stop a search that has passed `least_sigma` or the `parameter_limits`."""
    is_vanishing = floor and point[model.index.sigma] < np.log(floor)
    if isinstance(model.family.base, Censored) and (is_vanishing or abs(here.value) < CERTAIN):
        raise Unbounded(
            "The predictors can put every exact value on the fit and every other row within its "
            "limits, so the noise has no estimate. That needs no more than chance if the events "
            "are as few as the coefficients, so drop terms. Otherwise, check whether one of them "
            "is computed from the response."
        )
    if is_vanishing:
        raise vanishing_sigma(
            crowded=model.rows.observations < ROWS_FOR_A_MODE * model.coefficients
        )
    require_noise(model, point)
    require_computable(model, point)
    for position, (side, *_), free, message in limits:
        if side * (point[position] - free) > 0 and side * here.gradient[position] > 0:
            raise AtBoundary(message, point)


def require_noise(model: Model, state: np.ndarray) -> None:
    """Refuse a state that makes some rows' densities into spikes, which no prior outweighs.

    A sigma that all rows share has a finer test, in `least_sigma`.
    """
    for own, null in zip(model.family.declared, model.null_model.parameters, strict=True):
        rise = own.spike * (state[model.position(own.name)] - own.link.unconstrain(null))
        if own.name != "sigma" and rise > SPIKE * own.unit:
            raise Unbounded(
                f"{EXACT}, so {_runs_off(own)}. Check whether one of them is computed from the "
                "response."
            )
    spiked = [(k, own) for k, own in enumerate(model.family.modelled, 1) if own.spike]
    eta = model.linear_predictors(state) if spiked else np.empty(0)
    for k, own in spiked:
        moves = eta[k] - (typical := np.median(eta[k]))
        level = own.spike * (typical - model.predictors[k].null_model.centre)
        if np.max(own.spike * moves) > SPIKE * own.unit or level > SPIKES * own.unit:
            step = (state - model.start)[model.index.point]
            raise Unbounded(
                f"{EXACT}{_where(model, step, k, moves)}, so {_runs_off(own)} there, or all but. "
                "Merge levels that have a single row or a single response, take the logarithm of a "
                f"column with far values, or give {own.name} fewer terms."
            )


def require_computable(model: Model, state: np.ndarray) -> None:
    """Refuse hazards that are so far apart that a partial likelihood loses its digits."""
    if isinstance(rows := model.likelihood, RiskBlocks) and not rows.is_computable(state):
        terms = listing(_culprits(model, (state - model.start)[model.index.point], 0))
        cause = f"With {terms} the model puts the events in their order almost perfectly"
        raise Separated(
            f"{cause}, and its hazards are too far apart to compute. Check whether a predictor "
            "follows from the time itself, or has far values.",
            cause,
            "the size of that effect",
        )


def _runs_off(parameter: DistributionalParameter) -> str:
    return f"{parameter.name} goes to {'infinity' if parameter.spike > 0 else 'zero'}"


def vanishing_sigma(crowded: bool = False) -> Unbounded:
    """The error for a sigma of zero. `crowded` coefficients can fit enough of any rows exactly."""
    cause = (
        "With so few rows for each coefficient that needs no more than chance, and only "
        'method="auto" can weigh it. Otherwise, check'
        if crowded
        else "Check"
    )
    return Unbounded(
        "The predictors reproduce the response exactly in so many rows that sigma goes to zero. "
        f"{cause} whether one of them is computed from the response. If the response has many "
        "ties, choose a family that allows them, such as Tobit or one for counts."
    )


def raise_unbounded(model: Model, step: np.ndarray) -> NoReturn:
    """Name the terms that a step towards infinity moves most.

    Where the mean keeps pace with a parameter that runs off, the parameter is the cause.
    """
    moves = _moves(model, step)
    units = [own.unit / 2 if own.parameter else own.unit for own in model.predictors]
    k = int(np.argmax(np.abs(moves).max(axis=1) / units)) if len(units) > 1 else 0
    if parameter := model.predictors[k].parameter:
        side = np.sign(moves[k, np.abs(moves[k]).argmax()])
        causes = (own.cause for own in parameter.boundaries if own.side == side)
        cause = next(causes, EXACT if parameter.spike == side else f"{parameter.name} runs off")
        cause += _where(model, step, k, moves[k])
    else:
        cause = model.family.unbounded.format(terms=listing(_culprits(model, step, 0)))
    _raise_separated(model, cause, k, "infinite")


def raise_uninformed(model: Model, step: np.ndarray, predictor: int) -> NoReturn:
    """Name the terms of a step that leaves the likelihood as it is, whatever the other terms do."""
    cause = model.family.base.uninformed.format(terms=listing(_culprits(model, step, predictor)))
    _raise_separated(model, cause, predictor, "undefined")


def _raise_separated(model: Model, cause: str, predictor: int, estimate: str) -> NoReturn:
    parameter = model.predictors[predictor].parameter
    subject = f"the {parameter.link.name} of {parameter.name}" if parameter else ""
    of = f" of {subject}" * bool(subject)
    firth = ', or prior=Jeffreys() with method="map" for Firth\'s estimate'
    raise Separated(
        f"{cause}, so the estimate{of} is {estimate} and a flat prior gives an improper posterior. "
        f"Use the default prior{firth * model.family.has_information}.",
        cause,
        subject or "the size of that effect",
    )


def _moves(model: Model, step: np.ndarray) -> np.ndarray:
    """What a step adds to each linear predictor in each row."""
    state = np.zeros(model.index.size)
    moved = model.linear_predictors(np.pad(step, (0, len(state) - len(step))))
    return moved - model.linear_predictors(state)


def _where(model: Model, step: np.ndarray, predictor: int, moves: np.ndarray) -> str:
    """The rows that a step moves by `moves`, in words. They need none if all move alike."""
    if np.ptp(moves) <= max(np.abs(moves).max() / 2, model.predictors[predictor].unit * 1e-6):
        return ""
    return f" in the rows that are set apart by {listing(_culprits(model, step, predictor))}"


def _culprits(model: Model, step: np.ndarray, predictor: int) -> np.ndarray:
    """The unpenalized terms of a linear predictor that the step moves most."""
    terms = np.array(model.layout.design_terms)
    beta = model.directions(step)[np.atleast_2d(model.layout.coefficients)]
    shares = np.abs(beta).max(axis=0)[: len(terms)] * model.spreads
    widths = [own.columns.stop - own.columns.start for own in model.predictors]
    widths[0] += len(terms) - sum(widths)  # A wide factor's are the mean's.
    own = np.flatnonzero(np.repeat(range(len(widths)), widths) == predictor)
    order = own[np.argsort(-shares[own])]
    return terms[order[shares[order] >= 0.2 * shares[own].max()]]
