"""The rows that a fit was made from: their responses, their counts, and samples of them."""

import numpy as np

from pmlcore.design import Times
from pmlcore.design.survey import times
from pmlcore.families import Family
from pmlcore.families.counts import Count
from pmlcore.families.tweedie import Tweedie
from pmlcore.families.zeros import AmountHurdle, WithZeros
from pmlcore.nonparametric.subjects import first_rows
from pmlcore.posterior.record import Posterior, own_stream


def sample_rows(fit: Posterior, most: int, counts: np.ndarray | None) -> np.ndarray:
    """Each training row's position as often as it `counts`, or a seeded sample of those.

    Counts that are not whole are rounded up or down at random.
    """
    rows = len(fit.training_rows("a sample of its rows").X)
    rng, ends = own_stream(fit, "rows"), None if counts is None else counts.cumsum()
    if ends is not None and (ends % 1).any():
        ends = np.floor(ends + rng.random())
    total = rows if ends is None else int(ends[-1])
    chosen = np.arange(total) if total <= most else np.sort(rng.choice(total, most, replace=False))
    return chosen if ends is None else np.searchsorted(ends, chosen, side="right")


def checked_rows(fit: Posterior, most: int) -> np.ndarray:
    """The `sample_rows` that a check of the model takes. Uneven weights leave it fewer."""
    design = fit.training_rows("a check of the model")
    survey, counts = design.survey, design.weights
    if survey and counts is not None:
        counts = counts * survey.effective_rows / survey.observations
    return sample_rows(fit, most, counts)


def sampling_units(fit: Posterior, rows: np.ndarray) -> np.ndarray | None:
    """These training rows' sampling units, numbered from 0, or None without a survey's design."""
    survey = fit.training_rows("a check of the model").survey
    return None if survey is None else np.unique(survey.unit_of_row[rows], return_inverse=True)[1]


def design_effect(residuals: np.ndarray, units: np.ndarray | None) -> float:
    """The variance of the residuals' total over that for independent rows, and at least 1."""
    if units is None or not (squares := residuals @ residuals) > 0:
        return 1.0
    return max(float(np.sum(np.bincount(units, residuals) ** 2) / squares), 1.0)


def observations(fit: Posterior) -> np.ndarray | None:
    """How many observations each training row stands for, by any weights too. None is one each."""
    design = fit.training_rows("a count of its observations")
    return times(design.weights, design.trials)


def shares_in_averages(fit: Posterior) -> np.ndarray | None:
    """The `observations`, but a subject with several start-stop rows counts by its first alone.

    Those who last longer have more rows.
    """
    counts, purpose = observations(fit), "an average over them"
    if not fit.follow_up or (first := first_rows(training_times(fit, purpose))) is None:
        return counts
    return first * (1.0 if counts is None else counts)


def responses(fit: Posterior, purpose: str) -> np.ndarray:
    """The training rows' responses, on the scale of the family's outcomes."""
    response = fit.training_rows(purpose).response
    assert response is not None
    return fit.family.encode(response)


def training_times(fit: Posterior, purpose: str) -> Times:
    """The `responses` of a fit to Surv(...)."""
    return Times.of(responses(fit, purpose))


def has_classes(fit: Posterior) -> bool:
    """Whether each row's response is a class, which a count of successes is not."""
    return bool(fit.family.scores) and "trials" not in fit.encoder.expressions


def is_binary(fit: Posterior) -> bool:
    return len(fit.family.scores) == 2 and not (
        fit.family.linear_predictors or fit.family.cutpoints
    )


def is_count(family: Family) -> bool:
    """Whether the family is for counts, with or without zeros of its own."""
    base = family.base
    return isinstance(base.inner if isinstance(base, WithZeros) else base, Count)


def has_exact_zeros(family: Family) -> bool:
    """Whether the family gives zero a probability, and amounts above that a density."""
    return isinstance(family.base, AmountHurdle | Tweedie)


def is_time_to_event(fit: Posterior) -> bool:
    """Whether the response is a Surv(...) of times, and not of other numbers with limits."""
    return fit.follow_up is not None and (fit.family.has_baseline or fit.family.log_link)


def has_events_in_exposure(fit: Posterior) -> bool:
    """Whether counts with an offset are all 0 or 1, as events at the end of a follow-up are."""
    has_exposure = fit.design is not None and fit.design.offset is not None
    if not (isinstance(fit.family.base, Count) and has_exposure):
        return False
    return responses(fit, "a report").max() <= 1
