"""The installed pmlcore: where its Snakefile is, and which version of it runs."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from pmlcore.pipeline.state import checksum, fingerprint

PACKAGE = Path(__file__).parents[1]

# A wheel carries the workflow inside the package. A checkout has it at its root.
ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parents[1]


@cache
def software() -> dict[str, str]:
    """A checksum of pmlcore's own files, and the versions of what does its arithmetic."""
    files = (p for p in sorted(PACKAGE.rglob("*.*")) if p.suffix in (".py", ".so", ".html", ".css"))
    libraries = {library.__name__: library.__version__ for library in (np, scipy, pd)}
    return {"pmlcore": checksum(map(fingerprint, files)), **libraries}
