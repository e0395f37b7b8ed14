"""What a model knows of each of its linear predictors."""

from dataclasses import dataclass

from pmlcore.families import NullModel
from pmlcore.families.parameters import DistributionalParameter
from pmlcore.priors.contract import Geometry


@dataclass(frozen=True, eq=False)
class Predictor:
    """The sum of terms that gives a `parameter` of the family, or else the mean.

    `columns` are its own among those of the model's unpenalized term. They have a `geometry`
    unless their prior is a shrinkage one.
    """

    parameter: DistributionalParameter | None
    null_model: NullModel
    columns: slice
    geometry: Geometry | None = None

    @property
    def unit(self) -> float:
        return self.null_model.unit

    @property
    def spike(self) -> int:
        return self.parameter.spike if self.parameter else 0
