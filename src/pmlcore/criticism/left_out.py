"""Whether the rows that were left out for a missing value differ in their response."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pmlcore.design import Times
from pmlcore.design.gaps import usable_rows
from pmlcore.design.roles import occurring, role_values
from pmlcore.design.times import observe
from pmlcore.errors import PmlError
from pmlcore.formula.expressions import columns_of
from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes, is_binary, is_time_to_event, responses

FALSE_ALARMS = 0.01
LEAST_ROWS = 5
MATERIAL = 0.1  # of the response's sd


class Sample(NamedTuple):
    """Encoded responses, which are shares where there are trials, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, frequency: np.ndarray | None, trials: np.ndarray | None) -> "Sample":
        counts = np.ones(len(y)) if frequency is None else frequency
        return cls(y if trials is None else y / trials, counts)

    def weighted(self, weights: np.ndarray | None) -> "Sample":
        """With counts that add up to the effective number of rows."""
        if weights is None:
            return self
        shares = self.counts * (weights := weights / weights.max())
        return Sample(self.values, shares * shares.sum() / (shares @ weights))

    def moments(self) -> tuple[float, float]:
        mean = np.average(self.values, weights=self.counts)
        return mean, np.average((self.values - mean) ** 2, weights=self.counts)


class Gap(NamedTuple):
    """The mean response in the `rows` left out and in those used, or the share of a class."""

    rows: int
    label: Label | None
    left_out: float
    used: float
    p_value: float


def response_gap(fit: Posterior) -> Gap | None:
    """The clearest difference, if it is beyond chance and not tiny."""
    if (fit.follow_up and not is_time_to_event(fit)) or not (left_out := _left_out(fit)):
        return None
    design = fit.training_rows("a report")
    used = Sample.of(responses(fit, "a report"), design.frequency, design.trials)
    samples = left_out, used.weighted(design.survey.weights if design.survey else None)
    if fit.follow_up:
        gaps = [_gap(None, *(Sample(1.0 * Times.of(y).happened, n) for y, n in samples))]
    elif has_classes(fit) and not is_binary(fit):
        scores = fit.family.scores.items()
        gaps = [_gap(x, *(Sample(1.0 * (y == k), n) for y, n in samples)) for x, k in scores]
    else:
        gaps = [_gap(None, *samples)]
    clear = (gap for gap in gaps if gap and gap.p_value < FALSE_ALARMS / len(gaps))
    return min(clear, key=lambda gap: gap.p_value, default=None)


def _gap(label: Label | None, left_out: Sample, used: Sample) -> Gap | None:
    """A z test, with the larger of the two variances for a sample too small to show its own."""
    (mean, variance), (used_mean, used_variance) = left_out.moments(), used.moments()
    rows, difference = left_out.counts.sum(), abs(mean - used_mean)
    if rows < LEAST_ROWS or difference <= MATERIAL * used_variance**0.5:
        return None
    error = np.sqrt(max(variance, used_variance) / rows + used_variance / used.counts.sum())
    p_value = 2 * ndtr(-difference / error) if error else 0.0
    return Gap(len(left_out.values), label, mean, used_mean, p_value)


def _left_out(fit: Posterior) -> Sample | None:
    """The dropped rows that have a response, or None if there are none that the family can take."""
    parsed, layout = fit.encoder.parsed, fit.encoder.layout
    make_table = fit.design.left_out if fit.design is not None and fit.dropped else None
    if not (make_table and parsed and parsed.response and layout):
        return None
    counts = {
        role: x for role, x in parsed.roles.items() if role in ("trials", "frequency", "weights")
    }
    needs, learned = [parsed.response, *counts.values()], dict(layout.learned)
    try:
        rows, kept, _ = usable_rows(make_table()[columns_of(*needs)], needs, learned)
        rows, _ = occurring(counts, rows, kept)
        if not len(rows):
            return None
        y = fit.family.encode(observe(parsed, rows, learned))
        roles = role_values(counts, rows, learned)
    except PmlError:
        return None
    return Sample.of(y, roles.get("frequency"), roles.get("trials")).weighted(roles.get("weights"))
