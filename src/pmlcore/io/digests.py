"""SHA-256 digests of columns, by which a saved fit knows its table."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd


def table_digest(table: pd.DataFrame) -> str:
    return sha256(part for item in table.items() for part in column_bytes(*item))


def column_bytes(name: object, column: pd.Series) -> list[bytes | memoryview]:
    """A column in a form that its dtype, time resolution and order of categories do not change."""
    if column.dtype.kind in "iuf":
        values = (column.to_numpy(dtype=np.float64) + 0.0).data
    elif column.dtype.kind == "M":
        values = memoryview(column.to_numpy(dtype="datetime64[us]").tobytes())
    else:
        codes, uniques = pd.factorize(column.array)
        return [repr([name, *map(str, uniques)]).encode(), codes.astype(np.int64).tobytes()]
    return [repr([name]).encode(), values]


def sha256(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()
