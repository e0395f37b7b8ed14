"""Weights, clusters and strata: estimates, their errors, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from support import SIGMAS
from surveys import DESIGN, TABLE, mle, sample

import pmlcore as pml


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ x; sigma ~ z", "gaussian"),
        ("y ~ x", "student"),
        ("n ~ x", "negative_binomial"),
        ("n ~ x; zero ~ x", "hurdle_poisson"),
        ("o ~ x", "ordinal"),
        ("o ~ x", "multinomial"),
        ("Surv(t, event) ~ x + z", "weibull"),
        ("Surv(t, event) ~ x + z + strata(h)", "cox"),
    ],
)
def test_errors_are_the_spread_of_what_each_cluster_does_to_the_estimate(formula, family):
    """The infinitesimal jackknife, by refits that nudge one cluster's weight."""
    table = TABLE[TABLE["c"] < 8].assign(y=lambda rows: rows["y"] ** 3 / 10 + rows["y"])
    summary, moves = mle(formula, table, family=family, **DESIGN).summary(), []
    for cluster in range(8):
        weights = table["w"] * (1 + 1e-3 * (table["c"] == cluster))
        nudged = mle(formula, table, family=family, weights=weights).estimate
        moves.append((nudged - summary["estimate"]) / 1e-3)
    variances = np.sum((np.array(moves[:4]) - moves[4:]) ** 2, axis=0)  # Two are in each stratum.
    assert_allclose(summary["sd"], np.sqrt(variances), rtol=0.01)


@pytest.mark.parametrize("formula", ["b ~ x", "y ~ s(x) + (1 | c)"])
def test_the_scale_of_the_weights_changes_nothing(formula):
    first, second = (pml.fit(formula, TABLE, weights=w, seed=1) for w in ("w", "1024 * w"))
    pd.testing.assert_frame_equal(first.summary(), second.summary())


def test_equal_weights_give_whites_errors():
    X = np.column_stack([np.ones(len(TABLE)), TABLE["x"]])
    influences = np.linalg.pinv(X) * (TABLE["y"] - X @ np.linalg.lstsq(X, TABLE["y"])[0]).to_numpy()
    expected = np.sqrt(np.sum(influences**2, axis=1) * len(X) / (len(X) - 1))
    assert_allclose(mle("y ~ x", weights=np.full(len(X), 7.0)).summary()["sd"][:2], expected)


def test_a_subpopulation_keeps_the_clusters_that_it_lacks():
    inside = (TABLE["c"] >= 6) & (TABLE["x"] > 0)
    fit = mle("y ~ 1", **DESIGN | {"weights": TABLE["w"] * inside})
    w = TABLE["w"] * inside / TABLE["w"][inside].sum()
    totals = (w * (TABLE["y"] - w @ TABLE["y"])).groupby([TABLE["h"], TABLE["c"]]).sum()
    assert fit.summary()["sd"].iloc[0] == pytest.approx(
        np.sqrt(6 * totals.groupby("h").var().sum())
    )
    assert (fit.rows, fit.design_df) == (inside.sum(), 18 - 4)


@pytest.mark.parametrize(
    "labels",
    [lambda c: c // 4, lambda c: 2**60 + c, lambda c: c.map(lambda k: "0" * k + "7")],
)
def test_a_clusters_label_may_be_anything_and_may_repeat_across_strata(labels):
    found = mle("y ~ x", TABLE.assign(c=labels(TABLE["c"])), **DESIGN)
    pd.testing.assert_frame_equal(found.summary(), mle("y ~ x", **DESIGN).summary())


@pytest.mark.parametrize("method", ["auto", "gibbs", "map", "vb", "em", "reml", "bootstrap"])
def test_every_method_gives_the_designs_errors(method):
    table, options = sample(3000, 200), {"weights": "w", "cluster": "c"}
    expected = mle("y ~ x", table, **options).summary()[:2]  # Only "mle" leaves sigma's as it is.
    found = pml.fit("y ~ x", table, method=method, seed=1, **options).summary()[:2]
    assert (np.abs(found["estimate"] - expected["estimate"]) < 0.15 * expected["sd"]).all()
    assert_allclose(found["sd"], expected["sd"], rtol=0.02 + SIGMAS / 8000**0.5)
    assert expected["sd"].iloc[0] > 1.5 * mle("y ~ x", table).summary()["sd"].iloc[0]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x", {"family": "quantile"}),
        ("y ~ x + s(z)", {"family": "quantile"}),
        ("b ~ x + s(z)", {}),
        ("b ~ x + z", {"prior": "horseshoe"}),
        ("Surv(t, event) ~ x", {}),
    ],
)
def test_copies_of_a_row_in_one_cluster_say_no_more_than_the_row(formula, options):
    copies = TABLE.assign(row=range(len(TABLE))).loc[TABLE.index.repeat(4)]
    once = pml.fit(formula, TABLE, seed=1, **options).summary().loc["x"]
    found = pml.fit(formula, copies, cluster="row", seed=1, **options).summary().loc["x"]
    assert found["sd"] == pytest.approx(once["sd"], rel=0.2)  # Without the cluster it is half.


def test_draws_and_effects_have_students_tails():
    table = sample(600, 6)
    fit = mle("b ~ x", table, cluster="c", draws=10_000)
    estimate, sd = fit.summary().loc["x"][:2]
    beyond = np.mean(np.abs(fit.draws["beta"][..., 1] - estimate) > stats.t.ppf(0.975, 5) * sd)
    assert abs(beyond - 0.05) < SIGMAS * np.sqrt(0.05 * 0.95 / 40_000)
    effect = fit.effects().iloc[0]
    assert effect["upper"] == pytest.approx(
        effect["estimate"] + stats.t.ppf(0.975, 5) * effect["sd"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("treated", [1, 2])
def test_intervals_cover_an_effect_that_few_clusters_show(treated):
    rng, c, covered = np.random.default_rng(0), np.arange(300) % 30, []
    for _ in range(100):
        table = pd.DataFrame(
            {"d": 1 * (c < treated), "y": rng.normal(rng.normal(size=30)[c]), "c": c}
        )
        row = pml.fit("y ~ d", table, method="map", cluster="c", draws=10).summary().loc["d"]
        covered.append(row["lower"] < 0 < row["upper"])
    assert np.mean(covered) > 0.95 - SIGMAS * np.sqrt(0.95 * 0.05 / 100)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "prior"),
    [("", None), ("", pml.priors.Ridge()), ("+ s(x)", None), ("+ (1 | k)", None)],
)
def test_sigmas_interval_allows_for_terms_that_fit_the_clusters_noise(terms, prior):
    rng, c, covered = np.random.default_rng(0), np.arange(300) % 15, []
    for _ in range(100):
        table = pd.DataFrame(rng.normal(size=(15, 7))[c], columns=[*"ydefghi"]).assign(c=c)
        table["y"] += rng.normal(size=300)
        table = table.assign(x=rng.normal(size=300), k=rng.integers(8, size=300))
        formula = f"y ~ d + e + f + g + h + i {terms}"
        row = pml.fit(formula, table, prior=prior, cluster="c", seed=1).summary().loc["sigma"]
        covered.append(row["lower"] < np.sqrt(2) < row["upper"])
    assert np.mean(covered) > 0.95 - SIGMAS * np.sqrt(0.95 * 0.05 / 100)


def clusters_with_traits(rng):
    """Fifteen, each with an effect far larger than its rows' noise, and two idle traits."""
    c = np.arange(300) % 15
    table = pd.DataFrame(rng.normal(size=(15, 3))[c], columns=[*"yde"]).assign(c=c)
    return table.assign(y=table["y"] + 0.3 * rng.normal(size=300))


def test_a_smooth_that_passes_through_the_clusters_is_refused():
    table = clusters_with_traits(np.random.default_rng(0))
    with pytest.raises(pml.ModelError, match="differences between the 15 clusters"):
        pml.fit("y ~ s(d) + e", table, cluster="c", seed=1)


@pytest.mark.slow
def test_a_basis_larger_than_the_clusters_leaves_the_errors_near_those_of_their_means():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(60):
        table = clusters_with_traits(rng)
        fit = pml.fit("y ~ s(d) + e + (1 | c)", table, cluster="c", seed=1)
        of_means = pml.fit("y ~ d + e", table.groupby("c").mean(), method="mle")
        ratios.append(fit.summary().loc["e", "sd"] / of_means.summary().loc["e", "sd"])
    assert min(ratios) > 1 / 3 and max(ratios) < 3


def test_one_treated_state_has_the_error_of_rows_that_are_alike_from_year_to_year():
    rng, (state, year) = np.random.default_rng(0), np.divmod(np.arange(240), 12)
    table = pd.DataFrame({"state": state, "year": year, "law": 1 * ((state == 0) & (year >= 6))})
    alike, change = 0.8 ** np.abs(np.subtract.outer(*[range(12)] * 2)), np.repeat([-1, 1], 6) / 6
    formula, sds = "y ~ law + C(state) + C(year)", []
    for _ in range(20):
        table["y"] = rng.multivariate_normal(np.zeros(12), alike, 20).ravel()
        sds.append(mle(formula, table, cluster="state").summary()["sd"]["law"])
    assert np.mean(sds) == pytest.approx(np.sqrt(change @ alike @ change * 20 / 19), rel=0.25)


@pytest.mark.parametrize("method", ["auto", "mle"])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_groups_that_were_sampled_for_their_effects_are_weighted(family, method):
    """Weights that are whole numbers stand for so many copies of a group."""
    rng = np.random.default_rng(0)
    effects = rng.normal(0.6, 0.9, 300)
    g, weights = np.repeat(range(300), 4), np.where(effects < 0.2, 3, 1)
    y = rng.normal(effects[g]) if family == "gaussian" else rng.poisson(np.exp(effects[g]))
    table = pd.DataFrame({"y": y, "g": g, "w": weights[g]})
    copies = table.loc[table.index.repeat(table["w"])]
    copies = copies.assign(g=3 * copies["g"] + copies.groupby(level=0).cumcount())
    options = {"family": family, "method": method, "seed": 1}
    fit, expected = (
        pml.fit("y ~ (1 | g)", table, weights="w", **options),
        pml.fit("y ~ (1 | g)", copies, **options),
    )
    gaps = (fit.summary()["estimate"] - expected.summary()["estimate"]) / fit.summary()["sd"]
    assert fit.design_df == 299 and np.abs(gaps).max() < 0.5
    own, copied = fit.group_effects(), expected.group_effects().iloc[weights.cumsum() - 1]
    assert np.median(np.abs(own["estimate"].to_numpy() - copied["estimate"].to_numpy())) < 0.1
    assert np.median(own["sd"].to_numpy() / copied["sd"].to_numpy()) == pytest.approx(1, abs=0.1)


def test_rows_of_little_weight_are_not_taken_for_few():
    rng = np.random.default_rng(0)
    small = np.arange(4000) < 2000
    table = pd.DataFrame(
        {"small": small, "y": rng.random(4000) < 0.2, "w": np.where(small, 0.005, 1)}
    )
    found = pml.fit("y ~ 0 + small", table, weights="w", prior=pml.priors.Flat(), seed=1).summary()
    expected = mle("y ~ 0 + small", table).summary()
    assert (np.abs(found["estimate"] - expected["estimate"]) < 0.25 * expected["sd"]).all()
    assert_allclose(found["sd"], expected["sd"], rtol=0.25)


def test_the_classes_of_a_long_rating_keep_their_weighted_shares():
    table = sample(400, 10)
    table["rating"] = pd.qcut(table["y"], 11, labels=False)
    fit = pml.fit("rating ~ 1", table, family="ordinal", weights="w", cluster="c", seed=1)
    shares = table.groupby("rating")["w"].sum().cumsum()[:-1] / table["w"].sum()
    assert_allclose(expit(fit.summary()["estimate"]), shares, atol=0.01)


def test_effects_average_by_the_weights():
    fit = mle("b ~ x", weights="w")
    chances = expit(fit.estimate[0] + fit.estimate[1] * TABLE["x"])
    slope = fit.estimate[1] * np.average(chances * (1 - chances), weights=TABLE["w"])
    assert fit.effects()["estimate"].item() == pytest.approx(slope, rel=1e-5)


def test_imputation_adds_to_the_designs_errors():
    table = sample(3000, 200)
    whole, table["x"] = (
        mle("y ~ x", table, **DESIGN).summary(),
        table["x"].where(table.index >= 1500),
    )
    fit = mle("y ~ x", table, missing="impute", **DESIGN)
    assert fit.design_df == 196 and fit.aic is None
    assert fit.summary()["sd"].iloc[0] == pytest.approx(whole["sd"].iloc[0], rel=0.15)
    assert fit.summary()["sd"]["x"] > 1.1 * whole["sd"]["x"]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"w": -TABLE["w"]}, DESIGN, "cannot be negative"),
        ({"w": 0}, DESIGN, "0 in every row"),
        ({"h": TABLE["h"].where(TABLE["c"] > 0, 9)}, DESIGN, "stratum 9 has only one cluster"),
        ({"h": TABLE["h"].where(TABLE.index > 0, 9)}, {"strata": "h"}, "9 has only one row"),
        ({}, {"cluster": "c + h"}, "arithmetic on labels"),
        ({"h": TABLE["h"] + 1}, {"cluster": "c / h"}, "arithmetic on labels"),
        ({}, {"strata": "~h"}, "without the ~"),
        ({"c": 1}, {"cluster": "c"}, "only one cluster"),
        ({"c": TABLE["c"] % 3}, {"cluster": "c"}, "3 clusters are too few"),
        ({"w": TABLE["w"].where(TABLE.index > 0, 1e4)}, {"weights": "w"}, "nearly all the weight"),
        ({"k": 2}, {"weights": "w", "frequency": "k"}, "cannot have a `frequency`"),
    ],
)
def test_a_design_that_gives_no_intervals_is_refused(changes, options, message):
    with pytest.raises(pml.PmlError, match=message):
        pml.fit("y ~ x", TABLE.assign(**changes), **options)


def test_start_stop_rows_need_their_subjects():
    first = TABLE.assign(start=0.0, stop=TABLE["t"] / 2, event=False)
    rows = pd.concat([first, TABLE.assign(start=first["stop"], stop=TABLE["t"])])
    rows = rows.sort_index(kind="stable").reset_index(names="subject")
    with pytest.raises(pml.ModelError, match="in `cluster`"):
        mle("Surv(start, stop, event) ~ x", rows, weights="w")
    split = mle("Surv(start, stop, event) ~ x", rows, weights="w", cluster="subject")
    assert_allclose(split.summary(), mle("Surv(t, event) ~ x", weights="w").summary(), rtol=1e-6)


def test_a_partitioned_table_is_refused(tmp_path):
    TABLE.to_parquet(tmp_path / "part.parquet")
    with pytest.raises(pml.ModelError, match="`weights` needs the rows in memory"):
        pml.fit("y ~ x", tmp_path, weights="w")
