from collections.abc import Sequence
from typing import Self

class Likelihood:
    predictors: int
    parameters: int
    has_latent_form: bool
    def modelling(self, chosen: Sequence[int]) -> Self: ...
