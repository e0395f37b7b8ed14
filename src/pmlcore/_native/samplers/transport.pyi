from collections.abc import Sequence
from typing import Any

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.densities.groups import Effects
from pmlcore._native.samplers.metropolis import SplitHamiltonian
from pmlcore._native.samplers.moves import Move
from pmlcore._native.task import Chain

class Transport(Density):
    hamiltonian: SplitHamiltonian
    def settle(self, z: np.ndarray, rounds: int) -> None: ...
    def carry(self, scales: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def whiten(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def remainder_slopes(self) -> np.ndarray: ...

class GroupSweeps(Chain):
    blocks: tuple[Transport, ...]
    stopped: bool
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        posterior: Density,
        scale_prior: Density,
        terms: Sequence[Effects],
        surrogates: Sequence[Any],
        moves: Sequence[Move],
    ) -> None: ...
    def move_to(self, point: np.ndarray) -> None: ...
