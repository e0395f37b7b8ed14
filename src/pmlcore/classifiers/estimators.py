"""All that touches scikit-learn, which is optional and slow to import."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pmlcore.errors import ModelError, shown

__all__ = ["copy_of", "is_classifier", "train"]

NET = {"hidden_layer_sizes": (32,), "alpha": 5.0, "solver": "lbfgs", "max_iter": 200}
BOOSTING = {"learning_rate": 0.05, "max_leaf_nodes": 8, "max_features": 0.5, "l2_regularization": 5}
# Few rows cannot spare enough of their own to show when to stop adding trees.
FEW_ROWS, FIXED_TREES = 2000, {"max_iter": 100, "early_stopping": False}
STOPPING = {"max_iter": 2000, "early_stopping": True, "n_iter_no_change": 20, "tol": 0}


class SmoothedTree(DecisionTreeClassifier):
    """Each leaf gets one more row of each class, so that a pure one cannot cost infinite loss."""

    def predict_proba(self, X: np.ndarray, check_input: bool = True) -> np.ndarray:
        rows = self.tree_.n_node_samples[self.apply(X), None]
        return (rows * super().predict_proba(X, check_input) + 1) / (rows + self.n_classes_)


def copy_of(estimator: Any) -> Any:
    """An unfitted copy of a classifier or a regressor."""
    is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
    if not (is_estimator and (is_classifier(estimator) or is_regressor(estimator))):
        raise ModelError(
            'A baseline is a name such as "tree", or a scikit-learn classifier or regressor such '
            f"as DecisionTreeClassifier(). It cannot be {shown(estimator)}."
        )
    return clone(estimator)


def train(template: Any, X: np.ndarray, y: np.ndarray, classifies: bool, seed: int) -> Any:
    """Fit a copy of an estimator, or the one that a name stands for."""
    named = isinstance(template, str)
    estimator = _named(template, classifies, len(X)) if named else clone(template)
    unset = [
        name
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    states = np.random.SeedSequence(seed).generate_state(len(unset)).tolist()
    estimator.set_params(**dict(zip(unset, states, strict=True)))
    if named and template == "boosting" and classifies and estimator.early_stopping:
        X, y = _with_lone_rows_twice(X, y)
    with warnings.catch_warnings():
        if named:  # The net's fixed number of steps is part of its regularization.
            warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            return estimator.fit(X, y)
        except ValueError as error:
            raise ModelError(f"scikit-learn could not fit the baseline: {error}") from error


def _with_lone_rows_twice(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """scikit-learn cannot hold rows out unless every class has two."""
    _, firsts, counts = np.unique(y, return_index=True, return_counts=True)
    rows = np.append(np.arange(len(y)), firsts[counts == 1])
    return X[rows], y[rows]


def _within_single_precision(X: np.ndarray) -> np.ndarray:
    """Clip values that would overflow in a tree. They still lie past every split."""
    largest = float(np.finfo(np.float32).max)
    return X.clip(-largest, largest)


def _named(name: str, classifies: bool, rows: int) -> Any:
    """The estimator that a name stands for. A tree rounds its inputs, so they are standardized."""
    if name == "tree":
        tree = SmoothedTree if classifies else DecisionTreeRegressor
        leaf = max(2, round(rows**0.5))
        bounded = FunctionTransformer(_within_single_precision)
        return make_pipeline(StandardScaler(), bounded, tree(min_samples_leaf=leaf))
    if name == "boosting":
        boosting = HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor
        trees = FIXED_TREES if rows < FEW_ROWS else STOPPING
        return boosting(**BOOSTING, **trees, min_samples_leaf=min(20, max(2, rows // 10)))
    if classifies:
        return make_pipeline(StandardScaler(), MLPClassifier(**NET))
    net = TransformedTargetRegressor(MLPRegressor(**NET), transformer=StandardScaler())
    return make_pipeline(StandardScaler(), net)
