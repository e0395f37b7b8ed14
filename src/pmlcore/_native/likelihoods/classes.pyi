import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood

MAX_CLASSES: int

class Ordinal(Likelihood):
    def __init__(self, classes: int) -> None: ...

class OrdinalLogit(Ordinal): ...
class OrdinalProbit(Ordinal): ...

class Multinomial(Likelihood):
    def __init__(self, contrasts: np.ndarray) -> None: ...
