"""A mixture's parameters as it reports them: in the table's units, and in one named list."""

from dataclasses import dataclass

import numpy as np

from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.structures import Structure


@dataclass(frozen=True, eq=False)
class Parameters:
    """Weights, means, sds and correlations, less those that are fixed, repeated or redundant."""

    frame: Frame
    columns: list[str]
    components: int
    structure: Structure

    @property
    def names(self) -> list[str]:
        columns, everyone = np.array(self.columns)[self.frame.kept], range(self.components)
        owners = [""] if self.structure.shared else [f"{k}, " for k in everyone]
        pairs = [f"{columns[j]}, {columns[i]}" for i, j in zip(*self._pairs, strict=True)]
        return [
            *(f"weight[{k}]" for k in everyone if self.components > 1),
            *(f"mean[{k}, {column}]" for k in everyone for column in columns),
            *(f"sd[{owner}{column}]" for owner in owners for column in columns),
            *(f"cor[{owner}{pair}]" for owner in owners for pair in pairs),
        ]

    def values(self, found: Gaussians) -> np.ndarray:
        """The reported values in the order of `names`, along the last axis."""
        kept, (i, j) = self.frame.kept, self._pairs
        distinct = found.covariances[..., : 1 if self.structure.shared else None, :, :]
        covariances = self.frame.leave_covariances(distinct)
        sds = np.sqrt(covariances[..., kept, kept])
        correlations = covariances[..., kept[i], kept[j]] / (sds[..., i] * sds[..., j])
        parts = [self.frame.leave(found.means)[..., kept], sds, correlations]
        flat = [part.reshape(*found.weights.shape[:-1], -1) for part in parts]
        return np.concatenate([found.weights, *flat] if self.components > 1 else flat, axis=-1)

    @property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        return np.tril_indices(0 if self.structure.diagonal else len(self.frame.kept), -1)
