"""The algebra of a formula's right side: from tokens to an ordered list of terms.

The operators are those of Wilkinson and Rogers (1973), with formulaic's order of terms.
"""

from collections.abc import Iterable, Sequence
from itertools import chain

from pmlcore.errors import FormulaError
from pmlcore.formula.bars import USAGE
from pmlcore.formula.expressions import Column, Expression
from pmlcore.formula.limits import MAX_COLUMNS, MAX_EXPANSION, MAX_ORDER
from pmlcore.formula.tokens import Token
from pmlcore.formula.translation import parse_expression

Term = tuple[Expression, ...]
"""The variables that are multiplied together. The intercept has none."""

_Terms = dict[frozenset[int], tuple[int, ...]]
"""An ordered set of terms, by their variables' numbers, in which a:b and b:a are one."""

END = Token("end", "")


class TermParser:
    """Recursive descent. From loosest to tightest: + and -; * and /; %in%; :; ** and ^."""

    def __init__(self, tokens: list[Token], others: Sequence[str]) -> None:
        self.tokens = [END, *reversed(tokens)]
        self.others = others
        self.numbers: dict[Expression, int] = {}
        self.formed = 0

    @property
    def next(self) -> Token:
        return self.tokens[-1]

    def take(self, *symbols: str) -> str | None:
        return self.tokens.pop().text if self.next.text in symbols else None

    def right_side(self) -> tuple[Term, ...]:
        terms = self.sum({frozenset(): ()})
        if self.next is not END:
            raise self.unexpected()
        variables = list(self.numbers)
        return tuple(tuple(variables[i] for i in term) for term in sorted(terms.values(), key=len))

    def sum(self, terms: _Terms) -> _Terms:
        while True:
            adding = True
            while sign := self.take("+", "-"):
                adding ^= sign == "-"
            outermost = self.next.depth == 0
            if outermost and self.take("0"):
                adding, operand = not adding, self.collect([()])
            else:
                operand = self.product()
            for key, term in operand.items():
                if adding:
                    terms.setdefault(key, term)
                elif key or outermost:
                    terms.pop(key, None)
                else:
                    raise FormulaError("Write - 1 outside all brackets to remove the intercept.")
            _check_count(terms)
            if self.next.text not in ("+", "-"):
                return terms

    def product(self) -> _Terms:
        left = self.nesting()
        while operator := self.take("*", "/"):
            right = self.nesting()
            self.refuse_square(left, right)
            if operator == "*":
                parts = [left, right, self.cross(left, right)]
            else:
                parts = [left, self.within(left, right)]
            left = self.collect(term for part in parts for term in part.values())
        return left

    def nesting(self) -> _Terms:
        inner = self.interaction()
        while self.take("%in%"):
            outer = self.interaction()
            self.refuse_square(inner, outer)
            inner = self.within(outer, inner)
        return inner

    def interaction(self) -> _Terms:
        left = self.power()
        while self.take(":"):
            right = self.power()
            self.refuse_square(left, right)
            left = self.cross(left, right)
        return left

    def power(self) -> _Terms:
        terms = base = self.atom()
        if self.take("**", "^"):
            exponent = self.next.text
            self.refuse_square(base, base, exponent if self.next.kind == "number" else "2")
            if not (exponent.isdecimal() and len(exponent) < 10 and int(exponent) > 0):
                raise FormulaError("In (a + b) ** n, n must be a positive whole number.")
            self.tokens.pop()
            for _ in range(min(int(exponent), len(base)) - 1):
                terms = self.cross(terms, base)
        return terms

    def atom(self) -> _Terms:
        if self.take("("):
            terms = self.sum({})
            if not self.take(")"):
                raise self.unexpected()
            return terms
        if self.take("1"):
            return self.collect([()])
        variables = map(Column, self.others) if self.take(".") else [self.variable()]
        return self.collect((self.numbers.setdefault(v, len(self.numbers)),) for v in variables)

    def variable(self) -> Expression:
        first = self.next
        if first.column:
            self.tokens.pop()
            return Column(first.column)
        if first.kind != "function" and first.text != "{":
            raise self.unexpected()
        tokens = [self.tokens.pop()]
        while tokens[-1].text not in (")", "}") or tokens[-1].depth > first.depth:
            tokens.append(self.tokens.pop())
        return parse_expression(tokens[1:-1] if first.text == "{" else tokens)

    def cross(self, left: _Terms, right: _Terms) -> _Terms:
        pairs = (a + b for a in left.values() for b in right.values())
        return self.collect(tuple(dict.fromkeys(pair)) for pair in pairs)

    def within(self, outer: _Terms, inner: _Terms) -> _Terms:
        """Each inner term, crossed with all the outer variables at once."""
        return self.cross(self.collect([tuple(dict.fromkeys(chain(*outer.values())))]), inner)

    def collect(self, candidates: Iterable[tuple[int, ...]]) -> _Terms:
        """Drop repeats. Every term is formed here, so the limits bite before the work is done."""
        terms: _Terms = {}
        for term in candidates:
            terms.setdefault(frozenset(term), term)
            self.formed += 1
            _check_count(terms)
            if len(term) > MAX_ORDER:
                raise FormulaError(f"An interaction is past the limit of {MAX_ORDER} variables.")
            if self.formed > MAX_EXPANSION:
                raise FormulaError(
                    f"Multiplying out the formula passes the limit of {MAX_EXPANSION:,} products. "
                    "Use fewer interactions."
                )
        return terms

    def refuse_square(self, left: _Terms, right: _Terms, exponent: str = "2") -> None:
        """By the rules of formulas x^2 and x*x are just x, which is never what was meant."""
        if len(left) == 1 and left.keys() == right.keys() and (term := next(iter(left.values()))):
            variables = list(self.numbers)
            name = " * ".join(_quoted(variables[i]) for i in term)
            name = name if len(term) == 1 else f"({name})"
            raise FormulaError(
                f"In a formula, crossing {name} with itself gives just {name}. "
                f"For the power, write I({name} ** {exponent})."
            )

    def unexpected(self) -> FormulaError:
        token = self.next
        if token is END:
            return FormulaError("The formula ends where a term should follow.")
        hint = "Join terms with +, and put a name with odd characters in backticks."
        if token.text == "0":
            hint = "Write 0 + outside all brackets to remove the intercept."
        elif token.text == "|":
            hint = f"{USAGE} The terms for zeros follow a semicolon: 'y ~ x; zero ~ z'."
        elif token.text in ("<", "<=", ">", ">=", "==", "!=", "!", "&"):
            hint = "Put a test in I(), as in I(x > 0)."
        elif token.kind == "number":
            hint = "Put arithmetic in I(), as in I(2 * x), and a column's name in backticks."
        elif token.kind == "text":
            hint = f"A column's name goes in backticks: `{token.text[1:-1]}`."
        return FormulaError(f"The formula has {token.text!r} where it cannot stand. {hint}")


def _quoted(variable: Expression) -> str:
    plain = not isinstance(variable, Column) or variable.name.isidentifier()
    return variable.name if plain else f"`{variable.name}`"


def _check_count(terms: _Terms) -> None:
    if len(terms) > MAX_COLUMNS:
        raise FormulaError(
            f"The formula expands past the limit of {MAX_COLUMNS:,} columns. "
            "Use fewer predictors or interactions."
        )
