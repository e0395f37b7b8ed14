import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood

class Probit(Likelihood): ...

def cdf(eta: np.ndarray) -> np.ndarray: ...
