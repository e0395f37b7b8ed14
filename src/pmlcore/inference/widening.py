"""Widen the default prior, term by term, where it would overrule the data.

Where the default is u ~ N(0, I), a term spans some orthonormal directions D. Widening it by the
factor v in variance adds (v - 1) D D' to the covariance. The factors and the mode are found in
turn, so a likelihood that keeps rising is followed however far it leads, with or without a maximum.

Only a separable family needs this. The others show eta itself, so their unit is its spread.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.errors import listing
from pmlcore.inference.mode import find_mode
from pmlcore.inference.pull import Pull, is_negligible
from pmlcore.model import Expansion, Model, ScannedModel
from pmlcore.model.redundancy import independent_columns
from pmlcore.priors.contract import GaussianForm, Geometry, Prior
from pmlcore.priors.default import Default

NEAR = 1e-3  # the squared distance to each mode, in posterior sds
SETTLED = 0.05  # a change in the logarithm of a variance that counts as none
MAX_ROUNDS = 60
VAGUE = 1e-30  # times the default's root: no prior, though it does not read as flat


class Span(NamedTuple):
    name: str
    directions: np.ndarray


@dataclass(frozen=True, eq=False)
class Widened(Prior):
    """The default prior of one design, with the same centre and another `root`.

    A factor by which an sd grew is taken to have the Cauchy-like tail P(factor > f) = 1 / f, which
    the evidence pays.
    """

    root: np.ndarray
    factors: dict[str, float]
    name = "default"

    def form(self, geometry: Geometry) -> GaussianForm:
        default = Default().form(geometry)
        centre = np.linalg.solve(default.root, default.target)
        widest = sorted(self.factors.items(), key=lambda pair: -pair[1])
        note = listing(
            (f"{factor:,.{2 * (factor < 10)}f} times for {name}" for name, factor in widest), most=3
        )
        return GaussianForm(
            self.root,
            self.root @ centre,
            f"{default.description}, widened by the data {note}",
            log_weight=-np.log([*self.factors.values()]).sum(),
        )


def widened_default(model: Model) -> tuple[Prior | None, np.ndarray]:
    """For a model under the default prior: a wider one if that pulls too hard, and the mode."""
    if isinstance(model, ScannedModel):  # A width is not worth more scans.
        model = model.sampled()
    mode = find_mode(model, NEAR)
    if is_negligible(model, mode):
        return None, mode.point

    # Several linear predictors share one prior, and so one set of factors.
    mixing, _ = model.family.predictors(symmetric=True)
    each, size = np.eye(len(mixing)), len(model.prior.root) // len(mixing)
    inverse = model.coordinates.inverse[:size] @ np.kron(mixing[:, :1], np.eye(size))
    whiten = model.prior.root[:size, None] * inverse
    assert model.geometry is not None
    spans = list(_spans(model.geometry, whiten))

    logs, rates, last, root = np.zeros(len(spans)), np.ones(len(spans)), 0.0, np.eye(size)
    for _ in range(MAX_ROUNDS):
        pull = Pull.at(model, mode, np.kron(each, root) * model.prior.root)
        directions = (np.kron(each, root @ span.directions) for span in spans)
        change = np.log(pull.least_variances(directions, np.exp(logs))) - logs
        if np.abs(change).max() < SETTLED:
            break
        rates, last = np.where(change * last < 0, rates / 2, rates), change
        logs += rates * change
        added = (np.expm1(log) ** 0.5 * s.directions.T for s, log in zip(spans, logs, strict=True))
        spread = np.linalg.qr(np.vstack([np.eye(size), *filter(np.any, added)]), mode="r")
        root = solve_triangular(spread, np.eye(size), trans="T")
        mode = find_mode(_Rescaled.of(model, np.kron(each, root)), NEAR, mode.point)
    factors = {s.name: np.exp(log / 2) for s, log in zip(spans, logs, strict=True) if log > SETTLED}
    return Widened(root @ whiten, factors) if factors else None, mode.point


@dataclass(frozen=True, eq=False, kw_only=True)
class _Rescaled(Model):
    """A model whose `expansion` has the prior root @ (theta - mean) ~ N(0, I), for a dense root."""

    root: np.ndarray
    mean: np.ndarray

    @classmethod
    def of(cls, model: Model, root: np.ndarray) -> "_Rescaled":
        prior = model.prior
        vague = replace(prior, root=VAGUE * prior.root, target=VAGUE * prior.target)
        return cls(**vars(replace(model, prior=vague)), root=root * prior.root, mean=prior.mean)

    def expansion(self, point: np.ndarray) -> Expansion:
        size, (value, gradient, curvature) = len(self.mean), super().expansion(point)
        gaps = self.root @ (point[:size] - self.mean)
        gradient[:size] -= gaps @ self.root
        curvature[:size, :size] += self.root.T @ self.root
        return Expansion(value - gaps @ gaps / 2, gradient, curvature)


def _spans(geometry: Geometry, whiten: np.ndarray) -> Iterator[Span]:
    """Each term with those that it contains, the smallest first, and then all orthogonal columns.

    A term contains the constant, so that its slope can turn about any value of its column. The last
    span is for an effect of the small difference between columns that are much alike.
    """
    frame = Default().frame(geometry)
    constant = whiten @ solve_triangular(geometry.root, geometry.constant)
    for sources in sorted(dict.fromkeys(geometry.sources), key=len):
        contained = [own <= sources for own in geometry.sources]
        directions = _orthonormal(constant, whiten[:, contained])
        yield Span(":".join(sorted(sources)) or "Intercept", directions)
    if frame.orthogonal.sum() > 1:
        columns = np.linalg.inv(frame.root)[:, frame.orthogonal]
        yield Span("the numeric terms", _orthonormal(constant, whiten @ columns))


def _orthonormal(*parts: np.ndarray) -> np.ndarray:
    columns = np.column_stack(parts)
    return np.linalg.qr(columns[:, independent_columns(columns)]).Q
