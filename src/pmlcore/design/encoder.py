"""What a fit remembers of its table, in order to turn new rows into the same columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from pmlcore.design import encoder_state, encoding
from pmlcore.design.coding import lay_out
from pmlcore.design.columns import ColumnPlan
from pmlcore.design.encoding import Rows
from pmlcore.design.groups import GroupEncoder, GroupLevels, group_encoders
from pmlcore.design.roles import (
    ARRAY_COLUMNS,
)
from pmlcore.design.selection import Selection
from pmlcore.design.smooths import Curve
from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.formula.owners import Owner
from pmlcore.formula.parsing import Formula
from pmlcore.formula.transforms import Transform
from pmlcore.io.columns import Kind
from pmlcore.io.labels import Label


@dataclass(frozen=True)
class Encoder:
    """Turns a table, or an array for a fit on arrays, into rows of the design.

    `terms` names the unpenalized columns, and `types` gives the kind of each table column used.
    `levels` holds the labels of each column of labels, and of each C(...) under that name.
    `conventions` says how the fit's table wrote numbers and dates, should new data not show it.
    `roles` holds the text of the offset, the trials and the like. With `adds_intercept`, a column
    of ones goes before those of the formula or the array. `header` names an array's columns, if it
    came as a DataFrame. The last `terms` are those of any further linear predictors, so many for
    each as `further` says. `source` names the file that the table was read from. `gaps` counts
    the values that `missing` made up for, by column.
    """

    terms: tuple[str, ...]
    types: dict[str, Kind]
    levels: dict[str, tuple[Label, ...]] = field(default_factory=dict)
    conventions: dict[str, Any] = field(default_factory=dict)
    parsed: Formula | None = field(default=None, repr=False)
    layout: ColumnPlan | None = field(default=None, repr=False)
    roles: dict[str, str] = field(default_factory=dict)
    adds_intercept: bool = False
    groups: tuple[GroupEncoder, ...] = field(default=(), repr=False)
    header: tuple[str, ...] = field(default=(), repr=False)
    further: dict[Owner, int] = field(default_factory=dict, repr=False)
    source: str = field(default="", repr=False, compare=False)
    gaps: dict[str, int] = field(default_factory=dict, repr=False)

    @classmethod
    def for_formula(
        cls,
        formula: Formula,
        types: dict[str, Kind],
        layout: ColumnPlan,
        conventions: Mapping[str, Any],
        groups: GroupLevels,
    ) -> Self:
        """The encoder of a formula whose levels and transforms have been learned."""
        terms = layout.names[: layout.unpenalized]
        encoder = cls(terms, types, dict(layout.levels), dict(conventions), formula, layout)
        further = dict.fromkeys(formula.further, 0)
        for term in layout.terms:
            if term.owner in further and term.start < layout.unpenalized:
                further[term.owner] += len(term.picks)
        return replace(encoder, groups=group_encoders(formula, groups, layout), further=further)

    @classmethod
    def for_arrays(cls, columns: int, response: Kind, names: tuple[str, ...] = ()) -> Self:
        """The encoder of a matrix that is used as given. Its terms are x0, x1, or the `names`."""
        terms = names or tuple(f"x{j}" for j in range(columns))
        types: dict[str, Kind] = dict.fromkeys(["y", *terms], "number")
        return cls(terms, types | {"y": response})

    def with_learned(self, learned: Mapping[str, Transform]) -> Self:
        """The encoder with other transforms, which give the same unpenalized columns."""
        old = self.layout
        assert self.parsed is not None and old is not None
        layout = lay_out(self.parsed, old.levels, {**old.learned, **learned}, old.logicals)
        return replace(self, layout=replace(layout, indexed=old.indexed))

    @property
    def curves(self) -> tuple[Curve, ...]:
        return self.layout.curves if self.layout else ()

    @property
    def indexed(self) -> tuple[str, ...]:
        return self.layout.indexed if self.layout else ()

    @property
    def width(self) -> int:
        """The number of the design's columns."""
        return len(self.terms) + sum(len(curve.columns) for curve in self.curves)

    @property
    def modelled(self) -> tuple[str, ...]:
        """The parameters that have formulas of their own."""
        return tuple(owner.parameter for owner in self.further)

    @property
    def spans(self) -> list[slice]:
        """Each linear predictor's unpenalized columns."""
        widths = [len(self.terms) - sum(self.further.values()), *self.further.values()]
        return [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    @property
    def owners(self) -> np.ndarray:
        """The position of each column's linear predictor."""
        own = [(k, span.stop - span.start) for k, span in enumerate(self.spans)]
        own += [(curve.smooth.owner.position, len(curve.columns)) for curve in self.curves]
        return np.repeat(*np.transpose(own))

    def with_intercept(self) -> Self:
        return replace(self, terms=("Intercept", *self.terms), adds_intercept=True)

    @property
    def expressions(self) -> dict[str, Expression]:
        """The roles, parsed. A formula with cbind has trials too."""
        if self.parsed:
            return self.parsed.roles
        return {role: Column(ARRAY_COLUMNS[role]) for role in self.roles}

    @property
    def formula(self) -> str | None:
        """The formula as it was written, or None for arrays."""
        return self.parsed.text if self.parsed else None

    @property
    def missing(self) -> str:
        """What is done about a row that lacks a predictor."""
        return self.parsed.missing if self.parsed else "drop"

    @property
    def response_name(self) -> str | None:
        """The formula's left side without any C(), "y" for arrays, or None if it has none."""
        if self.parsed is None:
            return "y"
        response = self.parsed.response
        if isinstance(response, Call) and response.function == "C":
            response = response.arguments[0]
        return response.name if response else None

    @property
    def has_times(self) -> bool:
        """Whether the response is written Surv(...)."""
        return bool(self.parsed and self.parsed.survival)

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that prediction needs, an offset's among them."""
        if self.parsed is None:
            return self.terms[self.adds_intercept :]
        offset = columns_of(*self.parsed.offsets.values())
        return tuple(dict.fromkeys([*self.parsed.predictors, *offset]))

    @property
    def reading(self) -> dict[str, Any]:
        """The options of `as_table` under which a file is read as the fit's own was."""
        grouped = [labels for group in self.groups for labels in group.labels.values()]
        labels = [self.types, *self.levels.values(), *grouped]
        return {"conventions": self.conventions, "labels": labels}

    def encode(
        self,
        data: Any,
        *,
        response: bool = False,
        known: bool = False,
        grouped: bool = True,
        given: Mapping[str, Any] | None = None,
        **read_options: Any,
    ) -> Rows:
        """Encode a table. With `response`, that too is evaluated, and needed for a complete row.

        So are the trials or the known sd, with `response` or `known`. `given` holds numbers by
        role, to be used in place of the table's. A fit on arrays takes X, or with `response` the
        pair (X, y). Unless `grouped`, no group's label is read, and every row is in a new group.
        """
        return encoding.encode(self, data, response, known, grouped, given or {}, read_options)

    def defined_in(self, rows: Selection) -> np.ndarray:
        """The rows in which the formula has values, as far as it reads only their columns."""
        assert self.parsed is not None and self.layout is not None
        return self.layout.defined_in(self.parsed.variables, rows)

    def to_dict(self) -> dict[str, Any]:
        return encoder_state.to_state(self)

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        return encoder_state.from_state(cls, state)
