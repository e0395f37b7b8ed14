"""What discriminant functions, generative models and baselines have in common with a `Fit`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.design import Classes, Design, Encoder, Rows
from pmlcore.design.histograms import Histograms
from pmlcore.errors import ModelError
from pmlcore.files import PathLike
from pmlcore.losses import Loss
from pmlcore.pages import printout
from pmlcore.prediction.rows import on_all_rows
from pmlcore.report import display

if TYPE_CHECKING:
    from pmlcore.pages.chapters import Chapter


@dataclass(frozen=True, eq=False, repr=False)
class Learner(display.Shown, ABC):
    """A model of a response, without a posterior. A row with a missing predictor gives NaN.

    Attributes:
        classes: the response's labels with the event last, or None if it is a number.
        rows: the number of rows used.
        dropped: the rows left out for a missing value, counted by column.
        histograms: those of the predictors, which a file of format 1 lacks.
    """

    encoder: Encoder
    classes: Classes | None
    rows: int
    dropped: dict[str, int]
    histograms: Histograms | None

    @property
    def formula(self) -> str:
        """The formula as it was written."""
        assert self.encoder.formula is not None
        return self.encoder.formula

    @property
    def event(self) -> Any:
        """Of two classes, the one that a probability or a score speaks for."""
        return self.classes.event if self.classes and len(self.classes.labels) == 2 else None

    @property
    def has_probabilities(self) -> bool:
        """Whether `predict_proba` and `log_density` can answer."""
        return self.classes is not None

    def predict(self, data: Any) -> pd.DataFrame:
        """An `estimate` for each row and, if there are classes, the predicted `class`.

        The estimate is the event's probability for two classes, and the likeliest class for more.
        Without probabilities it is the predicted number, score or class.
        """
        rows = self._encode(data)
        return _keeping_labels(self._predict(rows.X), rows)

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """A column of probabilities for each class, named by its label."""
        labels, rows = self._probable_classes().labels, self._encode(data)
        probabilities = np.exp(self._log_probabilities(rows.X))
        return on_all_rows(pd.DataFrame(probabilities, columns=list(labels)), rows)

    def log_density(self, data: Any) -> pd.Series:
        """The log probability of each row's class, given its predictors."""
        classes, rows = self._probable_classes(), self._encode(data, response=True)
        assert rows.response is not None
        logs = self._log_probabilities(rows.X)[np.arange(len(rows.X)), classes.codes(rows.response)]
        return on_all_rows(pd.DataFrame({"log_density": logs}), rows)["log_density"]

    def decide(self, data: Any, loss: Any) -> pd.DataFrame:
        """The `action` with the least `expected_loss`, for each row.

        A model without probabilities acts on its prediction, and its expected loss is NaN.
        """
        loss = losses.resolve(loss).at(data, **self.encoder.reading)
        if self.has_probabilities:
            return loss.decide(self.predict_proba(data), event=self.event)
        if self.classes and loss.name in ("zero_one", "hamming"):
            action = self.predict(data)["class"]
        elif self._estimates_for(loss):
            action = self.predict(data)["estimate"]
        else:
            raise ModelError(
                f"A decision under the {loss.name} loss needs a predictive distribution, which "
                f"{self._name} does not have. Use its predict, or fit the model with pml.fit."
            )
        return action.to_frame("action").assign(expected_loss=np.nan)

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """What was learned, as a table."""

    @abstractmethod
    def refit(self, table: Any, seed: int | None = None) -> Self:
        """Fit the same model with the same settings to other rows."""

    @abstractmethod
    def save(self, path: PathLike) -> None:
        """Write a NetCDF file that holds none of the rows, and that `pml.load` reads."""

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write one self-contained HTML page on the model and its estimates."""
        from pmlcore.pages.chapters import write_chapters

        write_chapters({"model": self.chapter()}, path, title)

    def chapter(self) -> "Chapter":
        """What a report says of the model."""
        from pmlcore.pages.learner import LearnerRecord, chapter

        record = LearnerRecord(
            kind=type(self).__name__.lower(),
            formula=self.formula,
            response_name=self.encoder.response_name,
            rows=self.rows,
            has_probabilities=self.has_probabilities,
            description=self.describe(),
            summary=self.summary(),
            influence=self._influence(),
            source=self.encoder.source,
        )
        return chapter(record)

    def describe(self) -> dict[str, str]:
        """What was fitted to what, and how, as labelled lines."""
        lines = {"Model": self.formula, "Method": self._name}
        if self.event is not None:
            lines["Event"] = f"{self.encoder.response_name} = {self.event}"
        lines["Rows"] = printout.describe_rows(self.rows, self.dropped)
        return lines | self._details()

    def _page(self) -> display.Page:
        return display.Page(self.describe(), self.summary())

    # What a kind of model supplies

    @property
    @abstractmethod
    def _name(self) -> str:
        """The kind of model, as a phrase for messages."""

    @abstractmethod
    def _log_probabilities(self, X: np.ndarray) -> np.ndarray:
        """The log probabilities, as (row, class)."""

    def _details(self) -> dict[str, str]:
        """Further labelled lines to print."""
        return {}

    def _influence(self) -> pd.Series | None:
        """How much each variable or term matters, if that is known. Its name says in what sense."""
        return None

    def _estimates_for(self, loss: Loss) -> bool:
        """Whether the estimate can serve as the action, as it cannot for an off-centre quantile."""
        return self.classes is None and loss.scores == "number" and getattr(loss, "q", 0.5) == 0.5

    def _encode(self, data: Any, response: bool = False) -> Rows:
        return self.encoder.encode(data, response=response)

    def _predict(self, X: np.ndarray) -> dict[str, Any]:
        logs = self._log_probabilities(X)
        likeliest = self._labelled(logs.argmax(axis=1))
        estimate = np.exp(logs[:, 1]) if logs.shape[1] == 2 else likeliest
        return {"estimate": estimate, "class": likeliest}

    # Helpers for the kinds of model

    def _labelled(self, codes: np.ndarray) -> pd.Index:
        assert self.classes is not None
        return pd.Index(self.classes.labels)[codes]

    def _probable_classes(self) -> Classes:
        if self.classes is None or not self.has_probabilities:
            raise ModelError(
                f"There are no probabilities in {self._name}. Use its predict, or fit the model "
                "with pml.fit or pml.fit_generative."
            )
        return self.classes

    def _shared_state(self) -> dict[str, Any]:
        return {
            "encoder": self.encoder.to_dict(),
            "classes": self.classes and self.classes.labels,
            "rows": self.rows,
            "dropped": self.dropped,
            "histograms": self.histograms and self.histograms.to_plain(),
        }


Shared = tuple[Encoder, Classes | None, int, dict[str, int], Histograms | None]
"""The fields of `Learner`, with which each subclass's constructor begins."""


def shared_from_design(design: Design, classes: Classes | None) -> Shared:
    return design.encoder, classes, len(design.X), design.dropped, Histograms.of(design)


def shared_from_state(state: dict[str, Any]) -> Shared:
    classes = Classes(state["classes"]) if state["classes"] else None
    histograms = Histograms.from_plain(state.get("histograms"))
    return Encoder.from_dict(state["encoder"]), classes, state["rows"], state["dropped"], histograms


def intercept_of(encoder: Encoder) -> np.ndarray:
    """Mark the intercept among the design's columns. A column that is merely so named is not it."""
    assert encoder.layout is not None
    return np.array([not pick for term in encoder.layout.terms for pick in term.picks], dtype=bool)


def _keeping_labels(columns: dict[str, Any], rows: Rows) -> pd.DataFrame:
    """Leave gaps for the incomplete rows, without turning the label 1 into 1.0."""
    table = pd.DataFrame(columns)
    if not rows.complete.all():
        whole = table.select_dtypes(["integer", "bool"])
        table[whole.columns] = whole.convert_dtypes()
    return on_all_rows(table, rows)
