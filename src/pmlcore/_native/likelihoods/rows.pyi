import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.likelihood import Likelihood

class RowSum(Density):
    def __init__(
        self,
        likelihood: Likelihood,
        count: int,
        x: np.ndarray,
        runs: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None,
        coefficients: int,
        slots: tuple[np.ndarray, np.ndarray, np.ndarray] | None,
    ) -> None: ...
    def derivatives(
        self, point: np.ndarray, shift: np.ndarray | float = 0.0
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
    def transposed_times(self, by_row: np.ndarray, size: int) -> np.ndarray: ...
    def expansion(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]: ...
    def pointwise(self, points: np.ndarray) -> np.ndarray: ...
    def log_mean(self, points: np.ndarray) -> np.ndarray: ...
