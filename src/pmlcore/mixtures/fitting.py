"""From a table or an array to a checked mixture."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pmlcore import progress as progress_bar
from pmlcore.data import Design, as_table, build_design, design_from_arrays
from pmlcore.data.arrays import as_matrix
from pmlcore.data.formula import PinnedFormula
from pmlcore.diagnostics import Check
from pmlcore.errors import DataError, ModelError, listing
from pmlcore.fitting import enforce_checks
from pmlcore.inference import Settings
from pmlcore.inference.result import require_whole
from pmlcore.mixtures import search
from pmlcore.mixtures.em import Problem
from pmlcore.mixtures.floor import floored_frame, on_the_floor
from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians, require_choice
from pmlcore.mixtures.gibbs import sample_posterior
from pmlcore.mixtures.mixture import Mixture, is_array
from pmlcore.mixtures.parameters import Parameters
from pmlcore.parallel import serial_blas, usable_cores

MAX_COMPONENTS = 500
MAX_COLUMNS = 1000
# EM has converged if its last cycle gained less than this per row.
SETTLED = 1e-6
ADVICE = "The data may not tell so many components apart. Use fewer, or a range to choose from."
EVERY_COLUMN = PinnedFormula.of("~ 0 + .", "~ 0 + .", logicals=())


def fit_mixture(
    data: Any,
    components: int | Iterable[int],
    *,
    method: str = "em",
    covariance: str = "full",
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
        components: their number, or a range to choose from by held-out log density.
        method: "em" maximizes the likelihood, and "gibbs" samples the posterior.
        covariance: "full" or "diagonal" for each component, or one "shared" by all.
        columns: those of a table to use, by default all. They must hold numbers or dates.
        starts: the number of starting points that EM tries.
        draws, chains, seed, threads, progress: as for `fit`.

    Raises:
        ConvergenceError: if a bounded effort could not pass the checks. With `draws` given, or
            with EM, a failed check is a `FitWarning` instead.
    """
    require_choice("method", method, ("em", "gibbs"))
    require_choice("covariance", covariance, ("full", "diagonal", "shared"))
    require_whole("starts", starts, 1)
    require_whole("threads", threads := usable_cores() if threads is None else threads, 1)
    settings = Settings(secrets.randbits(48) if seed is None else seed, draws, chains)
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
    X, candidates, starts = design.X, options["components"], options["starts"]
    groups = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X + 0.0), index=False))[0]
    if groups.max() + 1 < candidates[-1]:
        raise DataError(
            f"{candidates[-1]:,} components need as many distinct rows, and there are "
            f"{groups.max() + 1:,}. Use fewer components."
        )

    def pose(
        components: int, clusters: Sequence[np.ndarray] = ()
    ) -> tuple[Frame, Problem, np.ndarray]:
        frame = floored_frame(X, components, options["covariance"] == "diagonal", clusters)
        problem = Problem(frame.enter(X), options["covariance"], options["threads"])
        return frame, problem, frame.loadings[:, frame.kept] / X.std(axis=0)[frame.kept]

    components, scores = candidates[0], None
    if len(candidates) > 1:
        frame, problem, scales = pose(candidates[-1])
        logs = search.held_out(problem, scales, candidates, starts, groups, settings.generator())
        scores = search.score(logs, candidates, len(X), frame.log_jacobian)
        components = int(scores["chosen"].idxmax())

    frame, problem, scales = pose(components)
    optimum, log_likelihood, gain = search.maximize(
        problem, scales, components, starts, settings.generator()
    )
    if narrow := on_the_floor(X, frame, optimum):
        loadings, (frame, problem, _) = frame.loadings, pose(components, narrow)
        turn = loadings @ frame.basis
        start = Gaussians(
            optimum.weights, optimum.means @ turn, turn.T @ optimum.covariances @ turn
        )
        optimum, log_likelihood, gain = problem.climb(problem.floored(start), *search.FINAL)
    order = frame.leave(optimum.means)[:, frame.kept[0]].argsort(kind="stable")
    found = optimum.each(lambda array: array[order])
    if options["method"] == "gibbs":
        layout = Parameters(frame, list(design.encoder.terms), components, problem.covariance)
        found, checks = sample_posterior(problem, found, layout, settings)
        log_likelihood, _ = problem.expect(found.each(lambda array: array.mean(axis=(0, 1))))
    else:
        detail = f"the last cycle gained {max(gain, 0):.1g} per row (should be under {SETTLED:g})"
        checks = (Check("Optimum", bool(gain < SETTLED), detail),)
    log_likelihood += len(X) * frame.log_jacobian
    described = design.encoder, len(X), design.dropped, options
    return Mixture(*described, frame, found, log_likelihood, checks, scores)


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
