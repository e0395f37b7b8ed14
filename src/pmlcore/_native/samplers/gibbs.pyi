import numpy as np

from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.likelihoods.rows import RowSum
from pmlcore._native.task import Chain

class LinearGibbs(Chain):
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        slope: np.ndarray,
        curvature: np.ndarray,
        squares: float,
        count: float,
        root: np.ndarray,
        target: np.ndarray,
        noise_scaled: bool,
        scale_prior: ScaleDensity,
    ) -> None: ...

class LatentGibbs(Chain):
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        rows: RowSum,
        root: np.ndarray,
        target: np.ndarray,
    ) -> None: ...
