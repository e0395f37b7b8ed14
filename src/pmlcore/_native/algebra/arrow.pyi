import numpy as np

class BlockArrow:
    nodes: int
    def __init__(
        self,
        parent: np.ndarray,
        heights: np.ndarray,
        dense: int,
        arrays: tuple[np.ndarray, ...] | None = None,
    ) -> None: ...
    @property
    def arrays(self) -> tuple[np.ndarray, ...]: ...

class BlockArrowCholesky(BlockArrow):
    def __init__(self, given: BlockArrow) -> None: ...
    def invert(self) -> BlockArrow: ...
