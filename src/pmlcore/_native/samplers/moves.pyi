from typing import Any

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.densities.groups import Correlated
from pmlcore._native.likelihoods.by_level import LevelRows
from pmlcore._native.likelihoods.rows import RowSum

class Move: ...

class Redraw(Move):
    def __init__(self, rows: LevelRows, term: Correlated, size: int) -> None: ...

class Jump(Move):
    def __init__(
        self,
        rows: LevelRows,
        term: Correlated,
        size: int,
        plain: RowSum,
        basis: Any,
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

class Slide(Move):
    def __init__(self, posterior: Density, direction: np.ndarray) -> None: ...
