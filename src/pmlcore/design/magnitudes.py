"""Refusing numbers so large or small that the variance of a coefficient would overflow."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.formula.limits import MAX_MAGNITUDE
from pmlcore.io.files import Labelled, name_rows, row_error


def require_moderate(
    values: np.ndarray, names: Sequence[str], rows: Labelled | pd.Index, training: bool = True
) -> None:
    """Check finite columns, or one. New rows may be as near 0 as they like."""
    columns = values.reshape(len(values), len(names))
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->j", columns, columns)
    # The sums take one quick pass, and clear nearly every column.
    small = training & (squares < len(columns) / MAX_MAGNITUDE**2)
    for j in np.flatnonzero(small | (squares > MAX_MAGNITUDE**2)).tolist():
        sizes = np.abs(columns[:, j])
        if (largest := sizes.max()) > MAX_MAGNITUDE:
            note = f"The size of {names[j]} is past the limit of {MAX_MAGNITUDE:g}"
            message = (
                f"{note} in {name_rows(rows, sizes > MAX_MAGNITUDE)}, and reaches {largest:.3g}. "
                "Correct those rows, or give the column in larger units."
            )
            raise row_error(message, rows, sizes > MAX_MAGNITUDE, note)
        if 0 < largest < 1 / MAX_MAGNITUDE:
            raise DataError(
                f"The size of {names[j]} is at most {largest:.3g}, below the limit of "
                f"{1 / MAX_MAGNITUDE:g}. Give the column in smaller units."
            )
