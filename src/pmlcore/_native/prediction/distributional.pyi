from collections.abc import Sequence

from pmlcore._native.prediction.means import Mean

class Modelled(Mean):
    def __init__(
        self, mean: Mean, chosen: Sequence[int], bounds: Sequence[tuple[float, float]]
    ) -> None: ...

class Constrained(Mean):
    def __init__(self, low: float, high: float) -> None: ...

class Parameter(Mean):
    def __init__(self, position: int) -> None: ...
