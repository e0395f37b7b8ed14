"""R-style formulas: from text to a response, terms, smooths, group terms and roles."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

from pmlcore.errors import DataError, FormulaError, ModelError, shown, suggestion
from pmlcore.formula.bars import split_bars
from pmlcore.formula.expressions import (
    Call,
    Column,
    Expression,
    calls_to,
    columns_of,
    guarded_parts,
    walk,
)
from pmlcore.formula.owners import MEAN, Owner, split_formulas
from pmlcore.formula.right_side import Bar, offset_roles, parse_right_side, summed
from pmlcore.formula.smooths import Smooth
from pmlcore.formula.terms import END, Term, TermParser
from pmlcore.formula.tokens import Token, resolve_columns, tokenize
from pmlcore.formula.translation import check_functions, parse_expression
from pmlcore.io.columns import match_names

MISSING = ("drop", "impute", "indicate")  # what may be done about a row that lacks a predictor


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
class Formula:
    """A parsed formula. `mentioned` is the part of the header that parses it the same way again.

    `terms` are the mean's, and `further` has those of the other linear predictors. `roles` holds
    the expressions for the offset, the trials and the like. The offset includes the terms written
    as offset(...). If a further predictor has one, all have, under names such as "sigma: offset".
    Each combination of the factors in `strata` has a baseline hazard of its own. The `terms`
    include is.na(x) for each column that is `indicated`.
    """

    text: str
    response: Expression | None
    terms: tuple[Term, ...]
    mentioned: tuple[str, ...]
    roles: dict[str, Expression] = field(default_factory=dict, hash=False)
    bars: tuple[Bar, ...] = ()
    smooths: tuple[Smooth, ...] = ()
    further: dict[Owner, tuple[Term, ...]] = field(default_factory=dict, hash=False)
    strata: tuple[Expression, ...] = ()
    missing: str = "drop"
    indicated: tuple[str, ...] = ()

    @property
    def survival(self) -> Call | None:
        """The response, if it is Surv(...)."""
        return next(iter(calls_to("Surv", *filter(None, [self.response]))), None)

    @property
    def terms_by_owner(self) -> dict[Owner, tuple[Term, ...]]:
        return {MEAN: self.terms, **self.further}

    @property
    def offsets(self) -> dict[str, Expression]:
        """The `roles` that are offsets, in the order of the linear predictors."""
        names = (owner.named("offset") for owner in self.terms_by_owner)
        return {name: self.roles[name] for name in names if name in self.roles}

    @cached_property
    def variables(self) -> tuple[Expression, ...]:
        """The distinct expressions on the right side, apart from what follows a bar."""
        plain, smooth = self.terms_by_owner.values(), (s.term for s in self.smooths)
        terms = chain(*plain, smooth, *(b.terms for b in self.bars), [self.strata])
        return tuple(dict.fromkeys(chain.from_iterable(terms)))

    @cached_property
    def grouping_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for bar in self.bars for name in bar.columns))

    @cached_property
    def label_columns(self) -> tuple[str, ...]:
        """The columns whose values the formula makes into levels or groups."""
        inner = (call.arguments[0] for call in calls_to("C", *self.sides))
        labelled = (x.name for x in inner if isinstance(x, Column))
        return (*self.grouping_columns, *self.id_columns, *labelled)

    @cached_property
    def id_columns(self) -> tuple[str, ...]:
        """The columns that only name groups, clusters or strata."""
        units = {role: x for role, x in self.roles.items() if role in ("cluster", "strata")}
        others = (x for role, x in self.roles.items() if role not in units or isinstance(x, Call))
        named = [*self.grouping_columns, *(x.name for x in units.values() if isinstance(x, Column))]
        read = columns_of(self.response, *self.variables, *others)
        return tuple(name for name in dict.fromkeys(named) if name not in read)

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
        names = (name for name in self.columns if name not in self.spared)
        return tuple(name for name in names if Column(name) not in self.guarded)

    @cached_property
    def filled(self) -> tuple[str, ...]:
        """The columns whose gaps `missing` fills. Those under is.na or ifelse are left to these."""
        kept_out = {*self.grouping_columns, *columns_of(*self.strata)}
        names = _unguarded_columns(self.variables) if self.missing != "drop" else []
        return tuple(name for name in names if name not in kept_out)

    def sparing(self, *needed: Expression | None, labels: bool) -> tuple[str, ...]:
        """The columns whose gaps cost no row: the `filled` ones, and any groups' `labels`."""
        groups = self.grouping_columns if labels and self.missing != "drop" else ()
        names = [*self.filled, *(x for x in groups if x not in columns_of(*self.variables))]
        return tuple(name for name in names if name not in columns_of(*needed))

    @cached_property
    def spared(self) -> tuple[str, ...]:
        """The columns that a training row may lack. A group's label cannot be imputed."""
        return self.sparing(self.response, *self.roles.values(), labels=self.missing == "indicate")

    def indicating(self, names: Collection[str]) -> Self:
        """The formula with is.na(x) in each linear predictor that reads one of these columns."""
        sides = {}
        for owner, terms in self.terms_by_owner.items():
            smooth = [each.term for each in self.smooths if each.owner == owner]
            varying = [term for bar in self.bars if bar.owner == owner for term in bar.terms]
            read = columns_of(*chain(*terms, *smooth, *varying))
            flags = [(indicator(name),) for name in read if name in names]
            sides[owner] = tuple(sorted(dict.fromkeys([*terms, *flags]), key=len))
        return replace(self, terms=sides.pop(MEAN), further=sides, indicated=tuple(names))

    @cached_property
    def guarded(self) -> frozenset[Expression]:
        """The parts that may lack a value in a row that is used, as x may in is.na(x)."""
        return frozenset(chain.from_iterable(map(guarded_parts, self.sides))) - set(self.needs)


def _unguarded_columns(variables: Sequence[Expression]) -> list[str]:
    read = ((name, variable) for variable in variables for name in columns_of(variable))
    return list(dict.fromkeys(x for x, whole in read if Column(x) not in guarded_parts(whole)))


def indicator(name: str) -> Call:
    """The expression for whether a column is missing."""
    return Call(f"is.na({name})", "is.na", (Column(name),))


def require_missing(choice: object) -> None:
    if not isinstance(choice, str) or choice not in MISSING:
        synonyms = {"omit": "drop", "mice": "impute", "indicator": "indicate"}
        hint = suggestion(choice, MISSING, synonyms)
        raise ModelError(f"`missing` cannot be {shown(choice)}. {hint}")


def term_name(term: Term) -> str:
    """A term as it is written in a formula."""
    return ":".join(variable.name for variable in term) or "Intercept"


def parse_formula(
    text: str,
    header: Sequence[str],
    *,
    response: bool | None = True,
    roles: Mapping[str, str] | None = None,
    missing: str = "drop",
) -> Formula:
    """Parse a formula against a table's column names.

    `response` says whether there must be a left side, or must not; None takes either. Each of
    `roles` is a column's name or an expression.
    """
    require_missing(missing)
    texts = split_formulas(text.meaning if isinstance(text, PinnedFormula) else text)
    tokens, *rights = map(tokenize, texts.values())
    paired = bool(tokens) and tokens[0] == Token("function", "cbind")
    every = [*tokens, *chain(*rights)]
    check_functions(every[paired:])
    tildes = [i for i, token in enumerate(every) if token.text == "~" and token.depth == 0]
    if len(tildes) > 1:
        raise FormulaError(
            "A formula has one ~, between the response and the predictors. One for another "
            "parameter follows a semicolon: 'y ~ x; sigma ~ z'."
        )
    split = tildes[0] if tildes else -1
    if response is not None and response != (split > 0):
        raise FormulaError(
            "The formula needs a response, then ~, then the predictors: 'y ~ x'."
            if response
            else "This model has no response. Leave the left side empty: '~ a + b'."
        )
    beside = {role: _role_tokens(role, given, header) for role, given in (roles or {}).items()}
    resolved, header = resolve_columns([*every, *chain(*beside.values())], header)
    stream = iter(resolved)
    tokens, *rights = (list(islice(stream, len(each))) for each in [tokens, *rights])
    parts = {role: parse_expression([*islice(stream, len(part))]) for role, part in beside.items()}
    if paired and split > 0:
        if "trials" in parts:
            raise FormulaError("cbind(successes, failures) gives the trials. Leave `trials` out.")
        left, parts["trials"] = _parse_pair(tokens[:split])
    else:
        left = _parse_response(tokens[:split]) if split > 0 else None
    taken = columns_of(left, *parts.values())
    sides = dict(zip(texts, map(split_bars, [tokens[split + 1 :], *rights]), strict=True))
    groupings = (bar.grouping for _, bars in sides.values() for bar in bars)
    taken += [token.column for token in chain(*groupings) if token.column]
    others = [name for name in header if name not in taken]
    elsewhere, spelling = [*filter(None, [left, *parts.values()])], dict[Any, tuple[str, ...]]()
    found = {
        k: parse_right_side(k, *side, others, elsewhere, spelling) for k, side in sides.items()
    }
    mentioned = {*taken, *(name for side in found.values() for name in side.mentioned)}
    formula = Formula(
        text,
        left,
        found[MEAN].terms,
        tuple(name for name in header if name in mentioned),
        parts | offset_roles(found, parts.get("offset")),
        tuple(bar for side in found.values() for bar in side.bars),
        tuple(smooth for side in found.values() for smooth in side.smooths),
        {owner: side.terms for owner, side in found.items() if owner != MEAN},
        found[MEAN].strata,
        missing,
    )
    if misplaced := calls_to("Surv", *formula.variables, *formula.roles.values()):
        raise FormulaError(f"{misplaced[0].name} is a response. It stands on the left of ~.")
    if formula.strata and not formula.survival:
        raise FormulaError(
            f"{formula.strata[0].name} gives each level a baseline hazard, and so needs a response "
            "such as Surv(time, event). For an intercept in each level, write the column alone."
        )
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
    return pair[0], summed(*pair)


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
