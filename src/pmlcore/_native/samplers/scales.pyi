import numpy as np

from pmlcore._native.densities.conditional import Conditional
from pmlcore._native.densities.warp import Warp

class ScaleMoves:
    gaussian: Conditional
    leaps: int
    failed_leaps: int
    def __init__(
        self,
        gaussian: Conditional,
        generator: np.random.Generator,
        widths: np.ndarray,
        warp: Warp | None = None,
        rounds: int = 1,
        period: int = 1,
    ) -> None: ...
