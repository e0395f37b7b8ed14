"""Finding the group terms of a formula, such as (1 + x | g), which lme4 calls bars."""

from dataclasses import replace
from typing import NamedTuple

from pmlcore.errors import FormulaError
from pmlcore.formula.tokens import Token

USAGE = "A group term stands in its own brackets and is added with +: 'y ~ x + (1 + x | g)'."


class BarTokens(NamedTuple):
    varying: list[Token]
    grouping: list[Token]
    correlated: bool


def split_bars(tokens: list[Token]) -> tuple[list[Token], list[BarTokens]]:
    """A formula's right side without its group terms, and the two sides of each of those."""
    fixed: list[Token] = []
    bars, start = [], 0
    for stop in [*(i for i, t in enumerate(tokens) if _joins_terms(t) and i), len(tokens)]:
        summand, start = tokens[start:stop], stop
        body = summand[1:] if summand and summand[0].text == "+" else summand
        inside = [replace(token, depth=token.depth - 1) for token in body[1:-1]]
        bracketed = bool(body) and body[0].text == "(" and all(t.depth >= 0 for t in inside)
        marks = [i for i, token in enumerate(inside) if token == Token("symbol", "|")]
        if not (bracketed and marks):
            fixed += summand
            continue
        varying, grouping = inside[: marks[0]], inside[marks[-1] + 1 :]
        dangling = bool(fixed) and fixed[-1].text == "-"
        if marks[-1] - marks[0] > 1 or not varying or not grouping or dangling:
            raise FormulaError(USAGE)
        bars.append(BarTokens(varying, grouping, correlated=len(marks) == 1))
    return fixed or [Token("number", "1")] * bool(bars), bars


def _joins_terms(token: Token) -> bool:
    return token.depth == 0 and token.text in ("+", "-")
