import numpy as np

from pmlcore._native.likelihoods.rows import RowSum

class LevelRows:
    def __init__(
        self,
        rows: RowSum,
        starts: np.ndarray,
        counts: np.ndarray,
        codes: np.ndarray,
        slots: tuple[np.ndarray, ...],
    ) -> None: ...
    def totals(self, point: np.ndarray, levels: int) -> np.ndarray: ...
