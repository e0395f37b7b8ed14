"""The file that anything fitted is saved in: NetCDF in ArviZ's layout, with no pickle.

The root's attributes hold the format's version, the kind of fit, and its state as JSON. Draws are
in the group "posterior", and other arrays in "pmlcore". docs/files.md describes the contents.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pmlcore.errors import DataError, PmlError
from pmlcore.files import PathLike, replacing
from pmlcore.fitted.migrations import FORMAT, migrated

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Stored:
    """What is written and read. `kind` says which class can make sense of the rest."""

    kind: str
    state: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    posterior: xr.Dataset | None = None


def write(path: PathLike, stored: Stored) -> None:
    import xarray as xr

    attributes = {
        "pmlcore_format": FORMAT,
        "pmlcore_kind": stored.kind,
        "pmlcore_state": json.dumps(stored.state, default=np.generic.item),
    }
    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in stored.arrays.items()
    }
    groups = {"/pmlcore": xr.Dataset(variables)}
    if stored.posterior is not None:
        groups["/posterior"] = stored.posterior
    checksums = {
        group: {name: {"fletcher32": True} for name, x in dataset.items() if x.size and x.ndim}
        for group, dataset in groups.items()
    }
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
    # HDF5 crashes if the disk is full, so it writes to memory.
    image = _off_main_thread(partial(tree.to_netcdf, engine="h5netcdf", encoding=checksums))
    with replacing(path) as scratch:
        scratch.write_bytes(image)


def read(path: PathLike) -> Stored:
    return _off_main_thread(partial(_read, path))


def _off_main_thread(work: Callable[[], T]) -> T:
    """Only the main thread receives Ctrl-C, and h5py's finalizers would swallow it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


def _read(path: PathLike) -> Stored:
    import xarray as xr

    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file {path}.")
    with blaming(path), xr.open_datatree(file, engine="h5netcdf") as tree:
        if (version := int(tree.attrs["pmlcore_format"])) > FORMAT:
            raise DataError(
                f"{path} was saved by a newer pmlcore, in format {version}, and this one reads up "
                f"to format {FORMAT}. Upgrade pmlcore."
            )
        kind = tree.attrs["pmlcore_kind"]
        return Stored(
            kind,
            migrated(kind, json.loads(tree.attrs["pmlcore_state"]), version),
            {str(name): x.to_numpy() for name, x in tree["pmlcore"].data_vars.items()},
            tree["posterior"].to_dataset().load() if "posterior" in tree else None,
        )


@contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file as that file's fault."""
    try:
        yield
    except PmlError:
        raise
    except (OSError, RuntimeError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise DataError(
            f"{path} is not a fit that pmlcore saved, or it is damaged or incomplete. "
            "Fit the model and save it again."
        ) from error
