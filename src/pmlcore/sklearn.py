"""scikit-learn estimators on `pml.fit`. They need `pip install 'pmlcore[sklearn]'`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from pmlcore import fitting
from pmlcore.design import design_from_arrays
from pmlcore.design.arrays import after_ones
from pmlcore.design.roles import ARRAY_COLUMNS, array_column
from pmlcore.errors import DataError, ModelError
from pmlcore.families import FAMILIES, Family, Multinomial, Ordinal
from pmlcore.memory import memory_bytes
from pmlcore.posterior.provenance import Provenance
from pmlcore.priors import PRIORS, Default, HalfStudentT, Prior, ScalePrior
from pmlcore.priors.scales import ScaleForm
from pmlcore.priors.shrinkage import ScaleMixture

__all__ = ["BayesianClassifier", "BayesianRegressor"]

LINKS = ("logit", "probit", "cloglog")
NOISE_FLOOR = 1e-6  # as a share of the sd of y
DENSE_COPIES = 4  # of X, that a fit may hold at once
# scikit-learn's checks ask that whole weights on shuffled rows predict just as repeated rows do.
# Seeded draws depend on the rows' order, so up to so many rows are written out and sorted.
SORTED_ROWS = 1000
PIECE_CELLS = 2**22  # of a sparse X, that are dense at once in a prediction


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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _names(self) -> tuple[str, ...]:
        """The features' own, if they came with distinct ones."""
        names = tuple(getattr(self, "feature_names_in_", ()))
        if self.fit_intercept:
            names = tuple("Intercept (column)" if name == "Intercept" else name for name in names)
        return names if len(set(names)) == len(names) else ()

    def _dense(self, X: Any) -> np.ndarray:
        """X as `fit_` takes it. Among features without names, x0 is the intercept."""
        X = X.toarray() if sparse.issparse(X) else X
        return after_ones(X) if self.fit_intercept and not self._names else X

    def _predicted(self, X: Any, predict: Callable[[np.ndarray], pd.DataFrame]) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr")
        rows, columns = X.shape
        step = max(PIECE_CELLS // columns, 1) if sparse.issparse(X) else rows
        return np.vstack([predict(self._dense(X[k : k + step])) for k in range(0, rows, step)])

    def _fit(self, X: Any, y: np.ndarray, **model: Any) -> np.ndarray:
        """Set `fit_`, and return a row (intercept, *slopes) for each linear predictor."""
        if sparse.issparse(X):
            _require_room(*X.shape)
        seed, names = self.random_state, self._names
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31)
        model |= {"prior": self.prior, "seed": seed}
        is_small = max(X.shape) <= SORTED_ROWS and not model.keys() & ARRAY_COLUMNS
        X = self._dense(X)
        order = np.lexsort([*X.T, y]) if is_small else slice(None)
        fit = fitting.fit(
            "",
            fitting.Arrays(X[order], y[order], names, self.fit_intercept and bool(names)),
            method=self.method,
            draws=self.draws,
            threads=effective_n_jobs(self.n_jobs),
            progress=False,
            **model,
        )
        if isinstance(noise := fit.specification.scale_prior, FlooredHalfT):  # Files know no floor.
            plain = replace(fit.specification, scale_prior=HalfStudentT(noise.df, noise.scale))
            fit = replace(fit, specification=plain)
        # An estimator is pickled and passed around, so it must not carry the training rows.
        given = Provenance.of(design_from_arrays(X, y, None, None, names)) if is_small else None
        self.fit_ = replace(fit.without_rows(), saved_provenance=given or fit.provenance)
        beta = fit.redundancy.expand(np.atleast_2d(fit.layout.split(fit.centre)["beta"]).T).T
        return beta if self.fit_intercept else np.column_stack([np.zeros(len(beta)), beta])


def _weighted(X: Any, y: np.ndarray, given: Any) -> tuple[Any, np.ndarray, dict[str, np.ndarray]]:
    """The rows that count, and the option of `pml.fit` that says how much."""
    weights = (
        np.ones(len(y))
        if given is None
        else array_column("sample_weight", np.asarray(given), pd.RangeIndex(len(y)))
    )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise DataError("`sample_weight` must be finite and not negative, and cannot all be zero.")
    are_repeats = not (weights % 1).any()
    if (weights == 1).all():
        return X, y, {}
    if are_repeats and weights.sum() <= SORTED_ROWS:
        rows = np.repeat(np.arange(len(y)), weights.astype(int))
        return X[rows], y[rows], {}
    used = weights > 0
    return X[used], y[used], {"frequency" if are_repeats else "weights": weights[used]}


def _require_room(rows: int, columns: int) -> None:
    if (size := 8 * DENSE_COPIES * rows * columns) > (available := memory_bytes()):
        raise DataError(
            f"A sparse X is fitted as a dense one. Its {rows:,} rows and {columns:,} columns would "
            f"need {size / 1e9:,.1f} GB, and this process may use {available / 1e9:,.1f} GB. Keep "
            "fewer features, as with SelectKBest or TruncatedSVD. If they code a factor, give "
            "that column itself to pml.fit, which keeps its levels as indices."
        )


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
        fit_: the `Fit`, without its rows. Its terms are "Intercept" and a DataFrame's column
            names. Without names they are x0, x1 and so on, and x0 is any intercept.
    """

    family: str | Family = "gaussian"
    scale_prior: ScalePrior | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to features X and numbers y.

        As scikit-learn has it, a `sample_weight` of whole numbers repeats the rows. Any other
        gives the sampling `weights` of `pml.fit`.
        """
        X, y = validate_data(self, X, y, accept_sparse="csr", y_numeric=True, ensure_min_samples=2)
        X, y, roles = _weighted(X, y, sample_weight)
        y, family, noise = y.astype(float), FAMILIES.resolve(self.family), self.scale_prior
        if isinstance(family, Ordinal | Multinomial):
            raise ModelError(f"The {family.name} family is for classes. Use pml.fit.")
        if family.has_baseline:
            raise ModelError('The cox family is for censored times. Use pml.fit("Surv(t, e) ~ x").')
        # Other priors, such as the conjugate ones, bring a prior on sigma of their own.
        usual = isinstance(PRIORS.resolve(self.prior or Default()), Default | ScaleMixture)
        if noise is None and usual and family.linear and np.ptp(y):
            noise = FlooredHalfT(3, float(y.std(ddof=1)), len(y))
        (beta,) = self._fit(X, y, family=family, scale_prior=noise, **roles)
        self.intercept_, self.coef_ = float(beta[0]), beta[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The expected response and, with `return_std`, the sd of a new observation."""
        of = "outcome" if return_std else "mean"
        mean, sd = self._predicted(X, lambda rows: self.fit_.predict(rows, of)).T[:2].copy()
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to features X and labels y. `sample_weight` is as in `BayesianRegressor.fit`."""
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(y)
        X, y, roles = _weighted(X, y, sample_weight)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise DataError(f"y has only one class, {classes[0]}. A classifier needs two or more.")
        if self.link not in (LINKS if len(classes) == 2 else LINKS[:1]):
            raise ModelError(
                f"`link` must be 'logit', or for two classes 'probit' or 'cloglog'. It is "
                f"{self.link!r}, and y has {len(classes)} classes."
            )
        family = self.link if len(classes) == 2 else "multinomial"
        beta = self._fit(X, codes, family=family, **roles)
        if len(classes) > 2:  # The fit sets each class against the first.
            beta = np.vstack([np.zeros_like(beta[0]), beta])
            beta -= beta.mean(axis=0)
        self.classes_, self.intercept_, self.coef_ = classes, beta[:, 0], beta[:, 1:]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probabilities (row, class), in the order of `classes_`."""
        return self._predicted(X, lambda rows: self.fit_.predict_proba(rows))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
