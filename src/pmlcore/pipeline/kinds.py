"""The kinds of model that a config can name, and how each is fitted."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from pmlcore import losses
from pmlcore.classifiers import (
    BASELINES,
    Learner,
    MultiLabel,
    fit_baseline,
    fit_generative,
    fit_labels,
    minimize_risk,
)
from pmlcore.errors import ModelError, listing
from pmlcore.fitted import Fit
from pmlcore.fitting import fit
from pmlcore.mixtures import Mixture, fit_mixture
from pmlcore.selection.censored import CONCORDANCE

Fitted = Fit | Learner | MultiLabel | Mixture
Options = Mapping[str, Any]

KINDS: dict[str, Callable[..., Any]] = {
    "regression": fit,
    "discriminant": minimize_risk,
    "generative": fit_generative,
    **{name: partial(fit_baseline, estimator=name) for name in BASELINES},
    "labels": fit_labels,
    "mixture": fit_mixture,
}


def model_kind(model: Options) -> str:
    return model.get("kind", "regression")


def response_of(model: Fitted) -> str:
    """What it predicts, as its formula writes that."""
    if isinstance(model, MultiLabel):
        return " + ".join(model.labels)
    return str(model.encoder.response_name)


def parts_of(model: Fitted) -> list[Any]:
    """The fit of each of several labels, or else the model itself."""
    return list(model.fits.values()) if isinstance(model, MultiLabel) else [model]


def is_sound(model: Fitted) -> bool:
    """Whether its computation passed its checks."""
    return isinstance(model, Learner) or all(
        check.passed for part in parts_of(model) for check in part.checks
    )


def fit_kind(model: Options, rows: pd.DataFrame) -> Any:
    """Fit a model by its kind's function, which gets a seed or threads only if it takes them."""
    kind = model_kind(model)
    options = {name: value for name, value in model.items() if name in _parameters(kind)}
    if "loss" in options:
        options["loss"] = named_loss(options["loss"])
    return KINDS[kind](data=rows, **options)


def named_loss(given: Any) -> losses.Loss:
    """A loss as a config writes it: a name, or {pinball: q}."""
    if isinstance(given, dict) and list(given) == ["pinball"]:
        return losses.Pinball(given["pinball"])
    if given == "pinball" or not isinstance(given, str):
        raise ModelError("A loss is a name such as log, or {pinball: 0.9}.")
    return losses.resolve(given)


def loss_of_folds(given: Any) -> losses.Loss | str:
    return given if given == CONCORDANCE else named_loss(given)


def check_settings(model: Options) -> None:
    """Each setting must be an argument of the kind's function, and none that it needs may lack."""
    kind = model_kind(model)
    accepted = _parameters(kind)
    for name in model:
        if name != "kind" and name not in accepted:
            others = listing(other for other in KINDS if name in _parameters(other))
            raise ModelError(
                f"`{name}` is no setting of a {kind} model. It suits `kind`: {others}."
            )
    for name, parameter in accepted.items():
        if parameter.default is parameter.empty and name not in {*model, "data"}:
            raise ModelError(f"`{name}` is missing: {_EXAMPLES[name]}.")


_EXAMPLES = {
    "formula": 'such as "y ~ x + z"',
    "loss": "such as hinge",
    "components": "a number, or a list to choose from such as [1, 2, 3, 4]",
}


def _parameters(kind: str) -> Mapping[str, inspect.Parameter]:
    """The arguments of a kind's function. `fit_labels` passes its own on to `fit`."""
    return inspect.signature(fit if kind == "labels" else KINDS[kind]).parameters
