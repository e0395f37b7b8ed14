"""NetCDF files of attributes and named groups of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pmlcore.errors import DataError
from pmlcore.files import PathLike, replacing

if TYPE_CHECKING:
    import xarray as xr

T = TypeVar("T")


def write(path: PathLike, attributes: Mapping[str, Any], groups: Mapping[str, xr.Dataset]) -> None:
    """Write the root's attributes and the groups, with a checksum on each array."""
    import xarray as xr

    checksums = {
        f"/{group}": {name: {"fletcher32": True} for name, x in arrays.items() if x.size and x.ndim}
        for group, arrays in groups.items()
    }
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs=attributes), **groups})
    # HDF5 crashes if the disk is full, so it writes to memory.
    image = _off_main_thread(partial(tree.to_netcdf, engine="h5netcdf", encoding=checksums))
    with replacing(path) as scratch:
        scratch.write_bytes(image)


def read(path: PathLike) -> tuple[dict[Any, Any], dict[str, dict[str, np.ndarray]]]:
    """The root's attributes, and each group's arrays without their coordinates."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file {path}.")
    return _off_main_thread(partial(_read, file))


def _read(file: Path) -> tuple[dict[Any, Any], dict[str, dict[str, np.ndarray]]]:
    """Without xarray, which takes half a second to import all that an array might be."""
    import h5py

    def values(array: h5py.Dataset) -> np.ndarray:
        found = np.asarray(array.asstr()[()] if h5py.check_string_dtype(array.dtype) else array)
        return found.astype(bool) if array.attrs.get("dtype") in ("bool", b"bool") else found

    # h5py's iterators hold its lock, which an error in the midst of one would never give back.
    with h5py.File(file) as root:
        attributes = {name: np.asarray(x).item() for name, x in list(root.attrs.items())}
        return attributes, {
            name: {key: values(array) for key, array in list(group.items()) if not array.is_scale}
            for name, group in list(root.items())
        }


def _off_main_thread(work: Callable[[], T]) -> T:
    """Only the main thread receives Ctrl-C, and h5py's finalizers would swallow it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
