"""What a model predicts, the loss that judges it by default, and what happened in its rows."""

from typing import Any

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.classifiers import Discriminant, MultiLabel
from pmlcore.design import Classes, Design
from pmlcore.families import Tobit
from pmlcore.fitted import Fit
from pmlcore.io.labels import Label, plain
from pmlcore.losses import Loss, Pinball
from pmlcore.pipeline.kinds import loss_of_folds


def class_labels(fitted: Any) -> list[Label]:
    """A model's classes with the event last, or none if it predicts something else."""
    if isinstance(fitted, Fit):
        return list(map(plain, fitted.family.scores))
    return list(classes.labels) if (classes := getattr(fitted, "classes", None)) else []


def has_density(fitted: Any) -> bool:
    """Whether a model gives every number a density, or every count a probability."""
    if not isinstance(fitted, Fit):
        return False
    family = fitted.family.base
    return not (family.scores or family.working or isinstance(family, Tobit))


def loss_for(fitted: Any, given: Any = None) -> Loss | str:
    """The loss that is `given` as in a config's `folds`, or else the model's default."""
    if given is not None:
        return loss_of_folds(given)
    if isinstance(fitted, MultiLabel):
        return losses.resolve("hamming")
    if class_labels(fitted):
        return losses.resolve("log" if fitted.has_probabilities else "zero_one")
    if isinstance(fitted, Discriminant):
        return fitted.loss
    if isinstance(fitted, Fit) and fitted.family.working:
        return Pinball(fitted.family.working.level)
    return losses.resolve("log" if has_density(fitted) or fitted.encoder.has_times else "squared")


def outcomes_in(design: Design, fitted: Any) -> np.ndarray:
    """(row, class): how often each class happened. Several labels have a column for each event."""
    if isinstance(fitted, MultiLabel):
        table = design.table
        each = (_codes(fit, table[label]) for label, fit in fitted.fits.items())
        return np.column_stack(list(each)).astype(float)
    assert design.response is not None
    if design.trials is None:
        return np.eye(len(class_labels(fitted)))[_codes(fitted, design.response)]
    successes = fitted.family.encode(design.response)
    return np.column_stack([design.trials - successes, successes])


def _codes(fitted: Any, response: pd.Series) -> np.ndarray:
    return Classes(tuple(class_labels(fitted))).codes(response)
