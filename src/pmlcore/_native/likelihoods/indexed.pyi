from typing import Any

from pmlcore._native.likelihoods.rows import RowSum

class IndexedRows(RowSum):
    def __init__(self, size: int, *rows: Any) -> None: ...
