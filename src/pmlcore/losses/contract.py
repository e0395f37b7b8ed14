"""What every loss offers to cross-validation, to decisions and to risk minimization."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from pmlcore._native.learning.risk import Kernel
from pmlcore.errors import DataError, ModelError
from pmlcore.losses.arguments import Argument, Sample

# Expected losses this close, relative to their size, differ only by rounding.
TIE = 1e-12

# A class or an action; a value of the response; class probabilities; a signed margin.
Prediction = Literal["label", "number", "probability", "score"]

# A kernel, and the truth and the prediction as it takes them.
Compiled = tuple[Kernel, np.ndarray, np.ndarray]

# The best action for each row, and its expected loss.
Decision = tuple[Any, np.ndarray]


class Predictive(Protocol):
    """The distribution of a new numeric outcome y. Each method gives a value for each row."""

    def mean(self) -> np.ndarray: ...

    def variance(self) -> np.ndarray: ...

    def quantile(self, q: float) -> np.ndarray:
        """The least a with P(y <= a) >= q."""

    def pinball(self, q: float, action: np.ndarray) -> np.ndarray:
        """E max(q (y - action), (q - 1) (y - action))."""


class Derivatives(NamedTuple):
    """Each row's loss, and its first two derivatives in the prediction."""

    value: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray


@runtime_checkable
class Convex(Protocol):
    """A loss that a linear predictor can be fitted to."""

    def derivatives(self, y: np.ndarray, z: np.ndarray, width: float) -> Derivatives:
        """Differentiate in z. For a loss of a score, y is 1 for the event and otherwise -1.

        A kink is rounded over `width` > 0 (the Moreau envelope), which lowers a row's loss by at
        most width / 2.
        """


class Loss(ABC):
    """What it costs to predict one thing when another is true."""

    name: str
    scores: ClassVar[Prediction]

    @property
    def columns(self) -> list[str]:
        """The table's columns that the loss depends on. Only a table of costs can have any."""
        return []

    @property
    def defined(self) -> Any:
        """Whether the loss has a value: a flag for each row after `at`, or else one for all."""
        return True

    def at(self, data: Any, needed: Any = False, **reading: Any) -> Self:
        """The loss for the rows of a table, in their order.

        It must be defined in those that are `needed`. `reading` has options of `as_table`.
        """
        return self

    def take(self, rows: np.ndarray) -> Self:
        """The loss for some of the rows that were given to `at`."""
        return self

    def risk(self, y: Any, prediction: Any, *, weights: Any = None, event: Any = None) -> float:
        """Return the mean loss, weighted if there are weights."""
        return self._mean(Sample.of(y, prediction, weights, event))

    def pointwise(self, y: Any, prediction: Any, *, event: Any = None) -> np.ndarray:
        """Return the loss of each row, in the order of y."""
        sample = Sample.of(y, prediction, event=event)
        losses = np.empty(len(sample.y.data))
        self._mean(sample, losses)
        return losses

    def decide(self, belief: pd.DataFrame | Predictive, *, event: Any = None) -> pd.DataFrame:
        """Return the Bayes `action` and its `expected_loss`, for each row.

        `belief` has a column of probabilities for each class, and its index is kept; or it is the
        distribution of a number. A row with missing probabilities or costs gets no action.
        """
        if not isinstance(belief, pd.DataFrame):
            action, expected = self._decide_number(belief)
            return pd.DataFrame({"action": action, "expected_loss": expected})
        known = belief.notna().all(axis=1).to_numpy() & self.defined
        p = Argument("belief", belief[known], strict=True).distributions().astype(float)
        p /= p.sum(axis=1, keepdims=True)
        action, expected = self.take(known)._decide_class(belief.columns, p, event)
        decisions = pd.DataFrame({"action": action, "expected_loss": expected}, known.nonzero()[0])
        if not known.all() and decisions["action"].dtype.kind in "biu":
            decisions["action"] = decisions["action"].convert_dtypes()  # so that 1 stays 1, not 1.0
        return decisions.reindex(range(len(belief))).set_axis(belief.index)

    def _mean(self, sample: Sample, out: np.ndarray | None = None) -> float:
        for attempt in (sample, sample.strictly()):
            kernel, y, z = self._compile(attempt)
            mean = kernel.mean(y, z, attempt.weight_vector(), out)
            if not math.isnan(mean):
                return mean
        raise DataError("The values or the weights are too large to add up. Use a larger unit.")

    @abstractmethod
    def _compile(self, sample: Sample) -> Compiled: ...

    @abstractmethod
    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        """Decide from a matrix with a column of probabilities for each class."""

    def _decide_number(self, predictive: Predictive) -> Decision:
        raise ModelError(
            f"The {self.name} loss is for classes, but the response is a number. "
            "Use 'squared', 'absolute' or losses.Pinball(q)."
        )


def rounded_kink(residual: np.ndarray, low: Any, high: Any, width: float) -> Derivatives:
    """Smooth max(low r, high r), where r = y - z, and differentiate it in z."""
    slope = np.clip(residual / width, low, high)
    inside = (low < slope) & (slope < high)
    return Derivatives(slope * (residual - width * slope / 2), -slope, inside / width)
