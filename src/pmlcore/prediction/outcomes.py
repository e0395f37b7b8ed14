"""Draws of new rows' outcomes, which are independent given the parameters' draw."""

from dataclasses import replace
from zlib import crc32

import numpy as np
from scipy import sparse

from pmlcore.design import DesignRows
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.prediction.draws import CELLS, ParameterPoints, PosteriorDraws
from pmlcore.prediction.population import regrouped
from pmlcore.prediction.subgroups import Subgroups


def each_outcome(fit: Posterior, rows: DesignRows, groups: str) -> np.ndarray:
    """Simulated outcomes, as (row, draw)."""
    return _sums(fit, rows, groups, sparse.eye_array(len(rows), format="csc"))


def mean_outcomes(fit: Posterior, over: Subgroups, groups: str) -> np.ndarray:
    """The weighted means of simulated outcomes, as (subgroup, draw)."""
    sizes, rows = [*map(len, over.members)], np.concatenate(over.members)
    shape = len(sizes), len(over.weights)
    weights = sparse.csr_array((over.weights[rows], rows, np.cumsum([0, *sizes])), shape)
    sums = _sums(fit, regrouped(fit.kept_columns(over.inputs), groups), groups, weights.tocsc())
    with np.errstate(invalid="ignore"):
        return sums / weights.sum(axis=1)[:, None]


def _sums(fit: Posterior, rows: DesignRows, groups: str, weights: sparse.csc_array) -> np.ndarray:
    """The noise follows from the rows, so that other rows in another call get other noise."""
    draws, eta = PosteriorDraws(fit, plug_in=False), ParameterPoints.at_estimate(fit).eta(rows)
    key = crc32(
        b"".join(x.tobytes() for x in [eta, *(g.new_levels for g in rows.groups)] if x is not None)
    )
    if groups == "population":  # Each row is in a new group.
        terms = (replace(term, new_levels=key + np.arange(len(rows))) for term in rows.groups)
        rows = replace(rows, groups=tuple(terms))
    rng, count = own_stream(fit, f"outcomes {key}"), len(draws.values)
    sums, size = np.zeros((weights.shape[0], count)), max(16, CELLS // count)
    for some in (slice(start, start + size) for start in range(0, len(rows), size)):
        used = np.unique(weights[:, some].indices)
        sums[used] += weights[:, some][used] @ draws.over_draws(rows[some]).simulate(rng, count)
    return sums
