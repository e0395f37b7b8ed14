"""NetCDF files of attributes and named groups of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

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


def read(path: PathLike) -> tuple[dict[Any, Any], dict[str, xr.Dataset]]:
    """The root's attributes and the groups, all in memory."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise DataError(f"There is no file {path}.")
    return _off_main_thread(partial(_read, file))


def _read(file: Path) -> tuple[dict[Any, Any], dict[str, xr.Dataset]]:
    import xarray as xr

    with xr.open_datatree(file, engine="h5netcdf") as tree:
        return tree.attrs, {name: node.to_dataset().load() for name, node in tree.children.items()}


def _off_main_thread(work: Callable[[], T]) -> T:
    """Only the main thread receives Ctrl-C, and h5py's finalizers would swallow it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()
