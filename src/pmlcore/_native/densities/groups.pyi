import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.densities.terms import TermPrior

class Correlated(TermPrior):
    def __init__(
        self,
        start: int,
        levels: int,
        components: int,
        copies: int,
        scales: np.ndarray,
        hyperprior: Density | None,
    ) -> None: ...

class Nearest(Density):
    def __init__(self, positions: np.ndarray, centres: np.ndarray, own: int) -> None: ...
