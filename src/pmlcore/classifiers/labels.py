"""Several yes/no labels on each row, with a model for each."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from pmlcore import losses
from pmlcore.design import Design, Encoder, build_design, formula_columns
from pmlcore.design.histograms import Histograms
from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.errors import DataError, FormulaError, ModelError, listing
from pmlcore.files import PathLike
from pmlcore.fitted import Fit
from pmlcore.fitting import chosen_seed, fit
from pmlcore.formula.parsing import parse_formula
from pmlcore.formula.tokens import tokenize
from pmlcore.io import as_table, as_written
from pmlcore.pages import printout
from pmlcore.posterior import saving, storage
from pmlcore.report import display

KIND = "labels"


@dataclass(frozen=True, eq=False, repr=False)
class MultiLabel(display.Shown):
    """What `fit_labels` returns. `fits` has each label's `Fit`, all on the same rows."""

    formula: str
    fits: dict[str, Fit]
    dropped: dict[str, int]
    seed: int

    @property
    def labels(self) -> list[str]:
        """The columns that are predicted."""
        return list(self.fits)

    @property
    def encoder(self) -> Encoder:
        """The first label's encoder. All the labels have the same predictors."""
        return self.fits[self.labels[0]].encoder

    @property
    def rows(self) -> int:
        return self.fits[self.labels[0]].rows

    @property
    def histograms(self) -> Histograms | None:
        return self.fits[self.labels[0]].histograms

    def design(self, data: Any) -> Design:
        """The rows that a refit would use, with the labels among the table's columns."""
        formula = one_sided(self.formula, data)
        roles, missing = self.encoder.roles, self.encoder.missing
        data = data if missing == "drop" else _labelled_rows(self.formula, data, roles)[0]
        return build_design(formula, data, response=False, roles=roles, missing=missing)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Each fit's summary, by label and parameter."""
        return pd.concat({k: f.summary(level) for k, f in self.fits.items()}, names=["label"])

    def predict(self, data: Any, level: float = 0.95) -> pd.DataFrame:
        """`estimate`, `sd`, `lower` and `upper` of the events' probabilities, each by label."""
        tables = {label: f.predict(data, level=level) for label, f in self.fits.items()}
        by_label = pd.concat(tables, axis=1).swaplevel(axis=1)
        return by_label[by_label.columns.unique(0)]

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """A column for each label, with the probability of its event."""
        return pd.concat({k: f.predict_proba(data)[f.event] for k, f in self.fits.items()}, axis=1)

    def log_density(self, data: Any) -> pd.Series:
        """The log probability of all of a row's labels, which are independent given the row."""
        logs = pd.concat([f.log_density(data) for f in self.fits.values()], axis=1)
        return logs.sum(axis=1, skipna=False).rename("log_density")

    def decide(self, data: Any, loss: Any = "hamming") -> pd.DataFrame:
        """`action`, which has a column for each label, and each row's `expected_loss`.

        Losses add up over the labels, except "zero_one", which is 1 if any label is wrong.
        """
        loss = losses.resolve(loss)
        each = {label: f.decide(data, loss) for label, f in self.fits.items()}
        table = pd.concat({("action", k): own["action"] for k, own in each.items()}, axis=1)
        expected = np.array([own["expected_loss"] for own in each.values()])
        if loss.name == "zero_one":
            table["expected_loss", ""] = -np.expm1(np.log1p(-expected).sum(axis=0))
        else:
            table["expected_loss", ""] = expected.sum(axis=0)
        return table

    def refit(self, table: Any, seed: int | None = None, **changes: Any) -> "MultiLabel":
        """Fit the same models to other rows, with the same options but for `changes`."""
        seed = self.seed if seed is None else chosen_seed(seed)
        options = {
            label: f.options | {"formula": f.formula, "event": f.event} | changes
            for label, f in self.fits.items()
        }
        return _fit_each(self.formula, table, seed, options)

    def describe(self) -> dict[str, str]:
        """What was fitted to what, as labelled lines."""
        return {
            "Model": self.formula,
            "Events": listing((f"{k} = {f.event}" for k, f in self.fits.items()), most=30),
            "Rows": printout.describe_rows(self.rows, self.dropped),
        }

    def _page(self) -> display.Page:
        estimates = {k: printout.rounded_summary(f)["estimate"] for k, f in self.fits.items()}
        table = pd.concat(estimates, axis=1)
        failed = [check for f in self.fits.values() for check in f.checks if not check.passed]
        return display.Page(self.describe(), table, "Estimates; each fit is in .fits", failed)

    def report(self, path: PathLike, *, title: str | None = None) -> None:
        """Write one self-contained HTML page, with a chapter for each label."""
        from pmlcore.pages.regression import write_report

        write_report(self.fits, path, title=title)

    def save(self, path: PathLike) -> None:
        """Write all the fits in one file, with each one's position before its arrays' names."""
        import xarray as xr

        parts = [each.to_stored() for each in self.fits.values()]
        state = {"formula": self.formula, "dropped": self.dropped, "seed": self.seed}
        state["fits"] = {label: part.state for label, part in zip(self.fits, parts, strict=True)}
        arrays = {f"{k}.{name}": x for k, p in enumerate(parts) for name, x in p.arrays.items()}
        draws = [part.posterior for part in parts if part.posterior is not None]
        renamed = (
            d.rename({name: f"{k}.{name}" for name in d.variables}) for k, d in enumerate(draws)
        )
        storage.write(path, storage.Stored(KIND, state, arrays, xr.merge(list(renamed))))

    @classmethod
    def from_stored(cls, stored: storage.Stored, data: Any = None) -> Self:
        state, draws, fits = stored.state, stored.posterior, {}
        assert draws is not None
        labels = list(state["fits"])
        roles = state["fits"][labels[0]]["encoder"].get("roles", {})
        table = None if data is None else _labelled_rows(state["formula"], data, roles)[0]
        for k, label in enumerate(labels):
            arrays, posterior = _own(k, stored.arrays), _own(k, draws)
            part = storage.Stored(saving.KIND, state["fits"][label], arrays, posterior)
            fits[label] = Fit.from_stored(
                part, None if table is None else _only(label, labels, table)
            )
        return cls(state["formula"], fits, state["dropped"], state["seed"])


def fit_labels(formula: str, data: Any, *, seed: int | None = None, **options: Any) -> MultiLabel:
    """Fit a model for each yes/no column on the left of a formula such as "a + b + c ~ x + z".

    The options are those of `fit`. `.` stands for the columns that are not labels.
    """
    each = dict.fromkeys(_split(formula, data)[0], options)
    return _fit_each(formula, data, chosen_seed(seed), each)


def _fit_each(formula: str, data: Any, seed: int, options: dict[str, dict[str, Any]]) -> MultiLabel:
    labels, right = _split(formula, data)
    table, dropped = _labelled_rows(formula, data, next(iter(options.values())))
    seeds, fits = np.random.SeedSequence(seed).generate_state(len(labels)).tolist(), {}
    for label, own_seed, own in zip(labels, seeds, options.values(), strict=True):
        if (count := table[label].nunique()) != 2:
            raise DataError(
                f"A label needs two values, and {label!r} has {count:,} in the rows used."
            )
        rows = _only(label, labels, table)
        fits[label] = fit(data=rows, **{"formula": f"`{label}` ~ {right}", **own, "seed": own_seed})
        if fits[label].event is None:
            raise ModelError("Labels need a family for two classes, such as logit or probit.")
    gaps = fits[labels[0]].gaps
    return MultiLabel(formula, fits, {k: n for k, n in dropped.items() if k not in gaps}, seed)


def one_sided(formula: str, data: Any) -> str:
    """A formula without a response, which uses the labels' columns and the predictors'."""
    labels, right = _split(formula, data)
    return f"~ {right}" + "".join(f" + `{label}`" for label in labels)


def _split(formula: str, data: Any) -> tuple[list[str], str]:
    """The labels' columns, and the right side as it was written."""
    texts = [token.text for token in tokenize(formula)]
    left = texts[: texts.index("~")] if "~" in texts else []
    if not left or "." in left or set(left[1::2]) - {"+"}:
        raise FormulaError('Name the labels on the left, joined by +, as in "a + b ~ x".')
    right = formula.split("~", 1 + "".join(left).count("~"))[-1].strip()
    return formula_columns("~ " + " ".join(left), data), right


def _labelled_rows(
    formula: str, data: Any, options: dict[str, Any]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The rows that have every label, and the missing values of all rows by column."""
    (labels, right), table = _split(formula, data), as_written(data)
    dotted = any(token.text == "." for token in tokenize(right))
    others = table.drop(columns=labels) if dotted else table
    roles = {role: options.get(role) for role in ARRAY_COLUMNS}
    predictors = formula_columns(f"~ {right}", others, roles=roles)
    if repeated := [repr(name) for name in predictors if name in labels]:
        raise FormulaError(f"{listing(repeated)} cannot be both a label and a predictor.")
    factors = parse_formula(f"~ {right}", list(table), response=False).label_columns
    used = as_table(data, [*labels, *predictors], factors=factors)
    dropped = {str(name): int(count) for name, count in used.isna().sum().items() if count}
    table[used.columns], table.attrs = used, used.attrs
    return table.dropna(subset=labels), dropped


def _only(label: str, labels: list[str], table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=[other for other in labels if other != label])


def _own(position: int, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The saved arrays of one fit, by the names that they had before."""
    prefix = f"{position}."
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}
