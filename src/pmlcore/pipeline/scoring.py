"""What a fit says of new rows: predictions, actions and explanations, as columns."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.classifiers import Learner, MultiLabel
from pmlcore.errors import ExtrapolationWarning, ModelError, NewGroupWarning
from pmlcore.fitted import Fit
from pmlcore.io.labels import Label
from pmlcore.mixtures import Mixture
from pmlcore.pipeline.kinds import Fitted
from pmlcore.pipeline.unscored import require_in_range
from pmlcore.posterior.training import has_classes, is_binary, is_time_to_event
from pmlcore.prediction.quantities import TIMED

TIME_NEEDS_SURV = "`--time` is for a response such as Surv(time, event). Leave it out."
COSTS_NEED_TIME = "`--costs` are for the event by some time. Say when, as in `--time 365`."


class Asked(NamedTuple):
    """What is to be said of each new row, as in the options of `pmlcore predict`."""

    of: str = "mean"
    level: float = 0.95
    costs: pd.DataFrame | None = None
    groups: str = "own"
    time: float | list[float] | None = None
    explain: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that this needs beside the model's own."""
        return [] if self.costs is None else losses.resolve(self.costs).columns


def asked_of(fit: Fitted, asked: Asked, usual_time: Callable[[], float]) -> Asked:
    """A config's request, as far as it suits one model: a mean if it is no regression."""
    of, time = asked.of if isinstance(fit, Fit) else "mean", asked.time
    if of not in ("mean", *TIMED):
        time = None
    elif time is None and isinstance(fit, Fit) and is_time_to_event(fit):
        time = usual_time()
    return asked._replace(of=of, time=time)


def scores(fit: Any, asked: Asked, rows: pd.DataFrame) -> pd.DataFrame:
    of, level, costs, groups, time, explain = asked
    if time is None:
        found = _predictions(fit, rows, of, level, groups)
    else:
        found = _by_time(fit, rows, of, level, groups, time)
    with warnings.catch_warnings():  # The predictions have warned of these rows.
        warnings.simplefilter("ignore", ExtrapolationWarning)
        warnings.simplefilter("ignore", NewGroupWarning)
        if costs is not None:
            found = found.join(_actions(fit, rows, costs, groups, time))
        return found.join(_explanations(fit, rows, groups)) if explain else found


def _explanations(fit: Fit, rows: pd.DataFrame, groups: str) -> pd.DataFrame:
    parts = fit.explain(rows, groups=groups).add_prefix("from_")
    return _side_by_side(fit, parts, rows.index) if fit.family.linear_predictors else parts


def _side_by_side(fit: Fit, by_class: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    """Turn a line for each row and class into a line for each row, with columns for each class."""
    names = [f"{label}_{column}" for label in [*fit.family.scores][1:] for column in by_class]
    return pd.DataFrame(by_class.to_numpy().reshape(len(index), len(names)), index, names)


def _predictions(
    fit: Fitted, rows: pd.DataFrame, of: str, level: float, groups: str
) -> pd.DataFrame:
    match fit:
        case MultiLabel():
            each = (f.predict(rows, level=level).add_prefix(f"{k}_") for k, f in fit.fits.items())
            return pd.concat(each, axis=1)
        case Mixture():
            return fit.predict(rows)["estimate"].to_frame("cluster").join(_shares(fit, rows))
        case Learner():
            found = fit.predict(rows)
            if fit.event is not None:
                return _naming_event(found, "P" if fit.has_probabilities else "score", fit.event)
            return _shares(fit, rows).join(found["class"]) if fit.has_probabilities else found
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "overflow encountered")  # Such a row gets a note.
        found = fit.predict(rows, of, level, groups=groups)
    if of == "link" and fit.family.linear_predictors:
        return _side_by_side(fit, found, rows.index)
    require_in_range(found, rows)
    if of not in ("mean", "outcome") or not has_classes(fit):
        return found
    if is_binary(fit):
        return _naming_event(found, "P", fit.event)
    return _shares(fit, rows, groups=groups).join(found)


def require_served(fit: Fitted, asked: Asked) -> None:
    """Refuse what the fit cannot give, in terms of the command's options and not of Python's."""
    of, _, costs, groups, time, explain = asked
    if costs is not None and time is None and isinstance(fit, Fit) and is_time_to_event(fit):
        raise ModelError(COSTS_NEED_TIME)
    _require_time(fit, of, time)
    if of != "mean" and not isinstance(fit, Fit):
        what = {"outcome": "an outcome", "link": "on the link scale"}.get(of, repr(of))
        raise ModelError(f"Only a regression model can predict {what}. Leave `--of` out.")
    if groups != "own" and not (isinstance(fit, Fit) and fit.groups):
        raise ModelError("Only a regression model with group terms takes `--groups`. Leave it out.")
    if explain and not isinstance(fit, Fit):
        raise ModelError("Only a regression model takes `--explain`. Leave it out.")
    if explain and of not in ("mean", "median", "link", "outcome", *TIMED):
        raise ModelError(f"`--explain` is for the main formula, and not for {of!r}. Leave one out.")
    if costs is not None and isinstance(fit, Mixture | MultiLabel):
        raise ModelError("`--costs` are for one response's classes. Leave it out.")
    if isinstance(time, list) and (explain or costs is not None):
        raise ModelError("`--costs` and `--explain` go with one `--time`, not several.")


def _require_time(fit: Fitted, of: str, time: Any) -> None:
    if not (isinstance(fit, Fit) and fit.encoder.has_times):
        if time is not None:
            raise ModelError(TIME_NEEDS_SURV)
    elif time is None and (of in TIMED or (of == "mean" and fit.family.has_baseline)):
        raise ModelError("Say by when, as in `--time 365`, or ask for `--of median`.")
    elif time is not None and of not in ("mean", *TIMED):
        raise ModelError(f"`--time` goes with `--of` survival or restricted_mean, not {of!r}.")


def _by_time(
    fit: Any, rows: pd.DataFrame, of: str, level: float, groups: str, time: Any
) -> pd.DataFrame:
    of = "survival" if of == "mean" else of
    found = fit.predict(rows, of, level, groups=groups, time=time)
    if isinstance(time, list):
        return found
    return found.rename(columns={"estimate": f"{of}({time:.12g})"})


def _naming_event(found: pd.DataFrame, measure: str, event: Label) -> pd.DataFrame:
    """Repeat `estimate` in a column that names the event, so that the file explains itself."""
    return found.assign(**{f"{measure}({event})": found["estimate"]})


def _shares(fit: Fitted, rows: pd.DataFrame, **options: Any) -> pd.DataFrame:
    return fit.predict_proba(rows, **options).rename(columns="P({})".format)


def _actions(
    fit: Any, rows: pd.DataFrame, costs: pd.DataFrame, groups: str, time: Any
) -> pd.DataFrame:
    """Each row's best action and its expected loss, or neither if its costs have no value.

    A classifier without probabilities acts as if sure of its class, and expects no loss.
    """
    loss = losses.resolve(costs).at(rows)
    if isinstance(fit, Fit):
        return fit.decide(rows, loss, groups=groups, time=time)
    if not isinstance(fit, Learner) or fit.has_probabilities or fit.classes is None:
        return fit.decide(rows, loss)
    predicted, labels = fit.predict(rows)["class"].dropna(), list(fit.classes.labels)
    sure = pd.DataFrame(np.eye(len(labels))[fit.classes.codes(predicted)], predicted.index, labels)
    return loss.decide(sure.reindex(rows.index)).assign(expected_loss=np.nan)
