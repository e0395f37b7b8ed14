"""R² and the intraclass correlation: shares of the response's variance, draw by draw.

Without groups R² is var(mean) / (var(mean) + mean(variance)) over the rows (Gelman et al. 2019).
With them the variances are on the linear predictor's scale (Nakagawa and Schielzeth 2013), where a
varying slope counts for its mean variance over the rows (Johnson 2014).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.design import DesignRows
from pmlcore.design.groups import GroupEncoder
from pmlcore.errors import ModelError
from pmlcore.families import Ordinal, Tobit
from pmlcore.formula.owners import MEAN
from pmlcore.model.terms.group import parameter_keys
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.posterior.summary import COLUMNS, tails
from pmlcore.posterior.training import responses, shares_in_averages
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws

MOST_ROWS, MOST_DRAWS = 4000, 4000
VAGUE = 1.0  # A log sd with a larger standard error is far from normal.

# For some rows at some points: the predictions (output, row, point) and the noise (row, point).
Parts = Callable[[ParameterPoints, DesignRows], tuple[np.ndarray, np.ndarray]]


def r2(fit: Posterior, level: float, latent: bool) -> pd.DataFrame:
    ends, variances = tails(level), Variances(fit, "R²")
    # Ratings and censored values are coarse views of a latent number, whose variance is explained.
    is_coarse = bool(fit.follow_up) or isinstance(fit.family.base, Ordinal | Tobit)
    if latent or is_coarse or variances.terms or fit.family.base.additive:
        fixed, noise = variances.latent()
    else:
        fixed, noise = variances.over_rows(_on_response_scale)
    if fit.result.estimate is not None:
        # Errors in the coefficients add variance to the estimate, and as much again to its draws.
        fixed[1:] = np.maximum(fixed[1:] - 2 * max(fixed[1:].mean() - fixed[0], 0), 0)
    if variances.terms:
        groups = sum(variances.by_grouping().values())
        total = fixed + groups + noise
        both = {"marginal": fixed / total, "conditional": (fixed + groups) / total}
        return _table(fit, both, ends)
    shares = fixed / (fixed + noise)
    if fit.family.linear and fit.result.estimate is not None:
        shares[0] = variances.classical()
    return _table(fit, {"r2": shares}, ends)


def icc(fit: Posterior, level: float) -> pd.DataFrame:
    ends, variances = tails(level), Variances(fit, "intraclass correlation")
    if not variances.terms:
        raise ModelError(
            "An intraclass correlation needs a group term in the mean's formula, such as (1 | g)."
        )
    between = variances.by_grouping()
    groups = np.sum([*between.values()], axis=0)
    if len(between) > 1:
        between["total (all)" if "total" in between else "total"] = groups
    total = groups + variances.noise()
    return _table(fit, {name: own / total for name, own in between.items()}, ends)


def _table(fit: Posterior, shares: Mapping[str, np.ndarray], ends: np.ndarray) -> pd.DataFrame:
    """A table of estimates and intervals, from shares at the estimate and then at the draws."""
    values = np.array([*shares.values()])
    estimate, draws = values[:, 0], values[:, 1:]
    lower, upper = np.quantile(draws, ends, axis=1)
    if fit.result.estimate is None:
        estimate = draws.mean(axis=1)
    else:
        lower, upper = np.minimum(lower, estimate), np.maximum(upper, estimate)
    sd = draws.std(axis=1, ddof=min(1, draws.shape[1] - 1))
    return pd.DataFrame(np.column_stack([estimate, sd, lower, upper]), [*shares], COLUMNS)


@dataclass(frozen=True, eq=False)
class Variances:
    """A fit's variance components. Each is a vector: at the estimate, and then at the draws."""

    fit: Posterior
    name: str  # of what was asked for

    def __post_init__(self) -> None:
        if self.fit.family.working:
            raise ModelError(
                f"A quantile fit has no model of the variance, and so no {self.name}. Its sigma is "
                "the mean pinball loss: compare that with the sigma of a fit to y ~ 1."
            )

    @cached_property
    def terms(self) -> list[GroupEncoder]:
        """The mean's group terms."""
        return [term for term in self.fit.encoder.groups if term.owner == MEAN]

    def by_grouping(self) -> dict[str, np.ndarray]:
        """The mean over the rows of z' Sigma z, summed over each grouping's terms."""
        found: dict[str, np.ndarray] = {}
        for k, term in enumerate(self.fit.encoder.groups):
            if term not in self.terms:
                continue
            squares = np.ones((1, 1))
            if term.components != ("Intercept",):
                Z = self._rows.groups[k].Z
                squares = Z.T * self._weights @ Z
            variance = np.maximum(np.einsum("ijd,ij->d", self._covariance(term), squares), 0)
            found[term.name] = found.get(term.name, 0) + variance
        return found

    def latent(self) -> tuple[np.ndarray, np.ndarray]:
        """The variances of the coefficients' part of the linear predictor, and of the noise."""
        fixed, noise = self.over_rows(self._on_latent_scale)
        if np.isinf(noise[0]):
            raise ModelError(
                f"The noise has tails so long that its variance is infinite, so there is no "
                f"{self.name}. Compare models with pml.compare."
            )
        return fixed, noise

    def noise(self) -> np.ndarray:
        """The latent noise's alone, which takes no rows unless it depends on them."""
        family = self.fit.family
        if not (family.modelled or family.roles):
            parameters = self.fit.unpack(self._values)[1]
            etas = np.outer([0, 1], np.ones(len(self._values)))
            low, high = (family.latent_variance(eta, parameters) for eta in etas)
            if np.isfinite(low).all() and np.allclose(low, high, 1e-9, 0):
                return np.broadcast_to(low, len(self._values))
        return self.latent()[1]

    def over_rows(self, parts: Parts) -> tuple[np.ndarray, np.ndarray]:
        """The variance of the predictions over the rows, and the mean of the noise.

        The estimate takes all the rows. On a large table the draws take a sample, which favours
        the rows that count most, and are scaled by what it misses at the estimate.
        """
        at, rows, weights = self._estimate, self._rows, self._weights
        pieces = at.in_pieces(rows, lambda part: parts(at, part), scale=8)
        values, noise = (np.concatenate(x, axis=-2)[..., 0] for x in zip(*pieces, strict=True))
        centre = values @ weights
        squares = np.sum((values - centre[:, None]) ** 2, axis=0)
        whole = np.array([squares @ weights, noise @ weights])
        chosen, shares = self._sample(squares, noise)

        def sums(at: ParameterPoints, part: DesignRows, shares: np.ndarray) -> np.ndarray:
            values, noise = parts(at, part)
            gaps = values - centre[:, None, None]
            return np.vstack([shares @ np.sum(gaps**2, axis=0), shares @ noise, shares @ gaps])

        def moments(at: ParameterPoints) -> np.ndarray:
            found = np.sum(at.in_pieces(rows[chosen], lambda *x: sums(at, *x), shares), axis=0)
            return np.array([np.maximum(found[0] - np.sum(found[2:] ** 2, axis=0), 0), found[1]])

        drawn = moments(self._draws)
        if len(weights) > MOST_ROWS and np.all((sampled := moments(at)) > 1e-6 * whole[:, None]):
            drawn *= whole[:, None] / sampled
        fixed, noise = np.column_stack([whole, drawn])
        return fixed, noise

    def classical(self) -> float:
        """1 - RSS / TSS. As in R, a model that spans no constant has TSS about zero."""
        rows, weights = self._rows, self._weights
        y = responses(self.fit, f"its {self.name}") - rows.offsets.sum(axis=1)
        residuals = y - rows.X @ self.fit.unpack(self.fit.centre)[0]
        left = weights @ residuals**2
        is_centred = "Intercept" in self.fit.terms or (weights @ residuals) ** 2 < 1e-12 * left
        return max(1 - left / (weights @ (y - is_centred * (weights @ y)) ** 2), 0)

    def _on_latent_scale(
        self, at: ParameterPoints, rows: DesignRows
    ) -> tuple[np.ndarray, np.ndarray]:
        family, (beta, parameters) = self.fit.family, at.coefficients
        fixed = rows.X @ (beta[0] if family.modelled else beta)
        if classes := len(family.linear_predictors):  # The mean over all pairs of classes.
            fixed = np.concatenate([np.zeros_like(fixed[:1]), fixed])
            fixed = (fixed - fixed.mean(axis=0)) * np.sqrt(2 / classes)
        if family.modelled:
            parameters = list(family.of_rows(at.eta(rows), parameters)[1])
        if family.roles:
            parameters = [*parameters, self._typical_sd]
        eta = np.full(np.broadcast_shapes((1,), *map(np.shape, parameters)), self._typical_eta)
        noise = family.base.latent_variance(eta, parameters)
        return fixed if classes else fixed[None], np.broadcast_to(noise, fixed.shape[-2:])

    @cached_property
    def _typical_eta(self) -> float:
        """The mean over the rows, or under a log link the logarithm of the mean rate."""
        at, family = self._estimate, self.fit.family
        if family.base.additive:
            return 0.0
        etas = at.in_pieces(
            self._rows, lambda part: at.eta(part).reshape(-1, len(part))[0], scale=8
        )
        eta = np.concatenate(etas)
        return special.logsumexp(eta, b=self._weights) if family.log_link else self._weights @ eta

    @cached_property
    def _typical_sd(self) -> np.ndarray:
        """Higgins and Thompson's (2002), with which a meta-analysis's ICC is its I²."""
        assert self._rows.known is not None
        counts = self._weights * self._count
        total, squares = (counts @ self._rows.known**power for power in (-2, -4))
        return np.sqrt([(self._count - 1) * total / (total**2 - squares)])

    @property
    def _count(self) -> float:
        frequency = self.fit.training_rows(f"its {self.name}").frequency
        return self.fit.rows if frequency is None else frequency.sum()

    def _covariance(self, term: GroupEncoder) -> np.ndarray:
        """(component, component, point)."""
        named, keys = (
            self.fit.layout.split(self._values),
            parameter_keys(term.name, term.components),
        )
        sds = np.array([self._sd(key) for key in keys[0]])
        covariance = sds[:, None] * sds
        for i, j, key in zip(*np.tril_indices(len(sds), -1), keys[1], strict=True):
            covariance[[i, j], [j, i]] *= named[key]
        return covariance

    def _sd(self, key: str) -> np.ndarray:
        """An optimizer's sd near zero is made normal on its own scale, with the same upper end.

        Its logarithm's normal draws would reach far beyond any sd that the rows allow.
        """
        layout, form = self.fit.layout, self.fit.result.closed_form
        values = layout.split(self._values)[key]
        if form is None or (error := np.linalg.norm(layout.split(form.root.T)[key])) < VAGUE:
            return values
        end = error * special.ndtri(0.975)
        logs = np.log(np.maximum(values / values[0], 1e-300))
        return values[0] * np.maximum(1 + np.expm1(end) * logs / end, 0)

    def _sample(self, *sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions of rows, and the share of all the rows that each stands for."""
        weights = self._weights
        if len(weights) <= MOST_ROWS:
            return np.flatnonzero(weights), weights[weights > 0]
        totals = ((size, size @ weights) for size in sizes)
        chances = weights * (1 + sum(x / total for x, total in totals if 0 < total < np.inf))
        rng = own_stream(self.fit, "rows")
        picks = rng.choice(len(weights), MOST_ROWS, p=chances / chances.sum())
        chosen, counts = np.unique(picks, return_counts=True)
        shares = counts * weights[chosen] / chances[chosen]
        return chosen, shares / shares.sum()

    @cached_property
    def _rows(self) -> DesignRows:
        return self.fit.kept_columns(self.fit.training_rows(f"its {self.name}").inputs)

    @cached_property
    def _weights(self) -> np.ndarray:
        counts = np.ones(len(self._rows))
        counts = counts if (shares := shares_in_averages(self.fit)) is None else shares
        return counts / counts.sum()

    @cached_property
    def _estimate(self) -> ParameterPoints:
        return ParameterPoints.at_estimate(self.fit)

    @cached_property
    def _draws(self) -> ParameterPoints:
        draws = PosteriorDraws(self.fit, plug_in=False)
        return ParameterPoints.spread_over(draws, min(MOST_DRAWS, len(draws.values)))

    @cached_property
    def _values(self) -> np.ndarray:
        return np.vstack([self._estimate.values, self._draws.values])


def _on_response_scale(at: ParameterPoints, rows: DesignRows) -> tuple[np.ndarray, np.ndarray]:
    """The rows' means and noise variances. Trials count singly, and classes' variances add up."""
    family, eta, parameters = at.fit.family, at.eta(rows), at.coefficients[1]
    means, noise = family.mean(eta, parameters), family.variance(eta, parameters)
    if family.linear_predictors:
        return means, noise.sum(axis=0)
    return np.minimum(means, 1e150)[None], np.minimum(noise, 1e300)
