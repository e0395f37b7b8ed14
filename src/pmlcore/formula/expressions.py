"""The expressions in a formula, such as `log(x + 1)`, as trees of three kinds of node."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Column:
    """A column of the table."""

    name: str


@dataclass(frozen=True)
class Constant:
    """A number, a truth value, NA as NaN, or text to compare labels or dates with."""

    value: float | bool | str = field(compare=False)
    name: str


@dataclass(frozen=True)
class Call:
    """A function or operator applied to `arguments`. Two calls are equal if they read the same."""

    name: str
    function: str = field(compare=False)
    arguments: tuple["Column | Constant | Call", ...] = field(compare=False)
    options: dict[str, Any] = field(compare=False, default_factory=dict)


Expression = Column | Constant | Call
NA = Constant(math.nan, "NA")


def walk(expression: Expression) -> Iterator[Expression]:
    """An expression and all of its parts."""
    yield expression
    if isinstance(expression, Call):
        for argument in expression.arguments:
            yield from walk(argument)


def columns_of(*expressions: Expression | None) -> list[str]:
    """The columns that the expressions read, in order of appearance."""
    parts = (part for expression in expressions if expression for part in walk(expression))
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, Column)))


def calls_to(function: str, *expressions: Expression) -> list[Call]:
    """The calls of one function, at any depth."""
    parts = (part for expression in expressions for part in walk(expression))
    return [part for part in parts if isinstance(part, Call) and part.function == function]


def guarded_parts(expression: Expression) -> Iterator[Expression]:
    """The parts that may lack a value in a row where the whole has one."""
    if not isinstance(expression, Call):
        return
    skips_gaps = expression.function == "is.na" or expression.options.get("na_rm")
    for position, argument in enumerate(expression.arguments):
        is_branch = expression.function == "ifelse" and position > 0
        yield from walk(argument) if skips_gaps or is_branch else guarded_parts(argument)
