"""Refuse group terms whose sds the rows cannot set, since the prior would then be the answer."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import sparse

from pmlcore.errors import ModelError, listing
from pmlcore.families.censored import Censored
from pmlcore.formula.owners import MEAN
from pmlcore.model import Model
from pmlcore.model.risk_blocks import RiskBlocks
from pmlcore.model.terms.group import GroupTerm, group_spread

# The terms pass for noise if the identity's squared distance from them is below both this number
# and this share of the rows. A level with a second row adds about 2.
LEAST_DISTANCE, LEAST_SHARE = 20, 0.1
# With less than this of rows x q (1 - q) in the mean level, a quantile's group sds are biased.
LEAST_INFORMATION = 0.7
LARGEST_COUNTED = 3  # times the rows needed, so that a few large levels cannot hide many small ones


def require_identified(model: Model) -> None:
    """Refuse group effects that the rows cannot tell from the noise.

    The variance of a count, or a known sd, tells them apart by itself.
    """
    family, repeats = model.family, model.rows.source.at_hand.repeats
    frequency = np.ones(model.likelihood.count) if repeats is None else repeats
    has_noise = any(parameter.spike for parameter in family.base.declared)
    groups = [term for term in model.groups if term.owner == MEAN]
    if not (groups and (has_noise or family.scores or family.has_baseline)):
        return
    if isinstance(rows := model.likelihood, RiskBlocks):
        for term in groups:
            _require_shared_strata(term, rows.strata)
    counts = family.observations(model.likelihood.response(), frequency)
    assert counts is not None
    if not groups[0].prior.is_given and (terms := _mimicking_noise(groups, counts)):
        raise _too_few_rows(terms)
    if has_noise or (family.scores and not groups[0].prior.is_given):
        for term in sorted(groups, key=lambda term: term.basis.levels):
            if counts.sum() > term.basis.levels and _is_constant_within(model, term, counts):
                name = term.name
                raise ModelError(
                    f"The response is the same in all rows of a group, for every level of {name}, "
                    "so nothing shows how it varies within groups. Keep one row for each level of "
                    f"{name}, and leave its group term out."
                )
    if loss := family.working:
        for term in model.groups:
            _require_rows_for_quantile(term, loss.level, counts)


def require_overlap(model: Model, state: np.ndarray, widest: float) -> None:
    """Refuse effects that separate the classes: their sd at `state` is over `widest` units."""
    if not model.groups:
        return
    term = max(model.groups, key=lambda term: group_spread(term, state))
    if model.family.scores and group_spread(term, state) > widest * model.null_model.unit:
        name = term.name
        raise ModelError(
            f"The effects of {name} predict the response almost perfectly: it hardly varies within "
            "a group, or the group's own slopes separate its classes. So the rows set no upper "
            f"limit on their sd. Keep one row for each level of {name} and leave its term out, or "
            "set a limit with group_prior=pml.priors.HalfNormal(3)."
        )


def _require_shared_strata(term: GroupTerm, strata: np.ndarray) -> None:
    levels = pd.Series(term.basis.codes).groupby(strata).nunique()
    if "Intercept" in term.prior.components and (levels == 1).all():
        raise ModelError(
            f"No stratum has two levels of {term.name}, so the baseline hazards take up their "
            f"intercepts. Leave out either strata() or (1 | {term.name})."
        )


def _mimicking_noise(terms: Sequence[GroupTerm], counts: np.ndarray) -> list[GroupTerm]:
    """A smallest set of terms whose effects could pass for independent noise, or none."""
    if not _spans_identity(needed := list(terms), counts):
        return []
    for term in sorted(terms, key=lambda term: term.coefficients.size):
        if _spans_identity(rest := [other for other in needed if other is not term], counts):
            needed = rest
    return needed


def _spans_identity(terms: Sequence[GroupTerm], counts: np.ndarray) -> bool:
    """Whether the identity is near the covariances of observations that the terms can make.

    Those are sums of matrices (z_a z_b' + z_b z_a') * same level, for pairs of a term's columns.
    The identity is projected on them, by inner products that need only sums over levels.
    """
    needed = counts.sum() - min(LEAST_DISTANCE, LEAST_SHARE * counts.sum())
    if sum(term.coefficients.size for term in terms) <= needed:  # Their rank is too low.
        return False
    columns: list[sparse.csc_array] = []
    pairs: list[tuple[int, int]] = []
    for term in terms:
        pairs += combinations_with_replacement(
            range(len(columns), len(columns) + term.basis.width), 2
        )
        columns += _by_level(term, counts)
    cross = [[a.T @ b for b in columns] for a in columns]

    def inner(a: int, b: int, c: int, d: int) -> float:
        return cross[a][c].multiply(cross[b][d]).sum()

    gram = np.array([[inner(a, b, c, d) + inner(a, b, d, c) for c, d in pairs] for a, b in pairs])
    traces = np.array([cross[a][b].trace() for a, b in pairs])
    explained = traces @ np.linalg.lstsq(gram / 2, traces)[0]
    return explained > needed


def _by_level(term: GroupTerm, counts: np.ndarray) -> list[sparse.csc_array]:
    """An orthonormal basis of the term's columns, each spread out as (row, level)."""
    basis = np.linalg.qr(np.sqrt(counts)[:, None] * term.basis.values).Q
    places = np.arange(len(counts)), term.basis.codes
    return [sparse.csc_array((column, places)) for column in basis.T]


def _too_few_rows(terms: Sequence[GroupTerm]) -> ModelError:
    name = listing(dict.fromkeys(term.name for term in terms))
    components = [component for term in terms for component in term.prior.components]
    if len(components) == 1:
        return ModelError(
            f"Each level of {name} has only one row, with few or no exceptions, so its effect "
            "cannot be told from the noise. Leave its term out, or group by a column whose labels "
            "repeat. If each row has a known standard error, name that column in "
            "pml.families.Gaussian(known_sd=...)."
        )
    return ModelError(
        f"The levels of {name} have no more rows than effects ({listing(components)}), so those "
        "cannot be told from the noise. Let fewer columns vary, as in "
        f"(1 | {terms[0].name})."
    )


def _require_rows_for_quantile(term: GroupTerm, q: float, counts: np.ndarray) -> None:
    needed = math.ceil(LEAST_INFORMATION / (q * (1 - q)))
    sizes, name = np.bincount(term.basis.codes, counts), term.name
    if np.minimum(sizes, LARGEST_COUNTED * needed).mean() < LEAST_INFORMATION / (q * (1 - q)):
        raise ModelError(
            f"The groups of {name} are too small for the {q:g} quantile, which needs about "
            f"{needed:,} rows in each. Half of them have {np.median(sizes):,.0f} or fewer. Group "
            'more coarsely, take a more central q, or use family="student", whose '
            'predict(of="outcome") gives quantiles.'
        )


def _is_constant_within(model: Model, term: GroupTerm, counts: np.ndarray) -> bool:
    if "Intercept" not in term.prior.components:
        return False
    y, used = model.likelihood.first_response(), counts > 0
    if not model.family.scores:
        y = y - model.likelihood.linear_predictor(np.zeros(model.likelihood.x.shape[1]))
    elif model.likelihood.y.shape[1] > 1:  # It has the successes, and then the failures.
        y = y / model.likelihood.response()[:, :2].sum(axis=1)
        if (y % 1).any():
            return False
    columns = pd.DataFrame(y[used])
    if isinstance(model.family.base, Censored):  # Rows can differ in their sides or ends alone.
        columns = pd.DataFrame(np.column_stack([y, model.likelihood.response()[:, 1:]])[used])
    by_level = columns.groupby(term.basis.codes[used])
    return bool((by_level.min() == by_level.max()).all(axis=None))
