"""Read back anything that was saved."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pmlcore.classifiers import discriminant, generative, labels
from pmlcore.errors import DataError
from pmlcore.files import PathLike
from pmlcore.fitted import Fit
from pmlcore.mixtures import mixture
from pmlcore.posterior import saving, storage

LOADERS: dict[str, Callable[[storage.Stored, Any], Any]] = {
    saving.KIND: Fit.from_stored,
    discriminant.KIND: discriminant.Discriminant.from_stored,
    generative.KIND: generative.Generative.from_stored,
    labels.KIND: labels.MultiLabel.from_stored,
    mixture.KIND: mixture.Mixture.from_stored,
}


def saved_file(path: PathLike) -> Path:
    return Path(path, "fit.nc") if Path(path).expanduser().is_dir() else Path(path)


def load(path: PathLike, data: Any = None) -> Any:
    """Read a saved fit, or the fit.nc in a folder that the command or the pipeline wrote.

    It predicts by itself. What depends on the training rows needs `data`.
    """
    path = saved_file(path)
    stored = storage.read(path)
    if stored.kind not in LOADERS:
        raise DataError(f"{path} holds a {stored.kind!r}, which needs a newer pmlcore.")
    with storage.blaming(path):
        return LOADERS[stored.kind](stored, data)
