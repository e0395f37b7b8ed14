from collections.abc import Callable

import numpy as np

class Density:
    def __add__(self, other: Density) -> Density: ...
    def values(self, points: np.ndarray) -> np.ndarray: ...
    def gradients(self, points: np.ndarray) -> np.ndarray: ...

class ScaleDensity(Density):
    def __init__(
        self,
        index: int,
        constant: float,
        power: float,
        inner: float,
        outer: float,
        tail: float,
        knee: float,
    ) -> None: ...

class Callback(Density):
    def __init__(
        self,
        value_at: Callable[[np.ndarray], float],
        gradient_at: Callable[[np.ndarray], np.ndarray],
        size: int,
    ) -> None: ...
