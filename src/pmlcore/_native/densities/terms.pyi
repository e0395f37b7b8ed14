import numpy as np

from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore._native.densities.density import Density, ScaleDensity
from pmlcore._native.densities.slab import Slab

class TermPrior(Density):
    def traces(
        self, points: np.ndarray, covariance: BlockArrow, places: np.ndarray
    ) -> np.ndarray: ...

class Diagonal(TermPrior):
    def roots(self, points: np.ndarray) -> np.ndarray: ...

class Normal(Diagonal):
    def __init__(
        self,
        positions: np.ndarray,
        root: np.ndarray,
        target: np.ndarray,
        constant: float,
        sigma: int | None = None,
    ) -> None: ...

class Roughness(Diagonal):
    def __init__(
        self, positions: np.ndarray, scales: np.ndarray, hyperprior: Density, penalties: np.ndarray
    ) -> None: ...

class Spectrum(Diagonal):
    def __init__(
        self,
        positions: np.ndarray,
        scales: np.ndarray,
        hyperprior: Density,
        frequencies: np.ndarray,
        smoothness: float,
        curves: int,
    ) -> None: ...

class LocalScales(Diagonal):
    def __init__(
        self,
        positions: np.ndarray,
        scales: np.ndarray,
        *,
        centre: np.ndarray,
        local: np.ndarray,
        shrunk: np.ndarray,
        log_scale: float,
        scale_prior: ScaleDensity | None,
        unit: int | None,
        slab: Slab | None,
    ) -> None: ...
    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray]: ...
