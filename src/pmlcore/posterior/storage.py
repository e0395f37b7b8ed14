"""The file that anything fitted is saved in: NetCDF in ArviZ's layout, with no pickle.

The root's attributes hold the format's version, the kind of fit, and its state as JSON. Draws are
in the group "posterior", and other arrays in "pmlcore". docs/files.md describes the contents.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pmlcore.errors import DataError, PmlError
from pmlcore.files import PathLike
from pmlcore.io import netcdf
from pmlcore.posterior.migrations import FORMAT, migrated


@dataclass(frozen=True, eq=False)
class Stored:
    """What is written and read. `kind` says which class can make sense of the rest."""

    kind: str
    state: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    posterior: Any = None  # an xarray Dataset to write, or the arrays by name that were read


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
    groups = {"pmlcore": xr.Dataset(variables)}
    if stored.posterior is not None:
        groups["posterior"] = stored.posterior
    netcdf.write(path, attributes, groups)


def read(path: PathLike) -> Stored:
    with blaming(path):
        attributes, groups = netcdf.read(path)
        if (version := int(attributes["pmlcore_format"])) > FORMAT:
            raise DataError(
                f"{path} was saved by a newer pmlcore, in format {version}, and this one reads up "
                f"to format {FORMAT}. Upgrade pmlcore."
            )
        kind = attributes["pmlcore_kind"]
        return Stored(
            kind,
            migrated(kind, json.loads(attributes["pmlcore_state"]), version),
            groups["pmlcore"],
            groups.get("posterior"),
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
