"""How much the estimates owe to the prior, by power-scaling it (Kallioinen et al. 2023).

Raising the prior to a power a reweights the draws by prior^(a - 1). At a = 1 the derivative of any
posterior mean in a is its covariance with the log prior. That is the density of positive
parameters' logarithms, so that a power keeps a scale's centre. Of a hierarchy only the top is
scaled: a power of the lower levels would say more about a scale the more coefficients there are.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pmlcore.criticism.exact import (
    model_and_prior,
    posterior_draws,
    posterior_result,
    require_simple_sample,
)
from pmlcore.diagnostics import diagnose_chains, efficiency, pareto_smooth
from pmlcore.errors import ModelError
from pmlcore.model import Model
from pmlcore.model.index import positions
from pmlcore.parallel import serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream

POWERS = {"weaker": 0.8, "stronger": 1.25}
MIN_EFFICIENCY = 0.5
# A conflict: the prior and the data are this many of their joint sds apart, and it moves the
# estimate by at least this many posterior sds.
CONFLICT, LEAST_PULL = 3.0, 0.25
# A diagnosis must hold by this many Monte Carlo errors.
MARGIN = 3.0
# The normal scores at which a prior's quantiles are taken, and the values drawn to find them.
KNOTS, PRIOR_CELLS = np.array([-3, -1.5, -0.75, 0, 0.75, 1.5, 3]), 4_000_000


def sensitivity(fit: Posterior) -> pd.DataFrame:
    require_simple_sample(fit, "the sensitivity to the prior")
    with serial_blas():
        model = model_and_prior(fit, "the sensitivity to the prior")
        if not model.layout.names:
            raise ModelError("This model has no coefficients, and so no prior to be sensitive to.")
        chains = posterior_result(fit, model).values
        values = (whole := np.concatenate(chains))[:, model.layout.listed]
        if not np.ptp(values, axis=0).all():
            raise ModelError(
                "The sensitivity to the prior needs draws that vary. Ask for more `draws`."
            )
        points = posterior_draws(fit, model).points.reshape(-1, model.size)
        free, log_prior = _unbounded(model, whole), model.top_log_prior(points)
        log_prior -= log_prior.mean()

        # A closed form or a mode is the fit's own estimate, and the draws say how that moves.
        table = {"estimate": fit.estimate}
        moves = {name: _move(values, log_prior, power) for name, power in POWERS.items()}
        table |= {name: fit.estimate + move for name, move in moves.items()}
        table |= {f"{name}_sds": move / values.std(axis=0) for name, move in moves.items()}
        share, diagnosis = _diagnose(free, log_prior, model, len(chains))
        table |= {"prior_share": share, "bits": _bits_gained(fit, model, free)}
    index = pd.Index(model.layout.names, name="parameter")
    return pd.DataFrame(table | {"diagnosis": diagnosis}, index)


def _unbounded(model: Model, values: np.ndarray) -> np.ndarray:
    """The listed parameters, with logarithms for the positive ones and logits for the bounded."""
    values, positive = values[:, model.layout.listed], model.layout.positive[model.layout.listed]
    free = np.log(values, out=values.copy(), where=positive)
    for j, link in model.layout.links.items():
        free[:, j] = link.unconstrain(values[:, j])
    return free


def _move(values: np.ndarray, log_prior: np.ndarray, power: float) -> np.ndarray:
    """The change in the means. Under a gross conflict no draw lies there, so it is first-order."""
    log_weights, centred = (power - 1) * log_prior, values - values.mean(axis=0)
    if efficiency(log_weights) < MIN_EFFICIENCY:
        return log_weights @ centred / len(values)
    return np.exp(pareto_smooth(log_weights)[0]) @ centred


def _diagnose(
    free: np.ndarray, log_prior: np.ndarray, model: Model, chains: int
) -> tuple[np.ndarray, np.ndarray]:
    """The prior's share of each parameter's precision, and a verdict.

    If a normal prior supplies the share s, and its mean is z joint sds from the likelihood's, the
    power's derivatives are -s for the log variance and z sqrt(s (1 - s)) sds for the mean.

    A prior that is flat in a scale rises in its logarithm, and the reverse, though neither says
    anything. So the pull on a scale is the lesser of those that the two densities give.
    """

    def mean_and_margin(terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms = terms * log_prior[:, None]
        error = diagnose_chains(terms.reshape(chains, -1, terms.shape[1]), model.threads)["mcse"]
        return terms.mean(axis=0), MARGIN * np.nan_to_num(error)

    z = (free - free.mean(axis=0)) / free.std(axis=0)
    (pull, pull_margin), (share, share_margin) = mean_and_margin(z), mean_and_margin(1 - z**2)
    own = np.append(positions(model.index.parameters), model.unpenalized.scales)
    positive = np.intersect1d(model.reported(own), np.flatnonzero(model.layout.positive))
    without_jacobian = pull - free[:, positive - model.layout.listed.start].sum(axis=1) @ z / len(z)
    pull = np.median([pull, without_jacobian, np.zeros_like(pull)], axis=0)
    nearest_half = np.clip(0.5, share - share_margin, share + share_margin).clip(0, 1)
    expected = np.sqrt(nearest_half * (1 - nearest_half))
    conflict = np.abs(pull) - pull_margin > np.maximum(CONFLICT * expected, LEAST_PULL)
    dominates = share - share_margin > 0.5
    return share.clip(0, 1), np.select([conflict, dominates], ["conflict", "prior dominates"], "")


def _bits_gained(fit: Posterior, model: Model, free: np.ndarray) -> np.ndarray:
    """KL(posterior || prior) of each marginal, or NaN under an improper prior.

    It does not depend on the scale, so it is taken on the one that makes the prior standard normal,
    where the posterior is treated as normal.
    """
    if not model.proper:
        return np.full(free.shape[1], np.nan)
    count = int(np.clip(PRIOR_CELLS / model.size, 4000, 40_000))
    with np.errstate(all="ignore"):  # A very wide prior on a scale overflows.
        drawn = model.constrain(model.sample_prior(own_stream(fit, "prior"), count))
        ordered = np.sort(np.ascontiguousarray(_unbounded(model, drawn).T))  # NaN comes last.
        places = np.outer(np.sum(~np.isnan(ordered), axis=1), ndtr(KNOTS)).astype(int)
        quantiles = np.take_along_axis(ordered, places, axis=1)
        scores = np.array(list(map(_normal_scores, free.T, quantiles)))
        mean, variance = scores.mean(axis=1), scores.var(axis=1)
        return (mean**2 + variance - 1 - np.log(variance)) / (2 * np.log(2))


def _normal_scores(x: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Interpolate between the knots, and continue the outermost pieces beyond them."""
    piece = np.searchsorted(quantiles[1:-1], x)
    return KNOTS[piece] + (x - quantiles[piece]) * (np.diff(KNOTS) / np.diff(quantiles))[piece]
