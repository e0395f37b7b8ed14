import numpy as np

def quantiles(
    u: np.ndarray, log_count: np.ndarray, log_shape: np.ndarray, interpolate: bool
) -> np.ndarray: ...
