"""A table drawn from a model whose parameters are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import ModelError
from pmlcore.families import FAMILIES, BetaBinomial, Multinomial, Ordinal
from pmlcore.families.censored import Continuous
from pmlcore.families.parameters import DistributionalParameter

RESPONSE, CENSORED = ["y"], ["time", "event"]


@dataclass(frozen=True)
class Simulation:
    """y follows the family, given independent standard normal predictors.

    `truth` holds parameters by their names in `summary()`. Each that is neither `Intercept` nor
    one of the family's own, such as `sigma`, is the slope of a predictor of that name. Names such
    as "sigma: Intercept" and "sigma: x" give a parameter a linear predictor of its own.

    With a `follow_up`, y is the time of an event, and each row is watched for a uniform share of
    that. The table then has `time` and `event` in place of y.
    """

    truth: dict[str, float]
    rows: int = 500
    family: Any = "gaussian"
    follow_up: float | None = None

    def __post_init__(self) -> None:
        family = FAMILIES.resolve(self.family)
        if (
            family.roles
            or family.has_baseline
            or isinstance(family, BetaBinomial | Multinomial | Ordinal)
        ):
            raise ModelError(
                f"This {family.name} family needs more than `truth` can say. Make the table "
                "yourself, and give it as `data`."
            )
        for own in family.declared:
            name, (low, high) = own.name, own.link
            if self._terms(name) and name in self.truth:
                raise ModelError(f"`truth` has both {name!r} and terms for it. Leave one out.")
            if not (self._terms(name) or low < self.truth.get(name, low) < high):
                between = f"{name!r} between {low:g} and {high:g}"
                wanted = f"positive {name!r}" if np.isinf(high) else between
                raise ModelError(f"The {family.name} family needs a {wanted} in `truth`.")
        for name in self._terms(""):
            if ": " in name:
                parameter = name.partition(": ")[0]
                raise ModelError(f"The {family.name} family has no parameter {parameter!r}.")
        if taken := [name for name in self._response if name in self.predictors]:
            raise ModelError(f"The response is {taken[0]!r}, so give the predictor another name.")
        is_time = isinstance(family, Continuous) and family.support == (0, np.inf)
        if self.follow_up is not None and not (is_time and 0 < self.follow_up < np.inf):
            raise ModelError(
                "`follow_up` is a time above 0, for a family of times such as weibull."
            )
        if not np.isfinite(list(self.truth.values())).all():
            raise ModelError("Every value in `truth` must be finite.")

    @property
    def predictors(self) -> list[str]:
        owners = "", *FAMILIES.resolve(self.family).parameters
        names = dict.fromkeys(name for owner in owners for name in self._terms(owner))
        return [name for name in names if name != "Intercept"]

    @property
    def _response(self) -> list[str]:
        return RESPONSE if self.follow_up is None else CENSORED

    def header(self) -> list[str]:
        return [*self._response, *self.predictors]

    def draw(self, seed: int) -> pd.DataFrame:
        rng, family = np.random.default_rng(seed), FAMILIES.resolve(self.family)
        columns = {name: rng.standard_normal(self.rows) for name in self.predictors}

        def eta(parameter: str) -> np.ndarray:
            terms = self._terms(parameter)
            intercept = np.full(self.rows, float(terms.pop("Intercept", 0)))
            return sum((slope * columns[name] for name, slope in terms.items()), intercept)[:, None]

        def values(own: DistributionalParameter) -> np.ndarray:
            if own.name in self.truth:
                return np.array([float(self.truth[own.name])])
            return own.link.constrain(eta(own.name))

        parameters = list(map(values, family.declared))
        y = family.quantile(rng.random((self.rows, 1)), eta(""), parameters)[:, 0]
        observed = [y.astype(int) if (y % 1 == 0).all() else y]
        if self.follow_up is not None:
            watched = rng.uniform(0, self.follow_up, self.rows)
            observed = [np.minimum(y, watched), (y <= watched).astype(int)]
        return pd.DataFrame(dict(zip(self._response, observed, strict=True)) | columns)

    def _terms(self, parameter: str) -> dict[str, float]:
        """The coefficients of a parameter's linear predictor, or for "" of the mean's."""
        own, found = FAMILIES.resolve(self.family).parameters, {}
        for name, value in self.truth.items():
            owner, _, term = name.partition(": ")
            owner, term = (owner, term) if owner in own else ("", name)
            if term and owner == parameter:
                found[term] = value
        return found
