import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import simulated

import pmlcore as pml
from pmlcore.priors import Normal

COSTS = pd.DataFrame({"lend": [0, 5], "refuse": [1, 0]}, index=["no", "yes"])


def validate(model, data, loss="squared", **options):
    quick = {"method": "mle", "draws": 10} if isinstance(model, str) else {}
    return pml.cross_validate(model, data, loss=loss, **{"seed": 1, "folds": 4} | quick | options)


def labelled(rows=120):
    table = simulated("logit", rows)
    return table.assign(y=np.where(table["y"], "yes", "no"))


def test_leaving_one_out_gives_the_press_residuals():
    table = simulated("gaussian", 15)
    X, y = np.c_[np.ones(15), table["x"]], table["y"]
    hat = X @ np.linalg.pinv(X)
    squares = ((y - hat @ y) / (1 - np.diag(hat))) ** 2
    found = validate("y ~ x", table, folds=15)
    np.testing.assert_allclose(found.pointwise, squares)
    assert (found.risk, found.se) == pytest.approx((squares.mean(), stats.sem(squares)))


@pytest.mark.parametrize("loss", ["log", "brier", "zero_one", COSTS], ids=lambda x: str(x)[:4])
def test_probabilities_agree_with_scikit_learn(loss):
    table = labelled()
    found = validate("y ~ x + z", table, loss)
    peer, split = LogisticRegression(C=np.inf, tol=1e-10), PredefinedSplit(found.fold)
    theirs = cross_val_predict(
        peer, table[["x", "z"]], table["y"], cv=split, method="predict_proba"
    )
    np.testing.assert_allclose(found.probabilities[["no", "yes"]], theirs, atol=1e-6)
    assert found.risk == pytest.approx(pml.empirical_risk(table["y"], found.predictions, loss))


def test_transforms_are_learned_inside_each_fold():
    table = simulated("gaussian", 40)
    found = validate(("y ~ scale(x, ddof=0)", Ridge(30)), table)
    peer, split = make_pipeline(StandardScaler(), Ridge(30)), PredefinedSplit(found.fold)
    theirs = cross_val_predict(peer, table[["x"]], table["y"], cv=split)
    np.testing.assert_allclose(found.predictions, theirs)


@pytest.mark.parametrize("term", ["bs(x, df=5)", "cr(x, df=4)", "poly(x, 3)", ". - z"])
def test_a_held_out_row_may_lie_beyond_the_training_rows(term):
    assert validate(f"y ~ {term}", simulated("gaussian")).risk < 2


def test_log_loss_of_a_number_is_minus_its_predictive_density():
    table = simulated("gaussian", 20)
    options = {"prior": pml.priors.Jeffreys(), "method": "exact"}
    found = validate("y ~ 1", table, "log", **options)
    for fold in range(4):
        rest, held = table["y"][found.fold != fold], found.fold == fold
        density = stats.t(14, rest.mean(), rest.std() * np.sqrt(16 / 15))
        np.testing.assert_allclose(found.pointwise[held], -density.logpdf(table["y"][held]))


def test_every_kind_of_model_gets_the_same_stratified_folds():
    table = labelled()
    found = [
        validate("y ~ x", table, "zero_one"),
        validate("y ~ z", table, "zero_one", event="no"),
        validate(("y ~ x + g", "tree"), table, "zero_one"),
        validate(("y ~ x", pml.fit_generative), table, "zero_one", covariance="class"),
        validate(pml.minimize_risk("y ~ x", table, loss="hinge"), table, "zero_one"),
    ]
    assert all(each.fold.equals(found[0].fold) for each in found)
    assert found[-1].probabilities is None
    assert np.ptp(pd.crosstab(found[0].fold, table["y"]).to_numpy(), axis=0).max() <= 1
    assert not validate("y ~ x", table, "zero_one", seed=2).fold.equals(found[0].fold)


def test_a_fit_is_refitted_with_its_own_settings():
    table = labelled()
    options = {"family": "probit", "prior": Normal(0.5, 0.1), "method": "map", "event": "no"}
    again = validate(pml.fit("y ~ x", table, **options), table, "log")
    np.testing.assert_allclose(
        again.predictions, validate("y ~ x", table, "log", **options).predictions
    )


def test_a_fit_on_arrays():
    table = simulated("gaussian", 40)
    data = table[["x", "z"]].to_numpy(), table["y"].to_numpy()
    found = validate(pml.fit_arrays(*data, method="mle"), data)
    assert found.risk == pytest.approx(validate("y ~ 0 + x + z", table).risk)


@pytest.mark.parametrize("convert", [pd.DataFrame, np.asarray])
def test_a_mixture_is_judged_by_its_density(convert):
    data = convert(simulated("gaussian", 400)[["x", "z"]])
    found = validate(pml.fit_mixture(data, 1, seed=1), data, "log")
    assert found.risk == pytest.approx(np.log(2 * np.pi * np.e), abs=4.5 * found.se)


def test_groups_stay_whole_and_widen_the_error():
    people = simulated("gaussian", 30).assign(person=range(30))
    table = people.loc[people.index.repeat(9)]
    found = validate("y ~ x", table, groups="person")
    assert (found.fold.groupby(level=0).nunique() == 1).all()
    assert found.se == pytest.approx(stats.sem(found.pointwise.groupby(level=0).mean()))
    assert validate("y ~ x", table, groups=table["person"].to_numpy()).risk == found.risk


def test_groups_with_the_rare_class_are_spread_over_the_folds():
    table = pd.DataFrame({"site": np.arange(200) // 5, "y": np.arange(200) < 20})
    found = validate("y ~ 1", table, "log", groups="site")
    assert table["y"].groupby(found.fold).sum().tolist() == [5] * 4


@pytest.mark.parametrize("term", ["g", "C(code)", "x:g", "lone"])
def test_a_level_that_training_lacks_is_not_scored(term):
    table = simulated("gaussian", 60)
    table.loc[9, "g"] = "rare"
    table["code"], table["lone"] = pd.factorize(table["g"])[0], np.where(table.index == 9, "a", "b")
    with pytest.warns(pml.FitWarning, match="1 of 60 held-out rows could not be scored.*not seen"):
        found = validate(f"y ~ x + {term}", table.set_axis(table.index + 100))
    assert list(found.unseen) == [109] and found.risk == pytest.approx(found.pointwise.mean())
    folds = validate("y ~ x", table).fold
    assert found.fold.tolist() == folds.drop(9).tolist()
    held = table[folds == folds[9]].drop(9)
    fit = pml.fit(f"y ~ x + {term}", table[folds != folds[9]], method="mle", draws=10)
    np.testing.assert_allclose(found.predictions[held.index + 100], fit.predict(held)["estimate"])


def test_a_factor_that_is_held_out_whole_can_score_nothing():
    table = simulated("gaussian", 60).assign(site=np.arange(60) % 6)
    with pytest.raises(pml.DataError, match=r"60 of 60 held-out rows.*\(1 \| g\)"):
        validate("y ~ x + C(site)", table, groups="site")
    assert validate("y ~ x + (1 | site)", table, groups="site").unseen.empty


@pytest.mark.parametrize("model", ["y ~ x", ("y ~ x", LogisticRegression())])
def test_a_class_that_training_lacks_keeps_a_small_probability(model):
    table = labelled(80)
    table.loc[9, "y"] = "perhaps"
    found = pml.cross_validate(model, table, loss="log", folds=4, seed=1)
    assert found.pointwise[9] == pytest.approx(np.log(63))
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1)


def test_missing_values_and_a_duplicated_index(tmp_path):
    table = labelled(60)
    table.loc[[3, 8], "x"] = np.nan
    table.to_csv(tmp_path / "table.csv", index=False)
    clean = validate("y ~ x", table.dropna(), COSTS)
    found = validate("y ~ x", table.set_axis([0, 1] * 30), COSTS)
    assert found.predictions.tolist() == clean.predictions.tolist()
    assert found.predictions.index.tolist() == (clean.predictions.index % 2).tolist()
    assert validate("y ~ x", tmp_path / "table.csv", COSTS).risk == clean.risk


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . - n"])
def test_frequencies_are_rows_written_out(formula):
    table = labelled(40).drop(columns="g").assign(n=np.arange(40) % 4)
    found = validate(formula, table, "log", frequency="n")
    long = validate("y ~ x + z", table.loc[table.index.repeat(table["n"])], "log")
    assert (found.risk, found.se) == pytest.approx((long.risk, long.se))


def test_an_offset_follows_its_rows():
    table = simulated("gaussian", 40)
    expected = validate("I(y - z) ~ x", table).risk
    assert validate("y ~ x", table, offset="z").risk == pytest.approx(expected)
    assert validate("y ~ x", table, offset=table["z"].to_numpy()).risk == pytest.approx(expected)
    fit = pml.fit("y ~ x", table, offset="z", method="mle")
    assert validate(fit, table).risk == pytest.approx(expected)


def test_a_row_of_trials_costs_what_its_trials_do():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"n": rng.integers(3, 9, 30), "x": rng.normal(size=30)})
    table["y"] = rng.binomial(table["n"], 0.3)
    found = validate("y ~ x", table, "log", trials="n")
    p, y, n = found.probabilities.iloc[:, 1], table["y"], table["n"]
    np.testing.assert_allclose(found.pointwise, -stats.binom.logpmf(y, n, p))
    brier = validate("cbind(y, n - y) ~ x", table, "brier").pointwise
    np.testing.assert_allclose(brier, y * (1 - p) ** 2 + (n - y) * p**2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "`folds`"),
        ({"folds": 31}, "only 30 rows"),
        ({"groups": "g"}, "only 3 groups"),
        ({"groups": [1, 2]}, "each of the 30 rows"),
        ({"groups": [None, *range(29)]}, "missing in 1 row"),
        ({"famly": "logit"}, "Did you mean 'family'"),
        ({"loss": "zero_one"}, "for classes"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pml.PmlError, match=message):
        validate("y ~ x", simulated("gaussian", 30), **options)


def test_a_fold_that_cannot_be_fitted_is_named():
    table = simulated("logit", 30).assign(y=np.arange(30) == 0)
    with pytest.raises(pml.DataError, match=r"without fold \d of 4.*only the value"):
        validate("y ~ 1", table, "log")


def test_returned_tables_do_not_carry_the_path(tmp_path):
    x = np.arange(20.0)
    pd.DataFrame({"x": x, "y": np.sin(x)}).to_csv(path := tmp_path / "private.csv", index=False)
    found = pml.cross_validate("y ~ x", path, loss="squared", folds=2, method="mle", seed=1)
    members = [*vars(found).values(), *vars(pml.detect_shift(path, path)).values()]
    tables = [x for x in members if isinstance(x, pd.Series | pd.DataFrame)]
    assert len(tables) > 5
    assert "private" not in str([table.attrs for table in tables])
