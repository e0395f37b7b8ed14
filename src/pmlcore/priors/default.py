"""The default prior: weak, and the same whatever the units, origins and reference levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.families import Family
from pmlcore.priors.contract import WIDTH, GaussianForm, Geometry, Prior
from pmlcore.priors.shrinkage import Ridge

CROWDED = 0.75  # columns for each row


@dataclass(frozen=True)
class Default(Prior):
    """A sum of independent normal effects about the model without predictors.

    Each has an sd of 2.5 times the family's unit. They are the overall level, every cell of a
    categorical term, and the numeric columns, which are made orthogonal since scaling them one by
    one would crush `year + I(year ** 2)`. Where nothing can be separated indicators count as
    numeric, since a rare level's effect can be many times the response's sd.

    If `adaptive`, slopes within cells and on rare or skewed columns are scaled by their own steps,
    a term's prior widens where it would overrule the data, and many columns are shrunk together.
    """

    adaptive: bool = True
    name = "default"
    suits_any_scale = True

    @property
    def suits_any_family(self) -> bool:
        return True

    def for_wide_design(self) -> Prior:
        """No weak prior will do, so the slopes' scale is learned."""
        return Ridge()

    def leans_on_default(self, terms: tuple[str, ...]) -> bool:
        return self.adaptive

    def level_sds(self, shares: np.ndarray, family: Family, unit: float) -> np.ndarray | None:
        return WIDTH * unit * (np.ones_like(shares) if family.separable else shares**-0.5)

    def form(self, geometry: Geometry) -> GaussianForm:
        sd, frame = WIDTH * geometry.null_model.unit, self.frame(geometry)
        root, target = frame.root, geometry.null_model.centre * frame.constant
        effects = [*_cell_effects(geometry, frame), np.eye(len(root))[frame.orthogonal]]
        if self.adaptive:
            own = [each for _, each in _slopes_by_cell(geometry)]
            # Least squares follows far rows, so the linear model needs no scale for the bulk.
            own += [] if geometry.family.linear else geometry.numbers.of_bulk
            effects += [each @ frame.rotation for each in own]
        if len(effects) > 1:
            spread = np.linalg.qr(np.vstack(effects), mode="r")
            root, target = (solve_triangular(spread, part, trans="T") for part in (root, target))
        root, target = root / sd, target / sd
        if self.adaptive and len(ridge := _ridge(geometry)):
            turn, root = np.linalg.qr(np.vstack([root, ridge]))
            target = target @ turn[: len(target)]
        description = f"default (normal with sd {sd:.3g} on each standardized effect)"
        return GaussianForm(root, target, description)

    def frame(self, geometry: Geometry) -> "Frame":
        kinds = np.where(geometry.indicators & geometry.separable, 0, 1)
        for columns, _ in _slopes_by_cell(geometry) if self.adaptive else ():
            kinds[columns] = 2
        order = np.argsort(kinds, kind="stable")
        rotation, triangle = np.linalg.qr(geometry.root[:, order])
        root = np.empty_like(triangle)
        root[:, order] = triangle
        indicators = np.flatnonzero(kinds == 0)
        return Frame(rotation, root, geometry.constant @ rotation, indicators, kinds[order] == 1)


class Frame(NamedTuple):
    """Coordinates root @ beta, of columns that are orthogonal and have mean squares of 1.

    The first span the `indicators`. Those that are marked `orthogonal` follow, and last come the
    slopes within cells. A row in the geometry's coordinates, times `rotation`, is one in these.
    """

    rotation: np.ndarray
    root: np.ndarray
    constant: np.ndarray
    indicators: np.ndarray
    orthogonal: np.ndarray


def _cell_effects(geometry: Geometry, frame: Frame) -> list[np.ndarray]:
    """Rows for a unit change in the overall level, and in each cell of each categorical term."""
    if not (count := len(frame.indicators)):
        return []
    whiten = np.zeros((len(frame.root), count))
    whiten[frame.indicators] = solve_triangular(frame.root[:count, frame.indicators], np.eye(count))
    effects = np.vstack([frame.constant[:count], geometry.cell_sums(whiten)])
    return [np.pad(effects, [(0, 0), (0, len(frame.root) - count)])]


def _slopes_by_cell(geometry: Geometry) -> list[tuple[np.ndarray, np.ndarray]]:
    return geometry.numbers.by_cell if geometry.separable else []


def _ridge(geometry: Geometry) -> np.ndarray:
    """Rows of a prior on standardized slopes, which fades in as the columns near the rows.

    It ends as strong as `Ridge()` typically is, so that one more column changes little.
    """
    size = len(geometry.terms)
    fade = (size / geometry.rows - CROWDED) / (1 - CROWDED)
    if fade <= 0 or not len(alone := geometry.numbers.alone):
        return np.empty((0, size))
    # Where the response shows eta itself, the slopes together cannot exceed its spread.
    together = geometry.null_model.unit * (WIDTH if geometry.separable else 1)
    return np.diag(geometry.spreads)[alone] * min(fade, 1) ** 2 * len(alone) ** 0.5 / together
