import numpy as np

from pmlcore._native.density import Density
from pmlcore._native.rows import RowSum
from pmlcore._native.task import Chain

class StudentGibbs(Chain):
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        rows: RowSum,
        root: np.ndarray,
        target: np.ndarray,
        extras_prior: Density,
        directions: np.ndarray,
        starts: np.ndarray,
        members: np.ndarray,
        floor: float,
    ) -> None: ...
