"""Tables of costs, whose cells are numbers or expressions in a row's columns."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pmlcore._native.learning import losses as kernels
from pmlcore.design.evaluation import evaluate, is_missing
from pmlcore.design.factors import as_numbers
from pmlcore.design.selection import Selection
from pmlcore.errors import DataError, FormulaError, ModelError, listing
from pmlcore.formula.expressions import Call, Expression, columns_of, walk
from pmlcore.formula.tokens import resolve_columns, tokenize
from pmlcore.formula.transforms import TRANSFORMS
from pmlcore.formula.translation import check_functions, parse_expression
from pmlcore.io import as_table
from pmlcore.io.files import name_rows, row_error
from pmlcore.losses.actions import first_least
from pmlcore.losses.arguments import Sample
from pmlcore.losses.contract import Compiled, Decision, Loss, Prediction
from pmlcore.losses.labels import Keyed, keyed, positions

_ROWS = "the rows of the costs (rows are true classes, columns are actions)"
_COLUMNS = "the columns of the costs"


@dataclass(frozen=True, eq=False)
class Costs(Loss):
    """What each action costs in each true class.

    `values` is (class, action), and NaN in the cells that have `expressions`. The method `at`
    evaluates those in a table's rows, which leaves no expressions and (row, class, action) values.
    """

    name = "cost"
    scores: ClassVar[Prediction] = "label"

    classes: pd.Index
    actions: pd.Index
    values: np.ndarray
    expressions: dict[tuple[int, int], Expression] = field(default_factory=dict)

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """From a table with a row for each true class and a column for each action."""
        if table.empty:
            raise ModelError("The costs need a row for each class and a column for each action.")
        for axis in table.axes:
            if axis.has_duplicates:
                raise ModelError(f"The costs repeat {listing(axis[axis.duplicated()].unique())}.")
        values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        expressions = {}
        for row, column in np.argwhere(~np.isfinite(values)):
            subject = f"The cost of action {table.columns[column]} for class {table.index[row]}"
            given = table.iat[row, column] if np.isnan(values[row, column]) else values[row, column]
            expressions[row, column] = _parse(given, subject)
        return cls(table.index, table.columns, values, expressions)

    @property
    def columns(self) -> list[str]:
        return columns_of(*self.expressions.values())

    @property
    def defined(self) -> Any:
        return np.isfinite(self._values).all(axis=(-2, -1))

    def at(self, data: Any, needed: Any = False, **reading: Any) -> Self:
        if not self.expressions:
            return self
        try:
            table = as_table(data, self.columns, **{"case": "keep", **reading})
        except DataError as error:
            raise DataError(f"The costs depend on {listing(self.columns)}. {error}") from None
        return self.among(Selection.of(table).needing(needed))

    def among(self, rows: Selection) -> Self:
        """As `at`, for rows that have been read."""
        values = np.tile(self.values, (len(rows), 1, 1))
        for (row, column), expression in self.expressions.items():
            values[:, row, column] = _evaluate(expression, rows)
        return replace(self, values=values, expressions={})

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows]) if self.values.ndim == 3 else self

    def refuse_response(self, response: Expression | None) -> None:
        """A cost that reads the response would tell the decision how each row turned out."""
        known = {name.strip().casefold() for name in columns_of(response)}
        if told := [name for name in self.columns if name.strip().casefold() in known]:
            raise ModelError(
                f"A cost cannot use {listing(told)}, which is of the response, and so is not known "
                "when the decision is made. Each true class has a line of its own."
            )

    def order(self, labels: Any) -> np.ndarray:
        """Where each of a model's classes stands among these."""
        return positions(labels, self.classes, "The model", _ROWS)

    def of_classes(self, labels: Any) -> np.ndarray:
        """The values, with the classes in the order of a model's."""
        return self._values[..., self.order(labels), :]

    @property
    def _values(self) -> np.ndarray:
        if self.expressions:
            raise ModelError(
                f"The costs depend on {listing(self.columns)}, so they need the rows too. Give "
                "empirical_risk their table as `data`, or use pml.losses.resolve(costs).at(table)."
            )
        return self.values

    def _keyed(self, sample: Sample) -> tuple[Keyed, Keyed]:
        truth = keyed(sample.y, self.classes, _ROWS)
        return truth, keyed(sample.prediction, self.actions, _COLUMNS)

    def _compile(self, sample: Sample) -> Compiled:
        (y, classes), (taken, actions) = self._keyed(sample)
        return kernels.Costs(self.values, classes, actions), y, taken

    def _mean(self, sample: Sample, out: np.ndarray | None = None) -> float:
        if self._values.ndim == 2:
            return super()._mean(sample, out)
        sample = sample.strictly()
        if (count := len(sample.y.data)) != len(self.values):
            raise DataError(f"y has {count:,} rows, but the costs are for {len(self.values):,}.")
        (y, _), (taken, _) = self._keyed(sample)
        paid = self.values[np.arange(count), y[:, 0], taken[:, 0]]
        if out is not None:
            out[:] = paid
        return float(np.average(paid, weights=sample.weight_vector()))

    def _decide_class(self, classes: pd.Index, p: np.ndarray, event: Any) -> Decision:
        best, expected = cheapest(p, self.of_classes(classes))
        return self.actions[best], expected


def cheapest(p: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position and the expected cost of each row's best action, from (row, class)."""
    expected, size = (np.einsum("...k,...ka->...a", p, x) for x in (costs, np.abs(costs)))
    best = first_least(expected, size)
    return best, expected[np.arange(len(best)), best]


def _parse(given: Any, subject: str) -> Expression:
    try:
        tokens = tokenize(given) if isinstance(given, str) else []
        if names := [x.column for x in tokens if x.column]:
            check_functions(tokens)
            # Within a call, words such as TRUE and `and` are no columns.
            tokens = tokenize(f"I({given})")[2:-1]
            names = [x.column for x in tokens if x.column and x.kind != "word"]
            expression = parse_expression(resolve_columns(tokens, names)[0])
    except FormulaError as error:
        raise ModelError(f"{subject} is {given!r}. {error}") from None
    if not names:
        raise ModelError(
            f"{subject} must be a finite number, not {given}. It may also be an expression in a "
            "row's columns, such as '0.6 * amount'."
        )
    for part in walk(expression):
        if isinstance(part, Call) and part.function in (*TRANSFORMS, "C", "Surv"):
            raise ModelError(
                f"{subject} cannot use {part.name}. A cost is arithmetic on its own row, with "
                "ifelse to choose between cases."
            )
    return expression


def _evaluate(expression: Expression, rows: Selection) -> np.ndarray:
    """NaN where it is missing or undefined, which is an error in a row that is needed."""
    values = as_numbers(evaluate(expression, rows, {}), expression, "A cost")
    missing = is_missing(expression, rows, {})
    if (faulty := missing & rows.needed).any():
        note = f"The cost {expression.name} has no value"
        message = f"{note} in {name_rows(rows, faulty)}. Fill in the gaps, or remove those rows."
        raise row_error(message, rows, faulty, note)
    return np.where(missing | np.isinf(values), np.nan, values)
