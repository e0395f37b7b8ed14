"""From a formula and a table, or from arrays, to a checked fit."""

import inspect
import secrets
import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmlcore import progress as progress_bar
from pmlcore.design import Design, Times, build_design, design_from_arrays
from pmlcore.design.partitioned import PartitionedDesign, first_pass, may_be_numbers
from pmlcore.errors import ConvergenceError, FitWarning, ModelError, listing, suggestion
from pmlcore.families import FAMILIES, Cox, Family, Logit
from pmlcore.families.censored import Censored
from pmlcore.families.contract import Caution, FittedRows, Parameters
from pmlcore.families.default import default_family
from pmlcore.families.distributional import with_formulas
from pmlcore.families.statistics import Statistics
from pmlcore.fitted import Fit
from pmlcore.formula.expressions import Call, columns_of
from pmlcore.formula.parsing import require_missing
from pmlcore.imputation import fit_imputed
from pmlcore.inference import Settings, find_method, infer
from pmlcore.inference.methods import require_partitioned_method, require_served
from pmlcore.inference.resolution import try_bases
from pmlcore.inference.result import require_whole
from pmlcore.inference.separation import separation_cautions
from pmlcore.inference.tall_smooths import Sketch, is_tall
from pmlcore.inference.unbounded import AtBoundary
from pmlcore.io.partitions import as_partitions, is_partitioned
from pmlcore.model import Model
from pmlcore.model.observations import Observations
from pmlcore.model.regression import require_summable
from pmlcore.nonparametric.subjects import first_rows
from pmlcore.parallel import serial_blas, usable_cores
from pmlcore.posterior import Specification
from pmlcore.posterior.follow_up import FollowUp
from pmlcore.posterior.groups import MEAN, GroupDraws, by_level, effective_count
from pmlcore.posterior.provenance import Provenance
from pmlcore.posterior.summary import point_estimate
from pmlcore.prediction.novelty import curved_ranges
from pmlcore.priors import PRIORS, SCALE_PRIORS, Default, Prior, ScalePrior

MOST_REFINEMENTS = 6  # of the smooths' bases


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
            fitted = _fit_rows(design, specification, seconds := time.perf_counter() - started)
        except AtBoundary:
            if not family.limit:
                raise
            fitted = _fit_rows(design, replace(specification, family=family.limit), seconds)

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


def chosen_family(
    design: Design,
    method: str = "auto",
    prior: Prior | None = None,
    scale_prior: ScalePrior | None = None,
    group_prior: ScalePrior | None = None,
) -> Family:
    """The default. A prior in the response's units, or a method for them, makes counts numbers."""
    assert design.response is not None
    if design.encoder.has_times:
        return Cox()
    if design.trials is not None:
        return Logit()
    any_family = PRIORS.resolve(prior or Default()).suits_any_family
    counts = any_family and not (scale_prior or group_prior or find_method(method).latent)
    counts = counts and "sigma" not in design.encoder.modelled
    offset = design.encoder.expressions.get("offset")
    exposed = isinstance(offset, Call) and offset.function == "log"
    return default_family(design.response, design.row_weights(design.weights), counts, exposed)


def match_family(design: Design, family: Family, event: Any) -> tuple[Design, Family]:
    """Let a family learn the response, and give it what it needs."""
    assert design.response is not None
    family = family.base.uncensored
    family = family.with_times() if design.encoder.has_times else family
    if isinstance(family, Censored) and design.encoder.parsed:
        family.refuse_strata(columns_of(*design.encoder.parsed.strata))
    family = family if design.trials is None else family.with_trials()
    family = with_formulas(family.learn(design.response, event), design.encoder.modelled)
    if design.encoder.has_times and design.survey and design.survey.clusters is None:
        _require_one_row_each(Times.of(family.encode(design.response)))
    return design.with_intercept() if family.cutpoints or family.has_baseline else design, family


def _require_one_row_each(times: Times) -> None:
    if first_rows(times) is not None:
        raise ModelError(
            "These start-stop rows continue one another, so they were not sampled one by one. "
            "Name the column of the subjects, or of larger sampling units, in `cluster`."
        )


def _fit_rows(design: Design, specification: Specification, seconds_designing: float) -> Fit:
    if not (design.encoder.missing == "impute" and design.encoder.gaps):
        return fit_design(design, specification, seconds_designing)

    def refine(design: Design, specification: Specification) -> tuple[Design, list[str]]:
        design, *_, cautions = _with_fine_bases(design, specification)
        return design, cautions

    each = partial(fit_design, seconds_designing=seconds_designing, refine=False)
    return fit_imputed(design, specification, each, refine)


def fit_design(
    design: Design, specification: Specification, seconds_designing: float = 0, refine: bool = True
) -> Fit:
    """Build the model and run the method, whatever the checks then say."""
    started = time.perf_counter()
    specification.settings.require_room(design.matrix.shape[1] + 1)
    with serial_blas():
        design, specification, model, coarse = _with_fine_bases(design, specification, refine)
        result = infer(model, specification.method, specification.settings)
        separation = separation_cautions(model.regression)
        if not separation and (wider := specification.widened_by_draws(model, result)):
            specification, model = wider, wider.model(design)
            result = infer(model, specification.method, specification.settings)
        result = by_level(result) if design.groups else result
        log_likelihood = result.statistics.get("log_likelihood")
        if log_likelihood is None:
            progress_bar.stage("Scoring the estimate")
            estimate = point_estimate(result, model.layout)
            log_likelihood = model.reported_log_likelihood(model.unconstrain(estimate))

    uses_prior = specification.uses_prior
    fitted = Fit(
        specification=specification,
        encoder=design.encoder,
        layout=model.layout,
        redundancy=model.redundancy,
        result=result,
        rows=design.rows,
        dropped=design.dropped,
        prior_description=model.describe_prior() if uses_prior else model.prior.description,
        log_likelihood=float(log_likelihood),
        timings={
            "design": seconds_designing,
            "inference": time.perf_counter() - started - result.seconds_checking,
            "checks": result.seconds_checking,
        },
        ranges=curved_ranges(design),
        design=design,
        follow_up=FollowUp.of(design, specification.family) if design.encoder.has_times else None,
    )
    if isinstance(design, PartitionedDesign):
        provenance = Provenance.of(design)
        fitted = replace(fitted.without_rows(), saved_provenance=provenance, kept_model=model)
    with serial_blas():
        misfits = _cautions(fitted, design)
    if cautions := [*separation, *coarse, *(caution.text for caution in misfits)]:
        found = {
            "cautions": fitted.cautions + cautions,
            "suspicions": {fault: text for text, fault in misfits if fault},
        }
        result = replace(result, statistics=result.statistics | found)
    return replace(fitted, result=result)


def _with_fine_bases(
    design: Design, specification: Specification, refine: bool = True
) -> tuple[Design, Specification, Model, list[str]]:
    """The model, with each smooth's basis refined until it resolves the curve, and any caution."""
    specification, model = specification.widened(design)
    if not (model.smooths and refine):
        return design, specification, model, []
    require_served(model, specification.method)
    for left in reversed(range(MOST_REFINEMENTS + 1)):
        model, finer, coarse = try_bases(model, design)
        if not (finer and left):
            break
        design = design.with_bases(finer)
        sketch = Sketch.of(model, design.encoder.width) if is_tall(model) else None
        model = specification.model(design)
        model = sketch.started(model) if sketch else model
    caution = (
        f"The rows have finer detail than {listing([*coarse, *finer])} can follow with its largest "
        "default basis. Transform the input to spread the detail out, or use s() with a large k."
    )
    return design, specification, model, [caution] if coarse or finer else []


def _cautions(fit: Fit, design: Design) -> list[Caution]:
    family = fit.family
    if design.survey:  # The family's own tests take the rows for independent.
        return [*map(Caution, design.survey.cautions())]
    if not family.has_cautions:
        return []
    kept, parameters = fit.unpack(fit.centre)
    beta = fit.redundancy.expand(np.atleast_2d(kept).T)
    diagnostics = design.total(partial(_diagnostics, family, beta, parameters, fit.groups))
    bends = sum(fit.edf[curve.title] - curve.lines for curve in fit.encoder.curves)
    count = len(fit.layout.design_terms) + round(bends + effective_count(fit.groups, fit.draws))
    names = [term.removesuffix("[linear]") for term in fit.encoder.terms]
    return family.cautions(diagnostics, count, names)


def _diagnostics(
    family: Family,
    beta: np.ndarray,
    parameters: Parameters,
    groups: tuple[GroupDraws, ...],
    design: Design,
) -> Statistics:
    block = Observations.of(design, family)
    eta = design.matrix @ beta
    if block.offset is not None:
        offsets = block.offset.reshape(len(eta), -1)
        eta[:, : offsets.shape[1]] += offsets
    for group, rows in zip(groups, design.groups, strict=True):
        eta[:, rows.owner.position] += group.known(rows, np.array([MEAN]))[:, 0]
    frequency = np.ones(len(eta)) if block.frequency is None else block.frequency
    eta = eta.T if family.modelled else eta[:, 0]
    return family.diagnostics(FittedRows(block.X, block.y, eta, parameters, frequency))
