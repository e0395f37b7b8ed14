import numpy as np

from pmlcore._native.task import Chain

class Components:
    def __init__(
        self, weights: np.ndarray, means: np.ndarray, roots: np.ndarray, diagonal: bool
    ) -> None: ...
    def log_joint(self, x: np.ndarray) -> np.ndarray: ...
    def expect(self, x: np.ndarray, rows: int) -> tuple[float, np.ndarray]: ...

class MixtureGibbs(Chain):
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        x: np.ndarray,
        rows: int,
        centres: np.ndarray,
        scales: np.ndarray,
        concentration: float,
        df: float,
        strength: float,
        diagonal: bool,
        shared: bool,
    ) -> None: ...
