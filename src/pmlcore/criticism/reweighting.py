"""Importance weights that leave out each training row in turn.

In a large table most rows hardly move the posterior, so their weights are nearly a quadratic in the
linear predictors and the family's parameters. A few draws with the means and covariances of all of
them then give the same mean weight. What a quadratic leaves over is that mean's error, and a row is
done again with every draw unless the error is well below that of Monte Carlo.
"""

import numpy as np

from pmlcore._native.algebra.matrix import BLOCK_ROWS
from pmlcore._native.prediction.matching import beyond_quadratic, match
from pmlcore._native.prediction.predictors import Predictors
from pmlcore.design import DesignRows
from pmlcore.diagnostics.weights import harmonic_mean
from pmlcore.prediction.draws import PosteriorDraws, thinned
from pmlcore.prediction.population import RowLikelihood
from pmlcore.prediction.streaming import Stream

FEW = 256  # draws
LEAST_ROWS, MOST_SCORES = 2500, 12  # With fewer rows or more scores, every draw is used.
ERROR = 0.5  # of the Monte Carlo error of independent draws
# A row keeps its short answer only within these: its linear predictors' kurtosis, Pareto k, and its
# share in p_loo. They are below those at which leave-one-out begins to doubt a row.
KURTOSIS, SHAPE, SHARE = 4.5, 0.3, 0.09


def reweight(draws: PosteriorDraws, rows: DesignRows, y: np.ndarray, chains: int) -> np.ndarray:
    """What `harmonic_mean` gives for the rows' log likelihoods."""
    likelihood, family = draws.likelihood(rows, y), draws.fit.family
    found, scores = (
        np.full((len(y), 4), np.nan),
        len(family.parameters) + family.kernel().predictors,
    )
    is_large = len(y) >= LEAST_ROWS and len(draws.values) >= 3 * FEW
    if is_large and scores <= MOST_SCORES and isinstance(likelihood, RowLikelihood):
        found = _from_few(Stream(draws, rows), likelihood)
    if len(left := np.flatnonzero(np.isnan(found[:, 0]))):

        def from_all(eta: Predictors, at: np.ndarray) -> np.ndarray:
            return harmonic_mean(likelihood[left[at]].at_draws(eta.values()), chains).T

        found[left] = Stream(draws, rows[left]).map(from_all, BLOCK_ROWS)
    return found.T


def _from_few(stream: Stream, likelihood: RowLikelihood) -> np.ndarray:
    """NaN in the rows that fail their checks."""
    logs, used = likelihood.parameters, len(likelihood.family.parameters)
    chosen = thinned(np.arange(len(logs)), FEW)
    (every, root), (few, _) = _scores(logs[:, :used]), _scores(logs[chosen, :used])
    parameters = logs.mean(axis=0) + few.T @ root if used else logs[chosen]
    likelihood = RowLikelihood(likelihood.family, likelihood.columns, parameters)

    def piece(eta: Predictors, at: np.ndarray) -> np.ndarray:
        matched, scores, kurtosis = match(eta, chosen, every, few)
        values = likelihood[at].at_draws(matched)
        _, within, shape, _ = found = harmonic_mean(values)
        with np.errstate(over="ignore", invalid="ignore"):
            weights = np.exp(np.subtract(within[:, None], values, out=values), out=values)
            share = np.log(weights.mean(axis=1))
        precise = beyond_quadratic(weights, few, scores) / FEW < ERROR**2 / len(logs)
        passed = precise & (kurtosis < KURTOSIS) & (shape < SHAPE) & (share < SHARE)
        found[0] = np.where(passed, within - share, np.nan)  # Smoothing would undo the match.
        return found.T

    return stream.map(piece, 4 * BLOCK_ROWS)


def _scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Uncorrelated standard scores (score, draw), and the triangle that turns them into values."""
    Q, R = np.linalg.qr(values - values.mean(axis=0))
    signs, size = np.where(np.diag(R) < 0, -1, 1)[:, None], np.sqrt(len(values))
    return np.ascontiguousarray(signs * size * Q.T), signs * R / size
