import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.likelihoods.rows import RowSum

class GroupedRows(RowSum):
    def __init__(
        self,
        likelihood: Likelihood,
        count: int,
        x: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        offset: np.ndarray | None,
        index: np.ndarray,
        values: np.ndarray,
    ) -> None: ...
    def row_scores(self, point: np.ndarray, shift: float = 0) -> np.ndarray: ...

class Effects(Density):
    def __init__(
        self, start: int, levels: int, width: int, hyper: int, sd_prior: Density
    ) -> None: ...

class Nearest(Density):
    def __init__(self, positions: np.ndarray, centres: np.ndarray, own: int) -> None: ...
