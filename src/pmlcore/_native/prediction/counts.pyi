import numpy as np

class Strata:
    def __init__(
        self, ranks: np.ndarray, draws: int, limit: float, finer: Strata | None
    ) -> None: ...

def stratify(
    mean: np.ndarray,
    dispersion: np.ndarray,
    weight: np.ndarray,
    by_mean: Strata,
    by_dispersion: Strata,
) -> tuple[np.ndarray, np.ndarray]: ...
def count_up(
    most: float, u: np.ndarray, mean: np.ndarray, dispersion: np.ndarray, weight: np.ndarray
) -> np.ndarray: ...
