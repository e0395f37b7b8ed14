"""Gaussian priors that the user sets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from pmlcore.errors import ModelError, listing, shown, suggestion
from pmlcore.priors.contract import ALL_BUT_FLAT, GaussianForm, Geometry, Prior
from pmlcore.priors.default import Default
from pmlcore.priors.scales import InverseGamma, require_positive


@dataclass(frozen=True)
class Normal(Prior):
    """Independent normals on the coefficients as reported, the intercept included.

    Each argument is a number, a sequence in the order of the terms, or a dict by term. A term that
    a dict of means leaves out has mean 0. Terms that a dict of sds leaves out keep the default
    prior, given the others. Another parameter's terms, such as "sigma: x", keep it unless named.
    """

    mean: Any = 0.0
    sd: Any = 1.0
    _rest: Prior = field(default=Default(), repr=False, compare=False, kw_only=True)
    _skipped: int = field(default=0, repr=False, compare=False, kw_only=True)  # leading terms
    name = "normal"
    literal = True

    def __post_init__(self) -> None:
        _numbers(self.mean, "Normal's mean")
        if (_numbers(self.sd, "Normal's sd") <= 0).any():
            raise ModelError(f"Normal's sd must be positive, not {shown(self.sd)}.")

    def identifies(self, terms: tuple[str, ...]) -> bool:
        return not np.isnan(_by_term(self.sd, terms[self._skipped :], "Normal's sd")).any()

    def for_slopes(self) -> Prior:
        return replace(self, _skipped=1)

    def leans_on_default(self, terms: tuple[str, ...]) -> bool:
        return not self.identifies(terms)

    def by_predictor(self, terms: Sequence[tuple[str, ...]], default: Prior) -> list[Prior]:
        """A further predictor has the default prior, but for the terms that a dict of sds names."""
        if len(terms) == 1:
            return [self]
        for value, what in (self.mean, "Normal's mean"), (self.sd, "Normal's sd"):
            _by_term(value, sum(terms, ()) if _is_by_term(value) else terms[0], what)
        first = replace(self, mean=_among(self.mean, terms[0]), sd=_among(self.sd, terms[0]))
        named = (Normal(_among(self.mean, own, 0.0), _among(self.sd, own, {})) for own in terms[1:])
        return [default if own._is_silent else own for own in (first, *named)]

    @property
    def _is_silent(self) -> bool:
        named = (len(value) for value in (self.mean, self.sd) if _is_by_term(value))
        return _is_by_term(self.sd) and not any(named)

    def with_default(self, default: Prior) -> Prior:
        return replace(self, _rest=default)

    def form(self, geometry: Geometry) -> GaussianForm:
        terms, skipped = geometry.terms[self._skipped :], (self._skipped, 0)
        mean = np.pad(_by_term(self.mean, terms, "Normal's mean"), skipped, constant_values=np.nan)
        sd = _by_term(self.sd, terms, "Normal's sd")
        sd = np.pad(sd, skipped, constant_values=np.nan if np.isnan(sd).any() else ALL_BUT_FLAT)
        named = ~np.isnan(sd)
        if _is_by_term(self.mean) and (stray := ~np.isnan(mean) & ~named).any():
            raise ModelError(
                f"Normal has a mean but no sd for {listing(np.array(geometry.terms)[stray])}."
            )
        root = np.diag(1 / sd)[named]
        target = (np.nan_to_num(mean) / sd)[named]
        description = f"Normal(mean={_brief(self.mean)}, sd={_brief(self.sd)})"
        if named.all():
            return GaussianForm(root, target, description)
        default = self._rest.form(geometry)
        rest, rest_target = _given(named, default)
        return GaussianForm(
            np.vstack([root, rest]),
            np.concatenate([target, rest_target]),
            f"{description}, and the default for other terms",
            log_weight=default.log_weight,
        )


@dataclass(frozen=True)
class NormalInverseGamma(Prior):
    """beta | sigma^2 ~ N(mean, sigma^2 cov) and sigma^2 ~ InverseGamma(shape, scale).

    `cov` is a matrix, or its diagonal as a number, a sequence or a dict by term.
    """

    mean: Any
    cov: Any
    shape: float
    scale: float
    name = "normal_inverse_gamma"

    def __post_init__(self) -> None:
        require_positive(self, "shape")
        require_positive(self, "scale")

    def identifies(self, terms: tuple[str, ...]) -> bool:
        return True

    def form(self, geometry: Geometry) -> GaussianForm:
        if not geometry.family.linear:
            raise ModelError(
                "NormalInverseGamma is for the gaussian family with one sigma, not "
                f"{geometry.family.at_fault(geometry.family.base.linear)}. Use Normal(mean, sd)."
            )
        mean = np.nan_to_num(_by_term(self.mean, geometry.terms, "NormalInverseGamma's mean"))
        try:
            factor = np.linalg.cholesky(self._covariance(geometry.terms))
        except np.linalg.LinAlgError:
            raise ModelError("NormalInverseGamma's cov must be positive definite.") from None
        root = solve_triangular(factor, np.eye(len(mean)), lower=True)
        return GaussianForm(
            root,
            root @ mean,
            f"NormalInverseGamma(mean={_brief(self.mean)}, cov={_brief(self.cov)})",
            noise_scaled=True,
            scale_prior=InverseGamma(self.shape, self.scale),
            insists=True,
        )

    def _covariance(self, terms: tuple[str, ...]) -> np.ndarray:
        what = "NormalInverseGamma's cov"
        if _numbers(self.cov, what).ndim < 2:
            diagonal = _by_term(self.cov, terms, what)
            if (missing := np.isnan(diagonal)).any():
                raise ModelError(f"{what} leaves out {listing(np.array(terms)[missing])}.")
            return np.diag(diagonal)
        if _is_by_term(self.cov):
            rows = {term: _by_term(self.cov[term], terms, what) for term in self.cov}
            cov = np.array([rows.get(term, np.full(len(terms), np.nan)) for term in terms])
        else:
            cov = np.asarray(self.cov, dtype=float)
        if cov.shape != (len(terms),) * 2 or not np.allclose(cov, cov.T, atol=0):
            raise ModelError(f"{what} must be symmetric, with a row for each of {listing(terms)}.")
        return cov


@dataclass(frozen=True)
class ZellnerG(Prior):
    """Zellner's (1986) prior: g times the covariance of the estimate, so worth 1/g of the data.

    It is centred on the model without predictors, and g defaults to the number of rows. In the
    linear model the covariance is g sigma^2 (X'X)^-1, and unless `scale_prior` says otherwise
    sigma^2 is InverseGamma(1/2, var(y) / 2), which is worth one row.
    """

    g: float | None = None
    name = "zellner_g"

    def __post_init__(self) -> None:
        if self.g is not None:
            require_positive(self, "g")

    def form(self, geometry: Geometry) -> GaussianForm:
        g, null_model, linear = self.g or geometry.rows, geometry.null_model, geometry.family.linear
        weight = np.sqrt(geometry.rows / g * (1 if linear else null_model.information))
        return GaussianForm(
            weight * geometry.root,
            weight * null_model.centre * geometry.constant,
            f"ZellnerG(g={g:g})",
            noise_scaled=linear,
            scale_prior=InverseGamma(0.5, null_model.unit**2 / 2) if linear else None,
        )


def _given(named: np.ndarray, default: GaussianForm) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the default prior that describe the other terms, given the named ones."""
    rotation, _ = np.linalg.qr(default.root[:, ~named])
    return rotation.T @ default.root, rotation.T @ default.target


def _is_by_term(value: Any) -> bool:
    return isinstance(value, Mapping | pd.Series | pd.DataFrame)


def _among(value: Any, terms: tuple[str, ...], otherwise: Any = None) -> Any:
    """A dict's entries for some terms. Any other value stays, unless there is an `otherwise`."""
    if _is_by_term(value):
        return {term: number for term, number in value.items() if term in terms}
    return value if otherwise is None else otherwise


def _numbers(value: Any, what: str) -> np.ndarray:
    def bare(part: Any) -> Any:
        return [bare(item) for _, item in part.items()] if _is_by_term(part) else part

    try:
        numbers = np.asarray(bare(value), dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise ModelError(
            f"{what} must be a finite number, or one for each term, not {shown(value)}."
        )
    return numbers


def _by_term(value: Any, terms: tuple[str, ...], what: str) -> np.ndarray:
    """One number for each term, and NaN for those that a dict leaves out."""
    numbers = _numbers(value, what)
    if _is_by_term(value):
        given = dict(value)
        if unknown := sorted(given.keys() - set(terms), key=str):
            raise ModelError(
                f"{what} names {unknown[0]!r}, which is not a term. {suggestion(unknown[0], terms)}"
            )
        return np.array([given.get(term, np.nan) for term in terms], dtype=float)
    if numbers.shape not in ((), (len(terms),)):
        raise ModelError(
            f"{what} has {numbers.size} values for the {len(terms)} terms {listing(terms)}."
        )
    return np.broadcast_to(numbers, len(terms))


def _brief(value: Any) -> str:
    numbers = _numbers(value, "")
    if numbers.ndim > 1:
        return "a matrix"
    if _is_by_term(value):
        return "{" + listing(f"{term}: {number:g}" for term, number in value.items()) + "}"
    return f"[{listing(f'{x:g}' for x in numbers)}]" if numbers.ndim else f"{numbers:g}"
