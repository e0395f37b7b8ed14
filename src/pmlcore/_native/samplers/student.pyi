import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.rows import RowSum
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
        parameters_prior: Density,
        directions: np.ndarray,
        starts: np.ndarray,
        members: np.ndarray,
        floor: float,
    ) -> None: ...
