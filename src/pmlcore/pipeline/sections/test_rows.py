"""Each model on a table of later rows, beside what cross-validation promised."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.held_out import LOG_LOSSES, HeldOut
from pmlcore.pipeline.measures import RUNAWAY, Estimate, Measure
from pmlcore.pipeline.standings import Standings, on_shared_rows
from pmlcore.report import Block, Section, Table, Text, Verdict
from pmlcore.report.digits import counted, with_error

TITLE = "Test rows"
# A test that is worse than the folds by less than this share of the loss raises no doubt. For the
# log loss of a number, which has no natural zero, it is an absolute amount.
SLIP = 0.1


@dataclass(frozen=True, eq=False)
class Retest:
    """Models that compete on the same test rows, and how they did in any `folds`.

    The report's findings are from the `chosen` ones. `advised` has the folds' decisions with the
    rule's own model first, and `decisions` those for the test rows.
    """

    standings: Standings
    folds: Mapping[str, HeldOut]
    chosen: Sequence[str]
    advised: Mapping[str, Decisions]
    decisions: Mapping[str, Decisions]

    @classmethod
    def among(
        cls,
        tested: Mapping[str, HeldOut],
        folds: Mapping[str, HeldOut],
        chosen: Sequence[str],
        advised: Mapping[str, Decisions],
        priced: pd.DataFrame | None,
    ) -> Iterator["Retest"]:
        """One for each set of models that can be compared. `priced` has the costs' columns."""
        for standings in Standings.among(on_shared_rows(tested)):
            held = standings.held
            own = {name: each for name, each in advised.items() if name in held}
            decisions = {
                name: Decisions.of(held[name], each.costs, priced)
                for name, each in own.items()
                if held[name].labels and held[name].horizon == each.held.horizon
            }
            leading = [name for name in dict.fromkeys(chosen) if name in held]
            yield cls(standings, folds, leading, own, decisions)

    def is_behind(self, name: str) -> bool:
        """Whether it clearly loses to the model that is best on the test rows."""
        best = self.standings.best
        return name != best and self.standings.is_behind(name, best)

    def in_folds(self, name: str, by: Measure) -> Estimate | None:
        """Its cross-validated value, if that means the same as the test's.

        The log loss of a time does not, since it grows with the rows' follow-up.
        """
        held, own = self.folds.get(name), self.standings.held[name]
        if held is None or by.loss not in held.losses or (own.is_censored and by.loss == "log"):
            return None
        is_alike = (held.response, held.horizon) == (own.response, own.horizon)
        return by.level(held) if is_alike and by.loss in own.losses else None

    @cached_property
    def doubts(self) -> list[Verdict]:
        each = (x for name in self.chosen for x in self._lost(name) or self._slipped(name))
        return [*each, *self._dearer()]

    def _lost(self, name: str) -> list[Verdict]:
        standings, best = self.standings, self.standings.best
        if not self.is_behind(name):
            return []
        by = standings.measures[standings.loss_between(name, best)]
        own, other = (by.text(by.level(standings.held[x])) for x in (name, best))
        headline = f"On the test rows, model “{name}” does clearly worse than “{best}”."
        detail = (
            f"Its {by.name} there is {own}, against {other}. If the rows to come are like the test "
            f"rows, prefer “{best}”."
        )
        return [Verdict("warning", headline, detail)]

    def _slipped(self, name: str) -> list[Verdict]:
        own = self.standings.held[name]
        promises = ((by, self.in_folds(name, by)) for by in self.standings.measures.values())
        by, promised = next((pair for pair in promises if pair[1]), (None, None))
        if by is None or promised is None:
            return []
        held, found = self.folds[name], by.level(own)
        if not own.mean(own.losses[by.loss])[0] > held.mean(held.losses[by.loss])[0]:
            return []
        gap = abs(found[0] - promised[0])
        size = 1 if by.loss in LOG_LOSSES and not own.labels else promised[0]
        usual_error = promised[1] * np.sqrt(held.frequency.sum() / own.frequency.sum())
        is_clear = own.is_clear((gap, np.hypot(found[1], promised[1])))
        if gap < SLIP * size or not (is_clear or gap > RUNAWAY * usual_error):
            return []
        headline = f"Model “{name}” does worse on the test rows than the folds promised."
        detail = f"Its {by.name} there is {by.text(found)}, against {by.text(promised)}."
        return [Verdict("warning", headline, detail)]

    def _dearer(self) -> list[Verdict]:
        """Whether another model, or the folds' best single action, clearly beat the rule."""
        if (name := next(iter(self.advised), "")) not in self.decisions:
            return []
        own, always = self.decisions[name], self.advised[name].constant
        paid = {f"that of “{x}”": each.paid(each.actions) for x, each in self.decisions.items()}
        paid[f"always choosing “{own.costs.columns[always]}”"] = own.paid(always)
        gaps = {way: own.held.mean(own.paid(own.actions) - x) for way, x in paid.items()}
        if not (clear := {way: gap for way, gap in gaps.items() if own.held.is_clear(gap)}):
            return []
        way, gap = max(clear.items(), key=lambda item: item[1])
        headline = f"On the test rows, the rule of model “{name}” costs clearly more than {way}."
        return [Verdict("warning", headline, f"The difference is {with_error(*gap)} per case.")]


def section(retests: Sequence[Retest], source: str) -> Section | None:
    """`source` names the test's file."""
    blocks = [block for each in retests for block in _blocks(each, source)]
    return Section(TITLE, blocks) if blocks else None


def _blocks(retest: Retest, source: str) -> list[Block]:
    best, several = retest.standings.best, len(retest.standings.held) > 1
    held, who = retest.standings.held[best], "Each model" if several else f"Model “{best}”"
    rows = f"the {counted(len(held.fold), 'row')} of {source}"
    if held.left_out:
        rows = (
            f"{len(held.fold):,} of the {held.given_rows:,} rows of {source}. The others lack a "
            f"response, or a value that {'some' if several else 'the'} model can use"
        )
    text = f"{who}, fitted to all of the data, predicted {rows}."
    blocks: list[Block] = [*(retest.doubts or _confirmation(retest)), Text(text), _risks(retest)]
    return [*blocks, _costs(retest)] if retest.decisions else blocks


def _confirmation(retest: Retest) -> list[Verdict]:
    if not retest.chosen or len(retest.standings.held) == 1:
        return []
    name, best = retest.chosen[0], retest.standings.best
    close = f"Model “{name}” is within noise of “{best}”, which predicts the test rows best."
    return [
        Verdict("plain", f"Model “{name}” predicts the test rows best." if name == best else close)
    ]


def _risks(retest: Retest) -> Table:
    standings, best, lines = retest.standings, retest.standings.best, {}
    deciding = [standings.loss_between(name, best) for name in standings.order[1:]]
    losses = standings.measures if standings.held[best].is_censored else deciding
    shown = [standings.measures[x] for x in dict.fromkeys(losses or [standings.shared])]
    for name in standings.order:
        held, line = standings.held[name], {}
        if deciding:
            behind = "worse" if retest.is_behind(name) else "within noise"
            line["Verdict"] = "best" if name == best else behind
        for by in (by for by in shown if by.loss in held.losses):
            if promised := retest.in_folds(name, by):
                line[f"{by.heading} in the folds"] = by.text(promised)
            line[f"{by.heading} in the test"] = by.text(by.level(held))
        if name != best:
            by = standings.measures[standings.loss_between(name, best)]
            line["Behind by"] = by.text(standings.gap(name, best), " pts")
            line["Behind by"] += f" in {by.abbreviation or by.name}" * (len(shown) > 1)
        lines[name] = line
    cells = pd.DataFrame(lines.values(), pd.Index(lines, name="Model")).fillna("")
    cells = cells[sorted(cells, key="Behind by".__eq__)]
    caption = "± is one standard error."
    caption += " The verdicts and gaps are those of the test rows." * bool(deciding)
    caption += "".join(f" {by.definition}" for by in shown)
    horizons = {each.horizon for each in retest.folds.values()} - {None}
    if horizons and standings.held[best].horizon not in horizons:
        caption += " The test rows were not followed to the folds' horizon. Set `time` for both."
    return Table(cells, caption, words=["Verdict"])


def _costs(retest: Retest) -> Table:
    pairs = {name: (retest.advised[name], own) for name, own in retest.decisions.items()}
    lines = {name: [x.cost(x.actions) for x in pair] for name, pair in pairs.items()}
    first = next(iter(pairs.values()))
    always = first[0].constant
    lines[f"Always “{first[0].costs.columns[always]}”"] = [x.cost(always) for x in first]
    cells = pd.DataFrame(
        [[with_error(*cost) for cost in line] for line in lines.values()],
        pd.Index(lines, name="Model"),
        ["Cost in the folds", "Cost in the test"],
    )
    caption = "The cost per case under each model's rule, and of the folds' best single action."
    if count := first[1].unpriced:
        caption += f" It leaves out {counted(count, 'test row')} in which the costs have no value."
    return Table(cells, caption)
