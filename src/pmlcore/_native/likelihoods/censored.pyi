from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.likelihoods.tails import Continuous

INTERVAL: int
ENTERED: int
EMPTY: int

class Censored(Likelihood):
    def __init__(self, inner: Continuous, columns: int, only_sides: bool = False) -> None: ...
