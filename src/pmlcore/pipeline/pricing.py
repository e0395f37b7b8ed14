"""Check an analysis's costs against its table, and read the columns that they depend on."""

from collections.abc import Mapping, Sequence

import pandas as pd

from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, PmlError, listing
from pmlcore.io import match_names
from pmlcore.io.labels import find_label
from pmlcore.losses.costs import Costs
from pmlcore.pipeline.config import Analysis
from pmlcore.pipeline.tables import Table, parse_model, response_labels


def require_costs(analysis: Analysis, table: Table, limiting: Mapping[str, Sequence[str]]) -> None:
    """Find a class without costs, or a cost that the table cannot give, before any fit."""
    if analysis.cost_table is None:
        return
    costs = Costs.of(analysis.cost_table)
    given = list(costs.classes)
    for name, model in analysis.models.items():
        costs.refuse_response(parse_model(model, table.header()).response)
        labels = response_labels(table, model, limiting[name])
        if lacking := [repr(label) for label in labels if find_label(label, given) is None]:
            raise DataError(
                f"`costs` has no line for {listing(lacking)}, which the response takes in model "
                f"{name!r}. It has {listing(map(repr, given))}. Give one line for each true class, "
                "with the cost of each action."
            )
    try:
        match_names(costs.columns, table.header())
        if costs.columns and not table.is_folder:
            rows = Selection.of(table.read(costs.columns), training=True).needing(False)
            if not costs.among(rows).defined.any():
                raise DataError("They have no value in any row.")
    except PmlError as error:
        raise type(error)(f"The `costs` depend on {listing(costs.columns)}. {error}") from None


def priced_rows(costs: pd.DataFrame | None, table: Table) -> pd.DataFrame | None:
    """The columns of the data that the costs depend on, if there are any and they are in memory."""
    if costs is None or table.is_folder:
        return None
    columns = Costs.of(costs).columns
    return table.read(columns) if columns else None
