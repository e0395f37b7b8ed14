from collections.abc import Sequence

import numpy as np

class Mean:
    predictors: int
    parameters: int
    outputs: int
    def __call__(self, eta: np.ndarray, parameters: Sequence[np.ndarray] = ()) -> np.ndarray: ...

class Identity(Mean):
    def __init__(self, predictors: int = 1) -> None: ...
