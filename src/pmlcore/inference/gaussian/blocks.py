"""Which coefficients are updated together, so that a sweep stays linear in rows plus levels.

Every block has the dense terms. The indexed term with the most levels, and those that it is nested
in, form a forest that factorizes without fill. Crossed terms join the dense ones in a border while
that is cheap, and otherwise start another block (Papaspiliopoulos, Roberts and Zanella 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore.model import Model
from pmlcore.model.index import positions
from pmlcore.model.terms import Term

# Multiply-adds that a border may cost in each factorization: outright, and for each row.
BORDER_COST, BORDER_COST_PER_ROW = 1e6, 30


@dataclass(frozen=True, eq=False)
class GibbsBlock:
    """Positions are those of a state, unless they are `places` or `parent`, within `members`."""

    terms: list[Term]
    members: np.ndarray  # the forest's coefficients, the border's, the dense ones, the parameters
    places: np.ndarray  # of each position among the members, or -1
    parent: np.ndarray
    heights: np.ndarray
    scales: np.ndarray  # the terms', and a linear model's log sigma
    others: np.ndarray  # the coefficients of other blocks
    noise: int | None  # that log sigma
    has_parameters: bool  # whether the family's are members

    @property
    def cost(self) -> float:
        nodes, depth = len(self.parent), self.heights.max(initial=0) + 1
        return _factor_cost(nodes, len(self.members) - nodes, depth) + 200 * len(self.members)

    def matrix(self, arrays: tuple[np.ndarray, ...] | None = None) -> BlockArrow:
        return BlockArrow(self.parent, self.heights, len(self.members) - len(self.parent), arrays)


def partition(model: Model) -> list[GibbsBlock]:
    """The blocks of a sampler, in each of which the family's parameters move too."""
    dense: list[Term] = [model.unpenalized, *model.smooths]
    blocks: list[GibbsBlock] = []
    waiting = sorted(model.indexed, key=lambda term: -term.basis.levels)
    budget = BORDER_COST + BORDER_COST_PER_ROW * model.likelihood.count
    while waiting or not blocks:
        forest, border = _forest(waiting), list[Term]()
        nodes = sum(term.coefficients.size for term in forest)
        width = model.index.dense.stop + len(model.family.parameters)
        for term in reversed(waiting):
            wider = width + term.coefficients.size
            is_cheap = _factor_cost(nodes, wider) - _factor_cost(nodes, width) <= budget
            if is_cheap and term not in forest:
                border, width = [*border, term], wider
        waiting = [term for term in waiting if term not in forest + border]
        blocks.append(_block(model, forest, [*border, *dense], with_parameters=True))
    return blocks


def joint_block(model: Model, terms: Sequence[Term], with_parameters: bool = False) -> GibbsBlock:
    """One block of all these terms, whatever it costs."""
    indexed = sorted((t for t in terms if t in model.indexed), key=lambda t: -t.basis.levels)
    forest = _forest(indexed)
    border = [*(t for t in indexed if t not in forest), *(t for t in terms if t not in indexed)]
    return _block(model, forest, border, with_parameters)


def _factor_cost(nodes: int, dense: int, depth: int = 1) -> float:
    return nodes * (dense + depth) ** 2 / 2 + dense**3 / 6


def _forest(terms: Sequence[Term]) -> list[Term]:
    """The first term, and in turn those that enclose the last one taken."""
    forest = list(terms[:1])
    for term in terms[1:]:
        if _enclosing(forest[-1], term) is not None:
            forest.append(term)
    return forest


def _enclosing(inner: Term, outer: Term) -> np.ndarray | None:
    """The level of `outer` that holds each level of `inner`, if they are nested."""
    holder = np.empty(inner.basis.levels, dtype=np.intp)
    holder[inner.basis.codes] = outer.basis.codes
    return holder if np.array_equal(holder[inner.basis.codes], outer.basis.codes) else None


def _block(
    model: Model, forest: list[Term], border: list[Term], with_parameters: bool
) -> GibbsBlock:
    terms, index = forest + border, model.index
    starts = np.cumsum([0, *(term.coefficients.size for term in forest)])
    # A level's coefficients form a line, whose end hangs from the start of the enclosing level's.
    parent, heights = np.arange(1, starts[-1] + 1), np.zeros(starts[-1], dtype=np.intp)
    widths = [term.coefficients.shape[1] for term in forest]
    for k, term in enumerate(forest):
        ends = parent[starts[k] + widths[k] - 1 : starts[k + 1] : widths[k]]
        holder = _enclosing(term, forest[k + 1]) if k + 1 < len(forest) else None
        ends[:] = -1 if holder is None else starts[k + 1] + widths[k + 1] * holder
        own = sum(widths[k:]) - 1 - np.arange(widths[k])
        heights[starts[k] : starts[k + 1]] = np.tile(own, term.basis.levels)
    noise = index.sigma if with_parameters and model.family.linear else None
    has_parameters = with_parameters and noise is None
    parameters = positions(index.parameters if has_parameters else slice(0, 0))
    members = np.concatenate([*(term.coefficients for term in terms), parameters], axis=None)
    places = np.full(index.size, -1)
    places[members] = np.arange(len(members))
    scales = np.concatenate([*(term.scales for term in terms), parameters[:0]])
    scales = scales if noise is None else np.append(scales, noise)
    outside = [term.coefficients for term in model.indexed if term not in terms]
    others = np.concatenate([parameters[:0], *outside], axis=None)
    return GibbsBlock(
        terms, members, places, parent, heights, scales, others, noise, has_parameters
    )
