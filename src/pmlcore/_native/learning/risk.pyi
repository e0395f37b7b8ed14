import numpy as np

class Kernel:
    def mean(
        self,
        y: np.ndarray,
        z: np.ndarray,
        weights: np.ndarray | None = None,
        out: np.ndarray | None = None,
    ) -> float: ...
