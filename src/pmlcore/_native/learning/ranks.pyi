import numpy as np

def weight_below(
    ranks: np.ndarray, weights: np.ndarray, counts: np.ndarray, own: np.ndarray
) -> np.ndarray: ...
