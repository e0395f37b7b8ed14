from pmlcore._native.prediction.means import Mean

class WithZeros(Mean):
    def __init__(self, mean: Mean, position: int) -> None: ...

class PositiveCount(Mean):
    def __init__(self, parameters: int) -> None: ...
