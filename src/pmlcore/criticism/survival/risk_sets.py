"""Sums over the events of a Cox fit, and over the rows that were at risk of each."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from pmlcore.design import Times
from pmlcore.families.cox import Timeline
from pmlcore.inference.draws import Draws
from pmlcore.model.risk_blocks import RiskBlocks, RiskMeans
from pmlcore.posterior import Posterior
from pmlcore.posterior.baseline import estimated_state
from pmlcore.posterior.training import training_times

PURPOSE = "a check of its hazards"


@dataclass(frozen=True, eq=False)
class RiskSets:
    """The partial likelihood's denominators, which have `times` and count for `shares` of events.

    Each of the `rows` has so many `events`. `exits` has their times as the likelihood rounds them.
    `ties` (time, denominator) averages the denominators that tied events share.
    """

    rows: Times
    events: np.ndarray
    exits: np.ndarray
    places: np.ndarray  # of the exits, among the rows of `ties`
    times: np.ndarray
    ties: sparse.csr_array
    averages: RiskMeans

    @classmethod
    def of(cls, fit: Posterior, drawn: bool = False) -> Self:
        """At the estimate, or at one draw."""
        design, model = fit.training_rows(PURPOSE), fit.model(PURPOSE)
        rows, blocks = training_times(fit, PURPOSE), model.likelihood
        assert isinstance(blocks, RiskBlocks)
        state = estimated_state(model, fit.result, fit.centre)
        if drawn:
            state = Draws.of(model, fit.result).states(model, np.zeros(1, int))[0]
        line, used = Timeline.of(rows, design.strata), blocks.steps.shares > 0
        averages = RiskMeans.at(blocks, state)._replace(shares=blocks.steps.shares[used])
        events, own = blocks.frequencies() * rows.happened, blocks.times[used]
        parts = averages.shares / np.bincount(own, averages.shares)[own]
        ties = sparse.csr_array((parts, (own, np.arange(len(own)))), (len(line.times), len(own)))
        places = line.end - 1
        return cls(rows, events, line.times[places], places, line.times[own], ties, averages)

    @property
    def shares(self) -> np.ndarray:
        return self.averages.shares

    def means(self, columns: np.ndarray) -> np.ndarray:
        """(denominator, column): those over the rows at risk, each weighted by its hazard."""
        return np.add(*self.averages.centred(columns))

    def residuals(self, columns: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The Schoenfeld residuals of the rows with events, from the columns and their `means`."""
        happened = self.rows.happened
        return columns[happened] - (self.ties @ means)[self.places[happened]]

    def expected(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each row's expected events, with those of each denominator times its weight."""
        weights = np.ones(len(self.times)) if weights is None else weights
        return self.averages.spread(weights[:, None])[:, 0]
