import numpy as np

from pmlcore._native.likelihoods.likelihood import Likelihood

def log_likelihoods(
    likelihood: Likelihood, y: np.ndarray, eta: np.ndarray, parameters: np.ndarray
) -> np.ndarray: ...
