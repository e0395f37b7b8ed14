"""A table drawn from a model whose parameters are known."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import ModelError
from pmlcore.families import FAMILIES, Multinomial, Ordinal

RESPONSE = "y"


@dataclass(frozen=True)
class Simulation:
    """y follows the family, given independent standard normal predictors.

    `truth` holds parameters by their names in `summary()`. Each that is neither `Intercept` nor
    one of the family's own, such as `sigma`, is the slope of a predictor of that name.
    """

    truth: dict[str, float]
    rows: int = 500
    family: Any = "gaussian"

    def __post_init__(self) -> None:
        family = FAMILIES.resolve(self.family)
        if family.roles or isinstance(family, Multinomial | Ordinal):
            raise ModelError(
                f"This {family.name} family needs more than `truth` can say. Make the table "
                "yourself, and give it as `data`."
            )
        for name in family.parameters:
            if not self.truth.get(name, 0) > 0:
                raise ModelError(f"The {family.name} family needs a positive {name!r} in `truth`.")
        if RESPONSE in self.truth:
            raise ModelError(f"The response is {RESPONSE!r}, so give the predictor another name.")
        if not np.isfinite(list(self.truth.values())).all():
            raise ModelError("Every value in `truth` must be finite.")

    @property
    def predictors(self) -> list[str]:
        others = ("Intercept", *FAMILIES.resolve(self.family).parameters)
        return [name for name in self.truth if name not in others]

    def header(self) -> list[str]:
        return [RESPONSE, *self.predictors]

    def draw(self, seed: int) -> pd.DataFrame:
        rng, family = np.random.default_rng(seed), FAMILIES.resolve(self.family)
        columns = {name: rng.standard_normal(self.rows) for name in self.predictors}
        intercept = np.full(self.rows, float(self.truth.get("Intercept", 0)))
        eta = sum((self.truth[name] * x for name, x in columns.items()), intercept)
        parameters = [np.array(self.truth[name]) for name in family.parameters]
        y = family.quantile(rng.random(self.rows), eta, parameters)
        return pd.DataFrame({RESPONSE: y.astype(int) if (y % 1 == 0).all() else y, **columns})
