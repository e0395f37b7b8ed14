from collections.abc import Sequence

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.samplers.metropolis import SplitHamiltonian
from pmlcore._native.samplers.moves import Move
from pmlcore._native.samplers.scales import ScaleMoves
from pmlcore._native.task import Chain

class Collapsed:
    scales: ScaleMoves
    def __init__(self, scales: ScaleMoves, repeats: int = 1) -> None: ...
    def settle(self, z: np.ndarray, rounds: int) -> None: ...

class Transport(Collapsed):
    hamiltonian: SplitHamiltonian
    def __init__(
        self, scales: ScaleMoves, posterior: Density, repeats: int = 1, direct: bool = False
    ) -> None: ...
    def border_pull(self) -> np.ndarray: ...
    def remainders(self, steps: np.ndarray) -> np.ndarray: ...

class BlockSweeps(Chain):
    blocks: tuple[Collapsed, ...]
    def __init__(
        self,
        state: np.ndarray,
        generator: np.random.Generator,
        *,
        blocks: Sequence[Collapsed],
        moves: Sequence[Move],
    ) -> None: ...
