import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.task import Chain

class Whitened(Density):
    def __init__(
        self, density: Density, mean: np.ndarray, root: np.ndarray, upper: bool = True
    ) -> None: ...

class SplitHamiltonian(Chain):
    step_size: float
    duration: float
    accepted: float
    divergences: int
    def __init__(self, z: np.ndarray, generator: np.random.Generator, density: Density) -> None: ...

class CoordinateSlices(Chain):
    def __init__(self, z: np.ndarray, generator: np.random.Generator, density: Density) -> None: ...
