"""The weighted likelihood bootstrap (Rubin 1981; Newton and Raftery 1994).

Each replicate gives the observations exponential weights where resampling would give Poisson
counts. The spread is the same, but no row drops out, so a rare level or event never leaves a
replicate without an estimate.
"""

from dataclasses import replace

import numpy as np

from pmlcore import progress
from pmlcore.inference.mode import find_mode
from pmlcore.inference.optimizing import CONVERGED
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.unbounded import AtCeiling
from pmlcore.model import Model
from pmlcore.model.row_blocks import as_blocks
from pmlcore.parallel import map_threads

TOLERANCE = 1e-5


def bootstrap(model: Model, settings: Settings) -> Result:
    centre = find_mode(model).point
    rows = model.rows.observed()
    y = rows.response()
    frequency = rows.frequencies()
    chains, draws = settings.shape

    def replicate(number: int) -> np.ndarray:
        rng = np.random.default_rng(np.random.SeedSequence(settings.seed, spawn_key=(number,)))
        columns, weights = model.family.resample(y, frequency, rng)
        weights *= frequency.sum() / weights.sum()
        drawn = replace(rows, y=as_blocks(columns), weights=as_blocks(weights), threads=1)
        try:
            with progress.showing(False):
                return find_mode(model.on(drawn), TOLERANCE, centre).point
        except AtCeiling as limit:  # The other parameters have their values in that limit.
            return limit.point

    progress.stage("Bootstrapping")
    # On few rows a replicate is mostly Python, which threads would only slow down.
    threads = model.threads if rows.cost > 2e5 else 1
    points = np.reshape(map_threads(replicate, range(chains * draws), threads), (chains, draws, -1))
    return Result(
        "bootstrap", model.constrain(points), model.constrain(centre), checks=(CONVERGED,)
    )
