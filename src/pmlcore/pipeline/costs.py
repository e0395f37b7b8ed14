"""What each action costs in each true class, as a config or a file of its own gives that."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from pmlcore import losses
from pmlcore.errors import DataError, PmlError
from pmlcore.pipeline.document import Document
from pmlcore.pipeline.schema import schema, validate

CostLines = Mapping[str, Mapping[str, float | str]]
"""For each true class, each action's cost: a number, or an expression in the row's columns."""


def cost_table(costs: CostLines | None) -> pd.DataFrame | None:
    """True classes by actions, as a loss."""
    return None if costs is None else pd.DataFrame.from_dict(dict(costs), "index")


def read_costs(path: Path) -> pd.DataFrame | None:
    """From a YAML file that holds what a config has under `costs`, with or without that word."""
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    rules = schema()["properties"]["analyses"]["additionalProperties"]["properties"]["costs"]
    document, place = Document(path, rules), []
    if isinstance(document.values, dict) and [*document.values] == ["costs"]:
        rules, place = {"properties": {"costs": rules}}, ["costs"]
        document = Document(path, rules)
    validate(document)
    costs = document.values.get("costs", {}) if place else document.values
    check_costs(costs, document, place)
    return cost_table(costs)


def check_costs(costs: CostLines, document: Document, place: Sequence[str]) -> None:
    """Every class must price every action. `place` is where the costs stand in the `document`."""
    actions = dict.fromkeys(action for row in costs.values() for action in row)
    for label, row in costs.items():
        if lacking := [action for action in actions if action not in row]:
            raise document.fault([*place, label], f"The cost of {lacking[0]!r} is missing.")
    try:
        losses.resolve(cost_table(costs))
    except PmlError as error:
        raise document.fault(place, str(error)) from None
