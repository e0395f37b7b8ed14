import numpy as np

from pmlcore._native.prediction.links import Link
from pmlcore._native.prediction.means import Mean

class Cumulative(Mean):
    def __init__(self, link: Link, values: np.ndarray) -> None: ...

class Softmax(Mean):
    def __init__(self, classes: int) -> None: ...

class CensoredNormal(Mean):
    def __init__(self, lower: float, upper: float, outputs: int) -> None: ...
