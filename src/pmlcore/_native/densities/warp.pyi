import numpy as np

class Warp:
    def __init__(
        self, scores: np.ndarray, knots: np.ndarray, mean: np.ndarray, root: np.ndarray
    ) -> None: ...
    def apply(self, values: np.ndarray, inverse: bool) -> tuple[np.ndarray, np.ndarray]: ...
