"""A Cox fit's terms as they are tested for proportional hazards, with contrasts in words."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pmlcore.criticism.survival.risk_sets import PURPOSE
from pmlcore.formula.expressions import Call, columns_of
from pmlcore.formula.parsing import term_name
from pmlcore.formula.terms import Term
from pmlcore.formula.transforms import SMOOTHS
from pmlcore.posterior import Posterior
from pmlcore.prediction import contrasts
from pmlcore.prediction.smooths import smooths_of
from pmlcore.prediction.variables import Variable, variables_of

MOST_COLUMNS = 24  # A wider term is tested by its fitted effect, as a smooth is.

Moves = dict[str, np.ndarray]  # what each contrast adds to some columns, by its words


class Tested(NamedTuple):
    """A term's standardized `columns` (row, column), their coefficients, and `moves` in them."""

    term: Term
    columns: np.ndarray
    beta: np.ndarray
    moves: Moves

    @property
    def is_one_number(self) -> bool:
        return len(self.beta) == 1 and not _has_two_values(self.columns)


def tested_terms(fit: Posterior, steps: Mapping[str, float]) -> list[Tested]:
    """The fit's terms with their contrasts.

    A number that is not in `steps` takes its usual step.
    """
    layout, dropped = fit.encoder.layout, set(fit.redundancy.dropped.tolist())
    assert layout is not None
    names: dict[Term, dict[int, str]] = defaultdict(dict)
    for each in filter(lambda each: each.term, layout.terms):
        for j in each.columns:
            if (place := j + fit.encoder.adds_intercept) not in dropped:
                names[each.term][place] = layout.names[j]
    variables = {frozenset([variable.name]): variable for variable in variables_of(fit, "link")}
    return [
        _tested(fit, term, own, variables.get(frozenset(columns_of(*term))), steps)
        for term, own in names.items()
    ]


def name_of(term: Term) -> str:
    """A term's name. That of a smooth already holds its `by`."""
    is_smooth = isinstance(term[0], Call) and term[0].function in SMOOTHS
    return term[0].name if is_smooth else term_name(term)


def _tested(
    fit: Posterior,
    term: Term,
    names: dict[int, str],
    variable: Variable | None,
    steps: Mapping[str, float],
) -> Tested:
    """`names` are those of the term's columns by their places. It may be in one `variable`."""
    design, own = fit.training_rows(PURPOSE), [*names]
    beta = fit.redundancy.expand(fit.unpack(fit.centre)[0])
    as_one = len(own) > MOST_COLUMNS or term in (smooth.term for smooth in smooths_of(fit))
    picks = np.zeros((len(beta), 1 if as_one else len(own)))
    picks[own] = beta[own, None] if as_one else np.eye(len(own))
    X = design.X[:, own] @ picks[own] if isinstance(design.X, np.ndarray) else design.X @ picks
    centred = X - np.average(X, 0, design.weights)
    sd = np.sqrt(np.average(centred**2, 0, design.weights))
    sd = np.where(sd > 0, sd, 1)
    moves = _of_variable(variable, own, picks, steps) if variable else {}
    if as_one:
        moves = moves or _of_effect(name_of(term), X)
        moves = dict([max(moves.items(), key=lambda pair: abs(pair[1][0]))])
    moves = moves or _of_columns([*names.values()], X, sd)
    standardized = {words: move / sd for words, move in moves.items()}
    return Tested(term, centred / sd, sd if as_one else sd * beta[own], standardized)


def _of_variable(
    variable: Variable, own: list[int], picks: np.ndarray, steps: Mapping[str, float]
) -> Moves:
    """The findings' contrasts, as far as they move the term whose columns are `own`."""
    if variable.levels is not None:
        found = contrasts.of_levels(variable.commonest(MOST_COLUMNS + 1))
    elif len(own) > 1:
        found = contrasts.along(variable)
    else:
        step = steps.get(variable.name, variable.step)
        found = [contrasts.of_bend(variable) or contrasts.of_step(variable, step)]
    alone = " (by this term alone)" * (variable.interacts or len(variable.columns) > len(own))
    row, moves = np.zeros(1, int), {}
    for words, *ends in found:
        before, after = (np.asarray(variable.design(row, x[row]))[0] for x in ends)
        if (move := (after - before) @ picks[variable.columns]).any():
            moves[words + alone] = move
    return moves


def _of_effect(name: str, effect: np.ndarray) -> Moves:
    ordered, tenth = np.sort(effect, axis=0), max(len(effect) // 10, 1)
    words = f"the tenth of the rows where {name} is highest rather than the lowest tenth"
    return {words: (ordered[-tenth:] - ordered[:tenth]).mean(axis=0)}


def _of_columns(names: list[str], X: np.ndarray, sds: np.ndarray) -> Moves:
    """A column with two values goes from one to the other, and a number moves by about 2 sds."""
    moves = {}
    for name, x, sd, unit in zip(names, X.T, sds, np.eye(len(names)), strict=True):
        if _has_two_values(x):
            words = f"{name} = {x.max():.12g} rather than {x.min():.12g}"
            moves[f"the term {name}" if "[" in name else words] = np.ptp(x) * unit
        else:
            step = float(f"{2 * sd:.1g}")
            moves[f"{step:,.12g} more in {name}"] = step * unit
    return moves


def _has_two_values(x: np.ndarray) -> bool:
    return bool(np.all((x == x.min()) | (x == x.max())))
