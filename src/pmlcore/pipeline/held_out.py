"""What cross-validation found for one model, kept so that new costs need no new fits."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore import losses
from pmlcore.classifiers import Discriminant, MultiLabel
from pmlcore.criticism.replicates import LEAST_IN_GROUP, wilson
from pmlcore.design import Classes
from pmlcore.families import Tobit
from pmlcore.files import replacing
from pmlcore.fitted import Fit
from pmlcore.formula.owners import split_formulas
from pmlcore.information import entropy
from pmlcore.io.labels import Label, in_words, plain
from pmlcore.losses import Loss, Pinball
from pmlcore.pipeline.kinds import loss_of_folds, response_of
from pmlcore.posterior.training import has_exact_zeros, is_count, is_time_to_event
from pmlcore.selection import CrossValidation, cross_validate
from pmlcore.selection.censored import CONCORDANCE, SCORES
from pmlcore.selection.validation import independent_units, mean_with_error

# The log loss of a density, and of one with a probability at zero. Neither can be set against the
# other, or against that of a probability.
DENSITY, WITH_ZEROS = "density", "density with zeros"
LOG_LOSSES = "log", DENSITY, WITH_ZEROS
CLEAR = 2.0  # standard errors, beyond which a gap is not noise
ROC_POINTS, CALIBRATION_GROUPS = 300, 10


@dataclass(frozen=True)
class Folds:
    """A config's `folds`. `groups` and `time` name columns."""

    count: int = 10
    groups: str | None = None
    loss: Any = None
    time: str | None = None


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Arrays have an entry for each row in each fold that held it out. No predictor is kept.

    Attributes:
        labels: the classes, with the event last. A numeric response has none.
        beliefs: (entry, class). A model without probabilities is sure of the class it predicts.
        outcomes: (entry, class), how often each class happened in the row's trials.
            For several labels, both are (entry, label) and concern each one's event.
        family: with any formulas for its other parameters, if it has a density.
        second: another loss of a number, if there is one, with its values in `second_pointwise`.
        horizon: of a time to an event. The classes are then the states at that time, if those can
            be judged, and `outcomes` has censoring weights.
        scores: (score, entry), for each of such a response's `SCORES`, and NaN if undefined.
        pairs: (2, entry), the comparable and the concordant pairs of a concordance.
        explained: the R² of the predictions, if they are for the centre of a number.
        weights: the rows' sampling weights, if they differ.
        time: the column that put the folds in order, if one did.
    """

    response: str
    loss: str
    labels: list[Label]
    has_probabilities: bool
    pointwise: np.ndarray
    fold: np.ndarray
    frequency: np.ndarray
    beliefs: np.ndarray
    outcomes: np.ndarray
    groups: np.ndarray | None = None
    family: str = ""
    second: str = ""
    second_pointwise: np.ndarray | None = None
    horizon: float | None = None
    scores: np.ndarray | None = None
    pairs: np.ndarray | None = None
    explained: float | None = None
    weights: np.ndarray | None = None
    time: str | None = None

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def is_censored(self) -> bool:
        """Whether the response is written Surv(...)."""
        return self.scores is not None

    @property
    def event(self) -> str:
        """The last class, in words."""
        if self.horizon is None:
            return f"{self.response} = {in_words(self.labels[-1])}"
        return f"the event{self.by_horizon}"

    @property
    def by_horizon(self) -> str:
        """What follows a class's name, if that is a state at a time."""
        return "" if self.horizon is None else f" by time {self.horizon:,.6g}"

    @property
    def shares(self) -> np.ndarray:
        """What each entry counts for in a mean."""
        return self.frequency if self.weights is None else self.frequency * self.weights

    @property
    def counts(self) -> np.ndarray:
        """(entry, class): the cases that each entry stands for."""
        return self.shares[:, None] * self.outcomes

    @property
    def losses(self) -> dict[str, np.ndarray]:
        """Each entry's loss, by the loss's name. Any classifier can be judged by its errors."""
        if self.scores is not None:
            pairs = zip(SCORES, self.scores, strict=True)
            known = {k: 1 - x if k == CONCORDANCE else x for k, x in pairs if not np.isnan(x).all()}
            return {self.loss: self.pointwise} | known
        if self.second_pointwise is not None:
            return {self.loss: self.pointwise, self.second: self.second_pointwise}
        if not self.labels:
            return {self.loss: self.pointwise}
        right = self.outcomes[np.arange(len(self.fold)), self.beliefs.argmax(axis=1)]
        wrong = self.per_case(self.outcomes.sum(axis=1) - right)
        return {self.loss: self.pointwise, "zero_one": wrong}

    @property
    def bits(self) -> float:
        """The classes' entropy less the log loss: what the probabilities tell of each case."""
        counts = self.counts
        with np.errstate(divide="ignore"):
            surprise = -counts[counts > 0] @ np.log2(self.beliefs[counts > 0]) / counts.sum()
        return entropy(counts.sum(axis=0), base=2) - surprise

    def commonest(self, most: int) -> np.ndarray:
        """The positions of the classes with the most cases."""
        return np.argsort(-self.counts.sum(axis=0), kind="stable")[:most]

    def roc(self, position: int) -> tuple[pd.Series, float]:
        """One class's cases caught by the share of false alarms, and the area under that."""
        counts = self.counts
        ranks = np.unique(-self.beliefs[:, position], return_inverse=True)[1]
        caught, false = (
            np.append(0, np.bincount(ranks, cases).cumsum() / cases.sum())
            for cases in (counts[:, position], counts.sum(axis=1) - counts[:, position])
        )
        kept = np.unique(np.searchsorted(caught + false, np.linspace(0, 2 - 1e-9, ROC_POINTS)))
        return pd.Series(caught[kept], false[kept]), float(np.trapezoid(caught, false))

    def calibration(self, position: int) -> pd.DataFrame:
        """One class's share of the cases with its interval, by a group's mean probability.

        Weights add no information, so the interval is for Kish's effective size.
        """
        cases, probability = self.counts.sum(axis=1), self.beliefs[:, position]
        ranks = np.unique(probability, return_inverse=True)[1]
        tied = np.bincount(ranks, cases)
        groups = np.clip(cases.sum() // LEAST_IN_GROUP, 1, CALIBRATION_GROUPS)
        codes = (groups * (tied.cumsum() - tied / 2) // cases.sum()).clip(max=groups - 1)[ranks]
        squares = cases * self.outcomes.sum(axis=1) if self.is_censored else cases
        squares = squares if self.weights is None else squares * self.weights
        parts = np.column_stack([cases, self.counts[:, position], cases * probability, squares])
        sums = pd.DataFrame(parts)[cases > 0].groupby(codes[cases > 0]).sum()
        total, events, expected, squares = sums.to_numpy().T
        return pd.DataFrame(wilson(events / total, total**2 / squares), expected / total)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The mean over rows of a value for each entry, and its standard error."""
        return mean_with_error(values, self.shares, independent_units(self.groups, self.weights))

    def per_case(self, totals: np.ndarray) -> np.ndarray:
        """Each entry's total over its cases, so linearized that `mean` gives the mean per case."""
        cases = self.outcomes.sum(axis=1)
        mean = self.shares @ totals / (self.shares @ cases)
        return mean + (totals - mean * cases) / np.average(cases, weights=self.shares)

    def of_label(self, position: int, fit: Fit) -> Self:
        """The part of one of several labels, whose model is `fit`."""
        p, y = (np.c_[1 - x[:, position], x[:, position]] for x in (self.beliefs, self.outcomes))
        own = replace(self, response=response_of(fit), labels=class_labels(fit))
        return replace(own, has_probabilities=True, beliefs=p, outcomes=y)

    @property
    def margin(self) -> float:
        """The standard errors beyond which a gap is clear. A few groups need Student's t."""
        if self.groups is None:
            return CLEAR
        return round(float(special.stdtrit(self.groups.max(), special.ndtr(CLEAR))), 1)

    def is_clear(self, gap: tuple[float, float]) -> bool:
        """Whether a mean difference, given with its standard error, is more than noise."""
        return bool(gap[0] > self.margin * gap[1] or gap[0] == np.inf)

    def pairs_with(self, other: Self) -> bool:
        same_rows = np.array_equal([self.fold, self.shares], [other.fold, other.shares])
        return same_rows and self.response == other.response

    def ordered_like(self, other: Self) -> Self:
        """With its classes in the order of another model's, if they are the same classes."""
        if set(self.labels) != set(other.labels):
            return self
        order = list(map(self.labels.index, other.labels))
        beliefs, outcomes = self.beliefs[:, order], self.outcomes[:, order]
        return replace(self, labels=other.labels, beliefs=beliefs, outcomes=outcomes)

    def by_fold(self) -> pd.DataFrame:
        rows = np.bincount(self.fold, self.frequency)
        risk = np.bincount(self.fold, self.shares * self.pointwise) / np.bincount(
            self.fold, self.shares
        )
        if self.loss == CONCORDANCE:  # Its pseudo-values do not average to a fold's own.
            assert self.pairs is not None
            comparable, concordant = (np.bincount(self.fold, self.shares * x) for x in self.pairs)
            risk = 1 - concordant / np.where(comparable, comparable, np.nan)
        table = {"rows": rows.astype(int), "loss": self.loss, "risk": risk}
        return pd.DataFrame({"fold": 1 + np.arange(len(rows)), **table})

    def save(self, path: Path) -> None:
        arrays: Any = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        others = json.dumps({name: x for name, x in vars(self).items() if name not in arrays})
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, others=others, **arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as saved:
            arrays = dict(saved)
        return cls(**json.loads(arrays.pop("others").item()), **arrays)


def hold_out(
    fitted: Any,
    rows: pd.DataFrame,
    folds: Folds,
    groups: pd.Series | None,
    times: pd.Series | None,
    seed: int,
    threads: int,
    horizon: float | None = None,
) -> HeldOut:
    """Cross-validate a model on its own rows. `groups` and `times` are on the table's index."""
    labels = class_labels(fitted)
    loss = _default_loss(fitted, labels) if folds.loss is None else loss_of_folds(folds.loss)
    quiet: Any = {"progress": False, "threads": threads} if isinstance(fitted, Fit) else {}
    found = cross_validate(
        fitted,
        rows,
        loss=loss,
        folds=folds.count,
        groups=groups,
        time=times,
        horizon=horizon if isinstance(fitted, Fit) and is_time_to_event(fitted) else None,
        seed=seed,
        **quiet,
    )
    if found.scores is not None:
        return replace(_of_times(fitted, found), time=folds.time)
    assert isinstance(loss, Loss)
    if found.probabilities is None and loss.scores != "label":
        labels = []  # It was judged by its scores, and named no class.
    held = HeldOut(
        response_of(fitted),
        f"pinball {loss.q:g}" if isinstance(loss, Pinball) else loss.name,
        labels,
        found.probabilities is not None and bool(labels),
        found.pointwise.to_numpy(),
        found.fold.to_numpy(),
        found.frequency.to_numpy(),
        *_beliefs_and_outcomes(fitted, found, labels),
        found.groups,
        explained=None if labels else _explained(found, loss),
        weights=_weights(found),
        time=folds.time,
    )
    if folds.loss is not None or not _has_density(fitted):
        return held
    assert found.response is not None
    errors = found.response.to_numpy(float) - found.predictions.to_numpy()
    _, *further = split_formulas(fitted.formula).values()
    family = " ".join([fitted.family.name, *fitted.encoder.modelled, *further])
    held = replace(held, family=family, second="squared", second_pointwise=errors**2)
    if is_count(fitted.family):
        return held
    has_zeros = has_exact_zeros(fitted.family) and (found.response == 0).any()
    logs, second = held.pointwise, WITH_ZEROS if has_zeros else DENSITY
    return replace(held, loss="squared", pointwise=errors**2, second=second, second_pointwise=logs)


def _weights(found: CrossValidation) -> np.ndarray | None:
    return None if found.weights is None else found.weights.to_numpy()


def _explained(found: CrossValidation, loss: Loss) -> float | None:
    """1 less the predictions' squared error over the response's variance."""
    central = loss.name == "log" or (loss.scores == "number" and getattr(loss, "q", 0.5) == 0.5)
    if not central or found.response is None or found.response.dtype.kind not in "iuf":
        return None
    y, counts = found.response.to_numpy(float), found.frequency.to_numpy()
    counts = counts if found.weights is None else counts * found.weights.to_numpy()
    spread = counts @ (y - np.average(y, weights=counts)) ** 2
    error = counts @ (y - found.predictions.to_numpy(float)) ** 2
    return float(1 - error / spread) if spread and np.isfinite(error) else None


def _of_times(fit: Fit, found: CrossValidation) -> HeldOut:
    """Concordance within strata is ranked only against that within the same strata."""
    assert fit.encoder.parsed is not None and found.pointwise_scores is not None
    labels, beliefs, outcomes = [], np.empty(0), np.empty(0)
    if found.outcomes is not None and found.probabilities is not None:
        labels = list(map(plain, found.outcomes))
        beliefs, outcomes = found.probabilities.to_numpy(), found.outcomes.to_numpy()
    strata = ", ".join(sorted(factor.name for factor in fit.encoder.parsed.strata))
    return HeldOut(
        str(fit.encoder.response_name) + f" within {strata}" * found.within_strata,
        found.loss,
        labels,
        bool(labels),
        found.pointwise.to_numpy(),
        found.fold.to_numpy(),
        found.frequency.to_numpy(),
        beliefs,
        outcomes,
        found.groups,
        horizon=found.horizon,
        scores=found.pointwise_scores.reindex(columns=SCORES).to_numpy().T,
        pairs=None if found.pairs is None else found.pairs.to_numpy().T,
        weights=_weights(found),
    )


def _has_density(fitted: Any) -> bool:
    """Whether a model gives every number a density, or every count a probability."""
    if not isinstance(fitted, Fit):
        return False
    family = fitted.family.base
    return not (family.scores or family.working or isinstance(family, Tobit))


def class_labels(fitted: Any) -> list[Label]:
    """A model's classes with the event last, or none if it predicts something else."""
    if isinstance(fitted, Fit):
        return list(map(plain, fitted.family.scores))
    return list(classes.labels) if (classes := getattr(fitted, "classes", None)) else []


def _default_loss(fitted: Any, labels: list[Label]) -> Loss | None:
    """None leaves it to `cross_validate`."""
    if isinstance(fitted, Fit) and fitted.encoder.has_times:
        return None
    if isinstance(fitted, MultiLabel):
        return losses.resolve("hamming")
    if labels:
        return losses.resolve("log" if fitted.has_probabilities else "zero_one")
    if isinstance(fitted, Discriminant):
        return fitted.loss
    if isinstance(fitted, Fit) and fitted.family.working:
        return Pinball(fitted.family.working.level)
    return losses.resolve("log" if _has_density(fitted) else "squared")


def _beliefs_and_outcomes(
    fitted: Any, found: CrossValidation, labels: list[Label]
) -> tuple[np.ndarray, np.ndarray]:
    if found.outcomes is not None and found.probabilities is not None:  # Of several labels
        return found.probabilities.to_numpy(), found.outcomes.to_numpy()
    if not labels:
        return np.empty(0), np.empty(0)
    assert found.response is not None
    classes, sure = Classes(tuple(labels)), np.eye(len(labels))
    if found.probabilities is not None:
        beliefs = found.probabilities.reindex(columns=labels).to_numpy()
    else:
        assert isinstance(found.predictions, pd.Series)
        beliefs = sure[classes.codes(found.predictions)]
    design = fitted.design if isinstance(fitted, Fit) else None
    if design is None or design.trials is None:
        return beliefs, sure[classes.codes(found.response)]
    trials = pd.Series(design.trials, design.table.index)[found.response.index].to_numpy()
    return beliefs, np.column_stack([trials - found.response.to_numpy(), found.response])
