"""Predictions for a partitioned table, as a Dask table that is computed only when it is used."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.io import match_names
from pmlcore.io.partitions import Partitions, as_partitions, is_partitioned
from pmlcore.posterior import Posterior


def by_partition(
    work: Callable[..., Any],
    fit: Posterior,
    data: Any,
    *rest: Any,
    given: Mapping[str, Any],
    columns: Iterable[str] = (),
) -> Any:
    """`work(fit, data, *rest, given)`, at once for a table in memory and otherwise lazily.

    It may read some `columns` beside the fit's.
    """
    if not is_partitioned(data):
        return work(fit, data, *rest, given)
    if arrays := [role for role, values in given.items() if np.ndim(values)]:
        raise DataError(f"For a partitioned table `{arrays[0]}` must be a column, or one number.")
    # Workers get the draws and none of the rows, and Dask spreads the work over the cores.
    alone = replace(fit.specification, threads=1)
    light = replace(fit.without_rows(), specification=alone)
    frame = _used(fit, as_partitions(data), columns)
    each = partial(_apply, work, light, (*rest, given))
    # A mistake in the call shows now, on no rows, and not in the middle of a scan.
    return frame.map_partitions(each, meta=each(frame._meta), enforce_metadata=False)


def _used(fit: Posterior, table: Partitions, columns: Iterable[str]) -> Any:
    """The frame with only the columns that the fit may read, and some more `columns`."""
    if fit.formula is None:
        return table.frame
    used: set[str] = set()
    for name in [*fit.encoder.types, *columns]:
        with suppress(DataError):  # Prediction says so itself if it needs the column.
            used.update(match_names([name], table.header).values())
    return table.select(used)


def _apply(work: Callable[..., Any], fit: Posterior, rest: tuple, partition: pd.DataFrame) -> Any:
    return work(fit, partition, *rest)
