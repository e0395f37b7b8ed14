"""R-style formulas: from text to a response, terms, smooths, group terms and roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import chain, islice
from typing import Self

from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.bars import BarTokens, split_bars
from pmlcore.formula.expressions import (
    Call,
    Column,
    Expression,
    calls_to,
    columns_of,
    guarded_parts,
    walk,
)
from pmlcore.formula.smooths import Smooth, split_smooths
from pmlcore.formula.terms import END, Term, TermParser
from pmlcore.formula.tokens import Token, resolve_columns, tokenize
from pmlcore.formula.translation import check_functions, parse_expression
from pmlcore.io.columns import match_names


class PinnedFormula(str):
    """A formula whose columns are settled, such as those that a saved fit had.

    It reads as it was written, and is parsed as `meaning`. Only the True/False variables in
    `logicals` are factors, and the others are numbers.
    """

    meaning: str
    logicals: tuple[str, ...]

    @classmethod
    def of(cls, written: str, meaning: str, logicals: Sequence[str]) -> Self:
        pinned = cls(written)
        pinned.meaning, pinned.logicals = meaning, tuple(logicals)
        return pinned


@dataclass(frozen=True)
class Bar:
    """A group term: `terms` vary between the combinations of labels in `columns`."""

    columns: tuple[str, ...]
    terms: tuple[Term, ...]
    correlated: bool

    @property
    def name(self) -> str:
        return ":".join(self.columns)


@dataclass(frozen=True)
class Formula:
    """A parsed formula. `mentioned` is the part of the header that parses it the same way again.

    `roles` holds the expressions for the offset, the trials and the like. The offset
    includes the terms written as offset(...).
    """

    text: str
    response: Expression | None
    terms: tuple[Term, ...]
    mentioned: tuple[str, ...]
    roles: dict[str, Expression] = field(default_factory=dict, hash=False)
    bars: tuple[Bar, ...] = ()
    smooths: tuple[Smooth, ...] = ()

    @cached_property
    def variables(self) -> tuple[Expression, ...]:
        """The distinct expressions on the right side, apart from what follows a bar."""
        terms = chain(self.terms, (s.term for s in self.smooths), *(b.terms for b in self.bars))
        return tuple(dict.fromkeys(chain.from_iterable(terms)))

    @cached_property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for bar in self.bars for name in bar.columns))

    @cached_property
    def label_columns(self) -> tuple[str, ...]:
        """The columns whose values the formula makes into levels or groups."""
        inner = (call.arguments[0] for call in calls_to("C", *self.sides))
        return (*self.grouping_columns, *(x.name for x in inner if isinstance(x, Column)))

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the right side reads."""
        return tuple(dict.fromkeys([*columns_of(*self.variables), *self.grouping_columns]))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that either side or a role reads, the response's first."""
        left, beside = columns_of(self.response), columns_of(*self.roles.values())
        return tuple(dict.fromkeys([*left, *self.predictors, *beside]))

    @cached_property
    def sides(self) -> tuple[Expression, ...]:
        """The response, the variables and the roles."""
        return tuple(filter(None, [self.response, *self.variables, *self.roles.values()]))

    @cached_property
    def parts(self) -> tuple[Expression, ...]:
        """The distinct expressions at any depth of the `sides`."""
        return tuple(dict.fromkeys(chain.from_iterable(map(walk, self.sides))))

    @cached_property
    def needs(self) -> tuple[Expression, ...]:
        """All that must have a value in a row for the row to be used."""
        return (*self.sides, *map(Column, self.grouping_columns))

    @cached_property
    def required_columns(self) -> tuple[str, ...]:
        """The columns in which a missing value always costs its row."""
        return tuple(name for name in self.columns if Column(name) not in self.guarded)

    @cached_property
    def guarded(self) -> frozenset[Expression]:
        """The parts that may lack a value in a row that is used, as x may in is.na(x)."""
        return frozenset(chain.from_iterable(map(guarded_parts, self.sides))) - set(self.needs)


def term_name(term: Term) -> str:
    """A term as it is written in a formula."""
    return ":".join(variable.name for variable in term) or "Intercept"


def parse_formula(
    text: str,
    header: Sequence[str],
    *,
    response: bool | None = True,
    roles: Mapping[str, str] | None = None,
) -> Formula:
    """Parse a formula against a table's column names.

    `response` says whether there must be a left side, or must not; None takes either. Each of
    `roles` is a column's name or an expression.
    """
    tokens = tokenize(text.meaning if isinstance(text, PinnedFormula) else text)
    paired = bool(tokens) and tokens[0] == Token("function", "cbind")
    check_functions(tokens[paired:])
    tildes = [i for i, token in enumerate(tokens) if token.text == "~" and token.depth == 0]
    if len(tildes) > 1:
        raise FormulaError("A formula has one ~, between the response and the predictors.")
    split = tildes[0] if tildes else -1
    if response is not None and response != (split > 0):
        raise FormulaError(
            "The formula needs a response, then ~, then the predictors: 'y ~ x'."
            if response
            else "This model has no response. Leave the left side empty: '~ a + b'."
        )
    beside = {role: _role_tokens(role, given, header) for role, given in (roles or {}).items()}
    resolved, header = resolve_columns([*tokens, *chain(*beside.values())], header)
    stream = iter(resolved)
    tokens = list(islice(stream, len(tokens)))
    parts = {role: parse_expression([*islice(stream, len(part))]) for role, part in beside.items()}
    if paired and split > 0:
        if "trials" in parts:
            raise FormulaError("cbind(successes, failures) gives the trials. Leave `trials` out.")
        left, parts["trials"] = _parse_pair(tokens[:split])
    else:
        left = _parse_response(tokens[:split]) if split > 0 else None
    taken = columns_of(left, *parts.values())
    fixed, bar_tokens = split_bars(tokens[split + 1 :])
    taken += [token.column for bar in bar_tokens for token in bar.grouping if token.column]
    others = [name for name in header if name not in taken]
    parser, *slopes = (
        TermParser(part, others) for part in [fixed, *(b.varying for b in bar_tokens)]
    )
    terms, bars = parser.right_side(), _parse_bars(bar_tokens, slopes)
    elsewhere = [left, *parts.values(), *(v for slope in slopes for v in slope.numbers)]
    terms, offsets = _split_offsets(terms, list(parser.numbers), [*filter(None, elsewhere)])
    terms, smooths = split_smooths(terms, [*filter(None, elsewhere)])
    if offsets:
        parts["offset"] = reduce(_sum, filter(None, [*offsets, parts.get("offset")]))
    if not (terms or smooths):
        raise FormulaError("The formula leaves no terms. For an intercept alone, write 'y ~ 1'.")
    mentioned = {*taken, *columns_of(*chain(parser.numbers, *(p.numbers for p in slopes)))}
    mentioned.update(columns_of(*(smooth.by for smooth in smooths)))
    used = tuple(name for name in header if name in mentioned)
    formula = Formula(text, left, terms, used, parts, bars, smooths)
    if left and left in (*formula.variables, *map(Column, formula.grouping_columns)):
        raise FormulaError(f"The response {left.name!r} cannot also be a predictor.")
    return formula


def _role_tokens(role: str, text: str, header: Sequence[str]) -> list[Token]:
    """A column's name needs no backticks here, whatever it holds."""
    try:
        match_names([text], header)
    except DataError as absent:
        try:
            tokens = tokenize(text)
        except FormulaError as unreadable:
            raise FormulaError(f"`{role}` is {text!r}. {absent} {unreadable}") from None
        check_functions(tokens)
        return tokens
    return [Token("quoted", f"`{text}`")]


def _parse_pair(tokens: list[Token]) -> tuple[Expression | None, Expression]:
    """The successes and the trials of cbind(successes, failures)."""
    commas = [i for i, token in enumerate(tokens) if token.text == "," and token.depth == 1]
    if len(commas) != 1 or any(token.depth == 0 for token in tokens[2:-1]):
        raise FormulaError("cbind takes two counts, as in 'cbind(successes, failures) ~ x'.")
    pair = parse_expression(tokens[2 : commas[0]]), parse_expression(tokens[commas[0] + 1 : -1])
    return pair[0], _sum(*pair)


def _sum(a: Expression, b: Expression) -> Expression:
    return Call(f"{a.name} + {b.name}", "Add", (a, b))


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


def _parse_bars(sides: list[BarTokens], slopes: list[TermParser]) -> tuple[Bar, ...]:
    """(1 | a/b) is (1 | a) + (1 | a:b), and b:a is spelled as a:b if that came first."""
    bars, spelling = [], dict[frozenset[str], tuple[str, ...]]()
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
            bars.append(Bar(spelling.setdefault(frozenset(columns), columns), terms, correlated))
    return tuple(bars)


def _parse_response(tokens: list[Token]) -> Expression:
    parser = TermParser(tokens, [])
    if tokens[0].column or tokens[0].kind == "function" or tokens[0].text == "{":
        response = parser.variable()
        if parser.next is END:
            return response
    raise FormulaError(
        "The left of ~ must be one response. Put arithmetic in I(), as in I(a / b), "
        "and a name with odd characters in backticks."
    )
