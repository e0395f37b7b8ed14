"""The censored families that `calibration` tries, each written out here without pmlcore's help.

Each row has fixed limits, so y is the uncensored response, of which a fit sees only what they show.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from _calibration_families import FAMILIES, Family, beta, gamma
from scipy import special

RESPONSES = {
    "right": "Surv(lower, event)",
    "intervals": 'Surv(lower, upper, type="interval2")',
    "entry": "Surv(entry, lower, event)",
}


@dataclass(frozen=True)
class Watch:
    """How the rows are watched. `inverse_link` puts the limits on the response's scale."""

    kind: str
    inverse_link: Callable[[np.ndarray], np.ndarray]

    def limits(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first visit or entry, and its last visit."""
        first = np.sin(np.arange(rows)) - 1
        return self.inverse_link(first), self.inverse_link(first + 1.5)

    def entry(self, rows: int) -> np.ndarray:
        return np.where(self.kind == "entry", self.limits(rows)[0], -np.inf)

    def columns(self, y: np.ndarray) -> dict[str, np.ndarray]:
        """Among intervals, two rows in three have an exact time unless they are right-censored."""
        first, last = self.limits(rows := y.shape[-1])
        lower, upper = np.minimum(y, last), np.where(y > last, np.inf, y)
        if self.kind == "intervals":
            rough = (y <= last) & (np.arange(rows) % 3 == 0)
            lower = np.where(rough, np.where(y > first, first, -np.inf), lower)
            upper = np.where(rough, np.where(y > first, last, first), upper)
        return {"entry": self.entry(rows), "lower": lower, "upper": upper, "event": y <= last}

    def keep(self, y: np.ndarray) -> np.ndarray:
        """Tables with several exact times, none of which has been rounded to a limit."""
        seen = self.columns(y)
        exact, least = seen["lower"] == seen["upper"], self.inverse_link(np.array(-60.0))
        is_sound = ~exact | (y > np.maximum(seen["entry"] + 1e-8, least))
        return is_sound.all(axis=1) & (exact.sum(axis=1) > 4)


@dataclass(frozen=True)
class Watched:
    """The distribution `given`, beyond each row's entry."""

    given: Any
    watch: Watch

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        u = random_state.random(np.broadcast(*self.given.args).shape)
        with np.errstate(all="ignore"):
            reached = self.given.sf(self.watch.entry(u.shape[-1]))
            y = self.given.isf(u * reached)
        # Where the entry is out of reach, the response is all but at it, and is not kept.
        return np.where(reached > 1e-300, y, self.watch.entry(u.shape[-1]))

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        entry, lower, upper, _ = self.watch.columns(y).values()
        given = self.given
        with np.errstate(all="ignore"):
            above, below = given.sf(lower) - given.sf(upper), given.cdf(upper) - given.cdf(lower)
            between = np.log(np.where(given.sf(lower) < 0.5, above, below))
            seen = np.where(np.isinf(upper), given.logsf(lower), between)
            return np.where(lower == upper, given.logpdf(lower), seen) - given.logsf(entry)


def censored(name: str, kind: str, inverse_link: Callable[[np.ndarray], np.ndarray]) -> Family:
    """A shape or a precision needs a formula, since its default prior looks at y."""
    family, watch = FAMILIES[name], Watch(kind, inverse_link)

    def distribution(eta: np.ndarray, d: dict[str, Any]) -> Watched:
        found = family.distribution(eta, d)
        return Watched(found.given if family.distribution in (gamma, beta) else found, watch)

    seen = {"response": RESPONSES[kind], "columns": watch.columns, "keep": watch.keep}
    return replace(family, distribution=distribution, **seen)


@dataclass(frozen=True)
class Departures:
    """The turn in which each row leaves, of which Cox's partial likelihood is the exact chance.

    In every fourth turn a row is censored at random. If `late`, the odd rows enter one by one.
    """

    eta: np.ndarray
    late: bool

    @property
    def entry(self) -> np.ndarray:
        return entries(self.eta.shape[1], self.late)

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        turns = np.full(self.eta.shape, np.inf)
        for turn in range(1, turns.shape[1] + 1):
            keys = self._logs(turn, turns) + random_state.gumbel(size=turns.shape)
            turns[np.arange(len(turns)), keys.argmax(axis=1)] = turn
        return turns

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        each = (special.log_softmax(self._logs(t, y), axis=1)[:, k] for k, t in enumerate(y))
        return np.column_stack([*each])

    def _logs(self, turn: int, turns: np.ndarray) -> np.ndarray:
        return np.where((self.entry < turn) & (turns >= turn), self.eta * bool(turn % 4), -np.inf)


def entries(rows: int, late: bool) -> np.ndarray:
    return np.arange(rows) // 2 * (np.arange(rows) % 2) * late


def cox(late: bool) -> Family:
    return Family(
        {"family": "cox"},
        lambda eta, _: Departures(eta, late),
        response="Surv(entry, y, event)",
        columns=lambda y: {"entry": entries(len(y), late), "event": y % 4 > 0},
    )


COX = {"cox": cox(late=False), "cox, entry": cox(late=True)}
CENSORED = {
    f"{name}, {kind}": censored(name, kind, inverse_link)
    for name, kinds, inverse_link in [
        ("weibull", RESPONSES, np.exp),
        ("lognormal", ["right", "entry"], np.exp),
        ("gamma", ["entry"], np.exp),
        ("gaussian", ["intervals"], np.positive),
        ("student", ["intervals"], np.positive),
        ("beta", ["intervals"], special.expit),
    ]
    for kind in kinds
}
