"""Estimates that do not exist: separation, a vanishing sigma, or a family at its limit."""

from typing import NoReturn

import numpy as np

from pmlcore.errors import ModelError, listing
from pmlcore.model import Expansion, Model

FLAT = 1e-6  # a curvature, where that of the model without predictors is near 1
ROWS_FOR_A_MODE = 5  # for each coefficient, under heavy tails


class Unbounded(ModelError):
    """The log posterior keeps rising as some coefficients go to infinity."""


class Separated(Unbounded):
    """Some rows gain for ever as the coefficients run off. `cause` names the terms."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class AtCeiling(Unbounded):
    """The likelihood still rises at `point`, where the family has all but reached its limit."""

    def __init__(self, message: str, point: np.ndarray) -> None:
        super().__init__(message)
        self.point = point


def falls_beyond(model: Model, point: np.ndarray, here: Expansion, drift: np.ndarray) -> bool:
    """Whether going on by `drift` leads measurably downhill, as it does from a summit."""
    return model.log_posterior((point + drift)[None])[0] < here.value - 1e-6


def flat_part(path: np.ndarray, here: Expansion) -> np.ndarray | None:
    """The part of a path along which the curvature has vanished, if it is a long one."""
    scales, axes = np.linalg.eigh(here.curvature)
    axes = axes[:, np.abs(scales) < FLAT]
    part = axes @ (path @ axes)
    return part if part @ part > 1 else None


def parameter_limits(model: Model) -> tuple[float, float]:
    """The least sigma that is more than rounding, and the ceiling of any capped parameter."""
    family, y = model.family, model.likelihood.y[:, 0]
    floor = 0 if family.linear or "sigma" not in family.parameters else _rounding(y)
    capped = family.capped and not model.parameter_prior.others
    return floor, family.ceiling(y.sum() / model.likelihood.count) if capped else np.inf


def _rounding(y: np.ndarray) -> float:
    """A little over that of the larger responses. The largest may be an outlier."""
    sizes = np.abs(y[y != 0])
    return 4e-15 * np.quantile(sizes, 0.8, method="lower") if len(sizes) else 0.0


def check_limits(
    model: Model, point: np.ndarray, here: Expansion, floor: float, ceiling: float
) -> None:
    """Stop a search whose distributional parameters have left the range of `parameter_limits`."""
    if floor and point[model.index.sigma] < np.log(floor):
        raise vanishing_sigma(
            crowded=model.rows.observations < ROWS_FOR_A_MODE * model.coefficients
        )
    if np.isfinite(ceiling):
        capped = model.position(model.family.capped)
        if point[capped] > np.log(ceiling) and here.gradient[capped] > 0:
            raise AtCeiling(model.family.at_ceiling, point)


def vanishing_sigma(crowded: bool = False) -> Unbounded:
    """If the coefficients are `crowded`, they can fit enough rows of any response exactly."""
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
    """Name the terms that a step towards infinity moves most."""
    terms = np.array(model.layout.design_terms)
    beta = model.directions(step)[np.atleast_2d(model.layout.coefficients)]
    shares = np.abs(beta).max(axis=0)[: len(terms)] * model.spreads
    order = np.argsort(-shares)
    culprits = terms[order[shares[order] >= 0.2 * shares.max()]]
    has_jeffreys = model.family.has_information
    firth = ', or prior=Jeffreys() with method="map" for Firth\'s estimate' * has_jeffreys
    cause = model.family.unbounded.format(terms=listing(culprits))
    raise Separated(
        f"{cause}, so the estimate is infinite and a flat prior gives an improper posterior. "
        f"Use the default prior{firth}.",
        cause,
    )
