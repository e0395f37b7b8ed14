"""Rows of a design, with all that a model needs in order to predict them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pmlcore.design.completions import Completions
from pmlcore.design.groups import Grouping


@dataclass(frozen=True, eq=False)
class DesignRows:
    """The design matrix, offset and group terms of some rows. Index it by rows."""

    X: np.ndarray
    offset: np.ndarray | None = None
    known: np.ndarray | None = None  # the trials, the known sd or the stratum
    groups: tuple[Grouping, ...] = ()
    gaps: Completions | None = None  # if some rows have typical values in place of unknown ones

    @classmethod
    def of(
        cls, X: np.ndarray, roles: Mapping[str, np.ndarray], groups: tuple[Grouping, ...] = ()
    ) -> Self:
        return cls(X, roles.get("offset"), roles.get("trials", roles.get("known_sd")), groups)

    @property
    def offsets(self) -> np.ndarray:
        """(row, linear predictor), for as many as have any."""
        return np.empty((len(self), 0)) if self.offset is None else np.atleast_2d(self.offset.T).T

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> Self:
        offset, known = (None if v is None else v[rows] for v in (self.offset, self.known))
        groups, gaps = tuple(term[rows] for term in self.groups), self.gaps and self.gaps[rows]
        return type(self)(self.X[rows], offset, known, groups, gaps)
