import numpy as np
from scipy.sparse import csr_array

from pmlcore._native.prediction.means import Mean

class Lookup:
    def __init__(
        self,
        matrix: csr_array,
        table: np.ndarray,
        predictors: range,
        step: int,
        next: Lookup | None,
    ) -> None: ...

class Predictors:
    def __init__(
        self, X: np.ndarray, coefficients: np.ndarray, draws: int, lookup: Lookup | None
    ) -> None: ...
    def values(self) -> np.ndarray: ...
    def summarize(
        self, mean: Mean, parameters: np.ndarray, ranks: np.ndarray, reach: float
    ) -> np.ndarray: ...
