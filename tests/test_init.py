"""`pmlcore init`."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import pmlcore as pml
from pmlcore.errors import ModelError
from pmlcore.pipeline.config import read_config
from pmlcore.pipeline.starter import writing
from pmlcore.pipeline.starter.surrogate import Regression, normal
from pmlcore.pipeline.tables import fit_model

ROWS = 600
ANES = Path(__file__).parents[1] / "config/anes96.csv"


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def start(command):
    """Gives the analysis that `init` writes for a table, and the config's comments."""

    def start(table, *options):
        table.to_csv("my: data #1.csv", index=False)
        Path("sub/c.yaml").unlink(missing_ok=True)
        done = command("init", "my: data #1.csv", "--out", "sub/c.yaml", *options)
        assert done.status == 0, done.err
        lines = map(str.strip, Path("sub/c.yaml").read_text().splitlines())
        comments = " ".join(line.lstrip("# ") for line in lines if line.startswith("#"))
        return read_config(Path("sub/c.yaml")).analyses[0], comments

    return start


def numbers(rng, names, rows=ROWS):
    return pd.DataFrame({name: rng.standard_normal(rows) for name in names})


def fitted(analysis, name="best"):
    return fit_model(analysis.source, analysis.models[name] | {"seed": 1})


def test_the_best_model_finds_what_matters_wherever_it_stands(start, rng):
    rows = 2000
    table = numbers(rng, [*(f"noise{k}" for k in range(35)), "bent", "a", "b"], rows)
    shop, income = rng.integers(0, 40, rows), rng.lognormal(10, 1, rows)
    mean = table.bent**2 + table.a * (1 + table.b) + np.log(income) + rng.normal(size=40)[shop]
    table = table.assign(shop=[f"s{k}" for k in shop], income=income, y=rng.normal(mean - 10))
    analysis, _ = start(table[:1000])

    assert list(analysis.models) == ["plain", "boosting", "best"]
    formula = analysis.models["best"]["formula"]
    assert all(term in formula for term in ("s(bent", "(1 | shop)", "log(income", "center(b)"))
    # The true model's log loss is the entropy of N(0, 1). Some 60 coefficients cost 0.03 more.
    losses = -fitted(analysis).log_density(table[1000:])
    assert losses.mean() < stats.norm.entropy() + 60 / 2000 + 3 * losses.sem()


def test_a_jump_in_one_corner_gets_a_rule(start, rng):
    labels = rng.choice(['it\'s "a"; \\', "b", "c"], 2000)
    table = numbers(rng, "x", 2000).assign(calls=rng.integers(0, 9, 2000), plan=labels)
    table["y"] = rng.normal(table.x + 4 * ((table.calls > 3) & table.plan.str.startswith("it")))
    analysis, _ = start(table[:1000])
    assert "calls > 3" in analysis.models["best"]["formula"]
    losses = -fitted(analysis).log_density(table[1000:])
    assert losses.mean() < stats.norm.entropy() + 3 * losses.sem()


@pytest.mark.parametrize(
    ("common", "rare", "event"),
    [
        ("bad", "good", "bad"),
        ("default", "no default", "default"),
        ("Fully Paid", "Charged Off", "Charged Off"),
        ("yes", "no", "yes"),
    ],
)
def test_the_event_is_the_class_that_people_watch_for(start, rng, common, rare, event):
    table = numbers(rng, "x", 100)
    analysis, _ = start(table.assign(y=np.where(rng.logistic(table.x) > 1, rare, common)))
    assert fitted(analysis).family.classes.event == event
    assert len({model.get("event") for model in analysis.models.values()}) == 1


def test_awkward_names_and_labels_are_written_so_that_every_model_fits(start, rng):
    table = numbers(rng, ["net  income", 'say "a"; b', "class", "x: #1", "收入", "gaps"])
    labels = np.where(rng.random(ROWS) < expit(table.sum(axis=1) - 2), "007", 'it\'s "no": \x7f')
    useless = {"id": range(ROWS), "note": [f"n{k}x" for k in range(ROWS)], "one": 1, "a`b": labels}
    useless |= {"flawed": ["12,o"] + ["1"] * (ROWS - 1), "rare": [1, 2] + [None] * (ROWS - 2)}
    table = table.assign(**useless, cents=100 * table["class"], **{"the ~ answer": labels})
    table.loc[::7, "gaps"] = table.loc[:9, "the ~ answer"] = None
    analysis, comments = start(table, "--response", "THE ~ ANSWER")

    fits = [fitted(analysis, name) for name in analysis.models]
    assert [fit.rows for fit in fits] == [ROWS - 10] * 3
    assert all({*fit.encoder.predictors} == {*table.columns[:6]} for fit in fits)
    assert all(repr(name) in comments for name in [*useless, "cents"])
    assert {*analysis.costs} == {*labels}
    assert fits[-1].decide(table, analysis.cost_table)["action"].nunique() == 2


def test_a_config_is_the_same_each_time_and_is_never_overwritten(command):
    for name in ("a.yaml", "b.yaml"):
        assert "It explains 'vote'" in command("init", str(ANES), "--out", name).err
    assert command("init", "t.csv", "--response", "y", "--out", "b.yaml").status == 2
    assert Path("a.yaml").read_text() == Path("b.yaml").read_text()


def test_a_response_that_is_not_obvious_is_asked_for(command, rng, monkeypatch):
    table = numbers(rng, ["area", "price", "age"], 40).assign(sex=["f", "m"] * 20)
    table.to_csv("houses.csv", index=False)
    refused = command("init", "houses.csv")
    assert refused.status == 2 and not Path("houses.yaml").exists()
    assert "--response price. The likeliest are 'price', 'sex', 'area', 'age'" in refused.err

    monkeypatch.setattr(sys, "stdin", io.StringIO("3\n"))
    for stream in (sys.stdin, sys.stderr):
        monkeypatch.setattr(stream, "isatty", lambda: True)
    assert "It explains 'area'" in command("init", "houses.csv").err


RESPONSES = {
    "multinomial": lambda rng, x: np.where(
        x > rng.logistic(size=ROWS), 2, rng.choice([1, 3], ROWS)
    ),
    "ordinal": lambda rng, x: 1 + np.digitize(rng.logistic(2 * x), [-2, 0, 2]),
    "poisson": lambda rng, x: rng.poisson(np.exp(x / 2)),
    "negative_binomial": lambda rng, x: rng.poisson(rng.gamma(1, np.exp(1 + x / 2))),
    "gaussian": lambda rng, x: rng.normal(x),
    "student": lambda rng, x: x + rng.standard_t(2, ROWS),
    "lognormal": lambda rng, x: rng.lognormal(x),
    "gamma": lambda rng, x: rng.gamma(1.5, np.exp(x)),
    "beta": lambda rng, x: rng.beta(6 * expit(x / 2), 6 * expit(-x / 2)),
    "hurdle_lognormal": lambda rng, x: rng.lognormal(x) * (rng.logistic(x) > 0),
}


@pytest.mark.parametrize("family", RESPONSES)
def test_the_family_is_the_one_that_made_the_response(start, rng, family):
    table = numbers(rng, "x")
    analysis, _ = start(table.assign(y=RESPONSES[family](rng, table.x)))
    assert analysis.models["best"]["family"] == family
    assert all(check.passed for check in fitted(analysis).checks)


def test_columns_that_give_the_answer_away_are_in_no_model(start, rng):
    table = numbers(rng, ["x", "z"])
    bad = rng.logistic(2 * table.x) > 1
    leaks = {
        "status": np.where(bad, "written off", rng.choice(["paid", "open"], ROWS)),
        "recovered": np.where(bad & (rng.random(ROWS) < 0.3), rng.lognormal(size=ROWS), 0),
        "closed": np.where(bad, rng.random(ROWS), np.nan),
    }
    sums = table.assign(w=rng.normal(table.x), y=table.x - 2 * table.z)
    for rows, leaking, honest in [(table.assign(**leaks, y=bad), leaks, "x"), (sums, "xz", "w")]:
        analysis, comments = start(rows, "--response", "y")
        assert "may give the answer away" in comments
        for model in analysis.models.values():
            assert honest in model["formula"]
            assert not any(name in model["formula"] for name in leaking)


def test_folds_follow_a_date_but_not_one_of_birth(start, rng):
    days = pd.Series(pd.date_range("2020-01-01", periods=ROWS))
    table = pd.DataFrame({"born": rng.permutation(days), "day": days, "late": days.index % 50})
    table.loc[:200, "late"] = None
    analysis, _ = start(table.assign(y=rng.normal(days.dt.day_of_week > 4)))
    assert analysis.folds.time == "day"
    assert "late" not in analysis.models["boosting"]["formula"]  # The first fold could not fit it.
    assert "s(day, period=7" in analysis.models["best"]["formula"]


def test_a_label_that_few_rows_have_does_not_block_new_ones(start, rng):
    kind = np.repeat([*"abcd"], [30, 30, 29, 1])
    analysis, _ = start(pd.DataFrame({"kind": kind, "y": rng.normal(3 * (kind == "a"))}))
    with pytest.warns(pml.errors.NewGroupWarning):
        assert fitted(analysis).predict({"kind": ["new"]})["estimate"].notna().all()


def test_without_scikit_learn_the_baseline_is_a_comment(start, rng, monkeypatch):
    monkeypatch.setattr(writing, "find_spec", lambda name: None)
    analysis, comments = start(numbers(rng, "xzy", 30))
    assert list(analysis.models) == ["plain", "best"]
    assert "pip install scikit-learn" in comments and "kind: boosting" in comments


def test_a_folder_gets_only_what_a_folder_can_fit(command, rng):
    table = numbers(rng, ["x", "gaps"]).assign(shop=[f"s{k % 50}" for k in range(ROWS)], part=1)
    table = table.assign(y=rng.lognormal(np.sin(2 * table.x)), gaps=table.gaps[::2])
    table.to_parquet("parts", partition_cols="part")
    assert command("init", "parts", "--response", "y").status == 0
    (analysis,) = read_config(Path("parts.yaml")).analyses
    assert [fitted(analysis, name).rows for name in analysis.models] == [ROWS] * 2


def test_a_gain_is_the_log_bayes_factor_of_a_linear_model(rng):
    X = rng.standard_normal((40, 3))
    regression = Regression(normal(rng.normal(X[:, 0])))
    regression.step(np.array([0.01]))
    noise = np.eye(40) / regression.roots[0] ** 2 + 100
    without, along = (
        stats.multivariate_normal(cov=noise + variance * X @ X.T).logpdf(regression.target.y)
        for variance in (0, 0.3)
    )
    assert regression.gains(X, np.array([0.3])) == pytest.approx(along - without)


def test_a_baseline_can_learn_from_gaps(rng):
    table = numbers(rng, "x", 100).assign(y=[0.0, 1.0, 10.0, 11.0] * 25)
    table.loc[table.y > 5, "x"] = None
    tree = pml.fit_baseline("y ~ x", table, "tree", missing="indicate", seed=1).refit(table)
    assert tree.predict(table[2:3])["estimate"].item() == pytest.approx(10.5)
    with pytest.raises(ModelError, match="indicate"):
        pml.fit_baseline("y ~ x", table, "tree", missing="impute")
