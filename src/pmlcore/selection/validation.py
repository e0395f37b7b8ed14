"""K-fold cross-validation: fit without each fold in turn, and judge the predictions for it."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.design import Response
from pmlcore.errors import DataError, FitWarning, ModelError, PmlError
from pmlcore.fitting import chosen_seed
from pmlcore.inference.result import require_whole
from pmlcore.io import without_file
from pmlcore.io.faults import reasons
from pmlcore.selection.censored import CONCORDANCE, Lifetimes, resolve_loss
from pmlcore.selection.folds import Deal, deal, deal_in_time, strata_of
from pmlcore.selection.judging import forecast, judge, scorable
from pmlcore.selection.recipe import Recipe, recipe_for
from pmlcore.selection.strata import joined
from pmlcore.selection.units import group_codes, time_ranks


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """The mean held-out loss, and its standard error over independent rows, groups or periods.

    The tables are on the data's index, less the rows that have a missing value, only trained, or
    are `unseen`. A row whose repeats fell into several folds appears once for each, with how many
    in `frequency`.

    Attributes:
        predictions: what the loss judged. It is the best action; for "log" and "brier" the event's
            probability, or a column for each of several classes; for "log" of a number, its mean.
        pointwise: each row's loss.
        fold: each row's fold, from 0.
        probabilities: a column for each class, or None if the model gives none. Several labels have
            one each, for its event, and `outcomes` is 1 where that happened.
        response: as the formula transforms it, or None if the model has none.
        unseen: the rows that could not be scored, as for a level that their training rows lacked.
        groups: a number for each row's group, subject or period, if those were held out whole.
        loss: the name of the loss.
        weights: the rows' sampling weights with a mean of 1, by which `risk` averages, or None.

    For a response that is written Surv(...), the probabilities are those of the event by the
    `horizon`, given a row's entry. The risk for "concordance" is 1 minus that. There are also:
        scores: the `estimate` and `se` of "log", "brier" and "concordance", where they are defined.
        pointwise_scores: each row's part in those. Concordance has jackknife pseudo-values.
        outcomes: each row's censoring weight, in the column of its state at the horizon.
        pairs: the "comparable" and the "concordant" pairs that each row is in.
        within_strata: whether rows were paired only within strata. The predictions are then the
            linear predictor, and there is no horizon. Nor is there for numbers with limits.
    """

    risk: float
    se: float
    predictions: pd.Series | pd.DataFrame
    pointwise: pd.Series
    fold: pd.Series
    frequency: pd.Series
    probabilities: pd.DataFrame | None
    response: Response | None
    unseen: pd.Index
    seed: int
    groups: np.ndarray | None = None
    loss: str = ""
    horizon: float | None = None
    scores: pd.DataFrame | None = None
    pointwise_scores: pd.DataFrame | None = None
    outcomes: pd.DataFrame | None = None
    pairs: pd.DataFrame | None = None
    within_strata: bool = False
    weights: pd.Series | None = None

    def __repr__(self) -> str:
        figures = f"risk={self.risk:.4g}, se={self.se:.2g}, folds={self.fold.nunique()}"
        if self.scores is None:
            return f"CrossValidation({figures}, seed={self.seed})"
        if self.horizon is not None:
            figures += f", horizon={self.horizon:g}"
        figures += ", within_strata=True" * self.within_strata
        head = f"CrossValidation(loss={self.loss!r}, {figures}, seed={self.seed})"
        return f"{head}\n{self.scores.to_string(float_format='{:.4g}'.format)}"


def cross_validate(
    model: Any,
    data: Any,
    *,
    loss: Any = None,
    folds: int = 10,
    groups: Any = None,
    time: Any = None,
    horizon: float | None = None,
    seed: int | None = None,
    **fit_options: Any,
) -> CrossValidation:
    """Estimate a model's risk on new rows. Transforms and priors are learned within each fold.

    Args:
        model: a formula; (formula, scikit-learn estimator); (formula, function) for a function
            such as `fit_generative`; or anything fitted, which is refitted with its own settings.
        data: a table or a path. For a fit on arrays, the pair (X, y).
        loss: a name, `losses.Pinball(q)` or a table of costs. For a numeric response, "log" is
            minus the log predictive density. That is the default for Surv(...), which also takes
            "concordance", and "brier" or costs for the event by the `horizon`. For coarse times,
            the log loss is that of the chance of each event's step.
        folds: their number. Each gets its share of every class, or of the events.
        groups: a column's name, or a label for each row. A group is held out whole. By default
            so are consecutive start-stop rows, each of which starts where the last one stopped.
            So is any `cluster` of the model's, unless the folds follow a `time`.
        time: a column's name, or a date or number for each row. The folds are then successive
            periods, each predicted from earlier rows only. The earliest rows only train.
        horizon: for Surv(...), the time at which to judge. By default a round one near the median.
        seed: the same seed gives any model of the same rows and response the same folds.
        fit_options: passed to `fit`, or to the function.
    """
    is_named, loss = loss is not None, resolve_loss("log" if loss is None else loss)
    require_whole("folds", folds, 2)
    seed = chosen_seed(seed)
    recipe = recipe_for(model, data, fit_options)
    design, rng = recipe.design, np.random.default_rng(seed)
    loss = loss and loss.at(data, needed=design.kept).take(design.kept)
    frequency = np.ones(len(design.X)) if design.frequency is None else design.frequency
    clusters = None if groups is None else group_codes(groups, data, design)
    if (survey := design.survey) and survey.clusters is not None and time is None:
        clusters = joined(survey.clusters, clusters)
    family, ranks = recipe.survival, loss is None
    lifetimes = Lifetimes.of(design, family, horizon, clusters, ranks) if family else None
    if lifetimes:
        lifetimes.require(loss)
        clusters, strata = lifetimes.groups, lifetimes.times.happened.astype(int)
    elif not is_named:
        raise ModelError('Say how to judge the model, as in loss="log" or loss="squared".')
    elif loss is None or horizon is not None:
        what = "Concordance" if loss is None else "`horizon`"
        raise ModelError(f"{what} is for a response such as Surv(time, event).")
    else:
        strata = strata_of(design.response, len(frequency))
    if time is None:
        dealt = deal(folds, strata, frequency.astype(int), clusters, rng)
    else:
        dealt = deal_in_time(folds, time_ranks(time, data, design), frequency.astype(int), clusters)
    if lifetimes:
        lifetimes.require_baselines(dealt)

    work, by = (forecast, lifetimes) if lifetimes else (judge, loss)
    found = _predict_folds(recipe, dealt, work, by, rng, in_time=time is not None)
    labels = (design.table if design.response is None else design.response).index
    places = next(iter(found.values())).index.to_numpy()
    unseen = labels[np.delete(dealt.row, places)]
    dealt = dealt.only(places)
    index = labels[dealt.row]
    found = {name: table.set_axis(index) for name, table in found.items()}
    members = None if clusters is None else np.unique(clusters[dealt.row], return_inverse=True)[1]
    if time is not None:  # A period's rows share whatever the model failed to foresee.
        members = dealt.fold
    weights = None if survey is None or survey.weights is None else survey.weights[dealt.row]
    shares = dealt.repeats if weights is None else dealt.repeats * weights
    found = lifetimes.judge(found, dealt._replace(repeats=shares), loss) if lifetimes else found
    pointwise, units = found["loss"], independent_units(members, weights)
    return CrossValidation(
        *mean_with_error(pointwise.to_numpy(), shares, units),
        predictions=found["predictions"],
        pointwise=pointwise,
        fold=pd.Series(dealt.fold, index, name="fold"),
        frequency=pd.Series(dealt.repeats, index, name="frequency"),
        probabilities=found.get("probabilities"),
        response=None if design.response is None else without_file(design.response.iloc[dealt.row]),
        unseen=unseen,
        seed=seed,
        groups=members,
        loss=loss.name if loss else CONCORDANCE,
        horizon=lifetimes.horizon if lifetimes else None,
        scores=_means(found["scores"], shares, units) if lifetimes else None,
        pointwise_scores=found.get("scores"),
        outcomes=found.get("outcomes"),
        pairs=found.get("pairs"),
        within_strata=bool(lifetimes and lifetimes.within_strata),
        weights=None if weights is None else pd.Series(weights, index, name="weight"),
    )


def _predict_folds(
    recipe: Recipe, dealt: Deal, work: Any, by: Any, rng: np.random.Generator, in_time: bool
) -> dict[str, Any]:
    """The tables that `work` makes `by` a loss or lifetimes, on their rows' places in the deal."""
    parts, notes, folds = [], Counter[str](), np.unique(dealt.fold)
    for fold in folds:
        places, counts = np.flatnonzero(dealt.fold == fold), dealt.training(fold)
        try:
            fitted = recipe.fit(counts, int(rng.integers(2**48)))
        except PmlError as error:
            which = f"fold {fold + 1} of {len(folds)}"
            before = f"the {counts.sum():,.0f} rows before {which} (fewer `folds` leave more)"
            error.args = (f"Fitting {before if in_time else f'without {which}'}: {error}",)
            raise
        judged, faults = scorable(partial(work, recipe, fitted, by, counts), dealt.row[places])
        notes.update(faults)
        if judged:
            parts.append({name: x.set_axis(places[faults == ""]) for name, x in judged.items()})
    if unscored := notes.total() - notes[""]:
        message = (
            f"{unscored:,} of {notes.total():,} held-out rows could not be scored, so no risk "
            f"counts them: {reasons(notes)}. A group term such as (1 | g) can score a new level."
        )
        if len(parts) < 2:
            raise DataError(message)
        warnings.warn(message, FitWarning, stacklevel=3)
    return {name: pd.concat([part[name] for part in parts]).sort_index() for name in parts[0]}


def _means(scores: pd.DataFrame, counts: np.ndarray, groups: np.ndarray | None) -> pd.DataFrame:
    means = [mean_with_error(column.to_numpy(), counts, groups) for _, column in scores.items()]
    return pd.DataFrame(means, scores.columns, ["estimate", "se"])


def independent_units(groups: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray | None:
    """What `mean_with_error` takes for groups. A row of any weight is one case."""
    return np.arange(len(weights)) if groups is None and weights is not None else groups


def mean_with_error(
    values: np.ndarray, counts: np.ndarray, groups: np.ndarray | None
) -> tuple[float, float]:
    """Rows of one group are not independent, so there the error is that of the groups' totals."""
    mean = float(np.average(values, weights=counts))
    if not math.isfinite(mean):
        return mean, math.nan
    if groups is None:
        units, squares = counts.sum(), counts @ (values - mean) ** 2
    else:
        totals = np.bincount(groups, counts * (values - mean))
        units, squares = len(totals), totals @ totals
    return mean, float(np.sqrt(squares * units / (units - 1)) / counts.sum())
