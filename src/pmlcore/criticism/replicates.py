"""Tables simulated from a fit, and how the real one differs from them.

These are posterior predictive checks (Gelman, Meng and Stern 1996). A large table is sampled, so
that neither time nor memory grows with it, and only groups of rows are ever shown.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pmlcore.io.labels import Label
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream
from pmlcore.posterior.training import (
    checked_rows,
    design_effect,
    has_classes,
    has_events_in_exposure,
    observations,
    responses,
    sample_rows,
    sampling_units,
)
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws
from pmlcore.report.digits import round_number

ROWS, TABLES = 5000, 200
CALIBRATION_ROWS, MOST_CLASSES, PURPOSE = 200_000, 6, "calibration"
COPIES = 20  # of a row of the mean weight, so that rounding the weights loses little
GROUPS, LEAST_IN_GROUP = 12, 10
# A statistic is flagged beyond every simulated table and this many of their sds from their mean.
SURPRISE = 3.5
# Fitting p parameters to n rows shrinks the residuals by about p / sqrt(n) of those sds.
MOST_OVERFIT = 1.5
STATISTICS = {
    "Pattern in the residuals": "pattern",
    "Spread of the residuals": "spread",
    "Skewness of the residuals": "skewness",
    "Kurtosis of the residuals": "kurtosis",
    "Unevenness of the spread": "unevenness",
    "Share of zeros": "zeros",
}


@dataclass(frozen=True, eq=False)
class Replicates:
    """The response and its prediction (row), and responses simulated for those rows (table, row).

    Residuals are taken from `fitted`. It is `predicted`, unless that follows the real rows so
    closely that they would stand out from any simulated ones. Then one draw gives both `fitted` and
    the tables (Johnson 2007), and under it the real table is one more of them.

    Classes without an order have no residuals, so there those are of the class coded `focus`.

    Rows are grouped by `fitted`, unless they are survival times. A row's exposure then ends with
    its event, which no simulation can copy. Its residual still has the mean and the variance of a
    simulated count's, among rows that are grouped by their `rates`.

    The spread as a whole is no check of classes, or of a family that `learns_spread`. It would
    show only how far a weak prior lets many terms fit the noise.

    `rows` are positions among the training rows. `eta` and `parameters` are those of the base
    family, averaged over the draws that gave the tables. A survey's rows are drawn by their
    weights, and have sampling `units`.
    """

    observed: np.ndarray
    predicted: np.ndarray
    fitted: np.ndarray
    simulated: np.ndarray
    has_classes: bool
    focus: int | None
    rates: np.ndarray | None
    learns_spread: bool
    rows: np.ndarray
    eta: np.ndarray
    parameters: list[np.ndarray]
    units: np.ndarray | None = None

    @classmethod
    def of(cls, fit: Posterior) -> Self:
        design = fit.training_rows("a predictive check")
        rows = checked_rows(fit, ROWS)
        at = ParameterPoints.spread_over(PosteriorDraws(fit, plug_in=False), TABLES)
        inputs = fit.kept_columns(design.inputs[rows])
        predictive = at.over_draws(inputs)
        predicted = predictive.mean()
        if follows_its_rows(fit, len(fit.centre), len(rows)):
            parameters = [extra[..., :1] for extra in predictive.parameters]
            predictive = replace(predictive, eta=predictive.eta[..., :1], parameters=parameters)
        simulated = predictive.simulate(own_stream(fit, "tables"), TABLES).T
        if design.survey and design.frequency is None:  # A row that was drawn twice is one case.
            simulated = simulated[:, np.searchsorted(rows, rows)]
        y, fitted, focus = responses(fit, "a predictive check")[rows], predictive.mean(), None
        if fit.family.linear_predictors:
            focus = int(np.bincount(y.astype(int)).argmax())
            predicted, fitted = predicted[focus], fitted[focus]
        rates = None
        if has_events_in_exposure(fit):
            unit = replace(inputs, offset=np.zeros_like(inputs.offset))
            rates = at.over_draws(unit).means[:, : predictive.eta.shape[-1]].mean(axis=1)
        typical = [extra.mean(axis=-1) for extra in predictive.parameters]
        eta, own = fit.family.of_rows(predictive.eta.mean(axis=-1), typical)
        learns = bool({"sigma", "precision"}.intersection(fit.family.base.parameters))
        parts = has_classes(fit), focus, rates, learns, rows, eta, list(map(np.asarray, own))
        return cls(y, predicted, fitted, simulated, *parts, sampling_units(fit, rows))

    @property
    def order(self) -> np.ndarray:
        """What the rows are grouped by."""
        return self.fitted if self.rates is None else self.rates

    @cached_property
    def groups(self) -> np.ndarray:
        """(row, group): weights that average over rows with like predictions."""
        codes = group_codes(self.order, GROUPS)
        members = codes[:, None] == np.arange(codes.max() + 1)
        return members / members.sum(axis=0)

    @cached_property
    def residuals(self) -> np.ndarray:
        """(table, row), with the real table first."""
        values = np.vstack([self.observed, self.simulated])
        return (values if self.focus is None else values == self.focus) - self.fitted

    @cached_property
    def stretch(self) -> float:
        """The sd of a mean of the real rows over that of simulated ones, as clusters raise it."""
        if self.units is None:
            return 1.0
        real, *simulated = (design_effect(x - x.mean(), self.units) for x in self.residuals[:20])
        return float(np.sqrt(max(real / np.mean(simulated), 1)))

    @property
    def group_means(self) -> np.ndarray:
        """(table, group): those of the `residuals`, of which the simulated ones are stretched."""
        means = self.residuals @ self.groups
        return np.vstack([means[0], _stretched(means[1:], self.stretch)])

    @property
    def differences(self) -> dict[str, bool]:
        """The short name of each statistic that differs, and whether the real table has more."""
        rows = self.statistics[self.statistics["differs"]].itertuples()
        return {STATISTICS[row.Index]: bool(row.observed > row.upper) for row in rows}

    @cached_property
    def statistics(self) -> pd.DataFrame:
        """Each statistic's `observed` value, its simulated `lower` and `upper`, and a verdict."""
        values, measured = np.vstack([self.observed, self.simulated]), {}
        centred = self.residuals - self.residuals.mean(axis=1, keepdims=True)
        sd = centred.std(axis=1)
        with np.errstate(invalid="ignore", divide="ignore"):
            z = centred / sd[:, None]
            if self.groups.shape[1] > 2:
                measured["Pattern in the residuals"] = self._bends(centred)
            if self.rates is None and not (self.has_classes or self.learns_spread):
                measured["Spread of the residuals"] = sd
            if self.rates is None and not self.has_classes:
                measured["Skewness of the residuals"] = (z * z * z).mean(axis=1)
                measured["Kurtosis of the residuals"] = np.square(z * z).mean(axis=1)
                if self.groups.shape[1] > 1:
                    measured["Unevenness of the spread"] = (np.abs(z) @ self.groups).std(axis=1)
                if np.any(self.simulated == 0):
                    measured["Share of zeros"] = np.mean(values == 0, axis=1)
        table = pd.DataFrame(measured, range(len(values)))
        real, others = table.iloc[0], table.iloc[1:]
        if self.stretch > 1:  # Those that measure how far group means scatter grow, too.
            scatters = table.columns.isin(["Pattern in the residuals", "Unevenness of the spread"])
            others = (
                _stretched(others, self.stretch) + scatters * (self.stretch - 1) * others.mean()
            )
        can_be_low = table.columns != "Pattern in the residuals"  # A fit to each cell leaves none.
        beyond = (real < others.min() * can_be_low) | (real > others.max())
        differs = beyond & ((real - others.mean()).abs() > SURPRISE * others.std())
        ends = {"lower": others.quantile(0.025) * can_be_low, "upper": others.quantile(0.975)}
        return pd.DataFrame({"observed": real, **ends, "differs": differs})

    def _bends(self, residuals: np.ndarray) -> np.ndarray:
        """The sd of the groups' means about a line. A mere tilt comes of the prior's width."""
        means, x = residuals @ self.groups, self.order @ self.groups
        x -= x.mean()
        return (means - np.outer(means @ x / (x @ x), x)).std(axis=1)


def follows_its_rows(fit: Posterior, parameters: float, rows: int) -> bool:
    """Whether so many training rows would show that their residuals are too small."""
    return bool(fit.groups) or parameters * rows**0.5 > MOST_OVERFIT * fit.rows


def _stretched(values: Any, factor: float) -> Any:
    """About their mean along the first axis."""
    return values + (factor - 1) * (values - values.mean(axis=0))


def binned_shares(observed: np.ndarray, simulated: np.ndarray) -> tuple[np.ndarray, ...]:
    """Round bin edges, and the share of rows in each bin: observed, and (table, bin) simulated."""
    ends = [np.quantile(values, [0.005, 0.995]) for values in (observed, simulated)]
    low, high = np.min(ends), np.max(ends)
    whole = bool(np.all(observed == observed.round()))
    width = round_number((high - low) / np.clip(2 * len(observed) ** (1 / 3), 6, 24) or 1.0)
    width = max(width, 1.0) if whole else width
    edges = width * np.arange(low // width, high // width + 3) - (0.5 if whole else 0.0)
    edges = edges[: np.searchsorted(edges, high, side="right") + 1]
    counts = np.array([np.histogram(values, edges)[0] for values in (observed, *simulated)])
    return edges, counts[0] / len(observed), counts[1:] / simulated.shape[1]


@dataclass(frozen=True, eq=False)
class Calibration:
    """A class's predicted probability for each observation, and whether it happened.

    Weighted rows are written out many times, and each entry is then `worth` less than a case.
    """

    probability: np.ndarray
    happened: np.ndarray
    worth: float = 1.0

    @classmethod
    def by_class(cls, fit: Posterior) -> dict[Label, Self]:
        """For the event or, if there are more than two classes, for the commonest of them."""
        design, y, scores = fit.training_rows(PURPOSE), responses(fit, PURPOSE), fit.family.scores
        most = CALIBRATION_ROWS if len(scores) == 2 else CALIBRATION_ROWS // len(scores)
        counts, survey = observations(fit), design.survey
        copies = COPIES if survey and survey.weights is not None else 1
        rows = sample_rows(fit, most, None if counts is None else copies * counts)
        cases = len(y) if counts is None else counts.sum()
        worth = (
            min(cases * survey.effective_rows / survey.observations / len(rows), 1) if survey else 1
        )
        y = y[rows] if design.trials is None else _single_trials(fit, y, rows)
        common = sorted(scores, key=lambda label: -np.sum(y == scores[label]))[:MOST_CLASSES]
        labels = [fit.event] if len(scores) == 2 else [x for x in scores if x in common]
        draws = PosteriorDraws.of(fit, plug_in=False)
        at = ParameterPoints.spread_over(draws, min(TABLES, len(draws.values)))

        def probability(rows: np.ndarray, score: float) -> np.ndarray:
            one_trial = replace(fit.kept_columns(design.inputs[rows]), known=None)
            return np.exp(at.log_density(one_trial, np.full(len(rows), score)))

        pieces = np.array_split(rows, len(rows) // ROWS + 1)
        return {
            x: cls(
                np.concatenate([probability(r, scores[x]) for r in pieces]), y == scores[x], worth
            )
            for x in labels
        }

    def table(self) -> pd.DataFrame:
        """The share of events and its 95% Wilson interval, by a group's mean probability."""
        codes = group_codes(
            self.probability, int(np.clip(len(self.happened) * self.worth // LEAST_IN_GROUP, 1, 10))
        )
        rows = np.bincount(codes)
        columns = wilson(np.bincount(codes, self.happened) / rows, rows * self.worth)
        columns["rows"] = np.round(rows * self.worth).astype(int)
        return pd.DataFrame(columns, np.bincount(codes, self.probability) / rows)

    def brier(self) -> float:
        return float(np.mean((self.probability - self.happened) ** 2))

    def auc(self) -> float:
        """The chance that a row with the event is ranked above one without it."""
        ranks = pd.Series(self.probability).rank().to_numpy()[self.happened]
        pairs = len(ranks) * (len(self.happened) - len(ranks))
        return (ranks.sum() - len(ranks) * (len(ranks) + 1) / 2) / pairs if pairs else np.nan


def wilson(share: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Each share as an `estimate`, with the `lower` and `upper` ends of its 95% Wilson interval."""
    z = special.ndtri(0.975)
    centre = (rows * share + z**2 / 2) / (rows + z**2)
    half = z * np.sqrt(rows * share * (1 - share) + z**2 / 4) / (rows + z**2)
    return {"estimate": share, "lower": centre - half, "upper": centre + half}


def group_codes(values: np.ndarray, most: int) -> np.ndarray:
    """Number groups of about equal size in rising order. Ties stay together, and none is tiny."""
    ordered, least = np.sort(values), max(LEAST_IN_GROUP, len(values) // most)
    cuts: list[float] = []
    start = 0
    while start + least <= len(values):
        start = int(np.searchsorted(ordered, ordered[start + least - 1], side="right"))
        if len(values) - start < LEAST_IN_GROUP or len(cuts) + 1 == most:
            break
        cuts.append(ordered[start])
    return np.searchsorted(cuts, values, side="right")


def _single_trials(fit: Posterior, successes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Ones and zeros for the trials in `rows`, which is sorted, in each row's own proportion."""
    distinct, first, counts = np.unique(rows, return_index=True, return_counts=True)
    trials = fit.training_rows(PURPOSE).trials
    assert trials is not None
    expected = counts * successes[distinct] / trials[distinct]
    events = np.floor(expected + own_stream(fit, "trials").random(len(distinct)))
    return 1.0 * (np.arange(len(rows)) < np.repeat(first + events, counts))
