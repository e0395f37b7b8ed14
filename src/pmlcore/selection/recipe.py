"""Any model as its complete rows and a way to fit it to some of them."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pmlcore import fitting
from pmlcore.classifiers import MultiLabel, fit_baseline
from pmlcore.design import Design, build_design, design_from_arrays
from pmlcore.design.roles import ARRAY_COLUMNS, SURVEY
from pmlcore.errors import ModelError, PmlError, suggestion
from pmlcore.families import FAMILIES, Family
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import columns_of
from pmlcore.formula.parsing import parse_formula
from pmlcore.io import without_file

BY_FOLD = ("frequency", *SURVEY)  # the roles that a fold is given as arrays


@dataclass(frozen=True, eq=False)
class Recipe:
    """`train` takes a fold's data, a seed and, if the design has them, the `BY_FOLD` roles.

    For a response that is written Surv(...), `survival` is the family that has learned its event.
    """

    design: Design
    train: Callable[..., Any]
    survival: Family | None = None

    def fit(self, counts: np.ndarray, seed: int) -> Any:
        """Fit to so many observations of each row. A fold may split a stratum, so it has none."""
        rows = np.flatnonzero(counts)
        roles: dict[str, Any] = {} if self.design.frequency is None else {"frequency": counts[rows]}
        if survey := self.design.survey:
            given = zip(SURVEY, (survey.weights, survey.clusters, None), strict=True)
            roles |= {role: None if x is None else x[rows] for role, x in given}
        return self.train(self.data(rows), seed=seed, **roles)

    def data(self, rows: np.ndarray, response: bool = True) -> Any:
        design = self.design
        if design.encoder.parsed:
            return self._table.iloc[rows]
        if response and design.response is not None:
            return design.X[rows], design.response.iloc[rows]
        return design.X[rows]

    def held_out(self, rows: np.ndarray) -> Any:
        """The rows to predict. A table's are labelled by their positions."""
        data = self.data(rows)
        return without_file(data).set_axis(rows) if self.design.encoder.parsed else data

    @cached_property
    def _table(self) -> pd.DataFrame:
        """Columns under which the formula reads as before, though some roles are now arrays."""
        encoder = self.design.encoder
        assert encoder.parsed is not None
        table = self.design.table.reindex(columns=list(encoder.parsed.mentioned))
        others = {role: text for role, text in encoder.roles.items() if role not in BY_FOLD}
        for name in columns_of(*map(encoder.parsed.roles.get, BY_FOLD)):
            with suppress(PmlError):  # The formula may name the column, as in ". - n".
                header = list(table.columns.drop(name))
                parse_formula(encoder.parsed.text, header, response=None, roles=others)
                table = table[header]
        return table


def recipe_for(model: Any, data: Any, options: dict[str, Any]) -> Recipe:
    if isinstance(model, str):
        return _regression(model, data, options)
    if isinstance(model, Fit):
        return _like_fit(model, data, options)
    if isinstance(model, tuple | list) and len(model) == 2 and isinstance(model[0], str):
        formula, how = model
        if how is fitting.fit:
            return _regression(formula, data, options)
        if callable(how) and not hasattr(how, "fit"):
            return _function(formula, data, how, options)
        return _function(formula, data, fit_baseline, {"estimator": how, **options})
    if hasattr(model, "refit") and hasattr(model, "encoder"):
        if options:
            raise ModelError(f"A fitted model keeps its settings. Leave `{min(options)}` out.")
        if isinstance(model, MultiLabel):
            return Recipe(model.design(data), model.refit)
        design = _design(
            model.encoder.formula, data, {}, model.encoder.types, model.encoder.missing
        )
        return Recipe(design, model.refit)
    raise ModelError(
        "The model must be a formula, a pair such as (formula, scikit-learn estimator), or "
        f"something that pmlcore has fitted, not a {type(model).__name__}."
    )


def _design(
    formula: str | None, data: Any, roles: dict[str, Any], types: Any = None, missing: str = "drop"
) -> Design:
    if formula is not None:
        response = not formula.lstrip().startswith("~")
        options = {"roles": roles, "types": types, "missing": missing}
        return build_design(formula, data, response=response, **options)
    if others := roles.keys() - {*BY_FOLD}:
        raise ModelError(f"To cross-validate with `{max(others)}`, use a formula and a table.")
    if isinstance(data, tuple) and len(data) == 2:
        return design_from_arrays(*data, roles=roles)
    return replace(design_from_arrays(data, np.zeros(len(data))), response=None)


def _regression(
    formula: str | None, data: Any, options: dict[str, Any], types: Any = None
) -> Recipe:
    _require_accepted(fitting.fit, options)
    family = options.get("family") and FAMILIES.resolve(options["family"])
    roles = {role: options[role] for role in ARRAY_COLUMNS if options.get(role) is not None}
    missing = options.get("missing", "drop")
    design = _design(formula, data, roles | (family.roles if family else {}), types, missing)
    if design.response is None:
        raise ModelError("This model needs a response: 'y ~ x', or for arrays the pair (X, y).")

    # The family is settled once, since a fold's response may have fewer values. Arrays have become
    # columns of the design's table, so that they follow their rows into the folds.
    if family is None:
        asked = ("method", "prior", "scale_prior", "group_prior")
        chosen = fitting.chosen_family(design, **{k: options[k] for k in asked if k in options})
        options = options | {"family": chosen}
    # A fitted family knows its event, which learning the response afresh would forget.
    classes = family.classes if family and len(family.scores) == 2 else None
    survival = None
    if design.encoder.has_times:
        survival = fitting.match_family(design, family or chosen, options.get("event"))[1]
        assert survival.classes is not None
        options = options | {"event": survival.classes.event}
    elif family and classes and family.learn(design.response).classes != classes:
        options = {"event": classes.event} | options
    options = options | {role: design.encoder.roles[role] for role in roles}

    def train(part: Any, **own: Any) -> Fit:
        if formula is None:
            return fitting.fit_arrays(*part, **options | own)
        return fitting.fit(formula, part, **options | own)

    return Recipe(design, train, survival)


def _like_fit(fit: Fit, data: Any, changes: dict[str, Any]) -> Recipe:
    for role, text in fit.encoder.roles.items():
        if text == ARRAY_COLUMNS[role] and role not in changes:
            raise ModelError(f"The fit was given `{role}` as an array. Pass {role}=... here too.")
    return _regression(fit.formula, data, fit.options | changes, fit.encoder.types)


def _function(formula: str, data: Any, work: Callable[..., Any], options: dict[str, Any]) -> Recipe:
    _require_accepted(work, options)
    takes_seed = "seed" in inspect.signature(work).parameters

    def train(part: pd.DataFrame, seed: int) -> Any:
        return work(formula, part, **options | ({"seed": seed} if takes_seed else {}))

    if (design := _design(formula, data, {})).encoder.has_times:
        raise ModelError(
            f"Only pml.fit takes the response {design.encoder.response_name}. Give the formula "
            "alone, with any options of `fit`."
        )
    return Recipe(design, train)


def _require_accepted(work: Callable[..., Any], options: dict[str, Any]) -> None:
    accepted = list(inspect.signature(work).parameters.values())[2:]
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in accepted):
        names = [parameter.name for parameter in accepted]
        if unknown := sorted(options.keys() - set(names)):
            advice = suggestion(unknown[0], names) if names else "Leave it out."
            raise ModelError(f"This model has no option `{unknown[0]}`. {advice}")
