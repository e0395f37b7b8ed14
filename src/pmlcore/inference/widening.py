"""How far to widen the default prior, term by term, so that it does not overrule the data.

Only a separable predictor needs this. The others show eta itself, so their unit is its spread.
"""

from dataclasses import dataclass, fields, replace
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np

from pmlcore.inference.mode import Mode, find_mode
from pmlcore.inference.pull import Pull, is_negligible, least_share
from pmlcore.inference.restricted import restricted_expansion
from pmlcore.model import Expansion, Model
from pmlcore.priors.default import Default
from pmlcore.priors.widened import shrinking, spans

NEAR = 1e-3  # the squared distance to each mode, in posterior sds
SETTLED = 0.025  # a change in the logarithm of a factor that counts as none
STRIDE = 0.4  # and one that is large
WORTH_A_REFIT = 1.15  # the growth of a factor
MAX_ROUNDS = 60
VAGUE = 1e-30  # times the default's root: no prior, though it does not read as flat


# For each linear predictor the factors of `Widened`, or none if all are 1. So too for the whole.
Widths = tuple[tuple[float, ...], ...]


class Widening(NamedTuple):
    factors: Widths
    mode: Mode


def find_widening(model: Model) -> Widening:
    """The widths that a model under the default prior needs, and its mode under them.

    The factors and the mode are found in turn, so a likelihood that keeps rising is followed
    however far it leads, with or without a maximum.
    """
    model = model.sampled()  # A width is not worth more scans.
    mode = find_mode(model, NEAR, expand=restricted_expansion)
    if is_negligible(model, mode):
        return Widening((), mode)

    each, directions, least_shares, _ = found = _Spans.of(model)
    logs, rates, last = np.zeros(len(directions)), np.ones(len(directions)), 0.0
    shrink = np.eye(len(directions[0]))
    for _ in range(MAX_ROUNDS):
        pull = Pull.at(model, mode, np.kron(each, shrink) * model.prior.root)
        whitened = (np.kron(each, shrink @ span) for span in directions)
        change = np.log(pull.least_variances(whitened, np.exp(2 * logs), least_shares)) / 2 - logs
        # A factor that keeps rising by much takes longer strides, and one that turns shorter ones.
        rates, last = np.where(change * last < 0, rates / 2, rates), change
        if np.abs(rates * change).max() < SETTLED:
            break
        logs += rates * change * np.where((rates == 1) & (change > STRIDE), 1.7, 1)
        shrink = shrinking(directions, np.exp(logs))
        rescaled = _Rescaled.of(model, np.kron(each, shrink))
        mode = find_mode(rescaled, NEAR, mode.point, restricted_expansion)
    return Widening(found.split(np.where(logs > SETTLED, np.exp(logs), 1)), mode)


def widening_by_draws(model: Model, factors: Widths, points: np.ndarray) -> Widths | None:
    """Clearly wider factors, if draws (draw, coordinate) made under these call for them.

    That is for a model with other terms. They make the coefficients larger and less certain than
    the regression's own likelihood shows. The draws' Gaussian stands for the likelihood, so it must
    have a maximum.
    """
    if len(points) < 10 * model.size or not np.isfinite(points).all():
        return None
    precision = np.linalg.pinv(np.atleast_2d(np.cov(points.T)), hermitian=True)
    mode = Mode(points.mean(axis=0), Expansion(0.0, np.zeros(model.size), precision))
    pull = replace(Pull.at(model, mode, np.diag(model.prior.root)), has_maximum=True)
    found = _Spans.of(model)
    directions = [np.kron(found.each, span) for span in found.directions]
    before = found.join(factors)
    after = np.maximum(
        np.sqrt(pull.least_variances(directions, before**2, found.least_shares)), before
    )
    return found.split(after) if (after / before).max() > WORTH_A_REFIT else None


class _Spans(NamedTuple):
    """The `directions` of all separable predictors, which have so many `counts` of them.

    They are in the coordinates that make the model's own prior standard normal. `each` is the
    identity over the classes' copies, which share their factors.
    """

    each: np.ndarray
    directions: list[np.ndarray]
    least_shares: list[float]
    counts: list[int]

    @classmethod
    def of(cls, model: Model) -> Self:
        mixing, size = model.mixing, model.unpenalized.basis.width
        inverse = model.coordinates.inverse[:size] @ np.kron(mixing[:, :1], np.eye(size))
        found = cls(np.eye(len(mixing)), [], [], [])
        for predictor in model.predictors:
            geometry = predictor.geometry
            assert geometry is not None
            own, root = predictor.columns, Default().form(geometry).root
            turn = np.linalg.solve(root.T, inverse[:, own].T * model.prior.root[:size]).T
            turned = [turn @ span.directions for span in spans(geometry, root)] * geometry.separable
            found.directions.extend(turned)
            found.least_shares.extend([least_share(predictor)] * len(turned))
            found.counts.append(len(turned))
        return found

    def split(self, factors: np.ndarray) -> Widths:
        parts = np.split(factors, np.cumsum(self.counts[:-1], dtype=int))
        widths = tuple(tuple(own.tolist()) if (own > 1).any() else () for own in parts)
        return widths if any(widths) else ()

    def join(self, widths: Widths) -> np.ndarray:
        pairs = zip_longest(widths, self.counts)
        return np.concatenate([own or np.ones(count) for own, count in pairs])


@dataclass(frozen=True, eq=False, kw_only=True)
class _Rescaled(Model):
    """A model whose `expansion` has the prior root @ (theta - mean) ~ N(0, I), for a dense root."""

    root: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, model: Model, root: np.ndarray) -> "_Rescaled":
        prior = model.prior
        vague = replace(prior, root=VAGUE * prior.root, target=VAGUE * prior.target)
        model = model.with_prior(vague)
        own = {each.name: getattr(model, each.name) for each in fields(Model)}
        return cls(**own, root=root * prior.root, mean=prior.mean)

    def expansion(self, point: np.ndarray) -> Expansion:
        theta, (value, gradient, curvature) = self.index.coefficients, super().expansion(point)
        gaps = self.root @ (point[theta] - self.mean)
        gradient[theta] -= gaps @ self.root
        curvature[theta, theta] += self.root.T @ self.root
        return Expansion(value - gaps @ gaps / 2, gradient, curvature)
