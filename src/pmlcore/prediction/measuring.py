"""The averages of a subgroup's predictions at each of some parameter values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from pmlcore.design import DesignRows
from pmlcore.parallel import serial_blas, sum_threads
from pmlcore.posterior.groups import MEAN
from pmlcore.prediction.averaged_rows import AveragedRows, without
from pmlcore.prediction.pieces import ExpandedPoints

CELLS = 2**21  # rows x points in one block, which a thread takes
DESIGN_CELLS = 2**20  # rows x columns in one block
NODES = 15  # the predictions that an average over the population of groups usually takes


class WeightedRows(NamedTuple):
    """The positions of some rows, in order, and their weights in an average."""

    positions: np.ndarray
    weights: np.ndarray

    def among(self, chosen: np.ndarray) -> "WeightedRows":
        return WeightedRows(self.positions[chosen], self.weights[chosen])

    def spread(self, sizes: np.ndarray) -> "WeightedRows":
        """Each row's weight is shared among a run of so many rows, which starts with it."""
        starts = (self.positions - sizes.cumsum() + sizes).repeat(sizes)
        return WeightedRows(starts + np.arange(len(starts)), (self.weights / sizes).repeat(sizes))


@dataclass(frozen=True, eq=False)
class Quantities:
    """Named quantities: `measure` stacks means over rows, and `compare` turns those into results.

    `cost` counts the predictions for each row. They `are_predictions` if nothing is compared.
    They do not depend on the rows' own values in the `replaced` columns of the design.
    """

    names: Sequence[str]
    measure: Callable[[AveragedRows], np.ndarray]
    cost: float
    compare: Callable[[np.ndarray], np.ndarray] = np.asarray
    are_predictions: bool = False
    replaced: np.ndarray | tuple[()] = ()


def cost(at: ExpandedPoints, wanted: Sequence[Quantities]) -> float:
    """The predictions made for one row at one point."""
    each = 2 * len(at.quantity.predictors) + at.fit.encoder.width / 50 + sum(x.cost for x in wanted)
    nodes = NODES if at.groups == "population" and not at.fit.family.log_link else 1
    return each * nodes * max(1, len(at.quantity.classes) - 1)


@dataclass(frozen=True, eq=False)
class Measurement:
    """The `wanted` quantities over the `members`, which are among the `inputs`.

    `completions` are as in `Subgroups`. The draws take those in turn, and an estimate their mean.
    """

    wanted: Sequence[Quantities]
    inputs: DesignRows
    members: WeightedRows
    completions: np.ndarray | None = None

    def exact(self, at: ExpandedPoints) -> np.ndarray:
        """(quantity, ..., point)."""
        return self.compared(self.means(at, self.members))

    def compared(self, means: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self.wanted, means, strict=True)
        with np.errstate(all="ignore"):
            return np.concatenate([each.compare(own) for each, own in pairs])

    def means(
        self, at: ExpandedPoints, rows: WeightedRows, first_order: bool = False
    ) -> list[np.ndarray]:
        """What each of the quantities measures, over the members or a sample of them."""
        if self.completions is None:
            return self._sums(at, rows, first_order)
        sizes = self.completions[rows.positions]
        if (at.chosen == MEAN).all() or (sizes == 1).all():
            return self._sums(at, rows.spread(sizes), first_order)
        lacking, whole = rows.among(sizes > 1), rows.among(sizes == 1)
        sums = [x.repeat(len(at.points), axis=-1) for x in self.means(at.centre, lacking)]
        for turn, places, own in at.in_turns(sizes.max()):
            parts = self._sums(
                own, lacking._replace(positions=lacking.positions + turn), first_order
            )
            for total, part in zip(sums, parts, strict=True):
                total[..., places] = part[..., 1:]
        if not len(whole.positions):
            return sums
        return [*map(np.add, sums, self._sums(at, whole, first_order))]

    def _sums(self, at: ExpandedPoints, rows: WeightedRows, first_order: bool) -> list[np.ndarray]:
        across = 8 if at.is_linear or first_order else max(8, len(at.points))
        size = max(64, min(CELLS // across, max(4096, DESIGN_CELLS // at.fit.encoder.width)))

        def total(start: int) -> tuple[np.ndarray, ...]:
            some, own = (part[start : start + size] for part in rows)
            block = AveragedRows(at, self.some(some), some, own / own.sum(), first_order)
            return tuple(own.sum() * each.measure(block) for each in self.wanted)

        starts = range(0, len(rows.positions), size)
        with serial_blas():
            return [*sum_threads(total, starts, at.fit.specification.threads)]

    def unchanged(self, positions: np.ndarray) -> DesignRows:
        """`some`, with zeros in the columns that every quantity replaces."""
        columns = reduce(np.intersect1d, (np.array(each.replaced, int) for each in self.wanted))
        return without(self.some(positions), columns) if len(columns) else self.some(positions)

    def some(self, positions: np.ndarray) -> DesignRows:
        """Consecutive rows are not copied."""
        is_run = np.all(np.diff(positions) == 1)
        return self.inputs[slice(positions[0], positions[-1] + 1) if is_run else positions]
