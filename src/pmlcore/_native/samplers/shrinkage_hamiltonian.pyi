from typing import Any

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.likelihoods.rows import RowSum
from pmlcore._native.samplers.shrinkage import MixtureChain

class MixtureHamiltonian(MixtureChain):
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        rows: RowSum,
        parameters_prior: Density,
        **mixture: Any,
    ) -> None: ...

def mean_derivatives(rows: RowSum, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
