"""R's spellings in whole fits, and what is said to those that are not offered."""

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.errors import near_miss
from pmlcore.families import FAMILIES

RNG, ROWS = np.random.default_rng(0), 120
TABLE = pd.DataFrame(
    {
        "x": RNG.normal(size=ROWS),
        "f": RNG.random(ROWS) < 0.5,
        "t": RNG.uniform(1, 4, ROWS),
        "k": RNG.choice([4, 6, 10], ROWS),
        "g": np.arange(ROWS) % 8,
        "m": np.where(RNG.random(ROWS) < 0.3, np.nan, RNG.normal(size=ROWS)),
    }
).assign(
    y=lambda t: np.where(t.f, 1, 3) * t.x + RNG.normal(size=ROWS), n=lambda t: RNG.poisson(t.t)
)


def mle(formula, table=TABLE, **options):
    return pml.fit(formula, table, method="mle", threads=1, draws=20, seed=1, **options)


@pytest.mark.parametrize("right", ["f / x", "f:x", "0 + f", "x + (0 + f | g)", "(0 + f:x || g)"])
def test_true_and_false_give_the_columns_of_yes_and_no(right):
    designs = [
        pml.design.build_design(f"y ~ {right}", table)
        for table in (TABLE, TABLE.assign(f=np.where(TABLE.f, "yes", "no")))
    ]
    columns = [np.column_stack([d.X, *(group.Z for group in d.groups)]) for d in designs]
    np.testing.assert_array_equal(*columns)


def test_names():
    assert mle("y ~ f * x + I(x > 0)").terms == ["Intercept", "f", "x", "I(x > 0)", "f:x"]
    assert mle("y ~ f / x").terms == ["Intercept", "f", "f[False]:x", "f[True]:x"]
    assert mle("y ~ I(k %in% c(4, 6))").terms[1] == "I(k %in% c(4, 6))"
    terms = mle("y ~ 0 + cut(1000 * t, c(-Inf, 2000, 2001, Inf))").encoder.terms
    labels = [term.partition(")[")[2][:-1] for term in terms]
    assert labels == ["(-Inf,2000]", "(2000,2001]", "(2001, Inf]"]


def test_a_mixture_takes_true_and_false_for_one_number():
    table = TABLE[["f", "x"]]
    assert pml.fit_mixture(table, 1, seed=1, threads=1).encoder.terms == ("f", "x")


def test_a_constant_gives_way_to_a_column_only_where_one_can_stand():
    table = TABLE.assign(pi=TABLE.x, F=TABLE.x)
    X = pml.design.build_design("y ~ I(2 * pi) + log(T) + I(f == T) + poly(x, 1, raw=F)", table).X
    np.testing.assert_array_equal(X[:, 1:4].T, [2 * table.x, np.log(table.t), table.f])


def test_an_offset_in_the_formula_is_fitted_predicted_saved_and_validated(tmp_path):
    fit, rate = mle("n ~ offset(log(t))", family="poisson"), TABLE.n.sum() / TABLE.t.sum()
    assert fit.estimate == pytest.approx([np.log(rate)])
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc", data=TABLE)
    np.testing.assert_allclose(loaded.predict({"t": [1, 10]}).estimate, [rate, 10 * rate])
    beside = mle("n ~ 1", family="poisson", offset="log(t)")
    risks = [
        pml.cross_validate(f, TABLE, loss="log", folds=2, seed=1).risk for f in (loaded, beside)
    ]
    assert risks[0] == pytest.approx(risks[1])
    with pytest.raises(pml.FormulaError, match="cannot have an offset"):
        pml.classifiers.fit_generative("f ~ x + offset(t)", TABLE)


def test_an_offset_in_the_formula_adds_to_one_beside_it():
    fit = mle("y ~ offset(x)", offset=TABLE.t.to_numpy())
    level = (TABLE.y - TABLE.x - TABLE.t).mean()
    assert fit.predict({"x": [2]}, offset=[5]).estimate.item() == pytest.approx(level + 7)
    with pytest.raises(pml.DataError, match="as an array"):
        fit.predict({"x": [2]})


def test_effects_do_not_depend_on_how_a_factor_is_spelt():
    means = TABLE.groupby("k").y.mean()
    for right in (
        "factor(k)",
        "C(k, sum)",
        "0 + C(factor(k), helmert)",
        "poly(as.numeric(C(k)), 2)",
    ):
        effects = mle(f"y ~ {right}").effects().estimate
        np.testing.assert_allclose(effects[["k[T.6]", "k[T.10]"]], means[[6, 10]] - means[4])
    effects = mle("y ~ relevel(factor(k), '10')").effects().estimate
    assert effects["k[T.4]"] == pytest.approx(means[4] - means[10])


def test_effects_of_a_column_with_gaps(tmp_path):
    fit, has = mle("y ~ is.na(m) + ifelse(is.na(m), 0, m)"), TABLE.dropna()
    assert (fit.rows, fit.dropped) == (ROWS, {})
    slope, level = np.polyfit(has.m, has.y, 1)
    typical = TABLE.m.fillna(has.m.quantile(interpolation="higher"))
    gap = TABLE.y[TABLE.m.isna()].mean() - (level + slope * typical.mean())
    assert fit.effects().estimate.to_dict() == pytest.approx({"m": slope, "is.na(m)": gap})
    fit.report(tmp_path / "page.html")
    assert f"; no value in {ROWS - len(has)} rows" in (tmp_path / "page.html").read_text()
    assert list(mle("y ~ is.na(m)").effects().index) == ["is.na(m)"]
    assert np.isfinite(mle("y ~ ifelse(f, m, 0)").effects().estimate).all()


def test_dropped_rows_are_counted_by_their_cause():
    assert mle("y ~ ifelse(f, m, 0)").dropped == {"m": (TABLE.f & TABLE.m.isna()).sum()}
    assert mle("y ~ ifelse(f, x, NA)").dropped == {"ifelse(f, x, NA)": (~TABLE.f).sum()}


@pytest.mark.parametrize(
    ("formula", "classes", "family"),
    [
        ("factor(k) ~ x", [4, 6, 10], "multinomial"),
        ("factor(k, c(10, 6, 4)) ~ x", [10, 6, 4], "multinomial"),
        ("relevel(factor(k), '6') ~ x", [6, 4, 10], "multinomial"),
        (
            "factor(k, c(10, 6, 4), c('a', 'c', 'b'), ordered = TRUE) ~ x",
            ["a", "c", "b"],
            "ordinal",
        ),
        ("cut(t, c(1, 2, 3, 4), ordered_result = T) ~ x", ["(1,2]", "(2,3]", "(3,4]"], "ordinal"),
        ("ifelse(is.na(m), 'no', 'yes') ~ x", ["no", "yes"], "logit"),
    ],
)
def test_responses(formula, classes, family):
    fit = mle(formula)
    assert (list(fit.predict_proba(TABLE)), fit.family.name) == (classes, family)
    assert fit.log_density(TABLE).sum() == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("cut(k, c(4, 6, 10))", "within its breaks.*include.lowest"),
        ("factor(k, c(4, 6))", "does not list the levels 10"),
        ("ifelse(f, log(x), 0)", "above 0"),
        ("as.numeric(label)", r"as.numeric\(as.character\(label\)\)"),
    ],
)
def test_what_r_would_silently_drop_or_misread_is_refused(right, message):
    with pytest.raises(pml.PmlError, match=message):
        mle(f"y ~ {right}", TABLE.assign(label=TABLE.k.astype(str)))


def test_other_names_for_families():
    names = [FAMILIES.resolve(name).name for name in ("binomial", "bernoulli", {"normal": {}})]
    assert names == ["logit", "logit", "gaussian"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mle("y ~ rcs(x, 4)"), r"ns\(x"),
        (lambda: mle("y ~ cens(x)"), "tobit"),
        (
            lambda: mle("y ~ sign(x)"),
            "It can call abs, .* bs, .* cr, .* ns, .* sqrt, strata, Surv[.]",
        ),
        (lambda: mle("y ~ x", family="cauchy"), "Choose from 'gaussian', .*'multinomial'"),
        (lambda: mle("y ~ x", family="negbin"), "Did you mean 'negative_binomial'"),
        (lambda: mle("f ~ x", family={"binomial": {"link": "probit"}}), "Did you mean 'probit'"),
        (lambda: mle("y ~ x").predict(TABLE, type="link"), "There is no option `type`"),
        (lambda: mle("y ~ x").predict(TABLE, levle=0.9), "Did you mean `level`"),
        (lambda: mle("y ~ x").predict(TABLE, TABLE.y), r"not <Series>\.$"),
        (lambda: mle("y ~ x", family=TABLE), "^<DataFrame> is not a family"),
        (lambda: mle("y ~ x").summary(TABLE), r"not <DataFrame>\.$"),
    ],
)
def test_a_message_helps(call, message):
    with pytest.raises(pml.PmlError, match=message):
        call()


def test_only_a_near_miss_is_suggested():
    choices = ["multinomial", "ordinal", "cos", "center", "x1", "female", "net_income", "Région"]
    for word in ("binomial", "normal", "rcs", "cens", "x2", "male"):
        assert near_miss(word, choices) is None
    meant = {"multinominal": 0, "multi": 0, "oridnal": 1, "centre": 3, "Net Incme": 6, "region": 7}
    assert [near_miss(word, choices) for word in meant] == [choices[k] for k in meant.values()]
