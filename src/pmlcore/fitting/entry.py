"""`fit` and `fit_arrays`: read the options, build the design, and enforce the checks."""

import inspect
import secrets
import time
import warnings
from dataclasses import replace
from typing import Any, NamedTuple

from pmlcore import progress as progress_bar
from pmlcore.design import Design, build_design, design_from_arrays
from pmlcore.design.partitioned import first_pass, may_be_numbers
from pmlcore.errors import ConvergenceError, FitWarning, ModelError, suggestion
from pmlcore.families import FAMILIES, Family
from pmlcore.fitted import Fit
from pmlcore.fitting.matching import chosen_family, match_family
from pmlcore.fitting.running import fit_rows
from pmlcore.formula.parsing import require_missing
from pmlcore.inference import Settings, find_method
from pmlcore.inference.methods import require_partitioned_method
from pmlcore.inference.result import require_whole
from pmlcore.inference.unbounded import AtBoundary
from pmlcore.io.partitions import as_partitions, is_partitioned
from pmlcore.model.regression import require_summable
from pmlcore.parallel import usable_cores
from pmlcore.posterior import Specification
from pmlcore.priors import PRIORS, SCALE_PRIORS, Default, Prior, ScalePrior


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Family | None = None,
    prior: Prior | None = None,
    scale_prior: ScalePrior | None = None,
    group_prior: ScalePrior | None = None,
    method: str = "auto",
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    threads: int | None = None,
    event: Any = None,
    trials: Any = None,
    frequency: Any = None,
    offset: Any = None,
    weights: Any = None,
    cluster: Any = None,
    strata: Any = None,
    missing: str = "drop",
    progress: bool | None = None,
) -> Fit:
    """Fit a regression model to a table.

    Args:
        formula: such as "default ~ log(income) + s(age) + region + (1 | branch)". Another of the
            family's parameters may have its own after a semicolon, as in "y ~ x; sigma ~ z".
        data: a pandas, Polars or Arrow table, or the path of a file. A Dask DataFrame, or a
            folder of Parquet files, is read one partition at a time.
        family: a name, or an object of `pml.families`. By default it follows from the response.
        prior: on the unpenalized coefficients, from `pml.priors`. The default is weak and ignores
            units.
        scale_prior: on the residual standard deviation.
        group_prior: on each standard deviation between groups.
        method: "auto" samples the posterior. The others are "gibbs", "exact", "mle", "reml",
            "map", "em", "vb" and "bootstrap". "mle", "reml" and "bootstrap" use no prior.
            "mle", "reml" and "map" integrate out any smooths and group effects.
        draws: to keep in each chain. By default 1,000, and more until the checks pass.
        chains: the number of independent chains.
        seed: the same seed gives the same draws on one machine, whatever `threads` is.
        threads: by default, the cores that this process may use.
        event: the label whose probability a binary model gives. By default "yes" or True, else
            the larger number or the last level. With Surv(time, status), the label of the event,
            if that is not 1 beside 0, 2 beside 1, "yes" or True.
        trials: how many tries each row had, where the response counts its successes. Like the
            next five, it is a column's name, an expression in the columns, or an array.
        frequency: how many times each row occurred.
        offset: a known part of the linear predictor, such as "log(exposure)".
        weights: sampling or inverse-probability weights, whose scale changes nothing.
        cluster: each row's sampling unit, within which rows may be alike.
        strata: those in which the units were drawn. With any of these three, intervals are
            design-based.
        missing: for rows that lack a predictor. "drop" leaves them out. "impute" pools the fits
            to many completed tables. "indicate" gives a gap a typical value and an effect of its
            own. With either of the last two, new rows with gaps are predicted too.
        progress: whether to show a bar after a second. By default, on a terminal or in a notebook.

    Raises:
        ConvergenceError: if a bounded effort could not pass the checks. With `draws` given, or
            with a method that only approximates, a failed check is a `FitWarning` instead.
    """
    # A mistake in the options is reported before a large table is read.
    promises = find_method(method).exact and draws is None
    settings = Settings(chosen_seed(seed), draws, chains)
    require_whole("threads", threads := usable_cores() if threads is None else threads, 1)
    family = None if family is None else FAMILIES.resolve(family)
    prior = Default() if prior is None else PRIORS.resolve(prior)
    scale_prior = None if scale_prior is None else SCALE_PRIORS.resolve(scale_prior)
    group_prior = None if group_prior is None else SCALE_PRIORS.resolve(group_prior)

    started = time.perf_counter()
    roles = {"trials": trials, "frequency": frequency, "offset": offset}
    roles |= (sampling := {"weights": weights, "cluster": cluster, "strata": strata})
    roles |= family.roles if family else {}
    table = as_partitions(data) if is_partitioned(data) else None
    _require_table_for(missing, partitioned=table is not None, arrays=isinstance(data, Arrays))
    with progress_bar.showing(progress):
        if table is not None:
            _refuse_survey(sampling)
            linear = family.linear if family else may_be_numbers(formula, table)
            _require_partitionable(family, linear, prior, method)
            design: Design = first_pass(formula, table, roles, threads)
        elif isinstance(data, Arrays):
            design = design_from_arrays(data.X, data.y, roles, terms=data.terms)
            design = design.with_intercept() if data.adds_intercept else design
        else:
            design = build_design(formula, data, roles=roles, missing=missing)
        family = family or chosen_family(design, method, prior, scale_prior, group_prior)
        design, family = match_family(design, family, event)
        if table is not None:  # Numbers that turn out to have two values choose the logit family.
            _require_partitionable(family, family.linear, prior, method)
        specification = Specification(
            family, prior, scale_prior, method, settings, threads, group_prior
        )
        try:
            fitted = fit_rows(design, specification, seconds := time.perf_counter() - started)
        except AtBoundary:
            if not family.limit:
                raise
            fitted = fit_rows(design, replace(specification, family=family.limit), seconds)

    caller = 4 if isinstance(data, Arrays) else 3
    enforce_checks(fitted, fitted.result.advice, promised=promises, stacklevel=caller)
    return fitted


def fit_arrays(X: Any, y: Any, **options: Any) -> Fit:
    """Fit to a matrix as it is: no intercept is added, and the terms are x0, x1, and so on.

    The options are those of `fit`. The fit refers to X without copying it.
    """
    known = list(inspect.signature(fit).parameters)[2:]
    if unknown := [name for name in options if name not in known]:
        hint = suggestion(unknown[0], known)
        raise TypeError(f"fit_arrays() has no option {unknown[0]!r}. {hint}")
    return fit("", Arrays(X, y), **options)


class Arrays(NamedTuple):
    """What `fit_arrays` gives `fit` in place of a table, for which no formula is read."""

    X: Any
    y: Any
    terms: tuple[str, ...] = ()
    adds_intercept: bool = False


def chosen_seed(seed: int | None) -> int:
    """The seed that was given, or else fresh entropy."""
    require_whole("seed", seed := secrets.randbits(48) if seed is None else seed, 0)
    return seed


def _require_table_for(missing: str, partitioned: bool, arrays: bool) -> None:
    require_missing(missing)
    if missing != "drop" and partitioned:
        raise ModelError(
            f"missing={missing!r} needs the rows in memory. Read the table whole, or write the "
            "indicator in the formula: is.na(x) + ifelse(is.na(x), 0, x)."
        )
    if missing != "drop" and arrays:
        raise ModelError(
            f"missing={missing!r} needs to know which columns are factors. Give pml.fit a table "
            'and a formula, such as "y ~ .".'
        )


def _refuse_survey(sampling: dict[str, Any]) -> None:
    if given := [role for role, value in sampling.items() if value is not None]:
        raise ModelError(
            f"`{given[0]}` needs the rows in memory, where a partitioned table never is. Read the "
            "columns that the model uses, as in data[columns].compute()."
        )


def _require_partitionable(family: Family | None, linear: bool, prior: Prior, method: str) -> None:
    require_summable(family, linear, prior if find_method(method).uses_prior else Default())
    require_partitioned_method(method, linear)


def enforce_checks(fitted: Any, advice: str, *, promised: bool, stacklevel: int) -> None:
    """A failed check is an error where passing was promised, and otherwise a warning."""
    if failures := [check for check in fitted.checks if not check.passed]:
        faults = " ".join(f"{check.name}: {check.detail}." for check in failures)
        message = f"The fit failed its checks. {faults} {advice}"
        if promised:
            raise ConvergenceError(message, fitted)
        warnings.warn(message, FitWarning, stacklevel=stacklevel)
