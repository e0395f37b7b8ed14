"""The default prior: weak, and the same whatever the units, origins and reference levels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.priors.contract import WIDTH, GaussianForm, Geometry, Prior
from pmlcore.priors.shrinkage import Ridge

# A column's scale is at most this many of its typical steps. A normal column's sd is 1.5 of them.
MOST_STEPS = 3.0


@dataclass(frozen=True)
class Default(Prior):
    """A sum of independent normal effects about the model without predictors.

    Each has an sd of 2.5 times the family's unit. They are the overall level, every cell of a
    categorical term, and the numeric columns, which are made orthogonal since scaling them one by
    one would crush `year + I(year ** 2)`. Where nothing can be separated indicators count as
    numeric, since a rare level's effect can be many times the response's sd.

    If `adaptive`, slopes within cells and on rare or skewed columns are scaled by their own steps,
    and a term's prior widens where it would overrule the data.
    """

    adaptive: bool = True
    name = "default"

    @property
    def suits_any_family(self) -> bool:
        return True

    def for_wide_design(self) -> Prior:
        """No weak prior will do, so the slopes' scale is learned."""
        return Ridge()

    def leans_on_default(self, terms: tuple[str, ...]) -> bool:
        return self.adaptive

    def form(self, geometry: Geometry) -> GaussianForm:
        sd, frame = WIDTH * geometry.baseline.unit, self.frame(geometry)
        root, target = frame.root, geometry.baseline.centre * frame.constant
        effects = [*_cell_effects(geometry, frame), np.eye(len(root))[frame.orthogonal]]
        if self.adaptive:
            effects += [each @ frame.rotation for _, each in _slopes_by_cell(geometry)]
            effects += _effects_of_steps(geometry, frame)
        if len(effects) > 1:
            spread = np.linalg.qr(np.vstack(effects), mode="r")
            root, target = (solve_triangular(spread, part, trans="T") for part in (root, target))
        description = f"default (normal with sd {sd:.3g} on each standardized effect)"
        return GaussianForm(root / sd, target / sd, description)

    def frame(self, geometry: Geometry) -> "Frame":
        kinds = np.where(geometry.indicators & geometry.family.separable, 0, 1)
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
    return geometry.numbers.by_cell if geometry.family.separable else []


def _effects_of_steps(geometry: Geometry, frame: Frame) -> list[np.ndarray]:
    """What a column needs beyond a unit slope for its spread, if a few far rows set that spread.

    Least squares follows those rows, so the linear model needs nothing.
    """
    effects = []
    for step in () if geometry.family.linear else geometry.numbers.steps:
        column = frame.root[:, step.column] - step.median * frame.constant
        lacking = (MOST_STEPS * step.size) ** -2 - step.share / (column @ column)
        if lacking > 0:
            effects.append(lacking**0.5 * column)
    return effects
