"""Numbers that were stored in less than double precision, as they were typed."""

from functools import cache

import numpy as np
import pandas as pd

_BLOCK = 1 << 14


def widened(column: pd.Series) -> pd.Series:
    """A column of single or half precision in double, where 0.1 is 0.1 and not 0.10000000149.

    A value becomes the short decimal that rounds to it, if there is one, and else stays as it is.
    """
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "f":
        return column.cat.rename_categories(widened(column.cat.categories.to_series()).to_numpy())
    if column.dtype.kind != "f" or column.dtype.itemsize >= 8:
        return column
    narrow = column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan)
    bits, wide = narrow.view(f"u{narrow.itemsize}"), narrow.astype(np.float64)
    scales, shift = _scales(narrow.dtype), np.finfo(narrow.dtype).nmant
    for start in range(0, len(wide), _BLOCK):
        block = slice(start, start + _BLOCK)
        scale = scales.take(bits[block] >> shift, mode="wrap")
        decimal = np.rint(wide[block] * scale) / scale
        rounds_back = decimal.astype(narrow.dtype) == narrow[block]
        # Choosing by arithmetic on the bits is several times as fast as np.where's branches.
        chosen = wide[block].view(np.int64)
        chosen += (decimal.view(np.int64) - chosen) * rounds_back
    return pd.Series(wide, column.index, name=column.name, copy=False)


@cache
def _scales(dtype: np.dtype) -> np.ndarray:
    """By sign and exponent, the finest 10^k whose decimals lie further apart than the floats."""
    info = np.finfo(dtype)
    spacing = 2.0 ** (np.arange(2**info.nexp) + info.minexp - 1 - info.nmant)
    return np.tile(10.0 ** np.floor(-np.log10(spacing)).clip(0), 2)
