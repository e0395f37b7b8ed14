from pmlcore._native.likelihoods.likelihood import Likelihood
from pmlcore._native.likelihoods.tails import Continuous

class Student(Continuous): ...

class AsymmetricLaplace(Likelihood):
    def __init__(self, q: float, width: float, gain: float) -> None: ...
