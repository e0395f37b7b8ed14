"""The order of an analysis's models, and which gaps between them are more than noise."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from pmlcore.pipeline.held_out import DENSITY, LOG_LOSSES, WITH_ZEROS, HeldOut
from pmlcore.pipeline.measures import Estimate, Measure, measure

KINDS = {"log": "counts", DENSITY: "densities", WITH_ZEROS: "amounts with zeros"}
LEAST_PERIODS = 5  # By chance, a model loses in all of these once in 32 times.


def on_shared_rows(held: Mapping[str, HeldOut]) -> dict[str, HeldOut]:
    """Each model on the rows that it and all its rivals could predict, if there are any."""
    shared, rows = {}, {name: np.asarray(each.rows) for name, each in held.items()}
    tasks = {name: (each.response, each.given_rows) for name, each in held.items()}
    for name, own in held.items():
        rivals = [rows[other] for other in held if tasks[other] == tasks[name]]
        kept = np.isin(rows[name], reduce(np.intersect1d, rivals))
        shared[name] = own.only(kept) if 1 < kept.sum() < len(kept) else own
    return shared


@dataclass(frozen=True, eq=False)
class Standings:
    """Models that were cross-validated on the same outcomes, and that share a loss.

    Squared error is blind to the family and the spread, and the error rate to the probabilities.
    So models that have the same kind of log loss meet by that, and all others by the shared loss.
    """

    held: dict[str, HeldOut]

    @classmethod
    def among(cls, held: Mapping[str, HeldOut]) -> Iterator["Standings"]:
        """One for each set of models that can be compared."""
        rest = dict(held)
        while rest:
            first = next(iter(rest.values()))
            rivals, shared = {}, set(first.losses)
            for name, each in list(rest.items()):
                if each.pairs_with(first) and shared & each.losses.keys():
                    shared &= each.losses.keys()
                    rivals[name] = rest.pop(name)
            yield cls(rivals)

    @cached_property
    def shared(self) -> str:
        first, *others = self.held.values()
        return next(loss for loss in first.losses if all(loss in h.losses for h in others))

    @cached_property
    def leagues(self) -> dict[str, list[str]]:
        """For each log loss by which some of the models meet, those models from best to worst."""
        found = {}
        for loss in LOG_LOSSES:
            some = {name: each for name, each in self.held.items() if loss in each.losses}
            differ = len({each.family for each in some.values()}) > 1
            classify = all(each.loss == loss and each.labels for each in some.values())
            if len(some) > 1 and (differ or classify):
                found[loss] = sorted(some, key=lambda name: self.risk(name, loss))
        return found

    @cached_property
    def order(self) -> list[str]:
        """By the shared loss. A league's members then take their places in its own order."""
        members = {name for league in self.leagues.values() for name in league}
        risks = {name: float(f"{self.risk(name, self.shared):.6g}") for name in self.held}
        order = np.array(sorted(risks, key=lambda name: (risks[name], name not in members)), object)
        for league in self.leagues.values():
            order[np.isin(order, league)] = league
        return order.tolist()

    @property
    def best(self) -> str:
        return self.order[0]

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """Those that are worth showing, by their loss. The ones that set the order come first."""
        having = {loss: each for each in self.held.values() for loss in each.losses}
        deciding = [self.loss_between(name, self.best) for name in self.order[1:]]
        others = (k for k, each in having.items() if k not in LOG_LOSSES or not each.family)
        shown = dict.fromkeys([*deciding, self.shared, *self.leagues, *others])
        found = {loss: measure(loss, having[loss]) for loss in shown}
        if len(logs := found.keys() & LOG_LOSSES) > 1:
            found |= {k: replace(found[k], name=f"log loss for {KINDS[k]}") for k in logs}
        return found

    def risk(self, name: str, loss: str) -> float:
        return self.held[name].mean(self.held[name].losses[loss])[0]

    def loss_between(self, one: str, other: str) -> str:
        meeting = (loss for loss, league in self.leagues.items() if {one, other} <= {*league})
        return next(meeting, self.shared)

    def is_behind(self, name: str, ahead: str, loss: str | None = None) -> bool:
        """Whether its `gap` is more than noise, or it loses in every one of enough periods."""
        own, other, loss = self.held[name], self.held[ahead], loss or self.loss_between(name, ahead)
        by_fold = np.bincount(own.fold, own.shares * (own.losses[loss] - other.losses[loss]))
        always = own.time and own.folds >= LEAST_PERIODS and (by_fold > 0).all()
        return bool(always) or self.measures[loss].is_worse(own, other)

    def gap(self, name: str, ahead: str, loss: str | None = None) -> Estimate:
        """How far one model is behind another, by default in the loss by which they meet."""
        by = self.measures[loss or self.loss_between(name, ahead)]
        return by.gap(self.held[name], self.held[ahead])
