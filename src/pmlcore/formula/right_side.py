"""One linear predictor's side of a formula: its terms, smooths, group terms, offsets and strata."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from typing import NamedTuple

from pmlcore.errors import FormulaError
from pmlcore.formula.bars import BarTokens
from pmlcore.formula.expressions import Call, Constant, Expression, calls_to, columns_of
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.formula.smooths import Smooth, split_smooths
from pmlcore.formula.terms import Term, TermParser
from pmlcore.formula.tokens import Token


@dataclass(frozen=True)
class Bar:
    """A group term: `terms` vary between the combinations of labels in `columns`."""

    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    correlated: bool
    owner: Owner = MEAN

    @property
    def name(self) -> str:
        return ":".join(self.columns)


class RightSide(NamedTuple):
    terms: tuple[Term, ...]
    smooths: tuple[Smooth, ...]
    bars: tuple[Bar, ...]
    offsets: list[Expression]
    mentioned: list[str]
    strata: tuple[Expression, ...]


def parse_right_side(
    owner: Owner,
    fixed: list[Token],
    bar_tokens: list[BarTokens],
    others: list[str],
    elsewhere: list[Expression],
    spelling: dict[frozenset[str], tuple[str, ...]],
) -> RightSide:
    """Parse a right side, in which a dot stands for the `others`.

    No smooth or offset may be `elsewhere`.
    """
    parser, *slopes = (
        TermParser(part, others) for part in [fixed, *(b.varying for b in bar_tokens)]
    )
    terms, bars = parser.right_side(), _parse_bars(owner, bar_tokens, slopes, spelling)
    varying = [variable for slope in slopes for variable in slope.numbers]
    terms, offsets = _split_offsets(terms, list(parser.numbers), elsewhere + varying)
    terms, smooths = split_smooths(terms, elsewhere + varying, owner)
    in_smooths = [variable for smooth in smooths for variable in smooth.term]
    terms, strata = _split_strata(owner, terms, elsewhere + varying + in_smooths)
    if not (terms or smooths):
        raise FormulaError(f"The formula leaves no terms. {_least_formula(owner, offsets)}")
    mentioned = columns_of(*parser.numbers, *varying, *(smooth.by for smooth in smooths))
    return RightSide(terms, smooths, bars, offsets, mentioned, strata)


def offset_roles(
    sides: Mapping[Owner, RightSide], given: Expression | None
) -> dict[str, Expression]:
    parts = {owner: side.offsets for owner, side in sides.items()}
    parts[MEAN] = [*parts[MEAN], *filter(None, [given])]
    zero = [Constant(0.0, "0")] * any(own for owner, own in parts.items() if owner != MEAN)
    return {
        k.named("offset"): reduce(summed, own or zero) for k, own in parts.items() if own or zero
    }


def summed(a: Expression, b: Expression) -> Expression:
    return Call(f"{a.name} + {b.name}", "Add", (a, b))


def _least_formula(owner: Owner, offsets: list[Expression]) -> str:
    left = owner.parameter or "y"
    if not offsets:
        return f"For an intercept alone, write '{left} ~ 1'."
    known = ' For known sds, use family=Gaussian(known_sd="column") and no formula for sigma.'
    kept = f"Keep the intercept: '{left} ~ offset({reduce(summed, offsets).name})'."
    return kept + known * (left == "sigma")


def _split_offsets(
    terms: tuple[Term, ...], named: list[Expression], elsewhere: list[Expression]
) -> tuple[tuple[Term, ...], list[Expression]]:
    """The terms that have coefficients, and what stands in each offset(...) among the `named`."""
    offsets = calls_to("offset", *named)
    crossed = (variable for term in terms if len(term) > 1 for variable in term)
    removed = (offset for offset in offsets if (offset,) not in terms)
    if misplaced := calls_to("offset", *crossed, *removed, *elsewhere):
        raise FormulaError(
            f"{misplaced[0].name} must be added to the right of ~ by itself, as in "
            "'y ~ x + offset(log(t))'. To subtract, write offset(-z)."
        )
    kept = tuple(term for term in terms if not (term and term[0] in offsets))
    return kept, [offset.arguments[0] for offset in offsets]


def _split_strata(
    owner: Owner, terms: tuple[Term, ...], elsewhere: list[Expression]
) -> tuple[tuple[Term, ...], tuple[Expression, ...]]:
    """The terms that have coefficients, and a factor for each argument of each strata(...).

    In an interaction those factors stay, to give each stratum a slope of its own.
    """
    calls = calls_to("strata", *chain(*terms))
    if misplaced := calls_to("strata", *elsewhere) + calls * bool(owner.position):
        raise FormulaError(f"{misplaced[0].name} must be a term, as in 'Surv(t, e) ~ strata(g)'.")
    factors: dict[Expression, list[Expression]] = {
        call: [Call(f"strata({x.name})", "C", (x,), call.options) for x in call.arguments]
        for call in calls
    }
    kept = (term for term in terms if not (term and all(part in factors for part in term)))
    terms = tuple(tuple(chain(*(factors.get(part, [part]) for part in term))) for term in kept)
    return terms or ((),) * bool(calls), tuple(dict.fromkeys(chain(*factors.values())))


def _parse_bars(
    owner: Owner,
    sides: list[BarTokens],
    slopes: list[TermParser],
    spelling: dict[frozenset[str], tuple[str, ...]],
) -> tuple[Bar, ...]:
    """(1 | a/b) is (1 | a) + (1 | a:b), and b:a is spelled as a:b if that came first."""
    bars = []
    for (_, grouping, correlated), parser in zip(sides, slopes, strict=True):
        if not (terms := parser.right_side()):
            raise FormulaError("A group term has nothing left of |. For intercepts, write (1 | g).")
        if not all(token.column or token.text in ":/+*()%in%" for token in grouping):
            raise FormulaError(
                "Right of | stand the columns that label the groups, as in g, a:b or a/b. "
                "Numbers there are labels already, and need no C()."
            )
        for term in filter(None, TermParser(grouping, []).right_side()):
            columns = tuple(variable.name for variable in term)
            columns = spelling.setdefault(frozenset(columns), columns)
            bars.append(Bar(columns, terms, correlated, owner))
    return tuple(bars)
