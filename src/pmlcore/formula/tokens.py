"""Cutting a formula into tokens, and finding the columns that it names."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.limits import MAX_LENGTH, MAX_NESTING
from pmlcore.io.columns import match_names

_LETTER = r"""[^\s()\[\]{}+\-*/:^~|,=<>!&%`'"]"""
QUOTED, TEXT = r"`[^`]+`", r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_TOKEN = re.compile(
    rf"""(?P<quoted>{QUOTED})
    |(?P<text>{TEXT})
    |(?P<number>(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?(?!{_LETTER}))
    |(?P<function>(?:(?:base|splines|survival|stats)::)?{_LETTER}++(?=\s*+\())
    |(?P<keyword>{_LETTER}++(?=\s*+=(?!=)))
    |(?P<symbol>\*\*|//|%in%|[=!<>]=|\.(?!{_LETTER})|(?!{_LETTER})\S)
    |(?P<column>{_LETTER}++)""",
    re.VERBOSE,
)
_WORDS = {"TRUE": "True", "FALSE": "False"} | {
    word: word for word in ("True", "False", "None", "and", "or", "not")
}
CONSTANTS = {"T": True, "F": False, "NA": math.nan, "Inf": math.inf, "pi": math.pi}
_CONTRAST = re.compile(r"contr\..+|(?i:treatment|sum|helmert|poly|diff)")
_CLOSING = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Token:
    """A piece of a formula. `depth` counts the brackets around it, a bracket's own aside.

    A "word" is one of the `CONSTANTS`, unless the table has such a column.
    """

    kind: str
    text: str
    depth: int = 0

    @property
    def column(self) -> str | None:
        """The column that the token names, if it names one."""
        return {"column": self.text, "word": self.text, "quoted": self.text[1:-1]}.get(self.kind)


def require_text(formula: object) -> None:
    if not isinstance(formula, str):
        raise FormulaError(f"A formula is text, like 'y ~ x', not a {type(formula).__name__}.")
    if len(formula) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(formula):,} characters, and the limit is {MAX_LENGTH:,}. "
            "Write `.` for all other columns."
        )


def tokenize(formula: str) -> list[Token]:
    """The tokens of a formula whose brackets and quotes are balanced."""
    require_text(formula)
    tokens = list(_scan(formula))
    for first, second in pairwise(tokens):
        if {first.kind, second.kind} <= {"column", "word", "number"}:
            raise FormulaError(
                f"Nothing joins {first.text!r} and {second.text!r}. Put + between terms, "
                f"or backticks around a name with spaces: `{first.text} {second.text}`."
            )
    return tokens


def _scan(formula: str) -> Iterator[Token]:
    # Each open bracket, with whether it holds arithmetic or terms, and the word before it.
    brackets: list[tuple[str, bool, str]] = []
    previous = Token("symbol", "")
    for match in _TOKEN.finditer(formula):
        kind, text = str(match.lastgroup), match.group()
        bracket, in_expression, callee = brackets[-1] if brackets else ("", False, "")
        if text in ("`", "'", '"'):
            raise FormulaError(f"The {text} at character {match.end()} is never closed.")
        if in_expression and text in _WORDS:
            kind, text = "symbol", _WORDS[text]
        elif in_expression and kind == "column" and text in CONSTANTS:
            is_option = previous.text == "=" or bracket == "[" or callee == "c"
            kind = "constant" if is_option else "word"
        elif callee == "C" and previous.text in (",", "=") and _CONTRAST.fullmatch(text):
            kind = "contrast"
        if text in _CLOSING.values() and (not brackets or _CLOSING[brackets.pop()[0]] != text):
            raise FormulaError(f"The {text} at character {match.end()} closes nothing.")
        yield (token := Token(kind, text, len(brackets)))
        if text in _CLOSING:
            arithmetic = in_expression or text == "{" or previous.kind == "function"
            brackets.append((text, arithmetic, previous.text))
        if len(brackets) > MAX_NESTING:
            raise FormulaError(f"The formula nests brackets past the limit of {MAX_NESTING}.")
        previous = token
    if brackets:
        raise FormulaError(f"The formula has a {brackets[-1][0]} that is never closed.")


def resolve_columns(tokens: list[Token], header: Sequence[str]) -> tuple[list[Token], list[str]]:
    """Respell the tokens and the header so that each column has one name: its first mention."""
    pairs = pairwise([Token("symbol", ""), *tokens])
    tokens = [_settled(token, previous, header) for previous, token in pairs]
    try:
        sources = match_names(dict.fromkeys(t.column for t in tokens if t.column), header)
    except DataError as error:
        raise FormulaError(str(error)) from None
    spelling: dict[str, str] = {}
    for name, source in sources.items():
        spelling.setdefault(source, name)

    def respell(token: Token) -> Token:
        if token.column is None or (name := spelling[sources[token.column]]) == token.column:
            return token
        return Token(token.kind, f"`{name}`" if token.kind == "quoted" else name, token.depth)

    return [respell(token) for token in tokens], [spelling.get(name, name) for name in header]


def _settled(token: Token, previous: Token, header: Sequence[str]) -> Token:
    """A column `t` can be written `T`, but not where a value is expected, as in `flag == T`."""
    if token.kind != "word":
        return token
    names = (name.strip().casefold() for name in header)
    alike = previous.text not in ("==", "!=", ",") and token.text.casefold() in names
    return replace(token, kind="column" if token.text in header or alike else "constant")
