import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from pmlcore.design import first_pass as survey

ROWS = 3000


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """Keep the sample a small part of the table, as it is of a large one."""
    monkeypatch.setattr(survey, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(survey, "LEAST_SAMPLE", 300)
    monkeypatch.setattr(survey, "LEVEL_ROWS", 40)


@pytest.fixture(scope="session")
def table():
    """Sorted by region, with gaps, and with "west" only in the last 60 rows."""
    rng = np.random.default_rng(0)
    x, z = rng.standard_normal((2, ROWS))
    region = np.repeat(["south", "north", "east", "west"], [1000, 1000, 940, 60])
    flag, exposure = np.arange(ROWS) % 1500 > 700, rng.uniform(0.5, 2, ROWS)
    eta = 0.2 + 0.6 * x - 0.4 * z + 0.5 * (region == "north") - 0.3 * flag
    latent, tries = eta + rng.logistic(size=ROWS), rng.integers(0, 6, ROWS)
    columns = {
        "x": np.where(rng.random(ROWS) < 0.02, np.nan, x),
        "z": z,
        "twice": 2 * z,
        "region": np.where(rng.random(ROWS) < 0.01, None, region),
        "flag": flag,
        "dose": np.where(np.arange(ROWS) < 1200, 5.0, 10.0),
        "grade": np.arange(ROWS) // 1000,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) % 365, "D"),
        "exposure": exposure,
        "sd": 1 / exposure,
        "times": np.where(np.arange(ROWS) < 400, 0, rng.integers(0, 4, ROWS)),
        "tries": tries,
        "wins": rng.binomial(tries, 1 / (1 + np.exp(-eta))),
        "amount": eta + rng.standard_t(4, ROWS),
        "paid": np.where(latent > 0, "yes", "no"),
        "rating": np.digitize(latent, [-1, 0.5, 2]),
        "choice": np.array(["bus", "car", "walk"])[np.digitize(latent, [-0.5, 1])],
        "claims": rng.negative_binomial(3, 3 / (3 + exposure * np.exp(eta))),
    }
    return pd.DataFrame(columns)


class Split:
    """A Dask table of given pieces, which counts how often they are read."""

    def __init__(self, table, ends=(400, 400, 1100, 2000, 2900)):
        self.reads = []
        pieces = [table.iloc[a:b] for a, b in zip((0, *ends), (*ends, None), strict=True)]

        def read(number):
            self.reads.append(number)
            return pieces[number]

        parts = [dask.delayed(read)(number) for number in range(len(pieces))]
        self.frame = dd.from_delayed(parts, meta=table.iloc[:0], verify_meta=False)

    @property
    def scans(self):
        return self.reads.count(0)


@pytest.fixture
def split():
    return Split
