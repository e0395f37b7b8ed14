import numpy as np

from pmlcore._native.prediction.predictors import Predictors

def match(
    eta: Predictors, chosen: np.ndarray, every: np.ndarray, few: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def beyond_quadratic(values: np.ndarray, shared: np.ndarray, own: np.ndarray) -> np.ndarray: ...
