"""Which coefficients are updated together, so that a sweep stays linear in rows plus levels.

Every block has the dense terms. The indexed term with the most levels, and those that it is nested
in, form a forest that factorizes without fill. Crossed terms join the dense ones in a border while
that is cheap, and otherwise start another block (Papaspiliopoulos, Roberts and Zanella 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pmlcore._native.algebra.arrow import BlockArrow
from pmlcore.model import Model
from pmlcore.model.index import positions
from pmlcore.model.terms import Term

# Multiply-adds that a border may cost in each factorization: outright, and for each row.
BORDER_COST, BORDER_COST_PER_ROW = 1e6, 30
COUPLING_COST = 3e8  # and that the curvature among all levels may cost, where the rows are coupled


@dataclass(frozen=True, eq=False)
class GibbsBlock:
    """Terms that are updated together.

    Positions are those of a state, except that `places` and `parent` count within `members`.
    """

    terms: list[Term]
    forest: list[Term]  # the first of those, from the innermost
    members: np.ndarray  # the forest's coefficients, the border's, the dense ones, the parameters
    places: np.ndarray  # of each position among the members, or -1
    parent: np.ndarray
    heights: np.ndarray
    scales: np.ndarray  # the terms', and the model's `noise`
    others: np.ndarray  # the coefficients of other blocks
    noise: int | None  # that log sigma
    has_parameters: bool  # whether the family's are members

    @property
    def cost(self) -> float:
        nodes, depth = len(self.parent), self.heights.max(initial=0) + 1
        return _factor_cost(nodes, len(self.members) - nodes, depth) + 100 * len(self.members)

    def matrix(self, arrays: tuple[np.ndarray, ...] | None = None) -> BlockArrow:
        return BlockArrow(self.parent, self.heights, len(self.members) - len(self.parent), arrays)

    @cached_property
    def nesting(self) -> tuple[np.ndarray, np.ndarray]:
        """The `holders` and `ends` that `LevelMetropolis` takes."""
        ends = np.cumsum([0, *(term.coefficients.size for term in self.forest)])
        holders = np.zeros((len(self.forest), ends[-1]), np.intc)
        for k, outer in enumerate(self.forest):
            for inner in self.forest[: k + 1]:
                holders[k, self.places[inner.coefficients.T]] = _enclosing(inner, outer)
        return holders, ends


def partition(model: Model, allowance: float = 1.0) -> list[GibbsBlock]:
    """The blocks of a sampler, in each of which the family's parameters move too.

    A border may cost `allowance` times the usual.
    """
    dense: list[Term] = [model.unpenalized, *model.smooths]
    blocks: list[GibbsBlock] = []
    waiting = sorted(model.indexed, key=lambda term: -term.basis.levels)
    budget = allowance * (BORDER_COST + BORDER_COST_PER_ROW * model.likelihood.count)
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
    forest = [] if has_whole_coupling(model) else _forest(indexed)
    border = [*(t for t in indexed if t not in forest), *(t for t in terms if t not in indexed)]
    return _block(model, forest, border, with_parameters)


def has_whole_coupling(model: Model) -> bool:
    """Whether the rows share a baseline hazard, and their levels are few enough to be dense."""
    effects, rows = sum(term.coefficients.size for term in model.indexed), model.likelihood
    return rows.coupled and rows.count * effects**2 <= COUPLING_COST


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


def _layers(forest: list[Term]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The positions in each layer, and the place of each one's parent within the next layer.

    A layer is one coefficient of each level of a term. The first level comes first. The others take
    turns by the level that encloses them, so that no sum into that has to wait for the last.
    """
    layers, parents, outer = list[np.ndarray](), list[np.ndarray](), None
    for term in reversed(forest):
        order = same = np.arange(term.basis.levels)
        if outer is not None:
            holders = pd.Series(_enclosing(term, outer[0]))
            order = np.argsort(holders.groupby(holders).cumcount().to_numpy(), kind="stable")
            parents.insert(0, np.argsort(outer[1])[holders.to_numpy()[order]])
        layers[:0] = term.coefficients[order].T
        parents[:0] = [same] * (term.coefficients.shape[1] - 1)
        outer = term, order
    return layers, parents


def _block(
    model: Model, forest: list[Term], border: list[Term], with_parameters: bool
) -> GibbsBlock:
    terms, index, (layers, parents) = forest + border, model.index, _layers(forest)
    sizes = np.array([len(layer) for layer in layers], dtype=np.intp)
    heights, parent = np.repeat(np.arange(len(sizes))[::-1], sizes), np.full(sizes.sum(), -1)
    for end, own in zip(sizes.cumsum(), parents, strict=False):
        parent[end - len(own) : end] = end + own
    noise = model.noise if with_parameters else None
    has_parameters = with_parameters and noise is None
    parameters = positions(index.parameters if has_parameters else slice(0, 0))
    members = np.concatenate([*layers, *(t.coefficients for t in border), parameters], axis=None)
    places = np.full(index.size, -1)
    places[members] = np.arange(len(members))
    scales = np.concatenate([*(term.scales for term in terms), parameters[:0]])
    scales = scales if noise is None else np.append(scales, noise)
    outside = [term.coefficients for term in model.indexed if term not in terms]
    others = np.concatenate([parameters[:0], *outside], axis=None)
    return GibbsBlock(
        terms, forest, members, places, parent, heights, scales, others, noise, has_parameters
    )
