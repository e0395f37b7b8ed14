"""New rows that lack predictors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit
from support import SIGMAS

import pmlcore as pml

ROWS = pd.DataFrame({"x": [np.nan, 0.6, np.nan], "z": [1.0, 1.0, -1.0]})


def conditional(table):
    """The normal distribution of x in the first of the rows."""
    line = np.polyfit(table["z"], table["x"], 1)
    return stats.norm(np.polyval(line, 1.0), np.std(table["x"] - np.polyval(line, table["z"])))


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_a_gap_adds_the_spread_of_its_conditional_distribution(whole, method):
    """The tolerances allow for the bins of x, and for the shrinkage of its correlation."""
    fit = pml.fit("y ~ x + z", whole, method=method, missing="indicate", seed=1)
    (intercept, slope, other, sigma), x = fit.estimate, conditional(whole)
    mean, spread = intercept + slope * x.mean() + other, slope * x.std()
    for of, sd in {"mean": spread, "link": spread, "outcome": np.hypot(spread, sigma)}.items():
        expected = mean, sd, mean - 1.96 * sd, mean + 1.96 * sd
        assert_allclose(fit.predict(ROWS, of).iloc[0], expected, atol=0.15 * sd)
    density = stats.norm(mean, np.hypot(spread, sigma)).logpdf(1.0)
    assert fit.log_density(ROWS.assign(y=1.0))[0] == pytest.approx(density, abs=0.03)
    assert fit.predict_draws(ROWS)[0].std() == pytest.approx(spread, rel=0.05)
    assert fit.decide(ROWS, pml.losses.Pinball(0.9))["action"][0] == pytest.approx(
        mean + 1.28 * np.hypot(spread, sigma), abs=0.15
    )
    plain = pml.fit("y ~ x + z", whole, method=method, seed=1)
    assert_allclose(fit.predict(ROWS).iloc[1], plain.predict(ROWS).iloc[1])


def test_a_probability_is_averaged_over_the_gap(whole):
    fit = pml.fit("event ~ x + z", whole, method="mle", missing="impute", seed=1)
    (intercept, slope, other), row = fit.estimate, ROWS[:1]
    expected = conditional(whole).expect(lambda x: expit(intercept + slope * x + other))
    found = fit.predict(row), fit.predict(row, by=[])
    assert_allclose(
        [*(x["estimate"].item() for x in found), fit.predict_proba(row)[True][0]],
        expected,
        atol=0.008,
    )
    assert fit.decide(row, "zero_one")["action"][0]
    parts, links = fit.explain(ROWS).sum(axis=1), fit.predict(ROWS, "link")["estimate"]
    assert_allclose(parts - parts[1], links - links[1])


def test_a_missing_level_is_each_level_in_its_share(whole):
    fit = pml.fit("y ~ f", whole, method="mle", missing="indicate", seed=1)
    found = fit.predict(pd.DataFrame({"f": [None]})).iloc[0]
    means = whole.groupby("f")["y"].transform("mean")
    assert found["estimate"] == pytest.approx(means.mean(), abs=0.01)
    assert found["sd"] == pytest.approx(means.std(), rel=0.05)


def test_a_slope_that_varies_by_group_meets_the_gap(whole):
    table = whole.assign(y=whole["y"] + 3 * whole["x"] * (whole["g"] % 2))
    fit = pml.fit("y ~ x + z + (x | g)", table, method="reml", missing="indicate", seed=1)
    sds = fit.predict(pd.DataFrame({"x": np.nan, "z": 0, "g": [0, 1]}))["sd"]
    assert_allclose(sds, [0.8, 3.2], atol=0.45)


@pytest.mark.parametrize(
    ("formula", "options", "asked"),
    [
        ("y ~ poly(x, 2) * f + log(size) + flag + C(code) + day; sigma ~ z", {}, {}),
        ("f ~ x + z", {"family": "multinomial"}, {}),
        ("Surv(exp(y), event) ~ x + f", {}, {"of": "survival", "time": 1}),
    ],
)
def test_a_row_is_predicted_alone_and_from_a_file(whole, gappy, formula, options, asked, tmp_path):
    table = whole.assign(x=gappy["x"])
    fit = pml.fit(formula, table, method="mle", missing="impute", seed=1, **options)
    fit.save(tmp_path / "fit.nc")
    loaded, rows = pml.load(tmp_path / "fit.nc"), gappy[:40].assign(x=gappy["x"].clip(-2, 2))
    together = fit.predict(rows, **asked)
    assert together.notna().all(axis=None)
    for row in rows.index[rows[["x", "z", "f"]].isna().any(axis=1)][:3]:
        alone = loaded.predict(rows.loc[[row]], **asked)
        pd.testing.assert_frame_equal(alone, together.loc[[row]], rtol=1e-9)


def test_a_rows_response_does_not_reach_its_completions(gappy):
    """If it did, each y would get an x that suits it, and the density's area would pass 1."""
    fit = pml.fit("y ~ x + z", gappy, method="mle", missing="impute", seed=1)
    y = np.linspace(-8, 10, 60)
    logs = fit.log_density(pd.DataFrame({"x": np.nan, "z": 1.0, "y": y}))
    assert integrate.trapezoid(np.exp(logs), y) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("missing", ["impute", "indicate"])
def test_a_held_out_response_does_not_reach_its_prediction(gappy, missing):
    halves = gappy.index % 2
    options = {"loss": "squared", "folds": 2, "groups": halves, "method": "mle", "seed": 1}
    before, after = (
        pml.cross_validate("y ~ x + f", table, missing=missing, **options).predictions
        for table in (gappy, gappy.assign(y=gappy["y"].where(halves == 0, -gappy["y"])))
    )
    assert len(before) == len(gappy)
    assert (before == after).tolist() == (halves == 1).tolist()


def test_averages_count_each_row_once(whole, gappy):
    fit = pml.fit("y ~ x * z + size", whole, method="mle", missing="indicate", seed=1)
    table = gappy.assign(f=whole["f"], w=whole["code"] + 1.0)
    each = fit.predict(table)["estimate"]
    expected = (each * table["w"]).groupby(table["f"]).sum() / table.groupby("f")["w"].sum()
    assert_allclose(fit.predict(table, by="f", weights="w")["estimate"], expected)
    assert_allclose(fit.effects(data=table)["estimate"], fit.effects()["estimate"], atol=0.01)


@pytest.mark.parametrize("method", ["auto", "mle"])
@pytest.mark.parametrize("formula", ["y ~ x * z", "event ~ x * z"])
def test_an_average_of_one_row_is_that_rows_prediction(whole, formula, method):
    fit = pml.fit(formula, whole, method=method, missing="indicate", seed=1)
    rows = ROWS.assign(row=range(3))
    each, averaged = (fit.predict(rows, by=by).iloc[[0, 2], :2] for by in (None, "row"))
    assert_allclose(averaged, each, rtol=1 / 4000)  # One sd divides by the draws less 1.
    assert_allclose(fit.predict_draws(rows, by="row"), fit.predict_draws(ROWS))


def test_the_gaps_of_rows_that_are_alike_average_out(whole):
    """The tolerance is for 200 completions."""
    fit = pml.fit("y ~ x + z", whole, method="mle", missing="indicate", seed=1)
    rows, (_, slope, _, sigma) = ROWS.loc[[0] * 16], fit.estimate
    spread, known = slope * conditional(whole).std(), fit.predict(ROWS)["sd"][1]
    sds = fit.predict(rows, by=[])["sd"].item(), fit.predict_draws(rows).mean(axis=1).std()
    assert_allclose(sds, np.hypot(spread / 4, known), rtol=SIGMAS / 400**0.5)
    assert fit.predict(rows, "outcome", by=[])["sd"].item() == pytest.approx(
        np.hypot(np.hypot(spread, sigma) / 4, known), rel=SIGMAS / 400**0.5
    )


def test_an_effect_that_depends_on_a_gap_has_its_spread(whole):
    table = whole.assign(y=whole["y"] + 2 * whole["x"] * whole["z"])
    fit = pml.fit("y ~ x * z", table, method="mle", missing="indicate", seed=1)
    spread = fit.summary().loc["x:z", "estimate"] * conditional(whole).std()
    assert fit.effects(data=ROWS[:1]).loc["z", "sd"] == pytest.approx(spread, rel=0.05)
    with pytest.raises(pml.ModelError, match="to a missing value"):
        fit.effects(at={"x": np.nan})
    additive = pml.fit("y ~ x + z", whole, method="mle", missing="indicate")
    assert_allclose(additive.effects(data=ROWS), additive.summary().loc[["x", "z"]], atol=1e-8)


def test_a_long_table_teaches_the_same_completions(whole):
    """The tolerance is that of a gap's spread, above."""
    long = pd.concat([whole[["y", "x", "z"]]] * 80).sample(frac=1, random_state=0)
    fit = pml.fit("y ~ x + z", long, method="mle", missing="indicate", seed=1)
    (intercept, slope, other, _), x = fit.estimate, conditional(whole)
    expected = intercept + slope * x.mean() + other, slope * x.std()
    assert_allclose(fit.predict(ROWS).iloc[0, :2], expected, atol=0.15 * expected[1])
