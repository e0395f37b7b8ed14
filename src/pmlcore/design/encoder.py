"""What a fit remembers of its table, in order to turn new rows into the same columns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore.design import saved
from pmlcore.design.arrays import (
    after_ones,
    as_matrix,
    as_response,
    complete_array_rows,
    in_fitted_order,
    row_labels,
)
from pmlcore.design.coding import lay_out
from pmlcore.design.columns import ColumnPlan
from pmlcore.design.factors import only_answers
from pmlcore.design.gaps import require_defined, usable_rows, with_group_labels
from pmlcore.design.groups import GroupEncoder, GroupLevels, group_encoders
from pmlcore.design.magnitudes import require_moderate
from pmlcore.design.roles import (
    ARRAY_COLUMNS,
    KNOWN,
    array_column,
    role_values,
    split_roles,
)
from pmlcore.design.rows import DesignRows
from pmlcore.design.selection import Selection
from pmlcore.design.smooths import Curve
from pmlcore.design.times import Response, observe, stratum_codes
from pmlcore.errors import DataError, ModelError, near_miss
from pmlcore.formula.expressions import Call, Column, Expression, columns_of
from pmlcore.formula.owners import Owner
from pmlcore.formula.parsing import Formula, PinnedFormula
from pmlcore.formula.transforms import Transform
from pmlcore.formula.transforms.checks import require
from pmlcore.io.columns import Kind
from pmlcore.io.labels import Label, match_levels
from pmlcore.io.reading import as_table, column_names


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows. `complete` and `index` cover all, and the rest only the complete ones."""

    inputs: DesignRows
    complete: np.ndarray
    index: pd.Index
    response: Response | None
    table: Selection | None = None  # None for arrays

    @property
    def X(self) -> np.ndarray:
        return self.inputs.X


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
        offsets = self.parsed.offsets if self.parsed else ["offset"]
        needed = (*offsets, *(KNOWN if response or known else ()))
        roles, arrays = self._roles(needed, given or {}, data)
        if self.parsed is None:
            rows = self._encode_arrays(data, response, roles, arrays)
        else:
            rows = self._encode_table(data, response, grouped, roles, arrays, read_options)
        if self.adds_intercept:
            return replace(rows, inputs=replace(rows.inputs, X=after_ones(rows.X)))
        return rows

    def defined_in(self, rows: Selection) -> np.ndarray:
        """The rows in which the formula has values, as far as it reads only their columns."""
        assert self.parsed is not None and self.layout is not None
        return self.layout.defined_in(self.parsed.variables, rows)

    def _roles(
        self, needed: tuple[str, ...], given: Mapping[str, Any], data: Any
    ) -> tuple[dict[str, Expression], dict[str, Any]]:
        """The expressions of the needed roles that the fit has, and the arrays that they read."""
        for role, values in given.items():
            if role not in ARRAY_COLUMNS:
                meant = near_miss(role, ["level", "groups", "time", "plug_in", *self.expressions])
                hint = f"Did you mean `{meant}`?" if meant else "Leave it out."
                raise ModelError(f"There is no option `{role}`. {hint}")
            if role not in self.expressions and values is not None:
                raise DataError(f"This fit was made without `{role}`. Leave it out.")
        texts, arrays = split_roles(given)
        for role, text in texts.items():
            if text not in arrays:
                raise DataError(f"For new rows `{role}` takes numbers, not the text {text!r}.")
        roles = {role: e for role, e in self.expressions.items() if role in needed}
        for role in filter(ARRAY_COLUMNS.__contains__, roles):
            was_array = (name := ARRAY_COLUMNS[role]) in columns_of(roles[role])
            if role in texts:
                # Numbers replace an array alone, if the formula has an offset(...) beside that.
                roles[role] = roles[role] if was_array else Column(name)
            elif was_array and (
                self.parsed is None or name not in column_names(data, **self.reading)
            ):
                raise DataError(
                    f"The fit was given `{role}` as an array, so new rows need theirs too: pass "
                    f"{role}=..., or fit with a column's name in place of the array."
                )
        return roles, {texts[role]: given[role] for role in roles if role in texts}

    def _encode_table(
        self,
        data: Any,
        response: bool,
        grouped: bool,
        roles: dict[str, Expression],
        arrays: dict[str, Any],
        read_options: dict[str, Any],
    ) -> Rows:
        assert self.parsed is not None and self.layout is not None
        left = self.parsed.response if response else None
        right = map(Column, self.parsed.predictors) if grouped else self.parsed.variables
        used = columns_of(left, *right, *roles.values())
        columns = [name for name in used if name not in arrays]
        # NA, and labels that differ in case, are settled against the fit's levels.
        options = {**read_options, **self.reading, "case": "keep", "na": "label"}
        options["types"] = {name: self.types[name] for name in columns}
        table = as_table(data, columns=list(columns), **options)
        levels = {
            name: tuple(dict.fromkeys(labels))
            for group in self.groups
            for name, labels in group.labels.items()
            if self.types[name] in ("factor", "yes/no")
        } | self.levels
        for name in columns:
            if name in levels or self.types[name] == "yes/no":
                table[name] = match_levels(table[name], levels.get(name, (False, True)))
            if self.types[name] == "yes/no" and name in columns_of(*self.parsed.variables):
                table[name] = only_answers(table[name])
        for name, values in arrays.items():
            table[name] = array_column(name, values, table.index)
        sides = filter(None, [left, *self.parsed.variables, *roles.values()])
        needs = [*sides, *map(Column, self.parsed.grouping_columns if grouped else ())]
        spared = self.parsed.sparing(left, *roles.values(), labels=True)
        rows, complete, _ = usable_rows(table, needs, self.layout.learned, spared=spared)
        rows = with_group_labels(self.parsed, rows)
        require_defined(self.parsed, self.layout, rows)
        observed = observe(self.parsed, rows, self.layout.learned) if left else None
        groups = tuple(group.encode(rows, grouped) for group in self.groups)
        values = role_values(roles, rows, self.layout.learned)
        inputs = DesignRows.of(self.layout.fill(rows), values, groups)
        if self.parsed.strata:
            inputs = replace(inputs, known=stratum_codes(self.parsed, self.layout, rows))
        return Rows(inputs, complete, table.index, observed, rows)

    def _encode_arrays(
        self, data: Any, response: bool, roles: dict[str, Expression], arrays: dict[str, Any]
    ) -> Rows:
        if response and not (isinstance(data, tuple) and len(data) == 2):
            raise DataError("This fit was made on arrays, so give the data as a pair (X, y).")
        given, y = data if response else (data, None)
        given = in_fitted_order(given, self.header, self.predictors)
        X, width = as_matrix(given), len(self.predictors)
        if X.shape == (width, 1) and np.ndim(given) == 1:
            X, given = X.T, None
        if X.shape[1] != width:
            raise DataError(f"X has {X.shape[1]:,} columns, but the fit has {width:,}.")
        labels = row_labels(given)
        index = pd.RangeIndex(len(X)) if labels is None else labels
        if response:
            y = as_response(y, len(X), labels, self.types["y"], self.conventions).set_axis(index)
        rows, complete, _ = complete_array_rows(X, y, arrays, labels)
        if not complete.all():
            X, y = X[complete], None if y is None else y[complete]
        require_moderate(X, self.predictors, index[complete], training=False)
        return Rows(DesignRows.of(X, role_values(roles, rows, {})), complete, index, y)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values, as docs/files.md describes them."""
        learned = self.layout.learned if self.layout else {}
        logicals = self.layout.logicals if self.layout else ()
        return {
            "formula": self.formula,
            "header": list(self.parsed.mentioned if self.parsed else self.header),
            "types": dict(self.types),
            "conventions": dict(self.conventions),
            "levels": {name: list(levels) for name, levels in self.levels.items()},
            "transforms": {name: asdict(transform) for name, transform in learned.items()},
            "terms": list(self.terms),
            **({"logicals": list(logicals)} if logicals else {}),
            **({"indexed": list(self.indexed)} if self.indexed else {}),
            **({"pinned": self.formula.meaning} if isinstance(self.formula, PinnedFormula) else {}),
            **({"roles": dict(self.roles)} if self.roles else {}),
            **({"groups": {g.name: dict(g.labels) for g in self.groups}} if self.groups else {}),
            **({"adds_intercept": True} if self.adds_intercept else {}),
            **({"source": self.source} if self.source else {}),
            **({"missing": self._plain_missing()} if self.missing != "drop" else {}),
        }

    def _plain_missing(self) -> dict[str, Any]:
        assert self.parsed is not None
        indicated = list(self.parsed.indicated)
        return {"treatment": self.missing, "gaps": dict(self.gaps), "indicated": indicated}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild an encoder from what may be a damaged or hostile file."""
        with saved.checking():
            adds_intercept = state.get("adds_intercept", False)
            if state["formula"] is None:
                require(len(state["terms"]) > 0, "it has no terms")
                width = len(state["terms"]) - adds_intercept
                header, conventions = saved.header(state, width), dict(saved.conventions(state))
                names = header if list(header) == state["terms"][adds_intercept:] else ()
                encoder = cls.for_arrays(width, saved.types(state, ("y",))["y"], names)
                encoder = replace(encoder, header=header, conventions=conventions)
            else:
                formula = saved.formula(state)
                levels, learned = saved.levels(state, formula), saved.transforms(state, formula)
                layout = lay_out(formula, levels, learned, saved.logicals(state))
                encoder = cls.for_formula(
                    formula,
                    saved.types(state, formula.columns),
                    replace(layout, indexed=saved.indexed(state, levels)),
                    saved.conventions(state),
                    saved.groups(state),
                )
            encoder = encoder.with_intercept() if adds_intercept else encoder
            require(list(encoder.terms) == state["terms"], "its terms do not follow from it")
            encoder = replace(encoder, gaps=saved.gaps(state))
            return replace(encoder, roles=saved.roles(state), source=saved.source(state))
