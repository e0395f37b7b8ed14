"""Columns with a few far rows, and very strong effects: the default prior and the mode."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, log_expit
from support import SIGMAS, Quadrature, assert_expectation, binary_log_posterior

import pmlcore as pml
from pmlcore.inference.mode import find_mode
from pmlcore.inference.slices import Slices

pytestmark = pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning:statsmodels")


def table(x, slope=1.0, intercept=0.0, seed=0):
    chance = expit(intercept + slope * x)
    return pd.DataFrame({"x": x, "y": np.random.default_rng(seed).random(len(x)) < chance})


def with_far_row(value, seed=0):
    return table(np.append(value, np.random.default_rng(seed + 100).normal(size=300)), seed=seed)


def reference(data):
    """A far row on its own side of the boundary adds nothing to the likelihood."""
    near = data[data.x < 500]
    fitted = sm.Logit(near.y.to_numpy(float), sm.add_constant(near.x.to_numpy())).fit(disp=0)
    return fitted.params, fitted.bse


NORMAL = np.random.default_rng(1).normal(size=1000)
TABLES = {
    "skewed": table(np.exp(2.5 * NORMAL), intercept=-1.5),
    "strong": table(NORMAL, slope=10),
    "far row": with_far_row(9999),
    "very far row": with_far_row(1e7),
}


def spending(rows=1000, seed=0):
    """All who spend have the event, and a few of the others."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(4.5, 1.5, rows) * (rng.random(rows) < 0.75)
    return pd.DataFrame(
        {"x": x, "z": rng.normal(size=rows), "y": (x > 0) | (rng.random(rows) < 0.07)}
    )


@pytest.mark.parametrize("method", ["auto", "map"])
@pytest.mark.parametrize("name", TABLES)
def test_the_default_stays_near_a_well_determined_mle(name, method):
    estimate, se = reference(TABLES[name])
    summary = pml.fit("y ~ x", TABLES[name], method=method, seed=1).summary()
    assert np.abs((summary.estimate - estimate) / se).max() < 0.25
    assert summary.sd.to_numpy() == pytest.approx(se, rel=0.1)


def test_widening_depends_on_no_unit_or_origin():
    data = spending()
    moved = data.assign(x=5e4 - 100 * data.x)
    first, second = (pml.fit("y ~ x", d, method="map").predict(d) for d in (data, moved))
    assert "widened" in pml.fit("y ~ x", data, method="map").prior_description
    assert first.estimate.to_numpy() == pytest.approx(second.estimate.to_numpy(), abs=1e-4)


def test_a_level_without_events_stays_moderate_beside_a_far_row():
    data = TABLES["far row"].assign(g="common")
    data.loc[data.index[~data.y][:4], "g"] = "rare"
    estimate, se = reference(data[data.g == "common"])
    found = pml.fit("y ~ x + g", data, method="map").summary().estimate
    assert found["x"] == pytest.approx(estimate[1], abs=0.25 * se[1])
    assert -5 < found["g[T.rare]"] < 0


@pytest.mark.parametrize("effect", [30, 1000])
@pytest.mark.parametrize(
    "family",
    [
        "gaussian",
        "student",
        pml.families.Gaussian(known_sd="sd"),
        pml.families.Quantile(0.5),
        pml.families.Tobit(lower=-2),
    ],
    ids=str,
)
def test_a_rare_level_keeps_a_large_effect(family, effect):
    rng = np.random.default_rng(0)
    rare = np.arange(20_000) < 9
    y = np.maximum(effect * rare + rng.standard_t(4, len(rare)), -2)
    data = pd.DataFrame({"y": y, "g": np.where(rare, "rare", "common"), "sd": 1.0})
    mle, found = (
        pml.fit("y ~ g", data, family=family, method=method).summary().loc["g[T.rare]"]
        for method in ("mle", "map")
    )
    assert mle.estimate == pytest.approx(effect, abs=4 * mle.sd)
    assert found.estimate == pytest.approx(mle.estimate, abs=0.25 * mle.sd)


@pytest.mark.parametrize("family", ["logit", "probit", "cloglog", "ordinal", "multinomial"])
@pytest.mark.parametrize("terms", ["x + z", "x * z", "x * I(z > 0)"])
def test_the_data_win_under_quasi_separation_on_a_skewed_column(family, terms):
    data = spending()
    fit = pml.fit(f"y ~ {terms}", data, family=family, seed=1)
    chances, none = fit.predict_proba(data)[True], data.x == 0
    assert chances[~none & (data.x < 20)].mean() > 0.93
    assert chances[none].mean() == pytest.approx(data.y[none].mean(), abs=0.025)
    assert "separation: x" in fit.cautions[0]


def test_the_column_that_separates_raises_the_elpd_and_the_evidence():
    """Over the rows that spend nothing, both models are alike."""
    data = spending()
    flag, amount = (pml.fit(f"y ~ {x}", data, seed=1) for x in ("I(x > 0)", "x"))
    assert amount.loo().elpd > flag.loo().elpd - 5
    assert amount.log_evidence().estimate > flag.log_evidence().estimate - 15


@pytest.mark.parametrize("classes", [[0], [-0.5, 0, 0.5]])
def test_complete_separation_gives_up_only_a_little_likelihood(classes):
    data = pd.DataFrame({"x": NORMAL, "y": np.digitize(NORMAL, classes)})
    assert pml.fit("y ~ x", data, family="ordinal", method="map").log_likelihood > -10


def test_one_changed_label_hardly_changes_the_predictions():
    data = pd.DataFrame({"x": np.sort(NORMAL), "y": np.arange(1000) >= 500})
    changed = data.assign(y=data.y | (data.index == 498))
    before, after = (pml.fit("y ~ x", d, seed=1).predict(data).estimate for d in (data, changed))
    assert (before - after).abs().sum() < 2  # The label itself accounts for 1.


def test_separation_by_chance_among_many_columns_widens_nothing():
    rng = np.random.default_rng(0)
    fit = pml.fit_arrays(rng.normal(size=(60, 45)), rng.random(60) < 0.5, method="map")
    assert "widened" not in fit.prior_description and "separation" in fit.cautions[0]


def test_the_evidence_pays_for_the_widening():
    """By quadrature, under the prior that the fit ended with."""
    data = TABLES["strong"][:300]
    fit = pml.fit("y ~ x", data, seed=1)
    model = fit.model("this test")
    root = model.coordinates.basis / model.prior.root
    prior = stats.multivariate_normal(root @ model.prior.target, root @ root.T)
    signed = np.column_stack([np.ones(300), data.x]) * (2 * data.y.to_numpy()[:, None] - 1)
    exact = Quadrature(
        lambda b: log_expit(b @ signed.T).sum(axis=-1) + prior.logpdf(b),
        np.linspace(-3, 3, 60),
        np.linspace(2, 26, 100),
    )
    factor = np.linalg.norm(root[1]) * data.x.std(ddof=0) / 2.5
    evidence = fit.log_evidence()
    assert factor > 2
    assert evidence.estimate == pytest.approx(
        exact.log_evidence - np.log(factor), abs=SIGMAS * evidence.se
    )


def test_a_strong_effect_of_a_small_difference_is_followed():
    rng = np.random.default_rng(0)
    a, gap = rng.normal(size=(2, 1000))
    data = pd.DataFrame({"a": a, "b": a + gap / 100, "y": rng.random(1000) < expit(10 * gap)})
    found, mle = (pml.fit("y ~ a + b", data, method=m).summary() for m in ("map", "mle"))
    assert ((found.estimate - mle.estimate).abs() < 0.25 * mle.sd).all()


def test_a_skewed_columns_interaction_is_as_free_as_its_slope():
    rng = np.random.default_rng(1)
    x, g = rng.lognormal(2, 2, 1000), rng.choice(["a", "b"], 1000)
    data = pd.DataFrame(
        {"x": x, "g": g, "y": rng.logistic(size=1000) < x * (1 + (g == "b") / 2) - 2}
    )
    found, mle = (pml.fit("y ~ x * g", data, method=m).summary() for m in ("map", "mle"))
    assert ((found.estimate - mle.estimate).abs() < 0.5 * mle.sd).all()
    assert found.sd.to_numpy() == pytest.approx(mle.sd, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_far_row_under_a_doubly_exponential_tail_is_fitted(seed):
    data = table(np.append(1e5, NORMAL[:200]), 0, seed=seed).assign(z=NORMAL[200:401])
    fit = pml.fit("y ~ x + z", data, family="cloglog", seed=seed)
    assert (fit.estimate[1] > 0) == data.y[0] and 0.01 < abs(fit.estimate[1]) < 0.3


def test_slices_agree_with_quadrature_beside_a_wall():
    data = table(np.append(1e7, NORMAL[:100]), 0).assign(y=lambda d: d.y | (d.x > 100))
    model = pml.fit("y ~ x", data, prior=pml.priors.Normal(0, 1), method="map").model("this test")
    mode, rng = find_mode(model), np.random.default_rng(0)
    slices = Slices(model, mode.laplace(), np.tile(mode.point, (4, 1)), rng.spawn(4))
    slices.warm_up(slices.windows)
    draws = model.constrain(slices.draw(1000, 1).points)
    density = binary_log_posterior(
        "logit", np.column_stack([np.ones(100), data.x[1:]]), data.y[1:], 1
    )
    slopes = np.linspace(-0.0995, 1.5005, 1601)  # The wall at 0 lies midway between two of them.
    exact = Quadrature(
        lambda b: np.where(b[..., 1] > 0, density(b), -np.inf), np.linspace(-1.5, 1.5, 40), slopes
    )
    for k in range(2):
        assert_expectation(draws[..., k], exact.mean(k))


@pytest.mark.parametrize(("far", "slope"), [(9999, -0.3), (9999, 0), (9999, 0.15), (1e7, -0.3)])
def test_a_far_row_does_not_set_the_scale_of_a_weak_slope(far, slope):
    """The far row only rules out negative slopes."""
    data = table(np.append(far, NORMAL[:300]), slope).assign(y=lambda d: d.y | (d.x > 100))
    estimate, se = reference(data)
    wall = stats.truncnorm(-estimate[1] / se[1], np.inf, estimate[1], se[1])
    found = pml.fit("y ~ x", data, seed=1).summary().loc["x"]
    assert [found.estimate, found.sd] == pytest.approx([wall.mean(), wall.std()], rel=0.15)


@pytest.mark.parametrize("value", [1e3, 3e3, 1e4, 1e7])
def test_a_far_row_neither_feigns_nor_hides_separation(value):
    for seed in range(8):
        data = with_far_row(value, seed)
        fit = pml.fit("y ~ x", data, method="mle", draws=1)
        assert fit.estimate == pytest.approx(reference(data)[0], abs=1e-5)
        data["g"] = data.index.isin(data.index[~data.y][:4])
        with pytest.raises(pml.ModelError, match="separation"):
            pml.fit("y ~ x + g", data, method="mle")


def test_sampling_starts_beyond_the_plateau_of_a_far_row():
    data = TABLES["very far row"]
    estimate, se = reference(data)
    fit = pml.fit("y ~ x", data, prior=pml.priors.Normal(0, 10), seed=1)
    assert fit.estimate[1] == pytest.approx(estimate[1], abs=0.25 * se[1])


def test_a_model_with_groups_is_widened_too():
    data = TABLES["far row"].assign(g=np.arange(301) % 10)
    estimate, se = reference(data)
    fit = pml.fit("y ~ x + (1 | g)", data, seed=1)
    assert fit.estimate[1] == pytest.approx(estimate[1], abs=0.5 * se[1])


def test_groups_that_hide_a_slopes_size_widen_its_prior(tmp_path):
    rng, g = np.random.default_rng(0), np.repeat(np.arange(100), 12)
    x = rng.normal(size=100)[g]
    data = pd.DataFrame(
        {"g": g, "x": x, "y": rng.logistic(size=1200) < 7 * x + rng.normal(0, 4, 100)[g]}
    )
    default, flat = (
        pml.fit("y ~ x + (1 | g)", data, prior=prior, seed=1) for prior in (None, pml.priors.Flat())
    )
    ours, theirs = default.summary().loc["x"], flat.summary().loc["x"]
    noise = SIGMAS * np.hypot(ours.mcse, theirs.mcse)
    assert ours.estimate == pytest.approx(theirs.estimate, abs=0.25 * theirs.sd + noise)
    default.save(tmp_path / "fit.nc")
    again = pml.load(tmp_path / "fit.nc", data).model("this test").prior.description
    assert "widened" in again and again in default.prior_description


def test_terms_that_a_dict_leaves_out_are_widened_too():
    estimate, se = reference(TABLES["skewed"])
    prior = pml.priors.Normal(sd={"Intercept": 10})
    fit = pml.fit("y ~ x", TABLES["skewed"], prior=prior, method="map")
    assert fit.estimate[1] == pytest.approx(estimate[1], abs=0.25 * se[1])


def test_classes_are_widened_alike():
    data = TABLES["skewed"]
    data = data.assign(y=np.where(data.y, "a", np.resize(["b", "c"], len(data))))
    mle = pml.fit("y ~ x", data, method="mle").summary()
    first = pml.fit("y ~ x", data, method="map")
    assert np.abs((first.estimate - mle.estimate) / mle.sd).max() < 0.25
    second = pml.fit("C(y, ref='c') ~ x", data, method="map")
    chances = [fit.predict_proba(data[:50], plug_in=True)[["a", "b"]] for fit in (first, second)]
    assert chances[0].to_numpy() == pytest.approx(chances[1].to_numpy(), abs=1e-4)


def test_a_level_that_separates_ratings_does_not_keep_a_skewed_slope_narrow():
    x = TABLES["skewed"].x
    y = np.digitize(x + np.random.default_rng(0).logistic(size=len(x)), [1, 3])
    data = pd.DataFrame(
        {"x": x, "y": y, "rare": np.isin(range(len(x)), np.flatnonzero(y == 0)[:3])}
    )
    mle = pml.fit("y ~ x", data[~data.rare], family="ordinal", method="mle").summary().loc["x"]
    found = pml.fit("y ~ x + rare", data, family="ordinal", method="map").summary().estimate
    assert found["x"] == pytest.approx(mle.estimate, abs=0.25 * mle.sd)


@pytest.mark.parametrize("method", ["map", "auto"])
@pytest.mark.parametrize("value", [100, 1e4, 1e7])
def test_jeffreys_prior_is_not_caught_by_a_far_row(value, method):
    data = with_far_row(value)
    estimate, se = reference(data[1:])
    fit = pml.fit("y ~ x", data, prior=pml.priors.Jeffreys(), method=method, seed=1)
    assert np.abs((fit.estimate - estimate) / se).max() < 0.25


def test_firths_estimate_adds_a_half_to_a_level_of_one_row():
    data = pd.DataFrame({"g": list("aaaaaaab"), "y": [0, 0, 0, 0, 0, 1, 1, 1]})
    fit = pml.fit("y ~ 0 + g", data, prior=pml.priors.Jeffreys(), method="map")
    assert fit.estimate == pytest.approx(np.log([2.5 / 5.5, 1.5 / 0.5]))
