"""Reading a hypothesis, such as "dose + dose:sex[T.male] > 0", as arithmetic on known names.

Its text is never executed. Python's parser sees only operators, numbers and placeholders.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pmlcore.errors import FormulaError, shown, suggestion
from pmlcore.formula.expressions import Call, Column, Constant, Expression
from pmlcore.formula.functions import ARITHMETIC, NUMPY
from pmlcore.formula.tokens import QUOTED

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*NUMPY, "expm1", "tanh")},
    **dict.fromkeys(("expit", "plogis"), special.expit),
    **dict.fromkeys(("logit", "qlogis"), special.logit),
    "pnorm": special.ndtr,
}
OPERATORS = {
    name: ARITHMETIC[name] for name in ["Add", "Sub", "Mult", "Div", "Pow", "USub", "UAdd"]
}
RELATIONS = {ast.Eq: "=", ast.Gt: ">", ast.GtE: ">", ast.Lt: "<", ast.LtE: "<"}
MOST_TOKENS = 600

_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?![\w.])")
_TOKEN = re.compile(
    rf"`(?P<quoted>[^`]+)`|(?P<number>{_NUMBER.pattern})|(?P<symbol>\*\*|[<>=]=?|[-+*/()])"
    rf"|(?P<function>(?:{'|'.join(FUNCTIONS)})(?=\())"
)
_QUOTED, _STRAY = re.compile(QUOTED), re.compile(r"[!;,%&|~`]")
_GOES_ON = re.compile(r"[\w.:(\[]")  # What stands before it is only the start of a name.
_WORD = re.compile(r"(?:[\w.: ]|\[.*?\]|\(.*?\))+|.", re.DOTALL)


class Hypothesis(NamedTuple):
    """Two `sides` in a `relation`, or more that are all equal. Its names are `Column`s."""

    sides: tuple[Expression, ...]
    relation: str


def evaluate(expression: Expression, values: Mapping[str, np.ndarray]) -> Any:
    if isinstance(expression, Call):
        function = OPERATORS.get(expression.function) or FUNCTIONS[expression.function]
        return function(*(evaluate(argument, values) for argument in expression.arguments))
    return values[expression.name] if isinstance(expression, Column) else expression.value


class Reader:
    """A tokenizer that matches the longest of its `names` at each place, however it is spaced."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self.spellings: dict[str, list[str]] = defaultdict(list)
        for name in self.names:
            for spelling in (name, f"`{name}`") if "`" in name else (name,):
                self.spellings[_squeezed(spelling)].append(name)

    def read(self, text: str) -> Hypothesis:
        """An expression alone is set equal to zero."""
        tokens = [*self._tokens(text)]
        if len(tokens) > MOST_TOKENS:
            raise FormulaError(
                f"{shown(text)} has {len(tokens):,} parts, and the limit is {MOST_TOKENS}. Do the "
                "arithmetic on fit.draws."
            )
        words = (own if isinstance(own, str) else f"_{k}" for k, own in enumerate(tokens))
        try:
            tree = ast.parse(" ".join(words), mode="eval").body
            sides, relations = [tree], ["="]
            if isinstance(tree, ast.Compare):
                sides = [tree.left, *tree.comparators]
                relations = [RELATIONS[type(sign)] for sign in tree.ops]
            built = [_built(side, tokens) for side in sides]
        except (SyntaxError, RecursionError):
            raise _malformed(text) from None
        if len(relations) > 1 and set(relations) != {"="}:
            raise FormulaError(f"{shown(text)} has several comparisons. Ask them one by one.")
        zero = [Constant(0.0, "0")] * (len(built) == 1)
        return Hypothesis((*built, *zero), relations[0])

    def _tokens(self, text: str, without: str = "") -> Iterator[str | Column | Constant]:
        rest = _QUOTED.sub(_unquoted_part, _squeezed(text))
        while rest := rest.lstrip():
            found, token = self._longest(rest, without), _TOKEN.match(rest)
            if found:
                self._require_one_reading(found)
                yield self._column(found, text)
            elif not token and _STRAY.match(rest):
                raise _malformed(text)
            elif not token:
                raise self._unknown(_WORD.findall(rest)[0])
            elif token["quoted"]:
                yield self._column(token["quoted"], text)
            elif token["number"]:
                yield Constant(float(token[0]), token[0])
            else:
                yield "==" if token[0] == "=" else token[0]
            rest = rest[len(found) if found or not token else token.end() :]

    def _longest(self, text: str, without: str) -> str:
        names = (
            name
            for name in self.spellings
            if text.startswith(name) and not _GOES_ON.match(text, len(name))
            if name != without and not _NUMBER.fullmatch(name)
        )
        return max(names, key=len, default="")

    def _require_one_reading(self, spelling: str) -> None:
        """log(x) has two, if both it and x are terms."""
        try:
            tokens = [*self._tokens(spelling, without=spelling)]
        except FormulaError:
            return
        if parts := [token.name for token in tokens if isinstance(token, Column)]:
            name = self.spellings[spelling][0]
            raise FormulaError(
                f"{name} is a name, and also arithmetic on {parts[0]}. Put backticks around the "
                f"one that you mean: `{name}` or `{parts[0]}`."
            )

    def _column(self, spelling: str, text: str) -> Column:
        if not (names := self.spellings.get(spelling)):
            raise self._unknown(spelling)
        return Column(next((name for name in names if name in text), names[0]))

    def _unknown(self, word: str) -> FormulaError:
        hint = suggestion(word, self.names)
        if "(" in word and not hint.startswith("Did"):
            hint += f" The functions are {', '.join(FUNCTIONS)}."
        return FormulaError(f"The fit has no parameter or term {shown(word)}. {hint}")


def _malformed(text: str) -> FormulaError:
    return FormulaError(
        f"{shown(text)} is not a hypothesis. Join names and numbers with + - * / ^ and brackets, "
        'and compare two sides with >, < or =, as in "a + 2 * b > 0". Give several in a list.'
    )


def _unquoted_part(quoted: re.Match[str]) -> str:
    """`a b`:c[T.d], as a formula would have it, is the parameter a b:c[T.d]."""
    before, after = quoted.string[: quoted.start()], quoted.string[quoted.end() :]
    return quoted[0][1:-1] if before.endswith(":") or after.startswith((":", "[")) else quoted[0]


def _squeezed(text: str) -> str:
    """Without the spaces that part no two words, and with one way to write a power."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(text.split())).replace("^", "**")


def _built(node: ast.expr, tokens: list[str | Column | Constant]) -> Expression:
    match node:
        case ast.Name(name) if name not in FUNCTIONS:
            leaf = tokens[int(name[1:])]
            assert not isinstance(leaf, str)
            return leaf
        case ast.BinOp(left, operator, right):
            function, operands = type(operator).__name__, [left, right]
        case ast.UnaryOp(sign, operand):
            function, operands = type(sign).__name__, [operand]
        case ast.Call(ast.Name(function), [operand], []) if function in FUNCTIONS:
            operands = [operand]
        case _:
            raise SyntaxError
    arguments = tuple(_built(operand, tokens) for operand in operands)
    return Call(f"{function}({', '.join(x.name for x in arguments)})", function, arguments)
