"""Columns centred and divided by their sds, as shrinkage priors see them.

Nothing here is as large as columns x columns, so that a wide design stays cheap.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmlcore.errors import DataError, ModelError
from pmlcore.model.coordinates import Coordinates
from pmlcore.model.factor import Factor
from pmlcore.model.linear import LinearSummary
from pmlcore.model.redundancy import ROUNDING, Redundancy
from pmlcore.model.row_blocks import pieces


@dataclass(frozen=True, eq=False)
class Standardized:
    """Z = (X[:, kept] - shifts) / units.

    The first constant column that is not zero is the intercept, and becomes ones. Other constant
    columns are dropped. Without an intercept to take up their means, the slopes' are not centred.
    """

    redundancy: Redundancy
    slopes: np.ndarray  # which of the kept columns are not the intercept
    shifts: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, counts: np.ndarray | None) -> Self:
        means, spreads = _moments(X, np.ones(len(X)) if counts is None else counts)
        varies = spreads > ROUNDING * np.abs(means)
        keep = varies.copy()
        keep[np.flatnonzero(~varies & (means != 0))[:1]] = True
        if not keep.any():
            raise ModelError("Every term is zero in every row, so there is nothing to estimate.")
        kept, dropped, slopes = np.flatnonzero(keep), np.flatnonzero(~keep), varies[keep]
        units = np.where(varies, spreads, means)[kept]
        recipes = np.outer(~slopes / units, means[dropped])
        redundancy = Redundancy(kept, dropped, recipes, np.abs(means[dropped]))
        return cls(redundancy, slopes, means[kept] * slopes * (not slopes.all()), units)

    def apply(self, X: np.ndarray) -> np.ndarray:
        Z = self.redundancy.select(X) - self.shifts
        Z /= self.units
        return Z

    def coordinates(self, mixing: np.ndarray, centre: float) -> Coordinates:
        """theta multiplies Z, and gives each linear predictor less `centre`."""
        intercept = sparse.csr_array((~self.slopes / self.units)[:, None])
        shifts = sparse.csr_array(self.shifts[None])
        lift, identity = intercept @ shifts, sparse.eye_array(len(self.units))
        basis = (identity - lift) @ sparse.diags_array(1 / self.units)
        inverse = sparse.diags_array(self.units) @ (identity + lift)
        return Coordinates(
            np.tile(centre * ~self.slopes / self.units, len(mixing)),
            sparse.kron(mixing, basis, format="csr"),
            sparse.kron(np.linalg.inv(mixing), inverse, format="csr"),
        )


def summarize_linear(Z: np.ndarray, y: np.ndarray, counts: np.ndarray | None) -> LinearSummary:
    """A triangle in place of the rows, or the rows themselves if they are fewer."""
    if len(Z) > Z.shape[1]:
        factor = Factor.of(Z, y, counts)
        squares = max(factor.squares, factor.rounding**2)
        exact = factor.fits_exactly()
        return LinearSummary(factor.root, factor.response, squares, factor.rows, exact)
    counts = np.ones(len(Z)) if counts is None else counts
    data, aim, rows = np.sqrt(counts)[:, None] * Z, np.sqrt(counts) * y, round(counts.sum())
    # Any y can be fitted by independent rows. A fit tells of no noise only if some rows repeat.
    solution, _, rank, _ = np.linalg.lstsq(data, aim)
    exact = rank < rows and np.linalg.norm(aim - data @ solution) < 1e-12 * np.linalg.norm(aim)
    return LinearSummary(data, aim, 0.0, rows, bool(exact))


def _moments(X: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns' means and sds. The second pass corrects the first one's rounding."""
    shares = counts / counts.sum()
    means, errors, squares = shares @ X, 0.0, 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in pieces(len(X), 100 * X.shape[1]):
            gaps = X[rows] - means
            errors, squares = errors + shares[rows] @ gaps, squares + shares[rows] @ gaps**2
    if not np.isfinite(squares).all():
        raise DataError("Some values are too large to be squared. Use a larger unit.")
    return means + errors, np.sqrt(np.maximum(squares - errors**2, 0))
