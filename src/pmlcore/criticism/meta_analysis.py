"""A fit with known sds as a meta-analysis: its studies, their pooled estimate and their spread."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import optimize, special

from pmlcore.criticism.explained_variance import icc
from pmlcore.posterior.record import Posterior
from pmlcore.posterior.summary import tails
from pmlcore.posterior.training import responses

ENDS = ["estimate", "lower", "upper"]
LEVEL = 0.95


def is_meta_analysis(fit: Posterior) -> bool:
    """Whether each row is an estimate with its own error, and only intercepts vary by group."""
    if fit.design is None or fit.design.known_sd is None or fit.follow_up:
        return False
    varies = any(term.components != ("Intercept",) for term in fit.encoder.groups)
    return not (varies or fit.encoder.curves)


@dataclass(frozen=True, eq=False)
class Studies:
    """A fit as a meta-analysis. Each result is an estimate and the ends of its 95% interval.

    With moderators, the pooled estimate is for their mean, and the spread is what they leave.
    """

    fit: Posterior

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each row's own estimate and interval, and its `weight` in the pooled one."""
        y, sd = responses(self.fit, "a forest plot"), self._sds
        lower, upper = y + special.ndtri(tails(LEVEL))[:, None] * sd
        weights = 1 / (sd**2 + (0 if self.tau is None else self.tau[0] ** 2))
        columns = {"estimate": y, "lower": lower, "upper": upper, "weight": weights / weights.sum()}
        return pd.DataFrame(columns, self._labels)

    @cached_property
    def pooled(self) -> np.ndarray:
        if self.fit.result.closed_form is None:
            return _described(self._pooled_draws, self._pooled_at(self.fit.centre))
        return self._around_pooled(self._pooled_error)

    @cached_property
    def tau(self) -> np.ndarray | None:
        """The sd of the studies' true values, over all groupings. None if there are none."""
        fit = self.fit
        if len(fit.groups) == 1:
            table = np.zeros((3, len(fit.centre)))
            table[:, fit.layout.listed] = fit.summary(LEVEL)[ENDS].T
            return self._tau_at(table)
        return (
            _described(self._tau_at(self._draws), self._tau_at(fit.centre)) if fit.groups else None
        )

    @cached_property
    def i_squared(self) -> np.ndarray:
        """The share of the variance that is not sampling error (Higgins and Thompson 2002).

        Without group terms it comes from Cochran's Q, and has no interval.
        """
        root = self._X / self._sds[:, None]
        if (df := len(root) - root.shape[1]) < 1:
            return np.full(3, np.nan)
        if self.fit.groups:
            return icc(self.fit, LEVEL)[ENDS].to_numpy()[-1]
        z = (self.table["estimate"].to_numpy() - self._offsets) / self._sds
        q = np.square(z - root @ np.linalg.lstsq(root, z)[0]).sum()
        return np.array([1 - df / max(q, df), np.nan, np.nan])

    @cached_property
    def new_study(self) -> np.ndarray | None:
        """The prediction interval for a new study's true value."""
        if self.tau is None:
            return None
        if self.fit.result.closed_form is not None:
            return self._around_pooled(np.hypot(self._pooled_error, self.tau[0]))
        means, sds = self._pooled_draws, self._tau_at(self._draws)

        def excess(x: float, share: float) -> float:
            return special.ndtr((x - means) / sds).mean() - share

        bounds = (means - 3 * sds).min(), (means + 3 * sds).max()
        ends = (optimize.brentq(excess, *bounds, args=(share,)) for share in tails(LEVEL))
        return np.array([self.pooled[0], *ends])

    @cached_property
    def _X(self) -> np.ndarray:
        design = self.fit.training_rows("a meta-analysis")
        return np.asarray(self.fit.kept_columns(design.inputs).X)

    @property
    def _sds(self) -> np.ndarray:
        return np.asarray(self.fit.training_rows("a meta-analysis").known_sd)

    @property
    def _offsets(self) -> np.ndarray:
        return self.fit.training_rows("a meta-analysis").inputs.offsets.sum(axis=1)

    @property
    def _labels(self) -> list[str]:
        """The studies' labels, from the grouping with the most levels or else the table's index."""
        design = self.fit.training_rows("a forest plot")
        pairs = zip(self.fit.encoder.groups, design.groups, strict=True)
        if finest := max(pairs, key=lambda pair: len(pair[0].levels), default=None):
            name, labels = finest[0].name, [finest[0].levels[k] for k in finest[1].codes]
        else:
            name, labels = "row", list(design.table.index)
        return [f"{name} {x}" if str(x).isdigit() else str(x) for x in labels]

    @property
    def _draws(self) -> np.ndarray:
        return self.fit.result.values.reshape(-1, len(self.fit.centre))

    @cached_property
    def _pooled_draws(self) -> np.ndarray:
        return self._pooled_at(self._draws)

    @property
    def _pooled_error(self) -> float:
        """The pooled estimate's standard error under a closed form, in which it is linear."""
        form = self.fit.result.closed_form
        assert form is not None
        moved = self.fit.layout.constrain(form.location + form.root.T)
        return float(np.linalg.norm(self._pooled_at(moved) - self._pooled_at(self.fit.centre)))

    def _around_pooled(self, sd: float) -> np.ndarray:
        return self._pooled_at(self.fit.centre) + sd * special.ndtri([0.5, *tails(LEVEL)])

    def _pooled_at(self, values: np.ndarray) -> np.ndarray:
        return self._X.mean(axis=0) @ self.fit.unpack(values)[0] + self._offsets.mean()

    def _tau_at(self, values: np.ndarray) -> np.ndarray:
        by_key = self.fit.layout.split(values)
        return np.sqrt(sum(by_key[group.sd_keys[0]] ** 2 for group in self.fit.groups))


def _described(draws: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    return np.array([estimate, *np.quantile(draws, tails(LEVEL))])
