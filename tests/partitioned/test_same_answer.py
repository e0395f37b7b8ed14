"""A partitioned table gives what the same rows give in memory, from a few scans."""

import numpy as np
import pandas as pd
import pytest
from support import SIGMAS, Quadrature, assert_means, binary_log_posterior

import pmlcore as pml
from pmlcore.families import Gaussian, Tobit
from pmlcore.families.statistics import MOST_RANKS, Ranks
from pmlcore.inference import scanning
from pmlcore.priors import Jeffreys, Normal, ZellnerG

RIGHT = "x + z + region + flag"


def assert_same(ours, theirs):
    """To within a hundred-thousandth of an sd."""
    assert ours.encoder.types == theirs.encoder.types
    assert ours.family == theirs.family
    for name in ("terms", "rows", "dropped", "redundant", "cautions", "prior_description"):
        assert getattr(ours, name) == getattr(theirs, name)
    columns, sd = ["estimate", "sd", "lower", "upper"], theirs.summary()["sd"]
    gaps = (ours.summary()[columns] - theirs.summary()[columns]).div(sd, axis=0)
    assert gaps.abs().to_numpy().max() < 1e-5
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"paid ~ {RIGHT} + twice + region:flag + dose", {}),
        ("paid ~ 0 + region + x", {"family": "probit", "frequency": "times", "event": "no"}),
        (f"wins ~ {RIGHT}", {"trials": "tries", "method": "mle"}),
        ("cbind(wins, tries - wins) ~ x + C(grade)", {"family": "cloglog"}),
        (f"claims ~ {RIGHT}", {"family": "poisson", "offset": "log(exposure)"}),
        ("claims ~ x + z", {"family": "negative_binomial", "offset": "log(exposure)"}),
        ("amount ~ x + day", {"family": "student", "frequency": "times"}),
        ("amount ~ x + z", {"family": Tobit(lower=0), "offset": "z"}),
        ("amount ~ x + region", {"family": Gaussian(known_sd="sd")}),
        ("rating ~ 0 + x + flag", {"family": "ordinal"}),
        ("choice ~ x + region", {}),
        ("paid ~ poly(x, 3) + scale(z) + center(dose) + I(region == 'west')", {}),
        ("paid ~ bs(x, knots=[0]) + cr(z, knots=[-1, 1])", {"prior": Normal(0, 3)}),
    ],
)
def test_modes(table, split, formula, options):
    options, parts = {"method": "map"} | options, split(table)
    assert_same(pml.fit(formula, parts.frame, **options), pml.fit(formula, table, **options))
    assert parts.scans <= 12


@pytest.mark.parametrize(
    "options",
    [
        {"method": "mle", "frequency": "times", "offset": "z"},
        {"method": "exact", "prior": ZellnerG(100)},
        {"method": "exact", "prior": Jeffreys()},
        {"method": "map"},
        {"method": "em"},
    ],
)
def test_linear_model_takes_one_scan_after_the_survey(table, split, options):
    formula, parts = "scale(amount) ~ x + z + twice + dose + poly(exposure, 2)", split(table)
    assert_same(pml.fit(formula, parts.frame, **options), pml.fit(formula, table, **options))
    assert parts.scans == 2


@pytest.mark.parametrize(
    "right",
    [
        "ns(x, 4) + bs(exposure, df = 5, Boundary.knots = c(0.8, 1.5)) + ns(z)",
        "0 + flag / x + z %in% region + offset(log(exposure, 2))",
        "C(relevel(region, 'west'), sum) + cut(x, 3) + cut(z, c(-Inf, 0, Inf)) + factor(grade)",
        "is.na(z) + ifelse(is.na(z), 0, center(z)) + ifelse(x > 0, log(x), 0) + as.numeric(region)",
    ],
)
def test_rs_spellings(table, split, right):
    table = table.assign(z=table["z"].mask(np.arange(len(table)) % 7 == 0))
    fits = (pml.fit(f"amount ~ {right}", t, method="mle") for t in (split(table).frame, table))
    assert_same(*fits)


def test_knots_that_would_meet_are_refused(table, split):
    with pytest.raises(pml.FormulaError, match="tied.*knots="):
        pml.fit("amount ~ ns(pmax(x, 0), 5)", split(table).frame)


@pytest.mark.parametrize(("response", "most"), [("paid", 10), ("amount", 3)])
def test_posterior_and_evidence(table, split, response, most):
    formula, parts = f"{response} ~ {RIGHT}", split(table)
    ours, theirs = pml.fit(formula, parts.frame, seed=1), pml.fit(formula, table, seed=2)
    errors = np.hypot(ours.summary()["mcse"], theirs.summary()["mcse"])
    assert ((ours.summary() - theirs.summary())["estimate"].abs() < SIGMAS * errors).all()
    one, other = ours.log_evidence(), theirs.log_evidence()
    assert abs(one.estimate - other.estimate) < SIGMAS * np.hypot(one.se, other.se) < 0.1
    assert parts.scans <= most


def skewed():
    """A level with no event, whose posterior is a cliff on one side and the prior on the other."""
    rare, y = np.arange(1000) >= 970, np.arange(1000) % 2
    return pd.DataFrame({"rare": rare * 1.0, "y": y * ~rare})


@pytest.mark.parametrize("method", ["auto", "map"])
def test_skewed_posterior_against_quadrature(split, method):
    table = skewed()
    X = np.column_stack([np.ones(len(table)), table["rare"]])
    log_posterior = binary_log_posterior("logit", X, table["y"], 10)
    exact = Quadrature(log_posterior, np.linspace(-0.5, 0.5, 101), np.linspace(-60, 2, 621))
    frame = split(table, (500, 900)).frame
    fit = pml.fit("y ~ rare", frame, prior=Normal(0, 10), seed=1, method=method)
    if method == "auto":
        assert_means(fit, {"Intercept": exact.mean(0), "rare": exact.mean(1)})
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - exact.log_evidence) < SIGMAS * evidence.se < 0.1


def test_proposals_that_never_fit_are_an_error(split, monkeypatch):
    monkeypatch.setattr(scanning, "ADAPTATIONS", 0)
    monkeypatch.setattr(scanning, "REFINEMENTS", 0)
    with pytest.raises(pml.ConvergenceError, match="too far from Gaussian"):
        pml.fit("y ~ rare", split(skewed(), (500,)).frame, prior=Normal(0, 10), seed=1)


def test_labels_are_judged_over_all_partitions(table, split):
    """No partition alone shows that the codes are labels, or how "yes" is mostly spelt."""
    first = np.arange(len(table)) < 400
    table = table.assign(
        code=np.where(first, "7", np.where(table["z"] > 0, "a", "b")),
        paid=np.where(first, table["paid"].str.upper(), table["paid"]),
        price=np.where(first, "NA", table["exposure"].map("{:.3f}".format)),
        size=pd.Categorical.from_codes(2 - table["grade"], ["small", "medium", "large", "unused"]),
    )
    for formula in ("paid ~ code + size", "paid ~ price"):
        ours = pml.fit(formula, split(table).frame, method="map")
        assert_same(ours, pml.fit(formula, table, method="map"))


def test_folder_of_parquet_files(table, tmp_path):
    for number, (_, part) in enumerate(table.groupby("grade")):
        stored = part.astype({"region": "category"}).assign(day=part["day"].dt.date)
        stored.to_parquet(tmp_path / f"{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    formula = f"paid ~ {RIGHT} + day"
    assert_same(pml.fit(formula, tmp_path, method="mle"), pml.fit(formula, table, method="mle"))
    (tmp_path / "1.parquet").write_text("cut short")
    with pytest.raises(pml.DataError, match="Cannot read .* as Parquet"):
        pml.fit(formula, tmp_path)


def test_thinned_ranks_keep_their_quantiles():
    parts = np.sort(np.random.default_rng(0).exponential(size=200_000)).reshape(4, -1)
    a, b, c, d = (Ranks(part, None) for part in parts)
    levels = np.array([0.25, 0.5, 0.75])
    shares = np.searchsorted(parts.ravel(), ((a + b) + (c + d)).quantiles(levels)) / parts.size
    assert np.abs(shares - levels).max() < 2 / MOST_RANKS
