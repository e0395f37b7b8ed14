import numpy as np
from numpy.typing import NDArray

def fill(
    generator: np.random.Generator,
    mean: NDArray[np.float64],
    sd: NDArray[np.float64],
    lower: NDArray[np.float64],
    upper: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
