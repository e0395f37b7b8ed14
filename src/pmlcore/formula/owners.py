"""Several formulas in one text, as in "y ~ x; sigma ~ z", each for one linear predictor."""

import re
from typing import NamedTuple

from pmlcore.errors import FormulaError
from pmlcore.formula.tokens import QUOTED, TEXT, require_text

_START = re.compile(rf"{QUOTED}|{TEXT}|(?P<tilde>~)|[;\n][^\S\n]*+(?P<parameter>\w++)\s*+~")


class Owner(NamedTuple):
    """The linear predictor that a term belongs to. The first, the mean's, names no `parameter`."""

    position: int = 0
    parameter: str = ""

    def named(self, name: str) -> str:
        """The name of something of its own, as it is reported."""
        return f"{self.parameter}: {name}" if self.parameter else name


MEAN = Owner()


def split_formulas(text: str) -> dict[Owner, str]:
    """The first formula, and the right side of each further one."""
    require_text(text)
    marks = [found for found in _START.finditer(text) if found.lastgroup]
    starts = [found for found in marks[1:] if found["parameter"]]
    names = [found["parameter"] for found in starts]
    if repeated := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
        raise FormulaError(f"There are two formulas for {repeated[0]}. Join their terms with +.")
    edges = [0, *(edge for found in starts for edge in found.span()), len(text)]
    sides = (text[a:b].rstrip("; \t\r\n") for a, b in zip(edges[::2], edges[1::2], strict=True))
    return {Owner(*own): side for own, side in zip(enumerate(["", *names]), sides, strict=True)}
