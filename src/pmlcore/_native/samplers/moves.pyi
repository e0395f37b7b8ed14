import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.densities.groups import Correlated
from pmlcore._native.likelihoods.indexed import IndexedRows

class Move: ...

class Redraw(Move):
    def __init__(
        self, rows: IndexedRows, term: Correlated, codes: np.ndarray, size: int
    ) -> None: ...

class Jump(Move):
    def __init__(
        self,
        rows: IndexedRows,
        term: Correlated,
        codes: np.ndarray,
        size: int,
        y: np.ndarray,
        Z: np.ndarray,
        noise: int,
        rate: float,
    ) -> None: ...

class Rescale(Move):
    def __init__(
        self,
        posterior: Density,
        linear: np.ndarray,
        logarithmic: np.ndarray,
        origin: np.ndarray,
        width: float,
    ) -> None: ...
