"""Forward selection of a formula's terms, by what each adds to the surrogate's evidence."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from math import log

import numpy as np

from pmlcore.pipeline.starter.columns import Column
from pmlcore.pipeline.starter.surrogate import Surrogate, Target
from pmlcore.pipeline.starter.terms import Term, curves, interactions, main_effect

MOST_COLUMNS, MOST_PAIRED, MOST_INTERACTIONS = 40, 12, 15
CLEAR = 4.0  # a log Bayes factor
LENIENCE = 1.0  # A column that might matter costs little under the ridge.
# A fit's time goes as rows x coefficients² x (sds + 5). This is some ten seconds' worth, and a
# table with more rows is allowed as long for each so many.
MOST_WORK, LONG_TABLE = 1e10, 40_000
MOST_COEFFICIENTS = 600
PASSES = 3


class Search:
    """`terms` are those taken so far, in that order.

    The real fit will have so many `rows`, and so many `predictors` with a coefficient for each
    column.
    """

    def __init__(
        self, columns: Sequence[Column], targets: Sequence[Target], rows: int, predictors: int = 1
    ) -> None:
        self.surrogate, self.rows, self.predictors = Surrogate(targets), rows, predictors
        self.mains = {column: main_effect(column) for column in columns}
        self.curves = [term for main in self.mains.values() for term in curves(main)]
        self.pairs: list[Term] = []
        self.terms: list[Term] = []
        self.worth = dict.fromkeys(columns, 0.0)  # what each column's own terms have gained

    @property
    def columns(self) -> list[Column]:
        """Those in use, from the one that is worth most."""
        return [column for column in self.ranked if self.mains[column] in self.terms]

    @property
    def ranked(self) -> list[Column]:
        """All the columns: those in use, and then those that came nearest."""
        return sorted(self.worth, key=lambda c: (self.mains[c] not in self.terms, -self.worth[c]))

    @property
    def texts(self) -> list[str]:
        """The formula's terms: each column's own, and then the interactions."""
        replaced = {term.replaces for term in self.terms}
        kept = [term for term in self.terms if term not in replaced]
        own = [term for column in self.columns for term in kept if term.columns == (column,)]
        return [term.text for term in own + [term for term in kept if len(term.columns) > 1]]

    def take_lines(self) -> None:
        """Take the main effects that clearly pay."""
        self._take(self.mains.values(), CLEAR)

    def take_curves(self) -> None:
        """Take the main effects and curves that clearly pay."""
        self._take([*self.mains.values(), *self.curves], CLEAR)

    def take_all(self, with_interactions: bool) -> None:
        """Take whatever earns its price. Interactions are sought among the leading columns."""
        self.take_curves()
        leading = [column for column in self.ranked if not column.is_date][:MOST_PAIRED]
        pairs = combinations(leading, 2) if with_interactions else ()
        self.pairs = [term for pair in pairs for term in interactions(*pair)]
        self._take([*self.mains.values(), *self.curves, *self.pairs], 0)

    def _take(self, candidates: Iterable[Term], margin: float) -> None:
        """Greedily. Gains mostly fall as terms are taken, so only the leader's is renewed."""
        candidates = list(candidates)
        for _ in range(PASSES):
            count = len(self.terms)
            gains = {term: self._gain(term) for term in candidates}
            renewed = set(gains)
            while gains:
                term = max(gains, key=lambda term: gains[term] - self._price(term))
                if gains[term] - self._price(term) <= margin:
                    break
                if term not in renewed:
                    gains[term] = self._gain(term)
                    renewed.add(term)
                    continue
                for part in self._lacking(term):
                    self.surrogate.add(part.matrix(), part.scales > 0)
                    self.terms.append(part)
                del gains[term]
                renewed.clear()
            if len(self.terms) == count:
                return

    def _gain(self, term: Term) -> float:
        """With that of the simpler terms that it would bring along."""
        lacking = self._lacking(term)
        if not lacking or not self._can_afford(lacking):
            return -np.inf
        gain = self.surrogate.gain(term.matrix(), term.scales > 0)[0]
        if term is self.mains[term.columns[0]] or term.replaces is self.mains[term.columns[0]]:
            self.worth[term.columns[0]] = max(gain, self.worth[term.columns[0]])
        return gain

    def _price(self, term: Term) -> float:
        """The prior odds against a new column fall as others prove useful (Scott, Berger 2010)."""
        used = sum(self.mains[each.columns[0]] is each for each in self.terms)
        odds = max(log((len(self.mains) - used + 0.5) / (used + 1)), 0) - LENIENCE
        entries = sum(self.mains[column] not in self.terms for column in term.columns)
        among_pairs = log(len(self.pairs)) if len(term.columns) > 1 else 0
        is_main = term is self.mains[term.columns[0]] and not term.scales
        return term.price + among_pairs + entries * (odds if is_main else odds + LENIENCE)

    def _lacking(self, term: Term) -> list[Term]:
        """The term after those that it needs, less those that are taken."""
        simpler = self._lacking(term.replaces) if term.replaces else []
        needed = [*map(self.mains.__getitem__, term.columns), *simpler, term]
        return [each for each in dict.fromkeys(needed) if each not in self.terms]

    def _can_afford(self, further: list[Term]) -> bool:
        terms = [*self.terms, *further]
        replaced = {term.replaces for term in terms}
        kept = [term for term in terms if term not in replaced]
        # A fit eliminates the effects of its widest group term one level at a time.
        widest = max((t.width for t in kept if t.columns[0].is_grouping), default=0)
        width = self.predictors * (1 + sum(term.width for term in kept) - widest)
        scales = sum(term.scales for term in kept)
        work = min(self.rows, LONG_TABLE) * width**2 * (scales + 5 if scales else 1)
        return (
            len({column for term in kept for column in term.columns}) <= MOST_COLUMNS
            and sum(len(term.columns) > 1 for term in kept) <= MOST_INTERACTIONS
            and width <= MOST_COEFFICIENTS
            and work <= MOST_WORK
        )
