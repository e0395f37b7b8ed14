import numpy as np

from pmlcore._native.densities.density import ScaleDensity

class Slab:
    def __init__(self, local_prior: ScaleDensity, width: float) -> None: ...
    def marginal(
        self, z: np.ndarray, scale: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
