"""A linear function of the predictors, chosen to minimize an empirical risk."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit

from pmlcore import losses
from pmlcore.classifiers.learner import Learner, intercept_of, shared_from_design, shared_from_state
from pmlcore.classifiers.minimizing import Separated, minimize
from pmlcore.design import Classes, Design, build_design, numeric_response
from pmlcore.errors import DataError, ModelError, listing, shown
from pmlcore.files import PathLike
from pmlcore.losses import Convex, Loss, Pinball
from pmlcore.parallel import serial_blas
from pmlcore.posterior import storage

KIND = "discriminant"
# Beside a value this many typical distances from the median, rounding would hide the other rows.
FARTHEST = 1e8


@dataclass(frozen=True, eq=False, repr=False)
class Discriminant(Learner):
    """What `minimize_risk` returns.

    Attributes:
        coefficients: by term. Those of `redundant` terms are zero.
        risk: the mean loss of the rows used.
        spreads: the SD of each term's column, unless the saved file lacks them.
    """

    loss: Loss
    penalty: float
    coefficients: pd.Series
    redundant: list[str]
    risk: float
    spreads: np.ndarray | None = None

    @property
    def terms(self) -> list[str]:
        return [term for term in self.encoder.terms if term not in self.redundant]

    @property
    def objective(self) -> float:
        """The minimum: `risk` plus the penalty."""
        slopes = self.coefficients.to_numpy()[~intercept_of(self.encoder)]
        return self.risk + self.penalty * float(slopes @ slopes) / 2

    @property
    def has_probabilities(self) -> bool:
        """Only under the logistic loss, whose scores are log odds."""
        return self.loss.name == "logistic"

    def summary(self) -> pd.DataFrame:
        """The `estimate` of each coefficient."""
        return self.coefficients[self.terms].rename_axis("parameter").to_frame("estimate")

    def refit(self, table: Any, seed: int | None = None) -> "Discriminant":
        options = {"loss": self.loss, "penalty": self.penalty, "event": self.event}
        return minimize_risk(self.formula, table, **options)

    def save(self, path: PathLike) -> None:
        state = self._shared_state() | {
            "loss": self.loss.name,
            "q": getattr(self.loss, "q", None),
            "penalty": self.penalty,
            "redundant": self.redundant,
            "risk": self.risk,
        }
        arrays = {"beta": self.coefficients.to_numpy()}
        if self.spreads is not None:
            arrays["spreads"] = self.spreads
        storage.write(path, storage.Stored(KIND, state, arrays))

    @classmethod
    def from_stored(cls, stored: storage.Stored, data: Any = None) -> Self:
        state, shared = stored.state, shared_from_state(stored.state)
        loss = Pinball(state["q"]) if state["q"] else losses.resolve(state["loss"])
        beta = pd.Series(stored.arrays["beta"], shared[0].terms)
        found = beta, state["redundant"], state["risk"], stored.arrays.get("spreads")
        return cls(*shared, loss, state["penalty"], *found)

    @property
    def _name(self) -> str:
        quantile = f" at q = {self.loss.q:g}" if isinstance(self.loss, Pinball) else ""
        return f"a discriminant function for the {self.loss.name} loss{quantile}"

    def _details(self) -> dict[str, str]:
        lines = {"Redundant": f"{listing(self.redundant, 30)} (dropped)"} if self.redundant else {}
        return lines | {"Penalty": f"{self.penalty:g}", "Risk": f"{self.risk:.6g} on the rows used"}

    def _influence(self) -> pd.Series | None:
        if self.spreads is None:
            return None
        steps = (self.coefficients * self.spreads)[self.spreads > 0]
        what = self.encoder.response_name if self.classes is None else "the score"
        towards = "" if self.classes is None else f" for {self.event}"
        return steps.rename(f"Change in {what}{towards}, per SD of each term")

    def _log_probabilities(self, X: np.ndarray) -> np.ndarray:
        return log_expit(np.outer(X @ self.coefficients.to_numpy(), [-1, 1]))

    def _predict(self, X: np.ndarray) -> dict[str, Any]:
        score = X @ self.coefficients.to_numpy()
        if self.classes is None:
            return {"estimate": score}
        other, event = _targets(self.classes, self.loss)
        nearer = (score - (other + event) / 2) * (event - other) > 0
        estimate = expit(score) if self.has_probabilities else score
        return {"estimate": estimate, "class": self._labelled(nearer.astype(int)), "score": score}

    def _estimates_for(self, loss: Loss) -> bool:
        if "score" in (loss.scores, self.loss.scores):
            return loss.name == self.loss.name
        return loss.scores == "number" and getattr(loss, "q", 0.5) == getattr(self.loss, "q", 0.5)


def minimize_risk(
    formula: str, data: Any, *, loss: str | Loss, penalty: float = 0.0, event: Any = None
) -> Discriminant:
    """Minimize mean(loss(y, X beta)) + penalty / 2 * sum(beta^2), the intercept not in the sum.

    The penalty is on the coefficients as reported, so it depends on the columns' units unless the
    formula has scale(x). In scikit-learn's terms, C = 1 / (rows * penalty).

    Args:
        loss: "hinge" or "logistic" (also "log"), for two classes; "squared", "half_squared",
            "absolute" or `losses.Pinball(q)`, for a number or for two labels counted as 0 and 1.
        event: of two classes, the one that a high score stands for.
    """
    if (loss := losses.resolve(loss)).name == "log":  # Of a score, the log loss is the logistic.
        loss = losses.resolve("logistic")
    if not isinstance(loss, Convex):
        raise ModelError(
            f"The {loss.name} loss cannot be minimized over scores. Use 'hinge' or 'logistic' for "
            "classes, and 'squared', 'absolute' or losses.Pinball(q) for numbers."
        )
    if not (isinstance(penalty, Real) and 0 <= penalty < np.inf):
        raise ModelError(f"`penalty` must be a finite number, 0 or more, not {shown(penalty)}.")
    design = build_design(formula, data, groups=False)
    classes, y = _response(design, loss, event)
    _require_no_wild_value(design)
    terms = np.array(design.encoder.terms)
    try:
        with serial_blas():
            penalties = float(penalty) * ~intercept_of(design.encoder)
            beta, redundancy = minimize(design.X, y, loss, penalties)
    except Separated as separation:
        shares = np.abs(separation.direction) * design.X.std(axis=0)
        raise ModelError(
            f"The data show separation: {listing(terms[shares >= 0.2 * shares.max()])} can predict "
            "the response perfectly in some rows, so the logistic risk has no minimum. "
            "Set a penalty, such as penalty=0.01."
        ) from None
    risk = loss.risk(y, design.X @ beta, event=1 if loss.scores == "score" else None)
    found = pd.Series(beta, design.encoder.terms), terms[redundancy.dropped].tolist(), risk
    shared = shared_from_design(design, classes)
    return Discriminant(*shared, loss, float(penalty), *found, design.X.std(axis=0))


def _response(design: Design, loss: Loss, event: Any) -> tuple[Classes | None, np.ndarray]:
    response = design.response
    assert response is not None
    if loss.scores == "number" and response.nunique() != 2:
        if event is not None:
            raise ModelError("`event` is for a response with two values.")
        return None, numeric_response(response)
    classes = Classes.learn(response, event)
    if len(classes.labels) > 2:
        raise DataError(
            f"The {loss.name} loss is for two classes, but {response.name!r} has "
            f"{listing(map(repr, classes.labels))}. For more, use pml.fit or pml.fit_generative."
        )
    return classes, _targets(classes, loss)[classes.codes(response)]


def _require_no_wild_value(design: Design) -> None:
    for term, column in zip(design.encoder.terms, design.X.T, strict=True):
        values = np.unique(column)
        distances = np.abs(values - values[(len(values) - 1) // 2])
        if len(values) > 2 and distances.max() > FARTHEST * np.median(distances):
            raise DataError(
                f"{term} has the value {values[distances.argmax()]:g}, over {FARTHEST:,.0f} times "
                "as far out as most. If it is a code for missing, blank it; or take logarithms."
            )


def _targets(classes: Classes, loss: Loss) -> np.ndarray:
    """The numbers that stand for the other class and for the event."""
    if loss.scores == "score":
        return np.array([-1.0, 1.0])
    numeric = np.array(classes.labels).dtype.kind in "iuf"
    return np.array(classes.labels if numeric else (0, 1), dtype=float)
