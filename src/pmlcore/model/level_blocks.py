"""Rows rearranged so that sums over the levels of one term vectorize.

Each level's rows are cut into short runs, and the runs are sorted from the longest. A tile is as
many runs as a block has rows, and its k-th block holds the k-th row of each run that has one.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pmlcore._native.likelihoods.by_level import LevelRows
from pmlcore._native.task import aligned_zeros
from pmlcore.model.row_blocks import BLOCK_ROWS, RowBlocks, Slots
from pmlcore.model.terms import Indexed

LONGEST_RUN = 16

SlotArrays = tuple[np.ndarray, np.ndarray, np.ndarray]  # positions, multipliers and owners


@dataclass(frozen=True, eq=False)
class LevelBlocks:
    """Rows in runs by level, for `LevelRows`. The `steady` slots are constant within a run."""

    rows: RowBlocks
    starts: np.ndarray
    counts: np.ndarray
    codes: np.ndarray
    steady: SlotArrays

    @classmethod
    def of(cls, rows: RowBlocks, basis: Indexed) -> Self:
        assert rows.slots is not None
        order, starts, counts = _tiles(basis.codes, basis.levels)
        x, y = _taken(rows.x, order), _taken(rows.y, order)
        weights, offset = (
            p if p is None else _taken(p, order) for p in (rows.weights, rows.offset)
        )
        positions, multipliers = (_taken(part, order) for part in rows.slots[:2])
        firsts = np.repeat(starts[:-1], np.diff(starts))
        alike = (positions == positions[firsts]) & (multipliers == multipliers[firsts])
        is_steady = alike.all(axis=(0, 2))

        def slots(blocks: np.ndarray | slice, chosen: np.ndarray) -> SlotArrays:
            assert rows.slots is not None
            index, factors = (p[blocks].compress(chosen, axis=1) for p in (positions, multipliers))
            return index, factors, rows.slots.owners[chosen]

        others = Slots(*slots(slice(None), ~is_steady), rows.slots.where)
        moved = replace(
            rows, count=order.size, x=x, y=y, weights=weights, offset=offset, slots=others
        )
        codes = basis.codes[order[starts[:-1], None]].astype(np.intc)
        return cls(moved, starts, counts, codes, slots(starts[:-1], is_steady))

    def compiled(self) -> LevelRows:
        """The compiled rows, for one thread."""
        return LevelRows(self.rows.density(), self.starts, self.counts, self.codes, self.steady)


ByLevel = Callable[[RowBlocks, Indexed], LevelBlocks]  # `LevelBlocks.of`, perhaps with a cache


def _tiles(codes: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows as (block, row), each tile's first block, and each block's count of rows.

    Past that count, a block repeats rows of its tile's runs.
    """
    sizes, by_level = np.bincount(codes, minlength=levels), np.argsort(codes, kind="stable")
    ranks = np.arange(len(codes)) - np.repeat(sizes.cumsum() - sizes, sizes)
    firsts = np.flatnonzero(ranks % LONGEST_RUN == 0)
    lengths = np.diff(firsts, append=len(codes))
    longest = np.argsort(-lengths, kind="stable")
    tiled_firsts, tiled = (
        np.pad(part[longest], (0, -len(part) % BLOCK_ROWS)).reshape(-1, BLOCK_ROWS)
        for part in (firsts, lengths)
    )
    tile, rank = np.nonzero(np.arange(LONGEST_RUN) < tiled[:, :1])
    is_real = rank[:, None] < tiled[tile]
    order = by_level[tiled_firsts[tile] + rank[:, None] * is_real]
    return order, np.append(0, tiled[:, 0].cumsum()), is_real.sum(axis=1)


def _taken(packed: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The rows of an array (block, column, row), in this order."""
    shape = len(order), packed.shape[1], BLOCK_ROWS
    size = order.size * packed.shape[1]
    result = aligned_zeros(size).view(packed.dtype)[:size].reshape(shape)
    for column in range(packed.shape[1]):
        result[:, column] = packed[:, column].ravel()[order]
    return result
