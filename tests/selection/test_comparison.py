import numpy as np
import pytest
from scipy import special
from support import simulated

import pmlcore as pml
from pmlcore.priors import Flat
from pmlcore.selection.comparison import stacking_weights


def test_the_best_model_comes_first_with_paired_errors():
    table = simulated("gaussian")
    fits = {
        "none": pml.fit("y ~ 1", table, seed=1),
        "true": pml.fit("y ~ x + z + g", table, seed=1),
        "flat": pml.fit("y ~ x", table, prior=Flat(), seed=1),
    }
    found = pml.compare(fits)
    assert list(found.index) == ["true", "flat", "none"]
    gaps = fits["flat"].loo().pointwise - fits["true"].loo().pointwise
    assert found["elpd_diff"].iloc[:2].tolist() == pytest.approx([0, gaps.sum()])
    assert found["se_diff"].iloc[:2].tolist() == pytest.approx([0, gaps.std() * np.sqrt(200)])
    assert found.loc["true", "log_evidence"] == fits["true"].log_evidence().estimate
    assert np.isnan(found.loc["flat", "log_evidence"])
    assert found["weight"].sum() == pytest.approx(1)
    assert found.loc["true", "weight"] > 0.8


def test_stacking_maximizes_the_log_score():
    rng = np.random.default_rng(0)
    y, frequency = rng.normal(0.3, 1.4, 300), rng.integers(1, 4, 300)
    logs = -((y - np.array([[-1], [1], [9]])) ** 2) / 2 - 900
    grid = np.linspace(0.001, 0.999, 999)
    scores = [special.logsumexp(logs[:2], 0, [[w], [1 - w]]) @ frequency for w in grid]
    best = grid[np.argmax(scores)]
    np.testing.assert_allclose(stacking_weights(logs, frequency), [best, 1 - best, 0], atol=1e-3)


def test_links_and_events_can_differ():
    table = simulated("logit")
    fits = {
        "probit": pml.fit("y ~ x", table, family="probit", seed=1),
        "logit": pml.fit("y ~ x", table, event=0, seed=1),
    }
    assert pml.compare(fits)["elpd_diff"].min() > -1


@pytest.mark.parametrize(
    ("formula", "rows", "message"),
    [
        ("y ~ gappy", slice(0, 50), "different rows"),
        ("y ~ x", slice(50, 100), "different rows"),
        ("exp(y) ~ x", slice(0, 50), "responses"),
    ],
)
def test_other_rows_or_responses_are_refused(formula, rows, message):
    table = simulated("gaussian").assign(gappy=lambda t: t["z"].where(t.index != 3))
    fits = {"a": pml.fit("y ~ x", table[:50]), "b": pml.fit(formula, table[rows])}
    with pytest.raises(pml.ModelError, match=message):
        pml.compare(fits)


@pytest.mark.parametrize(
    ("first", "second"),
    [("gaussian", "ordinal"), ("poisson", "gaussian"), ("gaussian", {"tobit": {"lower": 0}})],
)
def test_a_density_is_not_compared_with_a_probability(first, second):
    table = simulated("gaussian", 60).assign(y=lambda t: t["y"].round().clip(0, 3))
    fits = {k: pml.fit("y ~ x", table, family=f, seed=1) for k, f in enumerate([first, second])}
    with pytest.raises(pml.ModelError, match="density"):
        pml.compare(fits)


def test_what_cannot_be_compared_is_named():
    table = simulated("logit")
    fit = pml.fit("y ~ x", table, seed=1)
    with pytest.raises(pml.ModelError, match=r"'ml'.*cross_validate"):
        pml.compare({"bayes": fit, "ml": pml.fit("y ~ x", table, method="mle")})
    with pytest.raises(pml.ModelError, match="by name"):
        pml.compare([fit])


def test_amounts_with_zeros_are_compared_only_with_their_like():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 300)
    table = {"x": x, "y": np.exp(x) * rng.gamma(4, size=300) * (rng.random(300) > 0.5 - x / 3)}
    fits = {
        "hurdle": pml.fit("y ~ x; zero ~ x", table, family="hurdle_gamma", seed=1),
        "tweedie": pml.fit("y ~ x", table, family="tweedie", seed=1),
    }
    assert pml.compare(fits).index[0] == "hurdle"
    with pytest.raises(pml.ModelError, match="a probability where the other gives it a density"):
        pml.compare(fits | {"gaussian": pml.fit("y ~ x", table, family="gaussian", seed=1)})
    held = pml.cross_validate(fits["hurdle"], table, loss="log", folds=5, seed=1)
    assert 300 * held.risk == pytest.approx(-fits["hurdle"].loo().elpd, abs=6)
