"""The parts of a saved encoder, each checked, since its file may be damaged or hostile."""

from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pandas as pd

from pmlcore.design.columns import Levels
from pmlcore.design.factors import is_declared_factor, most_levels
from pmlcore.design.groups import GroupLevels
from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.errors import DataError, FormulaError
from pmlcore.formula.expressions import Call
from pmlcore.formula.parsing import MISSING, Formula, PinnedFormula, parse_formula
from pmlcore.formula.transforms import TRANSFORMS, Transform, Typical
from pmlcore.formula.transforms.checks import require
from pmlcore.io.columns import KINDS, Kind
from pmlcore.io.conventions import CHOICES, YEARS
from pmlcore.io.encodings import codec_name
from pmlcore.io.labels import Label

State = Mapping[str, Any]

_CONVENTIONS: dict[str, Container[Any]] = {**CHOICES, "last_year": YEARS, "single": ("binary",)}


@contextmanager
def checking() -> Iterator[None]:
    """Report a part that is absent, of the wrong type or fails its check."""
    try:
        yield
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        kind = FormulaError if isinstance(error, FormulaError) else DataError
        raise kind(f"The saved formula cannot be used: {problem}.") from None


def roles(state: State) -> dict[str, str]:
    texts = state.get("roles", {})
    require(texts.keys() <= ARRAY_COLUMNS.keys(), "a role is unknown")
    return dict(texts)


def source(state: State) -> str:
    require(isinstance(name := state.get("source", ""), str), "its source is not a name")
    return name


def formula(state: State) -> Formula:
    require(_are_distinct(state["header"], str), "its header is not a list of names")
    text = state["formula"]
    if "pinned" in state:
        require(isinstance(text, str), "it is not text")
        text = PinnedFormula.of(text, state["pinned"], logicals(state))
    missing = state.get("missing", {"treatment": "drop", "indicated": []})
    treatment, indicated = missing["treatment"], missing["indicated"]
    require(treatment in MISSING, "its treatment of missing values is unknown")
    require(_are_distinct(indicated, str), "its indicated columns are not a list of names")
    options: dict[str, Any] = {"response": None, "roles": roles(state), "missing": treatment}
    parsed = parse_formula(text, state["header"], **options)
    return parsed.indicating(indicated) if indicated else parsed


def gaps(state: State) -> dict[str, int]:
    counts = state["missing"]["gaps"] if "missing" in state else {}
    valid = all(name in state["types"] and type(n) is int for name, n in counts.items())
    require(valid, "its gaps are not counts of its columns")
    return dict(counts)


def logicals(state: State) -> tuple[str, ...]:
    names = state.get("logicals", [])
    require(_are_distinct(names, str), "its logical variables are not a list of names")
    return tuple(names)


def indexed(state: State, factors: Levels) -> tuple[str, ...]:
    names = state.get("indexed", [])
    require(_are_distinct(names, str) and factors.keys() >= set(names), "it indexes no factor")
    return tuple(names)


def header(state: State, width: int) -> tuple[str, ...]:
    names = state["header"]
    require(_are_distinct(names, str) and len(names) in (0, width), "its header does not fit")
    return tuple(names)


def types(state: State, columns: tuple[str, ...]) -> dict[str, Kind]:
    require(all(kind in KINDS for kind in state["types"].values()), "a type is unknown")
    return {name: state["types"][name] for name in columns}


def levels(state: State, parsed: Formula) -> Levels:
    found, kinds = state["levels"], types(state, parsed.columns)
    for name, labels in found.items():
        valid = _are_distinct(labels, Label) and 0 < len(labels) <= most_levels(name)
        require(valid, f"the levels of {name!r} are not a list of labels")
        require(kinds.get(name) not in ("number", "date"), f"{name!r} has levels")
    for variable in parsed.variables:
        needed = is_declared_factor(variable) or kinds.get(variable.name) == "factor"
        require(not needed or variable.name in found, f"{variable.name!r} has no levels")
    return {name: tuple(labels) for name, labels in found.items()}


def transforms(state: State, parsed: Formula) -> dict[str, Transform]:
    return {name: Typical(**state["transforms"][name]) for name in parsed.filled} | {
        part.name: TRANSFORMS[part.function](**state["transforms"][part.name])
        for part in parsed.parts
        if isinstance(part, Call) and part.function in TRANSFORMS
    }


def conventions(state: State) -> Mapping[str, Any]:
    for option, value in state["conventions"].items():
        known = [codec_name(value)] if option == "encoding" else _CONVENTIONS.get(option, ())
        require(value in known, f"its {option!r} is unknown")
    return state["conventions"]


def groups(state: State) -> GroupLevels:
    found = state.get("groups", {})
    for name, columns in found.items():
        combinations = list(zip(*columns.values(), strict=True))
        valid = all(isinstance(label, Label) for labels in combinations for label in labels)
        valid = valid and 1 < len(set(combinations)) == len(combinations)
        require(valid, f"the levels of {name!r} are not a list of labels")
    return found


def _are_distinct(values: Any, kind: Any) -> bool:
    return (
        isinstance(values, list)
        and all(isinstance(value, kind) and not pd.isna(value) for value in values)
        and len(set(values)) == len(values)
    )
