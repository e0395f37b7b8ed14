from collections.abc import Sequence

import numpy as np

from pmlcore._native.densities.conditional import Conditional
from pmlcore._native.densities.density import Density
from pmlcore._native.densities.warp import Warp
from pmlcore._native.samplers.metropolis import SplitHamiltonian
from pmlcore._native.samplers.moves import Move
from pmlcore._native.task import Chain

class Transport(Density):
    gaussian: Conditional
    hamiltonian: SplitHamiltonian
    def __init__(
        self,
        gaussian: Conditional,
        generator: np.random.Generator,
        posterior: Density,
        widths: np.ndarray,
        warp: Warp | None,
    ) -> None: ...
    def settle(self, z: np.ndarray, rounds: int) -> None: ...
    def remainder_gradient(self) -> np.ndarray: ...

class BlockSweeps(Chain):
    blocks: tuple[Transport, ...]
    def __init__(
        self,
        state: np.ndarray,
        generator: np.random.Generator,
        *,
        posterior: Density,
        blocks: Sequence[Transport],
        moves: Sequence[Move],
    ) -> None: ...
    def move_to(self, point: np.ndarray) -> None: ...
