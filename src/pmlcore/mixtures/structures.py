"""The forms that the covariances may take, and what each costs in the BIC."""

from typing import NamedTuple

import numpy as np


class Structure(NamedTuple):
    diagonal: bool
    shared: bool

    def penalty(self, counts: np.ndarray, columns: int) -> float:
        """What the BIC adds to -2 log likelihood, for components with so many rows each.

        A covariance of few rows fits them far better than its parameters' number suggests. That
        excess is added as in the corrected AIC (Bedrick and Tsai 1994), so that a component does
        not win by shrinking onto a handful of rows.
        """
        width = 1 if self.diagonal else columns
        owners = counts.sum(keepdims=True) if self.shared else counts
        parameters = len(counts) * (columns + 1) - 1 + len(owners) * columns * (width + 1) / 2
        excess = columns * (width + 3) * (width + 2) / np.maximum(owners - width - 2, 1)
        return parameters * np.log(counts.sum()) + excess.sum()


# From the most general on, which is also the order of preference among equals.
STRUCTURES = {
    "full": Structure(diagonal=False, shared=False),
    "shared": Structure(diagonal=False, shared=True),
    "diagonal": Structure(diagonal=True, shared=False),
    "shared_diagonal": Structure(diagonal=True, shared=True),
}
