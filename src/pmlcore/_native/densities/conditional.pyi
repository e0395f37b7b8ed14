from collections.abc import Sequence
from typing import Any

import numpy as np

from pmlcore._native.algebra.arrow import BlockArrowCholesky
from pmlcore._native.densities.density import Density
from pmlcore._native.densities.terms import TermPrior

MAX_TERMS: int

class Conditional:
    matrix: BlockArrowCholesky
    log_determinant: float
    def __init__(
        self,
        point: np.ndarray,
        quadratic: Any,
        terms: Sequence[TermPrior],
        noise_prior: Density,
    ) -> None: ...
    def marginals(self, scales: np.ndarray) -> np.ndarray: ...
    def carry(self, scales: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def whiten(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def divide(self, vectors: np.ndarray, twice: bool) -> np.ndarray: ...
