"""What the families for a response that is written Surv(...) share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pmlcore.design import Times
from pmlcore.design.times import events_of, had_event, learn_event
from pmlcore.errors import DataError
from pmlcore.families.contract import Family, Parameters
from pmlcore.io.files import name_rows, row_error
from pmlcore.io.labels import Label


@dataclass(frozen=True)
class Survival(Family):
    """A family for censored times. Its `classes` are the labels of censoring and of the event.

    `encode` gives an array (row, 3) that `Times.of` reads.
    """

    unbounded = "There are no events, or only the first ones, in the rows set apart by {terms}"

    @property
    def scores(self) -> dict[Label, float]:
        return {}

    @property
    def positive(self) -> bool:
        """Whether the response cannot be negative."""
        return True

    def with_times(self) -> Self:
        return self

    def learn(self, response: pd.DataFrame, event: object = None) -> Self:
        family = replace(self, classes=learn_event(labels := events_of(response), event))
        if not Times.of(family.encode(response)).happened.any():
            raise DataError(
                f"{response.columns.name} has no events: every row used is censored, so there is "
                f"nothing to explain. Check how {labels.name!r} is coded."
            )
        return family

    def encode(self, response: pd.DataFrame) -> np.ndarray:
        assert self.classes is not None
        y = response.iloc[:, 1:].to_numpy(dtype=float, copy=True)
        if self.positive:
            negative = ((y < 0) & np.isfinite(y)).any(axis=1)
            refuse_times(response, negative, "a negative time", "Times are counted from 0.")
        y[~had_event(events_of(response), self.classes), 2] = np.inf
        return y

    @abstractmethod
    def survival(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The chance that the event comes after `time`."""

    @abstractmethod
    def restricted_mean(self, time: float, eta: np.ndarray, parameters: Parameters) -> np.ndarray:
        """The mean of the lesser of the response and `time`: the area under the survival curve."""


def refuse_times(response: pd.DataFrame, faulty: np.ndarray, fault: str, advice: str) -> None:
    """Name the rows, if any, whose times a family cannot take."""
    if faulty.any():
        rows, note = events_of(response), f"{response.columns.name} has {fault}"
        raise row_error(f"{note} in {name_rows(rows, faulty)}. {advice}", rows, faulty, note)
