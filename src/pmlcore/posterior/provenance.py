"""What a fit was made from, and with."""

import platform
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from pmlcore._native import INSTRUCTION_SET
from pmlcore.design import Design, Encoder, build_design, design_from_arrays
from pmlcore.design.partitioned import PartitionedDesign
from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.errors import DataError


@dataclass(frozen=True)
class Provenance:
    """SHA-256 digests of the columns used and of the response, and the software's versions."""

    digest: str
    response_digest: str
    versions: dict[str, str]
    partitioned: bool = False

    @classmethod
    def of(cls, design: Design) -> Self:
        partitioned = isinstance(design, PartitionedDesign)
        return cls(design.digest, design.response_digest, _versions(), partitioned)

    def rebuild_design(self, encoder: Encoder, data: Any) -> Design:
        """The design of a saved fit, if `data` really is the table that it was made from."""
        if self.partitioned:
            raise DataError(
                "A fit to a partitioned table never holds rows. Load it without `data`."
            )
        if arrays := [role for role, text in encoder.roles.items() if text == ARRAY_COLUMNS[role]]:
            raise DataError(
                f"The fit was given `{arrays[0]}` as an array, which a saved fit does not hold. "
                "Load it without `data`, or fit with a column's name in place of the array."
            )
        if encoder.formula is not None:
            options = {"roles": encoder.roles, "types": encoder.types, **encoder.reading}
            bases = {curve.smooth.name: curve.basis for curve in encoder.curves}
            options |= {"learned": bases, "indexed": encoder.indexed, "missing": encoder.missing}
            design = build_design(encoder.formula, data, **options)
        elif isinstance(data, tuple) and len(data) == 2:
            X, y = data
            design = design_from_arrays(X, y, None, encoder.conventions, encoder.predictors)
        else:
            raise DataError("This fit was made on arrays, so give the data as a pair (X, y).")
        if encoder.adds_intercept:
            design = design.with_intercept()
        if design.digest != self.digest or design.encoder.terms != encoder.terms:
            raise DataError(
                "`data` is not the table that this fit was made from: the used columns' values, "
                "levels or order differ. To predict for new rows, load without it and call predict."
            )
        if encoder.groups:  # The same labels may have come in another order of categories.
            design = replace(design, groups=encoder.encode(design.table).inputs.groups)
        return design


@cache
def _versions() -> dict[str, str]:
    from importlib.metadata import version

    return {
        "pmlcore": version("pmlcore"),
        "kernels": INSTRUCTION_SET,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "scipy": scipy.__version__,
        "pandas": pd.__version__,
    }
