"""Point estimates by glum, scikit-learn, pyfixest and GPBoost, each with its fast settings.

Each function arranges the rows as its peer likes them, outside the timed fits. The columns besides
`X` and `y` are codes of levels: a factor to glum and pyfixest, and group intercepts to GPBoost.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor
from gpboost import GPModel
from pyfixest import fepois
from sklearn.linear_model import LogisticRegression

from benchmarks.measuring import least_seconds
from benchmarks.peers import Estimate

# A fit, and what reads the linear predictors from its result, with and without group effects.
Estimator = tuple[Callable[[], Any], Callable[[Any], tuple[np.ndarray, np.ndarray]]]


def columns(X: np.ndarray, codes: dict[str, np.ndarray]) -> pd.DataFrame:
    factors = {name: pd.Categorical(values) for name, values in codes.items()}
    return pd.DataFrame(X[:, 1:]).add_prefix("x").assign(**factors)


def by_glum(family: str, X: np.ndarray, y: np.ndarray, **codes: np.ndarray) -> Estimator:
    rows = columns(X, codes) if codes else np.asfortranarray(X[:, 1:])
    distribution = {"logit": "binomial", "poisson": "poisson"}[family]
    new = partial(GeneralizedLinearRegressor, family=distribution, alpha=0, drop_first=bool(codes))
    return lambda: new().fit(rows, y), lambda fit: (fit.linear_predictor(rows),) * 2


def by_scikit_learn(family: str, X: np.ndarray, y: np.ndarray) -> Estimator:
    new = partial(LogisticRegression, C=np.inf, fit_intercept=False)
    return lambda: new().fit(X, y), lambda fit: (fit.decision_function(X),) * 2


def by_pyfixest(family: str, X: np.ndarray, y: np.ndarray, **codes: np.ndarray) -> Estimator:
    rows = columns(X, codes).assign(y=y)
    formula = f"y ~ {' + '.join(rows.columns.drop(['y', *codes]))} | {' + '.join(codes)}"
    fit = partial(fepois, formula, rows, vcov="iid", fixef_rm="none", separation_check=[])
    return fit, lambda fit: (fit.predict(type="link"),) * 2


def by_gpboost(family: str, X: np.ndarray, y: np.ndarray, **codes: np.ndarray) -> Estimator:
    groups = np.column_stack([*codes.values()])
    likelihood = {"gaussian": "gaussian", "logit": "bernoulli_logit"}[family]

    def fit() -> GPModel:
        model = GPModel(likelihood, group_data=groups, num_parallel_threads=1)
        model.fit(y, X)
        return model

    def predictors(model: GPModel) -> tuple[np.ndarray, np.ndarray]:
        own = model.predict(predict_response=False, group_data_pred=groups, X_pred=X)["mu"]
        return own, X @ model.get_coef(format_pandas=False).ravel()

    return fit, predictors


ESTIMATORS = {
    "glum": by_glum,
    "scikit-learn": by_scikit_learn,
    "pyfixest": by_pyfixest,
    "GPBoost": by_gpboost,
}


def estimate(peer: str, family: str, data: dict[str, np.ndarray], runs: int) -> Estimate:
    fit, predictors = ESTIMATORS[peer](family, **data)
    seconds, fitted = least_seconds(fit, runs)
    return Estimate(seconds, *map(np.asarray, predictors(fitted)))
