"""Rows of a design, with all that a model needs in order to predict them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmlcore.design.groups import Grouping


@dataclass(frozen=True, eq=False)
class DesignRows:
    """The design matrix, offset and group terms of some rows. Index it by rows."""

    X: np.ndarray
    offset: np.ndarray | None = None
    known: np.ndarray | None = None  # the trials, or the known sd
    groups: tuple[Grouping, ...] = ()

    @classmethod
    def of(
        cls, X: np.ndarray, roles: Mapping[str, np.ndarray], groups: tuple[Grouping, ...] = ()
    ) -> Self:
        return cls(X, roles.get("offset"), roles.get("trials", roles.get("known_sd")), groups)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> Self:
        offset, known = (None if v is None else v[rows] for v in (self.offset, self.known))
        return type(self)(self.X[rows], offset, known, tuple(term[rows] for term in self.groups))
