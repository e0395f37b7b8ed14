"""How one model did on rows that it had not seen, kept so that new costs need no new fits."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.files import replacing
from pmlcore.io.labels import Label, in_words
from pmlcore.selection.censored import CONCORDANCE, SCORES
from pmlcore.selection.validation import independent_units, mean_with_error

# The log loss of a density, and of one with a probability at zero. Neither can be set against the
# other, or against that of a probability.
DENSITY, WITH_ZEROS = "density", "density with zeros"
LOG_LOSSES = "log", DENSITY, WITH_ZEROS
CLEAR = 2.0  # standard errors, beyond which a gap is not noise
ROC_POINTS = 300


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
        base: (fold, class), the shares in the training rows of such folds.
        rows: each entry's position in its table.
        given_rows: how many rows were to be predicted, with those that could not be.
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
    base: np.ndarray | None = None
    rows: np.ndarray | None = None
    given_rows: int | None = None

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @property
    def left_out(self) -> int:
        """How many of the `given_rows` have no entry."""
        if self.rows is None or self.given_rows is None:
            return 0
        return self.given_rows - len(np.unique(self.rows))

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
    def base_rates(self) -> np.ndarray:
        """(entry, class): the shares of the classes, in earlier rows if the folds follow time."""
        if self.base is not None:
            return self.base[self.fold]
        return np.broadcast_to(self.counts.sum(axis=0) / self.counts.sum(), self.beliefs.shape)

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
        """The `base_rates`' log loss less the model's: what it tells of each case."""
        counts, happened = self.counts, self.counts > 0
        with np.errstate(divide="ignore"):
            gains = np.log2(self.beliefs[happened] / self.base_rates[happened])
        return counts[happened] @ gains / counts.sum()

    def commonest(self, most: int) -> np.ndarray:
        """The positions of the classes with the most cases."""
        return np.argsort(-self.counts.sum(axis=0), kind="stable")[:most]

    def events(self, most: int = 6) -> dict[int, str]:
        """By position, the classes whose rates are shown: the event of two, or the commonest."""
        if len(self.labels) == 2:
            return {1: self.event}
        common = np.sort(self.commonest(most))
        return {k: f"{self.response} = {in_words(self.labels[k])}" for k in common}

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

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The mean over rows of a value for each entry, and its standard error."""
        return mean_with_error(values, self.shares, independent_units(self.groups, self.weights))

    def per_case(self, totals: np.ndarray) -> np.ndarray:
        """Linearize each entry's total, so that `mean` gives the ratio to cases and its error."""
        cases = self.outcomes.sum(axis=1)
        mean = self.shares @ totals / (self.shares @ cases)
        return mean + (totals - mean * cases) / np.average(cases, weights=self.shares)

    def of_label(self, position: int, response: str, labels: list[Label]) -> Self:
        """The part of one of several labels, which has that name and those two classes."""
        own: Any = {
            name: np.c_[1 - x[:, position], x[:, position]]
            for name in ("beliefs", "outcomes", "base")
            if (x := getattr(self, name)) is not None
        }
        return replace(self, response=response, labels=labels, has_probabilities=True, **own)

    def only(self, kept: np.ndarray) -> Self:
        """Some of the entries, by a mask."""
        own: Any = {
            name: x[:, kept] if name in ("scores", "pairs") else x[kept]
            for name, x in vars(self).items()
            if isinstance(x, np.ndarray) and x.size and name != "base"
        }
        folds, own["fold"] = np.unique(own["fold"], return_inverse=True)
        own["base"] = None if self.base is None else self.base[folds]
        if self.groups is not None:
            own["groups"] = np.unique(own["groups"], return_inverse=True)[1]
        return replace(self, **own)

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
        """Whether the two have the same entries. The scale of their weights plays no part."""
        if self.response != other.response or not np.array_equal(self.fold, other.fold):
            return False
        return np.allclose(*(x.shares / x.shares.mean() for x in (self, other)))

    def ordered_like(self, other: Self) -> Self:
        """With its classes in the order of another model's, if they are the same classes."""
        if set(self.labels) != set(other.labels):
            return self
        order = list(map(self.labels.index, other.labels))
        beliefs, outcomes = self.beliefs[:, order], self.outcomes[:, order]
        base = None if self.base is None else self.base[:, order]
        return replace(self, labels=other.labels, beliefs=beliefs, outcomes=outcomes, base=base)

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
