import numpy as np

def diagnose(
    pooled: np.ndarray, order: np.ndarray, places: np.ndarray, chains: int, scores: np.ndarray
) -> np.ndarray: ...
