from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from typer.testing import CliRunner

import pmlcore as pml
from pmlcore.pages import plots
from pmlcore.prediction import approximation

pytestmark = pytest.mark.filterwarnings(
    "error::pandas.errors.PerformanceWarning",
    "error::RuntimeWarning",
    "ignore:The fit failed its checks",
    "ignore::pmlcore.NewGroupWarning",
)
QUICK = {"seed": 1, "draws": 500, "threads": 1}
SLOPES = "y ~ x + (1 + x | g)"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    g, x = np.arange(240) % 12, rng.normal(1, 1, 240)
    eta = 0.5 * x + rng.normal(0, 1, 12)[g] + rng.normal(0, 0.5, 12)[g] * x - 0.5
    return pd.DataFrame(
        {
            "y": eta + rng.normal(0, 0.5, 240),
            "won": rng.random(240) < special.expit(eta),
            "count": rng.poisson(np.exp(eta / 2 + 1)),
            "x": x,
            "g": np.array(list("abcdefghijkl"))[g],
            "f": rng.choice(["u", "v"], 240),
        }
    )


@pytest.fixture(scope="module")
def linear(table):
    return pml.fit(SLOPES, table, **QUICK | {"draws": 1000})


@pytest.fixture(scope="module")
def logit(table):
    return pml.fit("won ~ x + (1 + x | g) + (0 + f || g)", table, **QUICK | {"draws": None})


def pooled(fit, key):
    return np.concatenate(fit.draws[key][:, :: fit.result.effects_every])


def linear_predictors(fit, table):
    """(draw, row), by plain indexing."""
    codes = table["g"].map("abcdefghijkl".index).to_numpy()
    columns = {
        "Intercept": 1,
        "x": table["x"],
        "f[u]": table["f"] == "u",
        "f[v]": table["f"] == "v",
    }
    eta = pooled(fit, "beta") @ np.array([np.ones(len(table)), table["x"]])
    for term, effects in zip(fit.encoder.groups, fit.result.effects, strict=True):
        for k, name in enumerate(term.components):
            eta += np.concatenate(effects)[:, codes, k] * np.asarray(columns[name])
    return eta


def thinned(fit, every):
    effects = tuple(each[:, ::every] for each in fit.result.effects)
    return replace(fit, result=replace(fit.result, effects=effects, effects_every=every))


@pytest.mark.parametrize("every", [1, 3])
def test_known_groups_are_predicted_with_their_own_effects(linear, logit, table, every):
    linear, logit = thinned(linear, every), thinned(logit, every)
    eta, found = linear_predictors(linear, table), linear.predict(table)
    np.testing.assert_allclose(found[["estimate", "sd"]].T, [eta.mean(0), eta.std(0)], atol=1e-5)
    density = stats.norm.pdf(table["y"].to_numpy(), eta, pooled(linear, "sigma")[:, None]).mean(0)
    np.testing.assert_allclose(linear.log_density(table), np.log(density), atol=1e-5)
    chance = special.expit(linear_predictors(logit, table)).mean(0)
    np.testing.assert_allclose(logit.predict_proba(table)[True], chance, atol=1e-6)
    np.testing.assert_array_equal(logit.decide(table, "zero_one")["action"], chance > 0.5)


def population_sd(fit, x, plug_in):
    a, b, r = (np.ravel(fit.draws[key]) for key in ("sd(g)", "sd(x | g)", "cor(Intercept, x | g)"))
    variance = a**2 + 2 * r * a * b * x + (b * x) ** 2
    return np.sqrt(variance.mean(keepdims=True) if plug_in else variance)


@pytest.mark.parametrize("plug_in", [False, True])
def test_a_new_group_is_drawn_from_the_population(linear, plug_in):
    draws = {
        k: v.mean((0, 1))[None] if plug_in else np.concatenate(v) for k, v in linear.draws.items()
    }
    rows = pd.DataFrame({"x": 3.0, "y": 1.0, "g": ["new", "a", None]})
    centre, between = draws["beta"] @ [1, 3], population_sd(linear, 3, plug_in)
    total = np.hypot(between, draws["sigma"])
    for of, sd in (("mean", between), ("outcome", total)):
        found = linear.predict(rows, of, plug_in=plug_in)
        ends = found.loc[0, ["lower", "upper"]].to_numpy()
        # With 4,000 draws a tail's share has an error of at most 0.0025.
        shares = stats.norm.cdf(ends[:, None], centre, sd).mean(axis=1)
        np.testing.assert_allclose(shares, [0.025, 0.975], atol=0.0075)
        assert found["sd"][0] > 2 * found["sd"][1]
        assert found.loc[2].isna().all()
        for k in range(2):
            alone = linear.predict(rows.iloc[[k]], of, plug_in=plug_in)
            pd.testing.assert_frame_equal(alone, found.iloc[[k]], rtol=1e-12)
    exact = np.log(stats.norm.pdf(1, centre, total).mean())
    assert linear.log_density(rows, plug_in=plug_in)[0] == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize("noise", [1e-3, 1, 100])
def test_a_new_group_s_density_holds_for_narrow_likelihoods_and_far_out(linear, noise):
    values = linear.result.values * np.where(np.array(linear.layout.names) == "sigma", noise, 1)
    fit = replace(linear, result=replace(linear.result, values=values))
    draws = {key: value.mean((0, 1)) for key, value in fit.draws.items()}
    sd, z = np.hypot(population_sd(fit, 3, True), draws["sigma"]), np.array([0, -2, 5, -20])
    rows = pd.DataFrame({"x": 3, "g": "new", "y": draws["beta"] @ [1, 3] + sd * z})
    exact = stats.norm.logpdf(z) - np.log(sd)
    np.testing.assert_allclose(fit.log_density(rows, plug_in=True), exact, atol=0.02)


def test_plug_in_uses_the_mean_effects(linear, table):
    eta = linear_predictors(linear, table).mean(0)
    logs = stats.norm.logpdf(table["y"], eta, linear.draws["sigma"].mean())
    np.testing.assert_allclose(linear.log_density(table, plug_in=True), logs, atol=1e-5)
    assert linear.log_likelihood == pytest.approx(logs.sum(), abs=0.05)
    assert "log likelihood conditional on the group effects" in str(linear)


def test_group_effects_are_listed_by_label(logit):
    found = logit.group_effects(level=0.8)
    draws = logit.result.effects[0][:, :, 2, 1].ravel()
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.1, 0.9])]
    np.testing.assert_allclose(found.loc["g", "x", "c"], expected)
    assert found.index.names == ["grouping", "term", "level"]
    assert list(found.loc["g", "f[v]"].index) == list("abcdefghijkl")


@pytest.mark.parametrize(("name", "mean"), [("linear", np.asarray), ("logit", special.expit)])
def test_marginal_effects_go_through_the_groups(request, table, name, mean):
    fit = request.getfixturevalue(name)

    def average(**changed):
        return mean(linear_predictors(fit, table.assign(**changed))).mean(axis=1)

    expected = {"x": (average(x=table["x"] + 1e-4) - average(x=table["x"] - 1e-4)) / 2e-4}
    if name == "logit":
        expected["f[T.v]"] = average(f="v") - average(f="u")
    expected = pd.DataFrame(expected).agg(["mean", "std"]).T
    found = fit.effects(groups="own")
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found[["estimate", "sd"]], expected, atol=1e-5)


def test_a_sample_of_rows_does_not_widen_the_effects(logit, monkeypatch):
    whole = logit.effects(groups="own")
    monkeypatch.setattr(approximation, "LEAST_ROWS", 10)
    monkeypatch.setattr("pmlcore.prediction.effects.EFFORT", approximation.Effort(1, 0.02))
    np.testing.assert_allclose(
        logit.effects(groups="own")["sd"], whole["sd"], rtol=0.2
    )  # 200 draws: 5%


@pytest.mark.parametrize(("first", "refits"), [(28, 0), (120, 1)])
def test_leave_one_out_matches_quadrature_on_eight_schools(first, refits):
    y, se = np.array([first, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    fit = pml.fit(
        "y ~ (1 | school)",
        pd.DataFrame({"y": y, "se": se, "school": range(8)}),
        family=pml.families.Gaussian(known_sd="se"),
        prior=pml.priors.Normal(0, 10),
        group_prior=pml.priors.HalfNormal(30),
        seed=1,
    )
    mu, tau = np.meshgrid(np.linspace(-60, 60, 241), np.arange(0.125, 150, 0.25))
    rows = stats.norm.pdf(y, mu[..., None], np.hypot(tau[..., None], se))
    joint = rows.prod(axis=-1) * stats.norm.pdf(mu, 0, 10) * stats.norm.pdf(tau, 0, 30)
    exact = np.log(joint.sum() / (joint[..., None] / rows).sum(axis=(0, 1)))
    loo = fit.loo()
    assert (len(loo.refitted), len(loo.unreliable)) == (refits, 0)
    np.testing.assert_allclose(loo.pointwise, exact, atol=0.2)
    np.testing.assert_allclose(loo.pointwise[1:], exact[1:], atol=0.06)


@pytest.mark.parametrize("every", [1, 3])
def test_models_are_compared(linear, table, every):
    fits = {"pooled": pml.fit("y ~ x", table, **QUICK), "grouped": thinned(linear, every)}
    found, whole = pml.compare(fits), linear.log_evidence()
    assert found["elpd_diff"]["pooled"] < -100
    assert found["log_evidence"]["pooled"] < whole.estimate - 100
    estimate, se = found.loc["grouped", ["log_evidence", "se_evidence"]]
    assert abs(estimate - whole.estimate) < 4.5 * np.hypot(se, whole.se)


def test_holding_out_whole_groups_predicts_them_as_new(table):
    options = {"loss": "squared", "folds": 3} | QUICK | {"draws": 100}
    within = pml.cross_validate(SLOPES, table, **options)
    between = pml.cross_validate(SLOPES, table, groups="g", **options)
    assert within.risk < 0.4 < 1 < between.risk


def test_the_prior_gives_a_group_s_rows_one_effect(table):
    narrow = pml.priors.Normal(0, 1e-3), pml.priors.HalfNormal(1), pml.priors.HalfNormal(2)
    priors = dict(zip(["prior", "scale_prior", "group_prior"], narrow, strict=True))
    fit = pml.fit("y ~ (1 | g)", table, **priors, **QUICK)
    same, other, first = fit.prior_predictive(10_000)[:, [12, 1, 0]].T
    for product, expected in ((first * first, 5), (first * same, 4), (first * other, 0)):
        assert product.mean() == pytest.approx(expected, abs=4 * stats.sem(product))
    assert "group sds: HalfNormal(scale=2)" in str(fit)


def test_sensitivity_finds_a_group_prior_that_the_data_contradict(linear, table):
    assert set(linear.sensitivity()["diagnosis"]) == {""}
    tight = pml.fit("y ~ x + (1 | g)", table, group_prior=pml.priors.HalfNormal(0.1), **QUICK)
    row = tight.sensitivity().loc["sd(g)"]
    assert row["diagnosis"] == "conflict"
    assert row["stronger"] < row["estimate"] < row["weaker"]


def test_saving_keeps_odd_names_and_thinned_effects(table, tmp_path):
    rows = table.rename(columns={"g": "in/out %"})
    prior = pml.priors.HalfCauchy(1)
    fit = pml.fit("y ~ x + (I(x / 2) | `in/out %`)", rows, group_prior=prior, **QUICK)
    (fit := thinned(fit, 3)).save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    new = rows.replace({"in/out %": {"a": "new"}})
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    pd.testing.assert_frame_equal(loaded.group_effects(), fit.group_effects())
    assert (str(loaded), loaded.specification.group_prior) == (str(fit), prior)

    rows["in/out %"] = pd.Categorical(rows["in/out %"], list("lkjihgfedcba"))
    tree = pml.load(tmp_path / "fit.nc", rows).to_arviz(log_likelihood=True)
    logs = tree["log_likelihood"]["y"].to_numpy()
    np.testing.assert_allclose(np.log(np.exp(logs).mean((0, 1))), fit.log_density(rows))
    effects = tree["posterior"]["effect(in%2Fout %25)"]
    np.testing.assert_array_equal(effects, fit.result.effects[0][..., 0])


def test_groups_explain_what_would_look_like_overdispersion(table):
    assert pml.fit("count ~ x", table, family="poisson", method="mle").cautions
    assert not pml.fit("count ~ x + (x | g)", table, family="poisson", **QUICK).cautions


def test_the_report_and_the_plots_show_the_groups(logit, linear, tmp_path):
    logit.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Between the 12 levels of g, the coefficient of x varies" in page
    assert "look like the real one" in page
    assert "g (12 levels)" in str(linear)
    labels = [text.get_text() for text in linear.plot("groups").axes[0].get_yticklabels()]
    estimates = linear.group_effects().loc["g", "Intercept"]["estimate"]
    assert labels == list(estimates.sort_values(ascending=False).index)


def test_many_levels_are_drawn_by_rank(linear, monkeypatch):
    monkeypatch.setattr(plots, "MOST_INTERVALS", 5)
    monkeypatch.setattr(plots, "MOST_GROUPS", 4)
    ranks, drawn = linear.plot("groups").axes[0].lines[-1].get_data()
    estimates = np.sort(linear.group_effects().loc["g", "Intercept"]["estimate"])
    np.testing.assert_allclose(drawn, estimates[[0, 3, 7, 11]])
    assert list(ranks) == [1, 4, 8, 12]


def test_the_command_reads_ids_as_labels(table, tmp_path):
    from pmlcore.cli.commands import app

    ids = {"a": "1.1", "b": "1.10"} | {c: str(k) for k, c in enumerate("cdefghijkl")}
    table.replace({"g": ids}).to_csv(path := tmp_path / "rows.csv", index=False)
    options = ["--group-prior", "half_normal(scale=2)", "--seed", "1", "--draws", "200"]
    printed = CliRunner().invoke(app, ["fit", str(path), "y ~ x + (1 | g)", *options]).stdout
    assert "g (12 levels)" in printed
    assert "HalfNormal(scale=2)" in printed


def test_a_model_without_groups_says_so(table):
    with pytest.raises(pml.ModelError, match="Leave `group_prior` out"):
        pml.fit("y ~ x", table, group_prior=pml.priors.HalfNormal(1))
    fit = pml.fit("y ~ x", table, method="mle")
    for ask in (fit.group_effects, lambda: fit.plot("groups")):
        with pytest.raises(pml.ModelError, match=r"such as \(1 \| g\)"):
            ask()
