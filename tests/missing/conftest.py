import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def whole():
    """A table with a column of each kind. x and z are standard normal, with correlation 0.6."""
    rng, rows = np.random.default_rng(0), 600
    z = rng.standard_normal(rows)
    table = pd.DataFrame(
        {
            "x": 0.6 * z + 0.8 * rng.standard_normal(rows),
            "z": z,
            "size": rng.lognormal(0, 0.5, rows),
            "f": rng.choice(["a", "b", "c"], rows, p=[0.2, 0.5, 0.3]),
            "flag": pd.array(rng.random(rows) < 0.4, dtype="boolean"),
            "code": pd.array(rng.integers(4, size=rows), dtype="Int64"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=rows), "D"),
            "g": rng.integers(20, size=rows),
        }
    )
    eta = table["x"] + 0.5 * z + (table["f"] == "c") + rng.standard_normal(20)[table["g"]] / 2
    return table.assign(y=rng.normal(eta), event=rng.logistic(eta) > 0)


@pytest.fixture(scope="session")
def gappy(whole):
    """The same, with 6% of each predictor missing."""
    hidden = np.random.default_rng(1).random(whole.shape) < 0.06
    return whole.mask(hidden & ~whole.columns.isin(["y", "event"]))
