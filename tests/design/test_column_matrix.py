"""A large design, whose columns stay apart, against the same design as one array."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pmlcore as pml
from pmlcore.design import build_design, columns
from pmlcore.design.column_matrix import ColumnMatrix
from pmlcore.priors import Jeffreys, Ridge

ROWS = 1500
FORMULA = "y ~ x + log(w) + n + f * z + flag + s(w, by=f, k=5) + gp(x)"


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x, z, noise = rng.standard_normal((3, ROWS))
    n, w = rng.poisson(0.2, ROWS), rng.lognormal(size=ROWS)
    others = {"n": n, "f": rng.choice([*"abc"], ROWS), "flag": z > 1, "y": x - z + noise}
    return pd.DataFrame({"x": x, "z": z, "w": w} | others)


@pytest.fixture
def both_ways(monkeypatch):
    def run(work):
        together = work()
        monkeypatch.setattr(columns, "LEAST_ROWS", 0)
        monkeypatch.setattr(columns, "LEAST_CELLS", 0)
        monkeypatch.setattr(columns, "MOST_STORED", 1)
        return together, work()

    return run


@pytest.mark.parametrize("gaps", [False, True])
def test_it_is_indexed_and_multiplied_as_the_array_is(table, both_ways, gaps):
    table["z"] = table["z"].mask(gaps & (table["n"] > 1))
    together, apart = both_ways(lambda: build_design(FORMULA, table).with_intercept())
    assert isinstance(apart.matrix, ColumnMatrix)
    X, some = together.X, np.array([900, 3, 40])
    keys = np.s_[5:300], some, np.s_[:, 2], np.s_[some, 30], np.s_[9:20, 4:40], np.s_[:, 3:][:]
    for key in (*keys, np.s_[:50, [31, 1]], np.ix_(some, [0, 25])):
        assert_allclose(apart.matrix[key], X[key], atol=1e-13)
    assert_allclose(apart.X, X, atol=1e-13)
    assert_allclose(apart.matrix @ X[0], X @ X[0], atol=1e-9)


def test_it_shares_the_tables_numbers_but_not_their_later_changes(table, both_ways):
    table = pd.concat([table] * 20).copy()  # One block of numbers, and an index with repeats.
    together, apart = both_ways(lambda: build_design("y ~ x + s(w)", table))
    assert np.shares_memory(apart.matrix.columns[1], table["x"].to_numpy())
    table.loc[0, ["x", "w"]] = 5.0
    assert_allclose(apart.X, together.X, atol=1e-13)


@pytest.mark.parametrize(("value", "message"), [(np.inf, "infinite"), (1e70, "past the limit")])
def test_a_shared_column_is_checked(table, both_ways, value, message):
    table.loc[7, "x"] = value

    def refused():
        with pytest.raises(pml.DataError, match=message):
            build_design("y ~ x", table)

    both_ways(refused)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + n + f * z", {}),
        ("y ~ x + w", {"family": "student"}),
        ("y ~ x + z", {"prior": Ridge()}),
        ("I(y > 0) ~ x + n + w", {"prior": Jeffreys(), "method": "map"}),
        ("n ~ 0 + x + f", {"family": "ordinal", "method": "mle"}),
        ("n ~ z + s(x)", {"family": "poisson", "method": "reml"}),
    ],
)
def test_a_fit_is_the_same(table, both_ways, formula, options):
    fits = both_ways(lambda: pml.fit(formula, table, seed=1, **options))
    assert_allclose(*(fit.result.values for fit in fits), rtol=1e-5, atol=1e-7)
    assert_array_equal(*(fit.cautions for fit in fits))


def test_so_is_a_partitioned_one(table, both_ways):
    frame = dd.from_pandas(table, 2)
    fits = both_ways(lambda: pml.fit("I(y > 0) ~ x + f + flag", frame, method="map", seed=1))
    assert_allclose(*(fit.result.values for fit in fits), rtol=1e-5, atol=1e-7)
