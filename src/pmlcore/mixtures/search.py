"""The best of several starts and of several forms of covariance, for one number of components."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import methodcaller
from typing import NamedTuple, Self

import numpy as np

from pmlcore._native.learning.mixture_runs import ShortRun
from pmlcore.mixtures.em import Problem
from pmlcore.mixtures.frame import Frame
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.starts import Views
from pmlcore.mixtures.structures import STRUCTURES
from pmlcore.parallel import map_threads

# Starts compete on at most this many rows, and the winner goes on to all of them.
SCREENED_ROWS = 20_000
# Every start gets the steps that these multiply-adds pay for, within these bounds.
FIRST_EFFORT, FIRST_STEPS = 4e6, (1, 30)
# The finalists get this many more steps, unless their BIC is behind by so much for each row.
LAST_STEPS, OUT_OF_REACH = 50, 0.3
# The gain per row at which a run stops.
ROUGH, FINE = 1e-4, 2e-5
# The multiply-adds after which a run pauses, so that Ctrl-C is answered.
STRIDE_EFFORT = 2e9


class Candidate(NamedTuple):
    """A mixture in the coordinates of `frame`. `bic` is in the table's units."""

    covariance: str
    frame: Frame
    found: Gaussians
    bic: float


@dataclass(frozen=True, eq=False)
class Search:
    """The rows `X` stand for `rows` rows. Each form of covariance to be tried has a frame."""

    X: np.ndarray
    rows: float
    frames: dict[str, Frame]
    threads: int

    def screened(self, rng: np.random.Generator) -> Self:
        if len(self.X) <= SCREENED_ROWS:
            return self
        return replace(self, X=rng.choice(self.X, SCREENED_ROWS, replace=False))

    @cached_property
    def problems(self) -> dict[str, Problem]:
        entered = {frame: frame.enter(self.X) for frame in set(self.frames.values())}
        return {name: Problem(entered[f], name, self.threads) for name, f in self.frames.items()}

    @cached_property
    def views(self) -> Views:
        name, frame = next(iter(self.frames.items()))
        centred = self.X[:, frame.kept] - frame.centre[frame.kept]
        spreads = np.sqrt(np.mean(centred**2, axis=0))
        return Views(centred / np.where(spreads > 0, spreads, 1), self.problems[name].Z)

    def ranked(
        self, components: int, starts: int, rng: np.random.Generator, only: Sequence[str] = ()
    ) -> list[Candidate]:
        """The best short run of EM for each form, from the least BIC on.

        Every form starts from every partition, and from that of the form which then leads.
        """
        partitions = self.views.partitions(components, starts, rng)
        # One component has nothing to share.
        names = list(only or self.frames)
        names = [name for name in names if components > 1 or not STRUCTURES[name].shared] or names
        runs = [run for name in names for run in self._finalists(name, partitions, components)]
        leader = min(runs, key=_Run.bic)
        if others := [name for name in names if name != leader.problem.covariance]:
            labels = leader.candidate().found.log_joint(leader.problem.Z).argmax(axis=1)
            runs += self._advance([_Run(self, n, labels, components) for n in others], 3, ROUGH)
        reach = min(map(_Run.bic, runs)) + OUT_OF_REACH * self.rows + 20
        self._advance([run for run in runs if run.bic() < reach], LAST_STEPS, FINE)
        rivals = ([run for run in runs if run.problem.covariance == name] for name in names)
        return sorted((min(own, key=_Run.bic).candidate() for own in rivals), key=lambda c: c.bic)

    def _finalists(self, name: str, partitions: list[np.ndarray], components: int) -> list["_Run"]:
        """The best third get a second round. Two of them stay, or one if steps are costly."""
        runs = [_Run(self, name, labels, components) for labels in partitions]
        steps = int(np.clip(FIRST_EFFORT / runs[0].cost, *FIRST_STEPS))
        runs = self._advance(runs, steps, ROUGH)[: 1 + len(runs) // 3]
        return self._advance(runs, steps + 3, ROUGH)[: 1 + (steps > 1)]

    def _advance(self, runs: list["_Run"], steps: int, tolerance: float) -> list["_Run"]:
        """Best first."""
        stride = max(1, int(STRIDE_EFFORT / max((run.cost for run in runs), default=1)))
        for done in range(0, steps, stride):
            advance = methodcaller("advance", min(stride, steps - done), tolerance)
            map_threads(advance, [run.em for run in runs], self.threads)
        return sorted(runs, key=_Run.bic)


class _Run:
    """A short run of EM in one form, from one partition."""

    def __init__(self, search: Search, name: str, labels: np.ndarray, components: int) -> None:
        self.problem, self.frame = search.problems[name], search.frames[name]
        self.rows, self.cost = search.rows, len(labels) * self.problem.cost(components)
        self.em = ShortRun(
            self.problem.panels, len(labels), labels, components, *self.problem.structure
        )

    def bic(self) -> float:
        rows, columns = self.problem.Z.shape
        mean = self.em.log_likelihood / rows + self.frame.log_jacobian
        counts = self.rows * self.em.estimate()[0]
        return self.problem.structure.penalty(counts, columns) - 2 * self.rows * mean

    def candidate(self) -> Candidate:
        found = Gaussians(*self.em.estimate())
        return Candidate(self.problem.covariance, self.frame, found, self.bic())
