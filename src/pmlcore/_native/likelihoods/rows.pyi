import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.likelihood import Likelihood

class RowSum(Density):
    def __init__(
        self,
        likelihood: Likelihood,
        count: int,
        x: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None,
    ) -> None: ...
    def expansion(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]: ...
    def pointwise(self, points: np.ndarray) -> np.ndarray: ...
    def log_mean(self, points: np.ndarray) -> np.ndarray: ...
