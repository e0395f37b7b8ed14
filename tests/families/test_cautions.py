import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmlcore as pml

KNOWN = pml.families.Gaussian(known_sd="se")


def ratings(rng, rows, spread=1.0):
    """The noise of the rows with `wide` is `spread` times the others'."""
    table = pd.DataFrame({"x": rng.normal(2000, 1, rows), "wide": np.arange(rows) % 2})
    table["f"] = rng.choice(list("abcdef"), rows, p=[0.4, 0.3, 0.2, 0.06, 0.02, 0.02])
    noise = rng.logistic(size=rows) * spread ** table["wide"]
    return table.assign(y=np.digitize(table["x"] - 2000 + noise, [-3, -1, 0, 1]))


def rarely(found, share):
    return sum(map(bool, found)) <= stats.binom.ppf(1 - 1e-4, len(found), share)


def test_studies_that_disagree_are_sent_to_a_random_effects_model():
    table = pd.DataFrame({"y": [-1.4, -0.2, -0.8, 0, -1.6], "se": [0.15, 0.2, 0.1, 0.06, 0.5]})
    pooled = np.average(table["y"], weights=table["se"] ** -2)
    q = np.sum(((table["y"] - pooled) / table["se"]) ** 2)
    (caution,) = pml.fit("y ~ 1", table, family=KNOWN, method="mle").cautions
    assert f"Q = {q:.1f} on 4 degrees" in caution and "(1 | study)" in caution
    assert not pml.fit("y ~ (1 | study)", table.assign(study=range(5)), family=KNOWN).cautions


def test_studies_that_agree_rarely_get_a_caution():
    rng, se = np.random.default_rng(0), np.linspace(0.1, 1, 8)
    tables = (pd.DataFrame({"y": rng.normal(1, se), "se": se}) for _ in range(100))
    assert rarely([pml.fit("y ~ 1", t, family=KNOWN, method="mle").cautions for t in tables], 0.01)


@pytest.mark.parametrize(("link", "rows"), [("logit", 2000), ("probit", 2000), ("logit", 30_000)])
def test_a_term_that_spreads_the_classes_is_named_though_its_slope_is_zero(link, rows):
    table, family = ratings(np.random.default_rng(0), rows, 2), pml.families.Ordinal(link)
    (caution,) = pml.fit("y ~ x + f + wide", table, family=family, method="mle").cautions
    assert "the effect of wide" in caution and "multinomial" in caution


def test_proportional_odds_rarely_get_a_caution():
    rng = np.random.default_rng(0)
    tables = (ratings(rng, 200) for _ in range(60))
    fits = (pml.fit("y ~ x + f + wide", t, family="ordinal", method="map") for t in tables)
    assert rarely([[c for c in fit.cautions if "multinomial" in c] for fit in fits], 0.005)


def test_deaths_over_follow_up_times_are_not_overdispersed():
    time = np.append(np.random.default_rng(0).exponential(size=200), 15)
    table = pd.DataFrame({"died": np.arange(201) > 3, "time": time})
    assert not pml.fit("died ~ 1", table, family="poisson", offset="log(time)").cautions


@pytest.mark.parametrize("left", ["rating", "C(text, levels=['z', 'a', 'b', 'c', 'd', 'e'])"])
def test_a_declared_class_that_no_row_has_keeps_its_place(left, tmp_path):
    codes = np.repeat([1, 2, 4, 5], [10, 20, 30, 40])
    rating = pd.Categorical.from_codes(codes, list("zabcde"), ordered=True)
    table = pd.DataFrame({"rating": rating, "text": rating.astype(str), "x": np.arange(100) % 2})
    pml.fit(f"{left} ~ x", table, method="mle").save(tmp_path / "fit.nc")
    fit = pml.load(tmp_path / "fit.nc", table)
    assert fit.family.scores == {"a": 2, "b": 3, "d": 5, "e": 6}
    np.testing.assert_allclose(fit.predict(table)["estimate"], codes.mean() + 1)
    np.testing.assert_allclose(fit.predict_proba(table).iloc[0], [0.1, 0.2, 0.3, 0.4], atol=1e-6)
