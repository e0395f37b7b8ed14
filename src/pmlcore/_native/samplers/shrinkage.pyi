from typing import Any

import numpy as np

from pmlcore._native.algebra.shrinkage_regression import Regression
from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.densities.terms import LocalScales
from pmlcore._native.likelihoods.rows import RowSum
from pmlcore._native.task import Chain

class MixtureChain(Chain):
    tuning: float
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        regression: Regression,
        prior: LocalScales,
        local_prior: ScaleDensity | None,
        intercept: tuple[float, float] | None,
    ) -> None: ...
    def use(self, regression: Regression) -> None: ...

class MixtureGibbs(MixtureChain):
    def __init__(
        self,
        start: np.ndarray,
        generator: np.random.Generator,
        *,
        noise_prior: ScaleDensity | None = None,
        spare: float = 0,
        unexplained: float = 0,
        **mixture: Any,
    ) -> None: ...

class LatentMixtureGibbs(MixtureGibbs):
    def __init__(
        self, start: np.ndarray, generator: np.random.Generator, *, rows: RowSum, **mixture: Any
    ) -> None: ...
