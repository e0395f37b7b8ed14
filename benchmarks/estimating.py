"""The CPU time of a whole default fit, against that of point estimates of the same model."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

import pmlcore as pml
from benchmarks import peers
from benchmarks.measuring import Row, least_seconds

RUNS = 3  # The least time counts, which leaves out the first run's imports and compiling.
PATIENCE = 10  # seconds, after which pmlcore's fit is not run again
CHECKED_ROWS = 200
CLOSE = 0.5  # how many posterior sds a peer's answer may lie from ours


@dataclass(frozen=True)
class Case:
    """pmlcore may take `limit` times as long as the first peer or, if that is more, `grace` s."""

    work: str
    formula: str
    family: str
    data: pd.DataFrame
    peers: Sequence[str]
    limit: float
    grace: float = 0.0
    tolerance: float = CLOSE
    method: str = "auto"


def race(case: Case, quick: bool) -> Iterator[Row]:
    """A row for each peer that is installed."""
    if not (entrants := peers.installed(case.peers)):
        return
    runs = 1 if quick else RUNS
    seconds, fit = _our_fit(case, runs)
    for peer in entrants:
        theirs = peers.estimate(peer, case.formula, case.family, case.data, runs)
        allowed = max(case.limit * theirs.seconds, case.grace)
        target = theirs.seconds / allowed if peer == case.peers[0] else None
        apart = gap(fit, case.data, theirs) if fit is not None else np.nan
        agrees = fit is None or apart <= case.tolerance
        details = {"gap": f"{apart:.2f}"} if fit is not None else {}
        yield Row(case.work, seconds, theirs.seconds, peer, "s", target, agrees, details)


def gap(fit: pml.Fit, data: pd.DataFrame, theirs: peers.Estimate) -> float:
    """The root mean square difference of the linear predictors, in posterior sds.

    It is the larger of that with the group effects and that without them.
    """
    rows, squares = np.linspace(0, len(data) - 1, CHECKED_ROWS, dtype=int), []
    for groups, eta in {"own": theirs.own, "typical": theirs.typical}.items():
        ours = fit.predict(data.iloc[rows], of="link", groups=groups)
        squares.append(np.mean(np.square((eta[rows] - ours["estimate"]) / ours["sd"]).to_numpy()))
    return float(np.sqrt(np.max(squares)))


def _our_fit(case: Case, runs: int) -> tuple[float, pml.Fit | None]:
    """A fit that fails is a result too, with a time of NaN."""
    options = {"family": case.family, "seed": 1, "threads": 1, "progress": False}
    fit = partial(pml.fit, case.formula, case.data, method=case.method, **options)
    try:
        with warnings.catch_warnings(action="ignore", category=pml.FitWarning):
            return least_seconds(fit, runs, PATIENCE)
    except (pml.PmlError, MemoryError) as error:
        print(f"  {case.work}: {error!r}", file=sys.stderr)
        return np.nan, None
