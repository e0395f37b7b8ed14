import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.rows import RowSum

def segments(x: np.ndarray, mean: np.ndarray, lower: np.ndarray) -> np.ndarray: ...

class Quadratic(Density):
    def __init__(
        self, centre: np.ndarray, height: float, slope: np.ndarray, curvature: np.ndarray
    ) -> None: ...

class Steps:
    def __init__(self, centre: np.ndarray, steps: np.ndarray, sizes: np.ndarray) -> None: ...

class Subsample:
    def __init__(self, rows: RowSum, rates: np.ndarray, steps: Steps) -> None: ...
    def estimate(self, generator: np.random.Generator) -> tuple[np.ndarray, float]: ...
