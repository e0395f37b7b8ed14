"""Which effects are updated together, so that a sweep stays linear in rows plus levels.

Every block has the fixed coefficients. The term with the most effects, and those that it is nested
in, form a forest that factorizes without fill. Crossed terms join the coefficients in a dense
border while that is cheap, and otherwise start another block (Papaspiliopoulos, Roberts and
Zanella 2020).
"""

from dataclasses import dataclass

import numpy as np

from pmlcore.model.groups import GroupedModel, GroupTerm

# Multiply-adds that a border may cost in each factorization: outright, and for each row.
BORDER_COST, BORDER_COST_PER_ROW = 1e6, 30


@dataclass(frozen=True, eq=False)
class Block:
    """Positions are those of a state, unless they are `places` or `parent`, within `members`."""

    terms: list[int]
    members: np.ndarray  # the forest's effects, the border's effects, and the fixed parameters
    places: np.ndarray  # where each term's effects start
    parent: np.ndarray
    depth: int
    scales: np.ndarray  # the terms' covariance parameters, and log sigma
    others: np.ndarray  # the effects of other blocks
    root: np.ndarray  # with `target`, the Gaussian prior of the fixed parameters
    target: np.ndarray

    @property
    def cost(self) -> float:
        return _factor_cost(len(self.parent), len(self.members) - len(self.parent), self.depth)


def noise_position(model: GroupedModel) -> int:
    """Where a linear model's log sigma is in a state, or -1. Only that one counts as a scale."""
    return len(model.fixed.prior.root) if model.fixed.linear else -1


def partition(model: GroupedModel) -> list[Block]:
    terms, blocks = model.terms, []
    waiting = sorted(range(len(terms)), key=lambda k: -terms[k].levels)
    budget = BORDER_COST + BORDER_COST_PER_ROW * model.rows.count
    while waiting:
        forest = waiting[:1]
        for k in waiting[1:]:
            if _enclosing(terms[forest[-1]], terms[k]) is not None:
                forest.append(k)
        nodes, dense = sum(terms[k].effects.size for k in forest), model.fixed.size
        border: list[int] = []
        for k in reversed(waiting):
            wider = dense + terms[k].effects.size
            added = _factor_cost(nodes, wider) - _factor_cost(nodes, dense)
            if k not in forest and added <= budget:
                border, dense = [*border, k], wider
        blocks.append(_block(model, forest, border))
        waiting = [k for k in waiting if k not in forest + border]
    return blocks


def _factor_cost(nodes: int, dense: int, depth: int = 1) -> float:
    return nodes * (dense + depth) ** 2 / 2 + dense**3 / 6


def _enclosing(inner: GroupTerm, outer: GroupTerm) -> np.ndarray | None:
    """The level of `outer` that holds each level of `inner`, if they are nested."""
    holder = np.empty(inner.levels, dtype=np.intp)
    holder[inner.grouping.codes] = outer.grouping.codes
    return holder if np.array_equal(holder[inner.grouping.codes], outer.grouping.codes) else None


def _block(model: GroupedModel, forest: list[int], border: list[int]) -> Block:
    terms = [model.terms[k] for k in forest + border]
    places = np.cumsum([0, *(term.effects.size for term in terms)])

    # A level's components form a line, whose end hangs from the start of the enclosing level's.
    parent = np.arange(1, places[len(forest)] + 1)
    for k, term in enumerate(terms[: len(forest)]):
        ends = parent[places[k] + term.width - 1 : places[k + 1] : term.width]
        holder = _enclosing(term, terms[k + 1]) if k + 1 < len(forest) else None
        ends[:] = -1 if holder is None else places[k + 1] + terms[k + 1].width * holder

    prior, noise = model.fixed.prior, noise_position(model)
    median, sd = np.reshape(prior.parameter_priors, (-1, 2)).T
    fixed = np.setdiff1d(np.arange(model.fixed.size), noise)
    unknown = np.zeros(len(fixed) - len(prior.root) - len(sd))  # sigma's prior is not Gaussian
    effects = np.concatenate([term.effects.ravel() for term in terms])
    return Block(
        terms=forest + border,
        members=np.append(effects, fixed),
        places=places[:-1],
        parent=parent,
        depth=sum(term.width for term in terms[: len(forest)]),
        scales=np.concatenate([*(term.scales for term in terms), np.repeat(noise, noise >= 0)]),
        others=np.setdiff1d(np.arange(model.fixed.size, model.terms[0].hyper), effects),
        root=np.concatenate([prior.root, unknown, 1 / sd]),
        target=np.concatenate([prior.target, unknown, np.log(median) / sd]),
    )
