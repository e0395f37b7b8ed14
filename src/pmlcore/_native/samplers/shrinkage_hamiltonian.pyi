from typing import Any

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.rows import RowSum
from pmlcore._native.samplers.metropolis import SplitHamiltonian
from pmlcore._native.samplers.moves import Move
from pmlcore._native.samplers.shrinkage import MixtureChain

class MixtureHamiltonian(MixtureChain):
    hamiltonian: SplitHamiltonian
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        rows: RowSum,
        parameters_prior: Density,
        **mixture: Any,
    ) -> None: ...

class LocalUpdates(Move):
    def __init__(self, chain: MixtureHamiltonian) -> None: ...
