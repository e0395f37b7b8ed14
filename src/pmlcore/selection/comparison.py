"""Fits side by side: leave-one-out, the evidence, and the weights that combine them best."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from pmlcore.criticism.loo import Loo, sum_with_error
from pmlcore.errors import ModelError
from pmlcore.fitted import Fit
from pmlcore.posterior.training import has_exact_zeros, is_time_to_event, responses, training_times
from pmlcore.prediction.draws import PosteriorDraws
from pmlcore.report.display import Legible
from pmlcore.selection.coarseness import are_coarse


def compare(fits: Mapping[Any, Fit]) -> pd.DataFrame:
    """Rank fits of one response on the same rows by leave-one-out, the best first.

    The columns are `elpd` with its `se`; `elpd_diff`, which is 0 for the best and negative for the
    rest, with its paired `se_diff`; `p_loo`; `log_evidence`, which is NaN where there is none; the
    stacking `weight`; and `se_evidence`, the Monte Carlo error of the evidence.
    """
    if not (isinstance(fits, Mapping) and fits):
        raise ModelError('compare takes fits by name, such as {"small": fit_a, "large": fit_b}.')
    _require_comparable(fits)
    loos = [_named_loo(name, fit) for name, fit in fits.items()]
    logs, frequency = np.array([loo.pointwise for loo in loos]), loos[0].frequency.to_numpy()
    best = logs[np.argmax([loo.elpd for loo in loos])]
    rows = [
        (loo.elpd, loo.se, *sum_with_error(row - best, frequency), loo.p_loo, *_evidence(fit))
        for loo, row, fit in zip(loos, logs, fits.values(), strict=True)
    ]
    columns = ["elpd", "se", "elpd_diff", "se_diff", "p_loo", "log_evidence", "se_evidence"]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="model", tupleize_cols=False), columns)
    table.insert(len(columns) - 1, "weight", stacking_weights(logs, frequency))
    return Legible(table.sort_values("elpd", ascending=False, kind="stable"))


def stacking_weights(logs: np.ndarray, frequency: np.ndarray) -> np.ndarray:
    """The mixture of log densities (model, row) with the best log score (Yao et al. 2018)."""
    from scipy.optimize import minimize

    densities, shares = softmax(logs, axis=0), frequency / frequency.sum()

    # With their sum as a penalty, the best weights add up to 1 and need only bounds.
    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        mixed = weights @ densities
        return weights.sum() - shares @ np.log(mixed), 1 - densities @ (shares / mixed)

    start, bounds = np.full(len(logs), 1 / len(logs)), [(1e-12, None)] * len(logs)
    options = {"ftol": 0, "gtol": 1e-10}
    weights = minimize(objective, start, jac=True, bounds=bounds, options=options).x.round(10)
    return weights / weights.sum()


def _require_comparable(fits: Mapping[Any, Fit]) -> None:
    first_name, first = next(iter(fits.items()))
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            raise ModelError(
                f"{name!r} is a {type(fit).__name__}, and compare takes what pml.fit returns. "
                "pml.cross_validate with one seed judges any models on the same folds."
            )
        pair = f"{first_name!r} and {name!r}"
        if fit.rows != first.rows:
            raise ModelError(
                f"{pair} were fitted to different rows ({first.rows:,} and {fit.rows:,}). If one "
                "has a column with missing values, drop those rows from the table and fit both."
            )
        if fit.provenance.response_digest != first.provenance.response_digest:
            raise ModelError(
                f"{pair} were fitted to different rows or responses ({first.encoder.response_name} "
                f"and {fit.encoder.response_name}). Fit both to one response, on one scale, with "
                "the same rows in the same order."
            )
        if fit.encoder.has_times:  # Every family gives a density just where a time is exact.
            if not np.array_equal(responses(fit, "compare"), responses(first, "compare")):
                raise ModelError(f"{pair} take different labels for the event. Give both one.")
            if fit.family.name != first.family.name and any(map(_has_coarse_times, (fit, first))):
                raise ModelError(
                    f"{pair} cannot be compared: so many events share a time that the densities "
                    f"of the {first.family.name} and {fit.family.name} families there would "
                    "misjudge them. Use pml.cross_validate with one seed, or a config's `folds`."
                )
        elif not np.array_equal(_discrete_rows(fit), _discrete_rows(first)):
            raise ModelError(
                f"{pair} cannot be compared: of the {first.family.name} and {fit.family.name} "
                "families, one gives a response a probability where the other gives it a density. "
                'Use pml.cross_validate with a loss such as "squared".'
            )


def _has_coarse_times(fit: Fit) -> bool:
    times, frequency = training_times(fit, "compare"), fit.training_rows("compare").frequency
    return is_time_to_event(fit) and are_coarse(times, frequency)


def _discrete_rows(fit: Fit) -> np.ndarray:
    """Where the likelihood is a probability: for classes, counts, zeros of amounts, and limits.

    Evenly spread outcomes of the two extreme rows show it. They are whole numbers, or pile up.
    """
    design, y = fit.training_rows("compare"), responses(fit, "compare")
    ends = [y.argmin(), y.argmax()]
    rows = fit.kept_columns(design.inputs[ends])
    low, high = np.sort(PosteriorDraws(fit, plug_in=False).over_draws(rows).outcomes)
    if fit.family.scores or not np.any(np.append(low, high) % 1):
        return np.ones(len(y), dtype=bool)
    if has_exact_zeros(fit.family):
        return y == 0
    return ((y <= low[0]) & (low[0] == low[1])) | ((y >= high[-1]) & (high[-1] == high[-2]))


def _named_loo(name: Any, fit: Fit) -> Loo:
    try:
        return fit.loo()
    except ModelError as error:
        raise ModelError(f"{name!r} cannot be compared. {error}") from None


def _evidence(fit: Fit) -> tuple[float, float]:
    try:
        evidence = fit.log_evidence()
    except ModelError:
        return math.nan, math.nan
    return evidence.estimate, evidence.se
