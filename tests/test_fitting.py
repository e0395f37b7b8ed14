"""The entry points: options, inputs and what is printed."""

import _thread
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import simulated, table_t

import pmlcore as pml
from pmlcore.priors import HalfNormal
from pmlcore.report.digits import format_number


def test_a_fit_prints_what_was_done():
    table = table_t().assign(unused=np.nan).set_axis([0] * 8)
    table = pd.concat([table, table[:2].assign(x=np.nan)])
    fit = pml.fit("y ~ x", table, seed=3)
    assert (fit.rows, fit.dropped, fit.terms) == (8, {"x": 2}, ["Intercept", "x"])
    assert set(fit.timings) == {"design", "inference", "checks"}
    for part in ("logit", "y = yes", "8 used", "x in 2", "y (yes/no)", "seed 3", "passed", "R-hat"):
        assert part in str(fit)


def test_labels_cannot_command_the_terminal():
    table = simulated("gaussian").replace({"b": "\x1b[2Jb"})
    assert "\x1b" not in str(pml.fit("y ~ g", table, seed=1))


@pytest.mark.parametrize(
    ("value", "precision", "text"),
    [
        (1.23456, 0.003, "1.235"),
        (123456.7, 40, "123,460"),
        (-0.0001, 0.02, "0.00"),
        (1.23456e-9, 2e-11, "1.23e-09"),
    ],
)
def test_digits_follow_the_precision(value, precision, text):
    assert format_number(value, precision) == text


def test_a_fresh_seed_is_kept():
    first, second = (pml.fit("y ~ x", table_t()) for _ in range(2))
    assert first.seed != second.seed
    assert_array_equal(
        pml.fit("y ~ x", table_t(), seed=first.seed).draws["beta"], first.draws["beta"]
    )


def test_given_draws_are_kept_and_a_failed_check_warns():
    with pytest.warns(pml.FitWarning, match="Bulk ESS.*more draws"):
        fit = pml.fit("y ~ x", simulated("gaussian"), draws=30, chains=3, seed=1)
    assert fit.draws["beta"].shape == (3, 30, 2)
    assert fit.draws["sigma"].shape == (3, 30)


def test_default_sampling_goes_on_until_the_checks_pass():
    table = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1]})
    options = {"family": "probit", "prior": pml.priors.Normal(0, 5), "method": "gibbs", "seed": 1}
    with pytest.warns(pml.FitWarning):
        pml.fit("y ~ x", table, draws=1000, **options)
    assert pml.fit("y ~ x", table, **options).summary()["ess_bulk"].min() >= 400


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "logistic"}, "Did you mean 'logit'"),
        ({"method": "nuts"}, "no method 'nuts'"),
        ({"draws": 0}, "`draws` must be a whole number"),
        ({"chains": 2.5}, "`chains` must be a whole number"),
        ({"seed": -1}, "`seed` must be a whole number"),
        ({"threads": 0}, "`threads` must be a whole number"),
        ({"draws": 10**11}, "GB of memory. Set `draws` to at most"),
        ({"event": "maybe"}, "'maybe' does not occur"),
        ({"scale_prior": HalfNormal(1)}, "logit family has no sigma"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(pml.ModelError, match=message):
        pml.fit("y ~ x", table_t(), **options)


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        ([1] * 8, "probit", "only the value 1"),
        ([2.5] * 8, "gaussian", "2.5 in every row"),
        ([0, 1, 2, 0] * 2, "probit", "two values, but 'y' has 3"),
        (["a", "b"] * 4, "gaussian", "holds labels"),
    ],
)
def test_a_wrong_response_is_named(y, family, message):
    with pytest.raises(pml.DataError, match=message):
        pml.fit("y ~ x", table_t().assign(y=y), family=family)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=0)[::2],
        lambda X: X[::-1].copy()[::-1],
        lambda X: np.broadcast_to(X, X.shape),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(bool),
        lambda X: pd.DataFrame(X).astype("Int64"),
        lambda X: X.tolist(),
    ],
)
@pytest.mark.parametrize("family", ["gaussian", "probit"])
def test_any_kind_of_array_gives_the_same_fit_and_is_unchanged(convert, family):
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(150, 3)).astype(float), rng.integers(2, size=150)
    given = convert(X.copy())
    fit, plain = (pml.fit_arrays(x, y, family=family, seed=1) for x in (given, X))
    assert fit.terms == ["x0", "x1", "x2"]
    assert_allclose(fit.draws["beta"], plain.draws["beta"], atol=1e-10)
    assert_array_equal(np.asarray(given, dtype=float), X)


@pytest.mark.parametrize("method", ["gibbs", "auto", "bootstrap"])
def test_ctrl_c_stops_a_fit_that_would_run_for_many_minutes(method, monkeypatch):
    def interrupt_once_drawing(label):
        if label.startswith(("Sampling", "Bootstrapping")) and timer.ident is None:
            timer.start()

    table, before = simulated("probit", 500_000), set(threading.enumerate())
    timer = threading.Timer(0.1, _thread.interrupt_main)
    monkeypatch.setattr("pmlcore.progress.stage", interrupt_once_drawing)
    options = {"method": method, "draws": 200_000, "threads": 2, "seed": 1}
    with pytest.raises(KeyboardInterrupt):
        pml.fit("y ~ x + z", table, family="probit", **options)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_progress_goes_to_standard_error(capsys, monkeypatch):
    monkeypatch.setattr("pmlcore.progress.DELAY", 0)
    pml.fit("y ~ x", table_t(), seed=1)
    assert capsys.readouterr() == ("", "")
    pml.fit("y ~ x", table_t(), seed=1, progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "%" in err


def test_a_misspelt_option_of_fit_arrays_is_named():
    with pytest.raises(TypeError, match=r"fit_arrays.*'famly'.*family"):
        pml.fit_arrays(np.eye(3), np.ones(3), famly="logit")
