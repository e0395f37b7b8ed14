import numpy as np
from numpy.typing import NDArray

def fill(
    generator: np.random.Generator,
    b: NDArray[np.float64],
    z: NDArray[np.float64],
    out: NDArray[np.float64],
) -> None: ...
