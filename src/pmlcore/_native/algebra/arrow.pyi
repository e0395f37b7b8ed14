import numpy as np

class Arrow:
    def __init__(
        self, parent: np.ndarray, tree: np.ndarray, link: np.ndarray, tail: np.ndarray
    ) -> None: ...
