"""The value that stands in a column's gaps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.formula.transforms.checks import are_labels, require
from pmlcore.io.labels import Label, plain


@dataclass(frozen=True)
class Typical:
    """A column's commonest label, or its median. It is learned under the column's own name."""

    value: Label

    def __post_init__(self) -> None:
        require(are_labels([self.value]) and not pd.isna(self.value), "a typical value is missing")

    @classmethod
    def learn(cls, x: Any, exact: bool = False) -> Self:
        """Unless `exact`, a median of measurements is a mean of several, and so is no row's own."""
        if isinstance(x, pd.Categorical):
            return cls(plain(x.categories[np.bincount(x.codes[x.codes >= 0]).argmax()]))
        half = len(seen := np.sort(x[~np.isnan(x)])) // 2
        middle = seen[max(half - 2, 0) : half + 2]
        is_measured = np.diff(middle).all() and (middle % 1).any()
        return cls(float(middle.mean() if is_measured and not exact else seen[half]))

    def __call__(self, x: Any) -> Any:
        if not (absent := pd.isna(x)).any():
            return x
        if not isinstance(x, pd.Categorical):
            return np.where(absent, self.value, x)
        labels = [plain(label) for label in x.categories]
        return x.fillna(x.categories[labels.index(self.value)])
