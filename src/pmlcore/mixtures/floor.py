"""The least covariance that a component may have.

The likelihood of a mixture is unbounded: a component can shrink onto one row, or onto many equal
ones. A floor bounds it, and unlike a prior or a ridge it leaves a healthy component exactly at
its maximum likelihood. The floor comes from where each column is densest, not from its variance,
which says nothing about the width of clusters that lie far apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.structures import STRUCTURES

# In any direction the floor lies between these shares of the variance of all rows.
LEAST, MOST = 1e-14, 1e-2
# A cluster speaks for a column's floor with so many distinct values, and by this share of them.
OWN_VALUES, OWN_SHARE = 20, 0.25


@dataclass(frozen=True, eq=False)
class Floors:
    """For each form of covariance to be tried, a frame that whitens or standardizes the rows."""

    plain: dict[str, Frame]
    values: list[np.ndarray]  # each kept column's distinct ones

    @classmethod
    def of(cls, X: np.ndarray, covariance: str, distinct_rows: int) -> Self:
        """All the frames leave out the same columns, so that their likelihoods can be compared."""
        names = list(STRUCTURES) if covariance == "auto" else [covariance]
        if STRUCTURES[names[0]].diagonal:
            plain = {covariance: Frame.standardizing(X)}
        else:
            white = Frame.whitening(X)
            scaled = white.by_column(X)
            plain = {name: scaled if STRUCTURES[name].diagonal else white for name in names}
            # Then the columns seem to determine each other only because the rows are so few.
            if covariance == "auto" and len(white.kept) + 1 >= distinct_rows:
                plain = dict.fromkeys(["diagonal", "shared_diagonal"], Frame.standardizing(X))
        return cls(plain, [np.unique(X[:, j]) for j in next(iter(plain.values())).kept])

    def frames(self, components: int, clusters: Sequence[np.ndarray] = ()) -> dict[str, Frame]:
        """The frames in which the floor is the identity matrix.

        The rows of `clusters` may lower it.
        """
        kept, share = next(iter(self.plain.values())).kept, min(0.1, 0.25 / components)
        widths = [
            min([_narrowest(values, share), *(_own_width(rows[:, j]) for rows in clusters)])
            for j, values in zip(kept, self.values, strict=True)
        ]
        forms = {STRUCTURES[name].diagonal: frame for name, frame in self.plain.items()}
        floored = {form: _floored(frame, np.array(widths), form) for form, frame in forms.items()}
        return {name: floored[STRUCTURES[name].diagonal] for name in self.plain}


def _floored(frame: Frame, widths: np.ndarray, diagonal: bool) -> Frame:
    root = widths[:, None] / 12**0.5 * frame.basis[frame.kept]
    if diagonal:
        scales, axes = root.diagonal(), np.eye(len(root))
    else:
        _, scales, axes = np.linalg.svd(root)
    return frame.in_units_of(np.clip(scales**2, LEAST, MOST), axes.T)


def on_the_floor(X: np.ndarray, frame: Frame, found: Gaussians) -> list[np.ndarray]:
    """The rows of each component that the floor holds up, if their values vary as a cluster's do.

    A narrow cluster with a small share of the rows is too few to set the floor of a whole column.
    """
    held = np.flatnonzero(np.linalg.eigvalsh(found.covariances)[:, 0] < 1 + 1e-6)
    if not len(held):
        return []
    labels = found.log_joint(frame.enter(X)).argmax(axis=1)
    clusters = (X[labels == k] for k in held)
    return [rows for rows in clusters if min(map(_own_width, rows.T)) < np.inf]


def _own_width(column: np.ndarray) -> float:
    """A cluster's width in a column: infinite for few or tied rows, which invite collapse."""
    values, counts = np.unique(column, return_counts=True)
    varied = len(counts) >= OWN_VALUES and counts.max() <= OWN_SHARE * len(column)
    return _narrowest(values, OWN_SHARE) if varied else np.inf


def _narrowest(values: np.ndarray, share: float) -> float:
    """The least width that holds this share of the sorted distinct values, and two at the least.

    For a coarsely rounded column that is its step h, and h^2 / 12 is the variance of rounding.
    """
    gaps = max(1, int(share * len(values)))
    return np.min(values[gaps:] - values[:-gaps])
