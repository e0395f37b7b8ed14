"""A scikit-learn estimator on a formula's design, to be judged beside pmlcore's own models."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.classifiers.learner import Learner, intercept_of, shared_from_design
from pmlcore.design import Classes, build_design, numeric_response
from pmlcore.errors import FormulaError, ModelError, suggestion
from pmlcore.files import PathLike
from pmlcore.fitting import chosen_seed

BASELINES = ("tree", "boosting", "neural_net")


@dataclass(frozen=True, eq=False, repr=False)
class Baseline(Learner):
    """What `fit_baseline` returns. `estimator` is fitted; `template` is a name, or is unfitted."""

    estimator: Any
    template: Any
    seed: int

    @property
    def has_probabilities(self) -> bool:
        return self.classes is not None and hasattr(self.estimator, "predict_proba")

    def summary(self) -> pd.DataFrame:
        """A row for each term, with the `importance` that a tree or a forest gives it."""
        terms = np.array(self.encoder.terms)[~intercept_of(self.encoder)]
        last = self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator
        importance = getattr(last, "feature_importances_", ())
        known = importance if len(importance) == len(terms) else np.nan
        return pd.DataFrame({"importance": known}, pd.Index(terms, name="parameter"))

    def refit(self, table: Any, seed: int | None = None) -> "Baseline":
        seed = self.seed if seed is None else seed
        options = {"event": self.event, "missing": self.encoder.missing, "seed": seed}
        return fit_baseline(self.formula, table, self.template, **options)

    def save(self, path: PathLike) -> None:
        raise ModelError(
            "A scikit-learn baseline can be saved only by pickle, which pmlcore never uses. "
            "Save its predictions, or fit it again with the same seed."
        )

    @property
    def _name(self) -> str:
        named = isinstance(self.template, str)
        return f"the baseline {self.template if named else type(self.template).__name__}"

    def _details(self) -> dict[str, str]:
        return {"Seed": str(self.seed)}

    def _influence(self) -> pd.Series:
        return self.summary()["importance"].rename("Share of what its splits gain")

    def _log_probabilities(self, X: np.ndarray) -> np.ndarray:
        assert self.classes is not None
        logs = np.empty((len(X), len(self.classes.labels)))
        if len(X):
            with np.errstate(divide="ignore"):
                found = np.log(self.estimator.predict_proba(self._features(X)))
            logs[:, self._codes(self.estimator.classes_)] = found
        return logs

    def _predict(self, X: np.ndarray) -> dict[str, Any]:
        if self.has_probabilities:
            return super()._predict(X)
        predicted = np.ravel(self.estimator.predict(self._features(X)) if len(X) else [])
        if self.classes is None:
            return {"estimate": predicted}
        return dict.fromkeys(["estimate", "class"], self._labelled(self._codes(predicted)))

    def _features(self, X: np.ndarray) -> np.ndarray:
        return X[:, ~intercept_of(self.encoder)]

    def _codes(self, targets: np.ndarray) -> np.ndarray:
        assert self.classes is not None
        return pd.Index(_targets(self.classes)).get_indexer(targets)


def fit_baseline(
    formula: str,
    data: Any,
    estimator: Any,
    *,
    event: Any = None,
    missing: str = "drop",
    seed: int | None = None,
) -> Baseline:
    """Fit a scikit-learn estimator to the formula's design, less its intercept.

    Args:
        estimator: a classifier or a regressor, which is cloned; or "tree", "boosting" or
            "neural_net", which classify labels and two-valued numbers, and regress other numbers.
        event: of two classes, the one whose probability `predict` gives.
        missing: "drop", or "indicate" to keep the rows that lack a predictor, as in `fit`.
        seed: for each `random_state` that the estimator leaves unset.
    """
    if (named := isinstance(estimator, str)) and estimator not in BASELINES:
        raise ModelError(f"No baseline is named {estimator!r}. {suggestion(estimator, BASELINES)}")
    if missing == "impute":
        raise ModelError('A baseline cannot pool imputations. Use missing="indicate".')
    seed = chosen_seed(seed)
    if find_spec("sklearn") is None:
        raise ModelError("A baseline needs scikit-learn: pip install 'pmlcore[sklearn]'.")
    from pmlcore.classifiers import estimators

    template = estimator if named else estimators.copy_of(estimator)
    design = build_design(formula, data, groups=False, missing=missing)
    response, X = design.response, design.X[:, ~intercept_of(design.encoder)]
    assert response is not None
    if X.shape[1] == 0:
        raise FormulaError(f"A baseline needs a predictor, and {formula!r} has none.")
    if named:
        classifies = response.dtype.kind not in "iufmM" or response.nunique() == 2
    else:
        classifies = estimators.is_classifier(template)
    classes = Classes.learn(response, event) if classifies else None
    if classes is None and event is not None:
        raise ModelError("`event` is for a classifier, and this baseline predicts a number.")
    y = _targets(classes)[classes.codes(response)] if classes else numeric_response(response)
    fitted = estimators.train(template, X, y, classifies, seed)
    return Baseline(*shared_from_design(design, classes), fitted, template, seed)


def _targets(classes: Classes) -> np.ndarray:
    """The labels themselves where scikit-learn takes them, so that `class_weight` can name them."""
    labels = np.array(classes.labels)
    whole = labels.dtype.kind == "f" and not (labels % 1).any()
    return labels if whole or labels.dtype.kind in "Uib" else np.arange(len(labels))
