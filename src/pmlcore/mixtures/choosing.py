"""The number of components: the least BIC, among the numbers that held-out rows support."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pmlcore import progress
from pmlcore.errors import DataError
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.search import Candidate, Search
from pmlcore.mixtures.structures import STRUCTURES

# A small table gets more folds, and all the starts in each, since there they matter most.
FOLDS, SMALL_FOLDS, SMALL_ROWS = 5, 10, 300
FULLY_SEARCHED_ROWS = 2000
ROWS_PER_FACTOR = 5
# A number must predict better than every smaller one by the first of these, in standard errors.
# By the second, it rules the smaller ones out, whatever their BIC.
SUPPORTING, DECISIVE = 1.0, 2.5


def choose(
    search: Search,
    numbers: Sequence[int],
    starts: int,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Candidate, pd.DataFrame]:
    """The chosen mixture, and every number's scores. `groups` is the same for equal rows."""
    count = SMALL_FOLDS if len(groups) <= SMALL_ROWS else FOLDS
    folds = rng.permutation(groups.max() + 1) % count
    if (usable := np.count_nonzero(folds)) < max(numbers):
        raise DataError(
            f"With some held out, only {usable:,} distinct rows are left to fit up to "
            f"{max(numbers):,} components. Try fewer."
        )
    progress.stage("Choosing the covariances")
    # A table that holds every row twice tells no more than it would with each once.
    whole = replace(search, rows=len(groups) / np.bincount(groups).min()).screened(rng)
    ranked = [whole.ranked(number, starts, rng) for number in numbers]
    bics = np.array([min(fit.bic - _factor_gain(whole, fit) for fit in own) for own in ranked])

    # The BIC is hard on the most general form, so that gets a trial beside the BIC's choice.
    general = next(iter(search.frames))
    tried = [[fit for fit in own if fit is own[0] or fit.covariance == general] for own in ranked]
    starts = starts if len(groups) <= FULLY_SEARCHED_ROWS else -(-starts // 3)
    # If equal rows were split among folds, a spike on them would seem to predict.
    by_row = _held_out(search, tried, starts, folds[groups], rng)
    fits = [own[rows.sum(axis=1).argmax()] for own, rows in zip(tried, by_row, strict=True)]
    logs = np.array([np.bincount(groups, max(rows, key=np.sum)) for rows in by_row])

    totals = logs.sum(axis=1)
    errors = np.array([(logs - own).std(axis=1) for own in logs]) * logs.shape[1] ** 0.5
    supported, decided = (
        ~np.tril(totals[:, None] - totals <= margin * errors, -1).any(axis=1)
        for margin in (SUPPORTING, DECISIVE)
    )
    # A diagonal fit's lead may come from components that stand in for correlations.
    decided &= [not STRUCTURES[fit.covariance].diagonal for fit in fits]
    supported[: max(np.flatnonzero(decided), default=0)] = False
    chosen = np.where(supported, bics, np.inf).argmin()
    scores = {
        "covariance": [fit.covariance for fit in fits],
        "bic": bics,
        "log_density": totals / len(groups),
        "difference": (totals - totals.max()) / len(groups),
        "se_difference": errors[totals.argmax()] / len(groups),
        "chosen": np.arange(len(fits)) == chosen,
    }
    return fits[chosen], pd.DataFrame(scores, pd.Index(numbers, name="components"))


def _factor_gain(search: Search, fit: Candidate) -> float:
    """How far a diagonal fit's BIC would fall if a few factors explained its correlations.

    Where rows are too few to pay for every correlation, extra components would else stand in for
    them. The gain is that of probabilistic PCA (Tipping and Bishop 1999) within the components.
    """
    if not STRUCTURES[fit.covariance].diagonal:
        return 0.0
    found, problem = fit.found, replace(search.problems[fit.covariance], covariance="full")
    within = problem.unfloored(found.means, problem.expect(found)[1]).covariances
    pooled = np.tensordot(found.weights, found.roots @ within @ found.roots, 1)
    sds = np.sqrt(np.maximum(pooled.diagonal(), 1))  # The floor may hold a variance up.
    correlation = pooled / np.outer(sds, sds)
    np.fill_diagonal(correlation, 1)
    variances, columns = np.linalg.eigvalsh(correlation)[::-1].clip(1e-12), len(correlation)
    factors = np.arange(min(columns, 1 + int(search.rows) // ROWS_PER_FACTOR))
    rest = variances[::-1].cumsum()[::-1][factors] / (columns - factors)
    logs = np.append(0, np.log(variances).cumsum())[factors] + (columns - factors) * np.log(rest)
    parameters = factors * (columns - (factors + 1) / 2)
    return np.max(-search.rows * logs - parameters * np.log(search.rows))


def _held_out(
    search: Search,
    tried: list[list[Candidate]],
    starts: int,
    folds: np.ndarray,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """For each number, log densities (form, row) from a fresh search of the other folds."""
    logs = [np.empty((len(own), len(folds))) for own in tried]
    for fold in range(folds.max() + 1):
        progress.stage(f"Choosing the components (fold {fold + 1} of {folds.max() + 1})")
        held = folds == fold
        rows = int(np.count_nonzero(~held))
        training = replace(search, X=search.X[~held], rows=rows).screened(rng)
        entered = {frame: frame.enter(search.X[held]) for frame in set(search.frames.values())}
        for out, own in zip(logs, tried, strict=True):
            names = [fit.covariance for fit in own]
            for fit in training.ranked(len(own[0].found.weights), starts, rng, names):
                joint = _steadied(fit, rows).log_joint(entered[fit.frame]) + fit.frame.log_jacobian
                out[names.index(fit.covariance), held] = np.logaddexp.reduce(joint, axis=1)
    return logs


def _steadied(fit: Candidate, rows: int) -> Gaussians:
    """Give each component a few rows' worth of the pooled covariance, and widen it for its errors.

    With n rows and d columns, a new row's squared distance is too long by (n + 1) / (n - d - 2) on
    average. Scored as EM left them, real clusters of few rows would lose to one wide component.
    """
    found, structure = fit.found, STRUCTURES[fit.covariance]
    counts = rows if structure.shared else rows * found.weights[:, None, None]
    lent = 2 + (1 if structure.diagonal else found.means.shape[1])
    pooled = np.tensordot(found.weights, found.covariances, 1)
    covariances = (counts * found.covariances + lent * pooled) / np.maximum(counts, 1)
    return replace(found, covariances=covariances)
