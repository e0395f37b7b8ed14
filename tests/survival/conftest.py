import numpy as np
import pandas as pd
import pytest


def _lifetimes(rows=200, seed=0, *, days=None, entry=False, frailty=0.0):
    """The cumulative hazard is t^1.5 exp(0.7 x - 0.5 treated + the group's effect).

    It is twice that in the stratum "b". `days` rounds the times up to that many in a unit.
    """
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=rows), "treated": rng.integers(2, size=rows)})
    table["site"], table["g"] = rng.choice(["a", "b"], rows), np.arange(rows) % 12
    eta = 0.7 * table["x"] - 0.5 * table["treated"] + rng.normal(0, frailty, 12)[table["g"]]
    risk, start = np.exp(eta) * (1 + (table["site"] == "b")), rng.uniform(-0.5, 0.8, rows).clip(0)
    start = start * entry
    death = (start**1.5 + rng.exponential(size=rows) / risk) ** (1 / 1.5)
    leaving = start + rng.uniform(0, 2.5, rows)
    time = np.minimum(death, leaving)
    if days:
        start, time = np.floor(start * days), np.ceil(time * days)
    return table.assign(start=start, time=time, status=1 * (death < leaving))


@pytest.fixture(scope="session")
def lifetimes():
    return _lifetimes
