"""Forward selection of a formula's terms, by what each adds to the surrogate's evidence."""

from collections.abc import Collection, Sequence
from itertools import combinations
from math import log

import numpy as np

from pmlcore.pipeline.starter.budget import Budget
from pmlcore.pipeline.starter.columns import Column
from pmlcore.pipeline.starter.rules import Rules
from pmlcore.pipeline.starter.surrogate import Surrogate, Target
from pmlcore.pipeline.starter.terms import Term, curves, interactions, main_effect

MOST_COLUMNS, MOST_PAIRED, MOST_INTERACTIONS = 40, 12, 15
MOST_RULED, MOST_RULES = 16, 20  # columns, and terms
CLEAR, INTERACTION = 4.0, 2.5  # log Bayes factors: one beyond doubt, and what an interaction needs
# The evidence that a line may lose. Columns that tell the same story average out each other's
# noise under a ridge, so one that has been of `CLEAR` worth may lose more.
LENIENCE, PROVEN_LENIENCE = 0.7, 3.0
EARLY_RULE, LATE_RULE = 6.0, 3.0  # what a rule needs before the interactions, and after them
PASSES, ROUNDS = 3, 6
WIDE = 25  # columns, beyond which a term counts as no larger


class Search:
    """`terms` are those taken so far, in that order."""

    def __init__(
        self, columns: Sequence[Column], targets: Sequence[Target], budget: Budget
    ) -> None:
        self.surrogate, self.budget = Surrogate(targets), budget
        self.mains = {column: main_effect(column) for column in columns}
        self.curves = [term for main in self.mains.values() for term in curves(main)]
        self.terms: list[Term] = []
        self.worth = dict.fromkeys(columns, -np.inf)  # the most that its own terms could gain

    @property
    def columns(self) -> list[Column]:
        """Those in use, in the order in which they were taken."""
        return list(dict.fromkeys(column for term in self.terms for column in term.columns))

    @property
    def ranked(self) -> list[Column]:
        """All the columns: those in use, and then the others by their worth."""
        by_worth = sorted(self.worth, key=self.worth.__getitem__, reverse=True)
        return list(dict.fromkeys([*self.columns, *by_worth]))

    @property
    def kept(self) -> list[Term]:
        """The terms that no later one has replaced."""
        return _unreplaced(self.terms)

    @property
    def texts(self) -> list[str]:
        """The formula's terms: each column's own, and then the interactions."""
        kept = self.kept
        own = [term for column in self.columns for term in kept if term.columns == (column,)]
        return [term.text for term in own + [term for term in kept if len(term.columns) > 1]]

    def objection(self, column: Column) -> str:
        """Why a column is not in use."""
        if self._can_afford([self.mains[column]]):
            return "too little to add to the other columns."
        return "a first model has no room for more."

    def take_lines(self) -> None:
        """Take the main effects that clearly pay."""
        self._take([*self.mains.values()], CLEAR)

    def take_curves(self) -> None:
        """Take the main effects and curves that clearly pay."""
        self._take([*self.mains.values(), *self.curves], CLEAR)

    def take_all(self, with_interactions: bool) -> None:
        """Take whatever earns its price. Interactions are sought among the leading columns."""
        self.take_curves()
        free = [c for c in self.ranked if with_interactions and not (c.is_date or c.stays_plain)]
        joint = [t for pair in combinations(free[:MOST_PAIRED], 2) for t in interactions(*pair)]
        rules = Rules([column for column in free if not column.is_grouping][:MOST_RULED])
        self._take_rules(rules, EARLY_RULE)
        self._take([*self.mains.values(), *self.curves, *joint], 0)
        self._take_rules(rules, LATE_RULE)

    def _take_rules(self, rules: Rules, margin: float) -> None:
        """The best of many cuts gains something by chance, and more so with several targets."""
        regressions = self.surrogate.regressions
        for _ in range(ROUNDS):
            count = len(self.terms)
            self._take(rules.promising(regressions, self.terms), margin * len(regressions) ** 0.5)
            if len(self.terms) == count:
                return

    def _take(self, candidates: Sequence[Term], margin: float) -> None:
        """Greedily. Gains mostly fall as terms are taken, so only the leader's is renewed."""
        for _ in range(PASSES):
            count = len(self.terms)
            gains = {term: self._gain(term) for term in candidates}
            renewed = set(gains)
            while term := self._leader(gains, margin):
                if term in renewed:
                    for part in self._lacking(term):
                        self.surrogate.add(part.matrix(), part.scales > 0)
                        self.terms.append(part)
                    renewed.clear()
                gains[term] = self._gain(term)
                renewed.add(term)
            if len(self.terms) == count:
                return

    def _leader(self, gains: dict[Term, float], margin: float) -> Term | None:
        """Of the terms that earn their price and a `margin`, the best for its size."""
        used = set(self.columns)
        profits = {term: gain - self._price(term, used) for term, gain in gains.items()}
        paying = (term for term in gains if profits[term] > margin)
        return max(paying, key=lambda t: profits[t] / min(t.width, WIDE) ** 0.5, default=None)

    def _gain(self, term: Term) -> float:
        """What it would add to the log evidence, unless it is taken or would cost too much.

        A fine curve waits for the coarse one.
        """
        lacking = self._lacking(term)
        is_early = any(each.scales and each is term.replaces for each in lacking)
        if not lacking or is_early or not self._can_afford(lacking):
            return -np.inf
        gain = self.surrogate.gain(term.matrix(), term.scales > 0)
        if term is self.mains[term.columns[0]] or term.replaces is self.mains[term.columns[0]]:
            self.worth[term.columns[0]] = max(gain, self.worth[term.columns[0]])
        return gain

    def _price(self, term: Term, used: Collection[Column]) -> float:
        """The prior odds against a new column fall as others prove useful (Scott, Berger 2010)."""
        odds = max(log((len(self.mains) - len(used) + 0.5) / (len(used) + 1)), 0)
        entries = sum(column not in used for column in term.columns)
        if term is self.mains[term.columns[0]] and not term.scales:
            return odds - (PROVEN_LENIENCE if self.worth[term.columns[0]] > CLEAR else LENIENCE)
        return term.price + INTERACTION * (len(term.columns) - 1) + (odds + 1) * entries

    def _lacking(self, term: Term) -> list[Term]:
        """The term after those that it needs, less those that are taken."""
        simpler = self._lacking(term.replaces) if term.replaces else []
        needed = [*map(self.mains.__getitem__, term.columns), *simpler, term]
        return [each for each in dict.fromkeys(needed) if each not in self.terms]

    def _can_afford(self, further: list[Term]) -> bool:
        kept = _unreplaced([*self.terms, *further])
        return (
            len({column for term in kept for column in term.columns}) <= MOST_COLUMNS
            and sum(len(t.columns) > 1 and not t.is_rule for t in kept) <= MOST_INTERACTIONS
            and sum(term.is_rule for term in kept) <= MOST_RULES
            and self.budget.allows(kept)
        )


def _unreplaced(terms: list[Term]) -> list[Term]:
    replaced = {term.replaces for term in terms}
    return [term for term in terms if term not in replaced]
