"""scikit-learn estimators on `fit_arrays`. They need `pip install 'pmlcore[sklearn]'`."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pmlcore.errors import DataError, ModelError
from pmlcore.families import FAMILIES, Family, Multinomial, Ordinal
from pmlcore.fitting import fit_arrays
from pmlcore.priors import PRIORS, Default, HalfStudentT, Prior, ScalePrior
from pmlcore.priors.scales import ScaleForm
from pmlcore.priors.shrinkage import ScaleMixture

__all__ = ["BayesianClassifier", "BayesianRegressor"]

LINKS = ("logit", "probit", "cloglog")
NOISE_FLOOR = 1e-6  # as a share of the sd of y


@dataclass(frozen=True)
class FlooredHalfT(HalfStudentT):
    """The half-t times exp(-rows (NOISE_FLOOR scale / sigma)^2 / 2).

    That adds the floor's square to each squared residual. If the features reproduce y exactly, the
    half-t alone gives an improper posterior, which `pml.fit` refuses. An estimator has to answer.
    """

    rows: int

    def scale_form(self) -> ScaleForm:
        return super().scale_form()._replace(inner=self.rows * (NOISE_FLOOR * self.scale) ** 2 / 2)


@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator(BaseEstimator):
    """The settings that both estimators take, and the fit that both make."""

    prior: str | Prior | None = "ridge"
    method: str = "auto"
    draws: int | None = None
    fit_intercept: bool = True
    random_state: Any = None
    n_jobs: int | None = None

    def _design(self, X: np.ndarray) -> np.ndarray:
        """The intercept comes first, so that no constant feature can take its place."""
        return np.column_stack([np.ones(len(X)), X]) if self.fit_intercept else X

    def _new_rows(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._design(validate_data(self, X, reset=False))

    def _fit(self, X: np.ndarray, y: np.ndarray, **model: Any) -> np.ndarray:
        """Set `fit_`, and return a row (intercept, *slopes) for each linear predictor."""
        seed = self.random_state
        fit = fit_arrays(
            self._design(X),
            y,
            prior=self.prior,
            method=self.method,
            draws=self.draws,
            seed=seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31),
            threads=effective_n_jobs(self.n_jobs),
            progress=False,
            **model,
        )
        # An estimator is pickled and passed around, so it must not carry the training rows.
        self.fit_ = replace(fit, design=None, saved_provenance=fit.provenance)
        beta = fit.redundancy.expand(np.atleast_2d(fit.layout.split(fit.centre)["beta"]).T).T
        return beta if self.fit_intercept else np.column_stack([np.zeros(len(beta)), beta])


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianRegressor(RegressorMixin, _Estimator):
    """A linear model whose predictions average over its posterior.

    Args:
        family: any family of numbers, such as "student" or "poisson".
        prior: a name or an object of `pml.priors`. "ridge" learns how much to shrink the slopes,
            whatever the features' units. None is the weak default of `pml.fit`.
        scale_prior: on the residual standard deviation. The default also allows a perfect fit.
        method: as in `pml.fit`.
        draws: as in `pml.fit`.
        fit_intercept: whether to add a column of ones.
        random_state: an integer gives the same draws each time.
        n_jobs: the number of threads, as joblib counts them.

    Attributes:
        coef_: the estimates of the slopes, one for each feature.
        intercept_: the estimate of the intercept.
        fit_: the `Fit`, without its rows. Its term x0 is the intercept, if there is one.
    """

    family: str | Family = "gaussian"
    scale_prior: ScalePrior | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to features X and numbers y."""
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        y, family, noise = y.astype(float), FAMILIES.resolve(self.family), self.scale_prior
        if isinstance(family, Ordinal | Multinomial):
            raise ModelError(f"The {family.name} family is for classes. Use pml.fit.")
        if family.has_baseline:
            raise ModelError('The cox family is for censored times. Use pml.fit("Surv(t, e) ~ x").')
        # Other priors, such as the conjugate ones, bring a prior on sigma of their own.
        usual = isinstance(PRIORS.resolve(self.prior or Default()), Default | ScaleMixture)
        if noise is None and usual and family.linear and np.ptp(y):
            noise = FlooredHalfT(3, float(y.std(ddof=1)), len(y))
        (beta,) = self._fit(X, y, family=family, scale_prior=noise)
        self.intercept_, self.coef_ = float(beta[0]), beta[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The expected response and, with `return_std`, the sd of a new observation."""
        rows = self._new_rows(X)
        table = self.fit_.predict(rows, of="outcome" if return_std else "mean")
        mean, sd = (table[name].to_numpy(copy=True) for name in ("estimate", "sd"))
        return (mean, sd) if return_std else mean


@dataclass(kw_only=True, eq=False, repr=False)
class BayesianClassifier(ClassifierMixin, _Estimator):
    """Logistic regression for any number of classes, averaged over its posterior.

    Args:
        link: "logit", or for two classes "probit" or "cloglog".
        prior: as in `BayesianRegressor`, like the other arguments.

    Attributes:
        classes_: the labels, sorted.
        coef_: the slopes' estimates. Two classes have one row, for the second. More have a row
            each, and the rows sum to zero.
        intercept_: one for each row of `coef_`.
        fit_: the `Fit`, without its rows. Its classes are positions in `classes_`.
    """

    link: str = "logit"

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to features X and labels y."""
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise DataError(f"y has only one class, {classes[0]}. A classifier needs two or more.")
        if self.link not in (LINKS if len(classes) == 2 else LINKS[:1]):
            raise ModelError(
                f"`link` must be 'logit', or for two classes 'probit' or 'cloglog'. It is "
                f"{self.link!r}, and y has {len(classes)} classes."
            )
        beta = self._fit(X, codes, family=self.link if len(classes) == 2 else "multinomial")
        if len(classes) > 2:  # The fit sets each class against the first.
            beta = np.vstack([np.zeros_like(beta[0]), beta])
            beta -= beta.mean(axis=0)
        self.classes_, self.intercept_, self.coef_ = classes, beta[:, 0], beta[:, 1:]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities (row, class), in the order of `classes_`."""
        rows = self._new_rows(X)
        return self.fit_.predict_proba(rows).to_numpy(copy=True)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
