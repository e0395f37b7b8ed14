import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import simulated

import pmlcore as pml

NAMES = ["C", "scale", "sigma", "class", "a.b", "net income", "âge", "收入", "a/b", "chain", "term"]


@pytest.fixture
def saved(tmp_path):
    pml.fit("y ~ x + g", simulated("logit"), seed=1).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(
    family=st.sampled_from(["gaussian", "probit", "logit"]),
    method=st.sampled_from(["auto", "gibbs", "mle", "map", "em", "vb"]),
    name=st.sampled_from(NAMES),
)
def test_saving_and_loading_change_nothing(tmp_path_factory, family, method, name):
    table = simulated(family).rename(columns={"x": name}).assign(same=1.0)
    formula = f"y ~ `{name}` + poly(z, 2) + g + same"
    fit = pml.fit(formula, table, family=family, method=method, seed=1)
    fit.save(path := tmp_path_factory.mktemp("fits") / "fit.nc")
    loaded = pml.load(path)
    assert repr(loaded) == repr(fit)
    assert fit.summary().index.is_unique
    assert_frame_equal(loaded.summary(0.8), fit.summary(0.8), check_exact=True)
    for of in ("mean", "outcome"):
        assert_frame_equal(loaded.predict(table[:3], of), fit.predict(table[:3], of))
    assert (loaded.seed, loaded.timings, loaded.trace) == (fit.seed, fit.timings, fit.trace)


def test_the_file_has_arvizs_layout_and_none_of_the_rows(tmp_path):
    table = simulated("gaussian").set_axis([f"patient {i}" for i in range(200)])
    pml.fit("y ~ x", table, seed=1).save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf") as tree:
        assert tree["posterior"]["beta"].dims == ("chain", "draw", "term")
        assert list(tree["posterior"]["term"]) == ["Intercept", "x"]
    content = (tmp_path / "fit.nc").read_bytes()
    assert b"patient" not in content
    assert not any(value.tobytes() in content for value in table[["x", "y"]].to_numpy().ravel())


def test_a_loaded_fit_takes_only_its_own_rows(saved):
    table = simulated("logit")
    with pytest.raises(pml.DataError, match=r"pml.load\(path, data="):
        pml.load(saved).training_rows("loo")
    assert pml.load(saved, table).training_rows("loo").X.shape == (200, 4)
    with pytest.raises(pml.DataError, match="not the table"):
        pml.load(saved, table.assign(x=table["x"] + 1))


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:100],
        lambda content: content[: len(content) // 2],
        lambda content: content[:-1],
        lambda content: b"x,y\n1,2\n",
        lambda content: content[:-50_000] + bytes(8) + content[-49_992:],
    ],
)
def test_a_damaged_file_is_a_clear_error(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(pml.DataError, match="not a fit that pmlcore saved, or it is damaged"):
        pml.load(saved)


def test_missing_foreign_and_newer_files(saved, tmp_path):
    with pytest.raises(pml.DataError, match="no file"):
        pml.load(tmp_path / "absent.nc")
    xr.Dataset({"a": ("i", np.ones(3))}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    with pytest.raises(pml.DataError, match="not a fit"):
        pml.load(tmp_path / "other.nc")
    with h5py.File(saved, "a") as file:
        file.attrs["pmlcore_format"] = 99
    with pytest.raises(pml.DataError, match="newer pmlcore, in format 99"):
        pml.load(saved)


def test_array_fits_and_labels_survive(tmp_path):
    X, y = np.c_[np.ones(8), np.arange(8)], pd.Series(["007", "7"] * 4, dtype="category")
    fit = pml.fit_arrays(X, y, method="map")
    fit.save(tmp_path / "fit.nc")
    assert_frame_equal(pml.load(tmp_path / "fit.nc", (X, y)).predict_proba(X), fit.predict_proba(X))
    assert list(fit.predict_proba(X)) == ["007", "7"]
