"""From the tokens of an expression to its tree.

Python's parser reads the arithmetic, and its tree is translated node by node. Nothing is ever
compiled or executed, so a formula can do only what `functions` lists.
"""

import ast
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from inspect import signature
from itertools import islice
from typing import Any

from pmlcore.errors import FormulaError
from pmlcore.formula.expressions import NA, Call, Column, Constant, Expression, columns_of, walk
from pmlcore.formula.functions import (
    ARITHMETIC,
    FACTORS,
    NUMPY,
    OPERANDS,
    SIGNATURES,
    Options,
    contrast_options,
    function_hint,
    sequence,
)
from pmlcore.formula.limits import MAX_LENGTH, MAX_OPERATIONS
from pmlcore.formula.tokens import CONSTANTS, Token
from pmlcore.formula.transforms import SMOOTHS, TRANSFORMS

_IN_PYTHON = {"^": "**", "!": "~", "%in%": "in", ":": "@"}
_LOGIC = {"BitAnd": "And", "BitOr": "Or", "Invert": "Not"}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "%in%")
_LOOSER = ("&", "|", ",", "=", "and", "or")
_TAKE_FACTORS = ("", "C", "strata", "as.numeric", "as.character")
_NAMED = ("column", "quoted", "function", "keyword", "constant", "contrast")
_IN = re.compile(r"""(`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")| (in|@) """)


def check_functions(tokens: Sequence[Token]) -> None:
    """Refuse a call of anything that is not listed."""
    for token in tokens:
        name = _unqualified(token.text)
        if token.kind == "function" and name not in (*SIGNATURES, "c", "seq"):
            raise FormulaError(
                f"A formula cannot call {token.text!r}. {function_hint(name.removeprefix('np.'))} "
                "A column name that holds brackets goes in backticks."
            )


def parse_expression(tokens: Sequence[Token]) -> Expression:
    """Translate the tokens of one call, or of what stands between braces."""
    text = "".join(token.text for token in tokens)
    text = text if len(text) <= 80 else text[:80] + "..."
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_in_python(tokens), mode="eval").body
        too_deep = _depth(tree) > MAX_OPERATIONS
    except (SyntaxError, ValueError):
        hint = " Write % for R's %%, and // for %/%." * ("%%" in text or "%/%" in text)
        raise FormulaError(f"Cannot read {text!r} in the formula.{hint}") from None
    except (RecursionError, MemoryError):
        too_deep = True
    if too_deep:
        raise FormulaError(
            f"{text!r} chains operations past the limit of {MAX_OPERATIONS}. "
            "Compute it as a column of the table."
        )
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            token = tokens[int(node.id[1:])]
            node.id, vars(node)["token"] = token.text, token
        elif isinstance(node, ast.keyword) and node.arg:
            node.arg = tokens[int(node.arg[1:])].text
    expression = _translate(tree)
    if not columns_of(expression):
        raise FormulaError(f"{text!r} uses no column. Write a column's name without quotes.")
    _check_nesting(Call(text, "", (expression,)))
    return expression


def _check_nesting(whole: Call) -> None:
    for call in (part for part in walk(whole) if isinstance(part, Call)):
        if NA in call.arguments and call.function != "ifelse":
            raise FormulaError(f"NA cannot stand in {call.name}. To find it, write is.na(x).")
        for part in (argument for argument in call.arguments if isinstance(argument, Call)):
            if part.function in ("offset", "strata", *SMOOTHS) and call is not whole:
                raise FormulaError(f"{part.name} is a term, and cannot stand inside {call.name}.")
            if part.function == "Surv" and call is not whole:
                raise FormulaError(f"{part.name} is a response, and cannot stand in {call.name}.")
            if part.function == "C" and call.function not in _TAKE_FACTORS:
                raise FormulaError(f"{part.name} is a factor, and cannot stand inside {call.name}.")
            if part.function == "as.character" and call.function != "as.numeric":
                raise FormulaError(f"Write factor() in place of {part.name}.")


def _in_python(tokens: Sequence[Token]) -> str:
    """Source for Python's parser, bracketed so that `!`, `&` and `|` bind as loosely as in R.

    Names are hidden, since to Python `class`, `a.b` and `net income` are not names.
    """
    words: list[str] = []
    operands = [(0, False)]  # by depth: where the current one starts, and whether to bracket it

    def close() -> None:
        start, bracketed = operands.pop()
        if bracketed and start < len(words):
            words[start] = f"( {words[start]}"
            words.append(")")

    for i, token in enumerate(tokens):
        symbol = token.text if token.kind == "symbol" else ""
        negates = symbol in ("!", "not") and operands[-1][0] == len(words)
        if symbol in (*_LOOSER, ")", "]"):
            close()
        words.append(f"_{i}" if token.kind in _NAMED else _IN_PYTHON.get(token.text, token.text))
        if symbol in (*_LOOSER, "(", "["):
            operands.append((len(words), False))
        elif negates:
            operands[-1] = len(words), True
        elif symbol in _COMPARISONS:
            operands[-1] = operands[-1][0], True
    close()
    return " ".join(words)


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth


def _name(node: ast.expr) -> str:
    return _IN.sub(
        lambda found: found[1] or {"in": " %in% ", "@": ":"}[found[2]], ast.unparse(node)
    )


def _unqualified(function: str) -> str:
    """The function that np.log or splines::ns stands for."""
    return (
        function[3:] if function[:3] == "np." and function[3:] in NUMPY else function.split(":")[-1]
    )


def _token(node: ast.expr) -> Token:
    return vars(node)["token"]


def _translate(node: ast.expr) -> Expression:
    name = _name(node)
    operator: ast.AST | None = None
    match node:
        case ast.Name() if column := _token(node).column:
            return Column(column)
        case ast.Name() if _token(node).kind == "constant":
            return Constant(CONSTANTS[name], name)
        case ast.Constant(value=str() | bool() as value):
            return Constant(value, name)
        case ast.Constant(value=int(number) | float(number)) if number < 1e308:
            return Constant(float(number), name)
        case ast.Call(func=ast.Name(id=function)) if _unqualified(function) in SIGNATURES:
            return _translate_call(name, _unqualified(function), node)
        case ast.Call(func=ast.Name(id="c" | "seq")):
            raise FormulaError(f"{name} lists an option's values. For a factor, write C(g).")
        case ast.Compare() if len(node.ops) > 1 or _compares_negation(node):
            raise FormulaError(f"Put each comparison of {name!r} in brackets: (a > 0) & (b < 1).")
        case ast.Compare(left, [ast.In()], [right]):
            return _membership(name, _translate(left), _literal(right))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            operator, operands = op, [left, right]
        case ast.UnaryOp(op, operand):
            operator, operands = op, [operand]
        case ast.BoolOp(op, values):
            operator, operands = op, values
    function = type(operator).__name__
    if (function := _LOGIC.get(function, function)) not in ARITHMETIC:
        raise FormulaError(f"{name!r} is not allowed here in a formula.")
    return Call(name, function, tuple(map(_translate, operands)))


def _compares_negation(node: ast.Compare) -> bool:
    """Whether this is like `~x > 3`, where Python negates first and a reader may compare first."""
    return isinstance(getattr(node.left, "op", None), ast.Invert) and (
        node.left.col_offset == node.col_offset
    )


def _membership(name: str, x: Expression, choices: Any) -> Call:
    """x %in% c(a, b) is !is.na(x) & (x == a | x == b)."""
    equalities = []
    for choice in choices if isinstance(choices, list) else [choices]:
        if not isinstance(choice, str | int | float):
            raise FormulaError(f"In {name!r}, list plain values after %in%, as in c('a', 'b').")
        constant = Constant(choice if isinstance(choice, str) else float(choice), repr(choice))
        equalities.append(Call(f"{x.name} == {choice!r}", "Eq", (x, constant)))
    present = Call(f"~is.na({x.name})", "Not", (Call(f"is.na({x.name})", "is.na", (x,)),))
    either = Call(" | ".join(f"({e.name})" for e in equalities), "Or", tuple(equalities))
    return Call(name, "And", (present, either))


def _translate_call(name: str, function: str, node: ast.Call) -> Call:
    receiver = SIGNATURES[function]
    given = _bind(name, receiver, node)
    nodes = [given.pop(key) for key in OPERANDS if key in given]
    operands = tuple(map(_translate, nodes[0] if nodes and isinstance(nodes[0], tuple) else nodes))
    by = {"by": _translate(given.pop("by"))} if "by" in given else {}
    try:
        options = {key: _literal(value) for key, value in given.items()}
        if function not in TRANSFORMS or function in SMOOTHS:
            options = receiver(*operands, **options)
    except FormulaError:
        raise
    except ValueError as error:
        raise FormulaError(f"In {name}, {error}.") from None
    if not operands or (
        function in (*TRANSFORMS, *FACTORS, "strata") and not columns_of(*operands)
    ):
        raise FormulaError(f"{name!r} uses no column. Write a column's name without quotes.")
    if function == "factor" and options["labels"] and options["levels"] is None:
        return _labelled_in_order(name, operands[0], options)
    return Call(name, "C" if function in FACTORS else function, operands, options | by)


def _labelled_in_order(name: str, x: Expression, options: Options) -> Call:
    """factor(x, labels) is factor(as.numeric(factor(x)), 1:n, labels), if x has n levels."""
    count = len(options["labels"])
    plain = Call(f"factor({x.name})", "C", (x,), SIGNATURES["as.factor"](x))
    positions = Call(f"as.numeric({name})", "as.numeric", (plain,), {"count": count})
    return Call(name, "C", (positions,), options | {"levels": sequence(1, count)})


def _bind(name: str, receiver: Callable[..., Any], node: ast.Call, *first: Any) -> dict[str, Any]:
    """A call's arguments by the parameters of `receiver`. R's na.rm is na_rm there."""
    parameters = signature(receiver)
    named = {str(k.arg).replace(".", "_").lower(): k.value for k in node.keywords}
    named = {"contrasts" if key == "contr" else key: value for key, value in named.items()}
    try:
        if len(named) == len(node.keywords):
            return dict(parameters.bind(*first, *node.args, **named).arguments)
    except TypeError:
        pass
    operands = [key for key in parameters.parameters if key in OPERANDS]
    allowed = [key for key in list(parameters.parameters)[len(first) :] if key not in OPERANDS]
    takes = f"It takes {', '.join(operands) if len(operands) > 1 else 'one argument'}."
    takes = f"Its options are {', '.join(allowed)}." if allowed else takes
    raise FormulaError(f"{name!r} has arguments that do not fit. {takes}")


def _flattened(parts: Iterable[Any]) -> list[Any]:
    """c(-Inf, 1:3) is one list, which may be no longer than a formula could spell out."""
    values = (x for part in parts for x in (part if isinstance(part, list) else [part]))
    if len(flat := list(islice(values, MAX_LENGTH))) == MAX_LENGTH:
        raise FormulaError(f"A list is past the limit of {MAX_LENGTH:,} values.")
    return flat


def _are_in_order(items: list[ast.expr], named: list[ast.keyword]) -> bool:
    """Whether these are the arguments of seq(from, to, by). To Python, `from` is no name."""
    names = ["from", "to", "by"][: max(2, len(items) + len(named))]
    return len(items) <= 3 and [keyword.arg for keyword in named] == names[len(items) :]


def _literal(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=None | str() as value):
            return value
        case ast.Constant(value=int(number) | float(number)) if number < 1e308:
            return number
        case ast.Name(id=word) if _token(node).kind == "constant" and word != "NA":
            return CONSTANTS[word]
        case ast.UnaryOp(ast.USub(), operand) if isinstance(size := _literal(operand), int | float):
            return -size
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name(id="c"), items, []):
            return _flattened(map(_literal, items))
        case ast.BinOp(left, ast.MatMult(), right):
            return sequence(_literal(left), _literal(right))
        case ast.Call(ast.Name(id="seq"), items, named) if _are_in_order(items, named):
            return sequence(*map(_literal, [*items, *(keyword.value for keyword in named)]))
        case ast.Name(id=word) if _token(node).kind == "contrast":
            return contrast_options(word)
        case ast.Call(func=ast.Name(id=word) as function) if _token(function).kind == "contrast":
            given = _bind(_name(node), contrast_options, node, word)
            return contrast_options(given.pop("name"), **{k: _literal(v) for k, v in given.items()})
    raise FormulaError(
        f"An option must be a plain value, not {_name(node)!r}. Put a label in quotes."
    )
