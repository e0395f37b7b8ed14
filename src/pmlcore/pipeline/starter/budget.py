"""How large a first model may be, so that its fit is prompt and sure to settle."""

from collections.abc import Sequence
from dataclasses import dataclass

from pmlcore.pipeline.starter.terms import MOST_LEVELS, Term

# A fit's time goes as rows x coefficients² x (sds + 5). This is some ten seconds' worth, and a long
# table is allowed as much for each `LONG_TABLE` rows.
MOST_WORK, LONG_TABLE = 6e9, 40_000
MOST_COEFFICIENTS = 1000
MOST_SCALES, FEW_SCALES = 20, 6


@dataclass(frozen=True)
class Budget:
    """For a fit to so many `rows`, with a coefficient for each column in each of its `predictors`.

    A likelihood that is not log-concave settles only if the terms have few `scales`.
    """

    rows: int
    predictors: int = 1
    scales: int = MOST_SCALES

    def allows(self, terms: Sequence[Term]) -> bool:
        # The effects of one wide group term are eliminated level by level, at little cost.
        widest = max((term.width for term in terms if term.width > MOST_LEVELS), default=0)
        width = self.predictors * (1 + sum(term.width for term in terms) - widest)
        scales = sum(term.scales for term in terms)
        work = min(self.rows, LONG_TABLE) * width**2 * (scales + 5 if scales else 1)
        return width <= MOST_COEFFICIENTS and scales <= self.scales and work <= MOST_WORK
