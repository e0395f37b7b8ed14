"""A table of rows that came with their responses, read as a model's own rows were."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design import Classes, Design, Encoder, Rows
from pmlcore.design.evaluation import evaluate
from pmlcore.design.roles import role_values
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, RowError
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import Column, columns_of
from pmlcore.io import match_names
from pmlcore.io.faults import reasons
from pmlcore.io.files import name_rows, row_error
from pmlcore.losses.costs import Costs
from pmlcore.pipeline.kinds import parts_of
from pmlcore.pipeline.responses import class_labels
from pmlcore.pipeline.tables import Table
from pmlcore.pipeline.unscored import gaps_in, require_in_range, without_faulty_rows

# The roles whose columns later rows may lack.
OPTIONAL = ("frequency", "weights", "cluster", "strata")


@dataclass(frozen=True, eq=False)
class LaterRows:
    """All the `rows`, `notes` on why any cannot be judged, and the `design` of the others.

    They have `weights` or `clusters` if the fit had, and the table has those columns too.
    """

    rows: pd.DataFrame
    notes: pd.Series
    design: Design
    weights: np.ndarray | None
    clusters: np.ndarray | None

    @classmethod
    def read(cls, fitted: Any, table: Table, groups: str | None = None) -> Self:
        """`groups` names a column of clusters, which the table need not have."""
        header = table.header_for(fitted)
        roles = {role: x for role, x in fitted.encoder.expressions.items() if role in OPTIONAL}
        roles |= {"cluster": Column(groups)} if groups else {}
        roles = {k: x for k, x in roles.items() if k != "strata" and _has(header, columns_of(x))}
        parts, unread = parts_of(fitted), list[RowError]()
        names = [name for part in parts for name in _needed(part.encoder)]
        rows = table.read_for(fitted, [*names, *columns_of(*roles.values())], unread)

        notes = _notes(parts, rows, roles, unread)
        kept = (notes == "").to_numpy()
        used = Selection.of(rows[kept])
        values = role_values(roles, used, {})
        return cls(
            rows,
            notes,
            _design(parts[0], rows[kept], kept, values.get("frequency")),
            values["weights"] / values["weights"].mean() if "weights" in values else None,
            pd.factorize(evaluate(roles["cluster"], used, {}))[0] if "cluster" in roles else None,
        )


def cost_rows(fitted: Any, table: Table, costs: pd.DataFrame) -> pd.DataFrame | None:
    """The columns of later rows that the costs depend on, if there are any."""
    loss = Costs.of(costs)
    loss.refuse_response(fitted.encoder.parsed.response)
    return table.read_for(fitted, loss.columns, []) if loss.columns else None


def _has(header: Sequence[str], names: Iterable[str]) -> bool:
    try:
        match_names(names, header)
    except DataError:
        return False
    return True


def _needed(encoder: Encoder) -> list[str]:
    assert encoder.parsed is not None
    roles = (x for role, x in encoder.expressions.items() if role not in OPTIONAL)
    return [*columns_of(encoder.parsed.response), *encoder.predictors, *columns_of(*roles)]


def _notes(
    parts: Sequence[Any], rows: pd.DataFrame, roles: dict[str, Any], unread: list[RowError]
) -> pd.Series:
    """Why each row cannot be judged, or ""."""
    gaps, notes = without_faulty_rows(partial(_gaps, parts, roles), rows, False, unread)
    notes.update(gaps["note"])
    if (count := (notes == "").sum()) < 2:
        others = reasons(Counter(notes))
        raise DataError(
            "Judging a model takes at least 2 rows with their responses, and the table has "
            f"{count}." + f" Of the others: {others}." * bool(others)
        )
    return notes


def _gaps(parts: Sequence[Any], roles: dict[str, Any], rows: pd.DataFrame) -> pd.DataFrame:
    """A `note` on each row that lacks something. Any other fault is raised."""
    complete = rows[columns_of(*roles.values())].notna().all(axis=1).to_numpy()
    for part in parts:
        encoded = part.encoder.encode(rows, response=True)
        complete = complete & encoded.complete
        _require_possible(part, encoded)
        if not (class_labels(part) or part.encoder.has_times):
            with warnings.catch_warnings(action="ignore"):  # Judging the rows will give these.
                require_in_range(part.predict(rows), rows)
    notes = np.full(len(rows), "", object)
    notes[~complete] = [gap or "A value is missing" for gap in gaps_in(rows[~complete])]
    trials = {role: x for role, x in parts[0].encoder.expressions.items() if role == "trials"}
    for role, counts in role_values(roles | trials, Selection.of(rows[complete]), {}).items():
        notes[np.flatnonzero(complete)[counts == 0]] = f"`{role}` is 0"
    return pd.DataFrame({"note": notes}, rows.index)


def _require_possible(fitted: Any, encoded: Rows) -> None:
    """Refuse the rows whose response the model could never give."""
    response: Any = encoded.response
    if "trials" in fitted.encoder.expressions:
        if (faulty := fitted.family.encode(response) > encoded.inputs.known).any():
            note = "The successes exceed the trials"
            raise row_error(f"{note} in {name_rows(response, faulty)}.", response, faulty, note)
    elif labels := class_labels(fitted):
        Classes(tuple(labels)).codes(response)
    elif isinstance(fitted, Fit):
        fitted.family.encode(response)


def _design(fitted: Any, rows: pd.DataFrame, kept: np.ndarray, frequency: Any) -> Design:
    encoder = fitted.encoder
    encoded = encoder.encode(rows, response=True)
    known = encoded.inputs.known
    return Design(
        encoded.X,
        encoded.response,
        kept,
        {},
        encoder,
        (),
        lambda: rows,
        frequency=frequency,
        trials=known if "trials" in encoder.expressions else None,
        offset=encoded.inputs.offset,
        strata=known if encoder.parsed.strata else None,
    )
