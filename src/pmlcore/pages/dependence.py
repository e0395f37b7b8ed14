"""An interaction as a report states it: one variable's effect at some values of another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pmlcore.prediction.changes import Change
from pmlcore.prediction.contrasts import Contrast
from pmlcore.prediction.curves import Curves
from pmlcore.prediction.interactions import Interaction
from pmlcore.prediction.quantities import Of
from pmlcore.prediction.spans import Span, bends

FALSE_ALARMS = 0.05


@dataclass(frozen=True, eq=False)
class Dependence:
    """The effect of `pair.x` at some values of `pair.by`, whose labels key the results.

    Attributes:
        others: the names of any further variables that share a term with it.
        contrast: how a number is changed, unless it `may_bend` and does so clearly at some value.
        is_plausible: whether a change is fit to be stated.
    """

    pair: Interaction
    p_value: float
    others: Sequence[str]
    of: Of
    contrast: Contrast | None
    may_bend: bool
    has_ratio: bool
    is_plausible: Callable[[Change], bool]

    @property
    def is_clear(self) -> bool:
        return self.p_value < FALSE_ALARMS and bool(self.stated)

    @cached_property
    def curves(self) -> dict[str, Curves]:
        return self.pair.curves(self.of)

    @cached_property
    def changes(self) -> dict[str, list[Change]]:
        if self.may_bend and any(map(bends, self.curves.values())):
            found = self.pair.spans(self.curves, self.of)
            if any(span.is_clear for own in found.values() for span in own):
                return found
        return self.pair.changes(self.of, self.contrast)

    @cached_property
    def stated(self) -> dict[str, Change]:
        """The change that differs most clearly between the values, where it is plausible."""
        rivals = (
            {label: c for label, c in zip(self.changes, each, strict=True) if self.is_plausible(c)}
            for each in zip(*self.changes.values(), strict=True)
        )
        return max((each for each in rivals if len(each) > 1), key=_disagreement, default={})

    @property
    def is_curved(self) -> bool:
        return any(isinstance(change, Span) for change in self.stated.values())

    @cached_property
    def log_ratios(self) -> dict[tuple[str, str], Change]:
        """The log ratios of `changes`, keyed by the value's label and the change's words."""
        found = (
            self.pair.changes("link", self.contrast)
            if self.has_ratio and not self.is_curved
            else {}
        )
        return {(label, c.words): c for label, own in found.items() for c in own if c.sd > 1e-12}

    def labelled(self, label: str, change: Change) -> Change:
        return replace(change, words=f"{change.words}, if {self.pair.by.name} = {label}")

    @cached_property
    def reach(self) -> Change:
        """The most that the variable does, at any of the values."""
        each = (self.labelled(*item) for item in self.stated.items())
        return max(each, key=lambda change: (change.is_clear, abs(change.estimate)))


def _disagreement(changes: dict[str, Change]) -> float:
    """Their chi-square about one common value."""
    estimates, sds = np.array([(c.estimate, c.sd) for c in changes.values()]).T
    weights = np.maximum(sds, 1e-9 * sds.max() or 1) ** -2
    return weights @ (estimates - np.average(estimates, weights=weights)) ** 2
