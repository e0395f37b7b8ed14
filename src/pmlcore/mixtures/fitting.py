"""From a table or an array to a checked mixture."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pmlcore import progress as progress_bar
from pmlcore.design import Design, build_design, design_from_arrays
from pmlcore.design.arrays import as_matrix
from pmlcore.design.histograms import Histograms
from pmlcore.diagnostics import Check
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.fitting import chosen_seed, enforce_checks
from pmlcore.formula.parsing import PinnedFormula
from pmlcore.inference import Settings
from pmlcore.inference.result import require_whole
from pmlcore.io import as_table
from pmlcore.mixtures.choosing import choose
from pmlcore.mixtures.em import Climb, Problem
from pmlcore.mixtures.floor import Floors, on_the_floor
from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians, require_choice
from pmlcore.mixtures.gibbs import sample_posterior
from pmlcore.mixtures.mixture import Mixture, is_array
from pmlcore.mixtures.parameters import Parameters
from pmlcore.mixtures.search import Search
from pmlcore.mixtures.structures import STRUCTURES
from pmlcore.parallel import serial_blas, usable_cores

MAX_COMPONENTS = 500
MAX_COLUMNS = 1000
# The gain per row at which EM stops, and its most cycles.
FINAL = 1e-10, 1000
# EM has converged if its last cycle gained less than this per row.
SETTLED = 1e-6
ADVICE = "The data may not tell so many components apart. Use fewer, or a range to choose from."
EVERY_COLUMN = PinnedFormula.of("~ 0 + .", "~ 0 + .", logicals=())


def fit_mixture(
    data: Any,
    components: int | Iterable[int],
    *,
    method: str = "em",
    covariance: str = "auto",
    columns: Iterable[str] | None = None,
    starts: int = 10,
    draws: int | None = None,
    chains: int = 4,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Mixture:
    """Fit a mixture of Gaussians to the rows of a table, a file or an array.

    Args:
        components: their number, or a range to choose from by BIC and held-out log density.
        method: "em" maximizes the likelihood, and "gibbs" samples the posterior.
        covariance: "full" or "diagonal" for each component, or one "shared" or "shared_diagonal"
            for all. "auto" chooses among them by BIC.
        columns: those of a table to use, by default all. They must hold numbers or dates.
        starts: the number of starting points that EM tries.
        draws, chains, seed, threads, progress: as for `fit`.

    Raises:
        ConvergenceError: if a bounded effort could not pass the checks. With `draws` given, or
            with EM, a failed check is a `FitWarning` instead.
    """
    require_choice("method", method, ("em", "gibbs"))
    require_choice("covariance", covariance, ("auto", *STRUCTURES))
    require_whole("starts", starts, 1)
    require_whole("threads", threads := usable_cores() if threads is None else threads, 1)
    settings = Settings(chosen_seed(seed), draws, chains)
    candidates, design = _candidates(components), _design(data, columns)
    options = {
        "components": candidates,
        "method": method,
        "covariance": covariance,
        "columns": list(design.encoder.terms) if design.encoder.formula else None,
        "starts": starts,
        **vars(settings),
        "threads": threads,
    }
    with serial_blas(), progress_bar.showing(progress):
        mixture = _fit(design, options, settings)
    advice = ADVICE if draws is None else "Ask for more draws, or leave `draws` unset."
    enforce_checks(mixture, advice, promised=method == "gibbs" and draws is None, stacklevel=3)
    return mixture


def _fit(design: Design, options: dict[str, Any], settings: Settings) -> Mixture:
    X, numbers, starts = design.X, options["components"], options["starts"]
    groups = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X + 0.0), index=False))[0]
    if (distinct := groups.max() + 1) < numbers[-1]:
        raise DataError(
            f"{numbers[-1]:,} components need as many distinct rows, and there are "
            f"{distinct:,}. Use fewer components."
        )
    if distinct == 1:
        raise DataError("All the rows used are the same, so there is nothing to cluster.")

    floors, rng = Floors.of(X, options["covariance"], distinct), settings.generator()
    search, scores = Search(X, len(X), floors.frames(numbers[-1]), options["threads"]), None
    if len(numbers) > 1:
        fit, scores = choose(search, numbers, starts, groups, rng)
    else:
        progress_bar.stage(f"EM with {numbers[0]} components")
        fit = search.screened(rng).ranked(numbers[0], starts, rng)[0]
    components, covariance = len(fit.found.weights), fit.covariance
    # A posterior should not take a guessed form for certain, and one Gaussian needs no guess.
    general = next(iter(search.frames))
    if options["method"] == "gibbs" or numbers == [1]:
        width = 1 if STRUCTURES[general].diagonal else len(fit.frame.kept)
        covariance = general if len(X) * fit.found.weights.min() > 2 * width + 2 else covariance

    def converge(start: Gaussians, old: Frame, new: Frame) -> tuple[Problem, Climb]:
        problem = Problem(new.enter(X), covariance, options["threads"])
        return problem, problem.climb(problem.floored(start.carried(old, new)), *FINAL)

    frame = floors.frames(components)[covariance]
    problem, (optimum, log_likelihood, gain) = converge(fit.found, fit.frame, frame)
    if narrow := on_the_floor(X, frame, optimum):
        old, frame = frame, floors.frames(components, narrow)[covariance]
        problem, (optimum, log_likelihood, gain) = converge(optimum, old, frame)
    order = frame.leave(optimum.means)[:, frame.kept[0]].argsort(kind="stable")
    found = optimum.each(lambda array: array[order])
    if options["method"] == "gibbs":
        layout = Parameters(frame, list(design.encoder.terms), components, problem.structure)
        found, checks = sample_posterior(problem, found, layout, settings)
        log_likelihood, _ = problem.expect(found.each(lambda array: array.mean(axis=(0, 1))))
    else:
        detail = f"the last cycle gained {max(gain, 0):.1g} per row (should be under {SETTLED:g})"
        checks = (Check("Optimum", bool(gain < SETTLED), detail),)
    log_likelihood += len(X) * frame.log_jacobian
    described = design.encoder, len(X), design.dropped, options, covariance
    return Mixture(*described, frame, found, log_likelihood, checks, scores, Histograms.of(design))


def _candidates(components: Any) -> list[int]:
    several = isinstance(components, Iterable) and not isinstance(components, str)
    numbers = list(islice(components, MAX_COMPONENTS + 1)) if several else [components]
    if not numbers:
        raise ModelError("`components` is empty. Give a number, or a range such as range(1, 6).")
    for number in numbers:
        require_whole("components", number, 1, MAX_COMPONENTS)
    return sorted(set(map(int, numbers)))


def _design(data: Any, columns: Iterable[str] | None) -> Design:
    if is_array(data):
        if columns is not None:
            raise DataError("`columns` is for a table. Select an array's columns by indexing it.")
        X = as_matrix(data)
        design = replace(design_from_arrays(X, np.zeros(len(X))), response=None)
    else:
        table = as_table(data.to_frame() if isinstance(data, pd.Series) else data, columns)
        if labelled := [repr(name) for name, x in table.items() if not _is_numeric(x)]:
            raise DataError(
                f"A Gaussian mixture is for numbers, and there are labels in {listing(labelled)}. "
                "Name the columns to use with columns=[...]."
            )
        if table.shape[1] == 0:
            raise DataError("A mixture needs at least one column.")
        design = build_design(EVERY_COLUMN, table, response=False)
    if design.X.shape[1] > MAX_COLUMNS:
        raise DataError(
            f"A mixture takes at most {MAX_COLUMNS:,} columns, not {design.X.shape[1]:,}."
        )
    return design


def _is_numeric(column: pd.Series) -> bool:
    """Numbers and dates are, and so are True and False."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.categories.inferred_type == "boolean"
    return column.dtype.kind in "biufM"
