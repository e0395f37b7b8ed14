import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.by_level import LevelRows
from pmlcore._native.samplers.scales import ScaleMoves
from pmlcore._native.samplers.transport import Collapsed

class LevelMetropolis(Collapsed):
    level_steps: int
    border_steps: int
    border_failures: int
    def __init__(
        self,
        scales: ScaleMoves,
        rows: LevelRows,
        prior: Density,
        holders: np.ndarray,
        ends: np.ndarray,
        periods: tuple[int, int],
    ) -> None: ...
    @property
    def level_failures(self) -> np.ndarray: ...
