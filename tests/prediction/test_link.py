"""The linear predictor, against X @ draws and statsmodels."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.miscmodels.ordinal_model import OrderedModel
from typer.testing import CliRunner

import pmlcore as pml
from pmlcore.cli.commands import app

COLUMNS = ["estimate", "sd", "lower", "upper"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(size=300), rng.normal(size=300), rng.integers(10, size=300)
    t, y = rng.uniform(1, 3, 300), 1 + x - z / 2 + rng.logistic(size=300)
    grade = np.digitize(y, [0, 1, 2])
    columns = {"x": x, "z": z, "g": g, "t": t, "y": y, "yes": 1 * (y > 1), "grade": grade}
    count = rng.poisson(t * np.exp(x / 2 + rng.normal(0, 0.5, 10)[g]))
    return pd.DataFrame(columns | {"count": count, "kind": np.array([*"abcd"])[grade]})


def design(rows):
    return np.column_stack([np.ones(len(rows)), rows.x, rows.z])


def pooled(draws):
    return np.concatenate(draws)


def described(eta):
    ends = np.quantile(eta, [0.025, 0.975], axis=1, method="inverted_cdf")
    return np.column_stack([eta.mean(axis=1), eta.std(axis=1), *ends])


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("y", "student"),
        ("y", pml.families.Quantile(0.3)),
        ("yes", "probit"),
        ("count", "negative_binomial"),
    ],
)
def test_a_sampled_fit_gives_the_design_times_its_draws(table, response, family):
    fit = pml.fit(f"{response} ~ x + z + I(2 * x)", table, family=family, offset="log(t)", seed=1)
    eta = design(table) @ pooled(fit.draws["beta"]).T + np.log(table[["t"]].to_numpy())
    assert_allclose(fit.predict(table, of="link")[COLUMNS], described(eta), atol=1e-10)
    fixed = fit.predict(table, of="link", plug_in=True)
    assert_allclose(fixed, np.outer(eta.mean(axis=1), [1, 0, 1, 1]), atol=1e-10)


def test_the_bootstrap_is_centred_on_its_estimate(table):
    fit = pml.fit("yes ~ x + z", table, method="bootstrap", seed=1)
    expected = described(design(table) @ pooled(fit.draws["beta"]).T)
    expected[:, 0] = smf.logit("yes ~ x + z", table).fit(disp=0).fittedvalues
    assert_allclose(fit.predict(table, of="link"), expected, atol=1e-6)


def test_least_squares_has_student_intervals(table):
    expected = smf.ols("y ~ x + z", table[:12]).fit().get_prediction(table).summary_frame(0.2)
    found = pml.fit("y ~ x + z", table[:12], method="mle").predict(table, "link", 0.8)
    assert_allclose(found, expected.iloc[:, :4], atol=1e-8)


def test_maximum_likelihood_has_wald_intervals(table):
    X, offset = design(table), np.log(table.t.to_numpy())
    model = sm.GLM(table["count"], X, sm.families.Poisson(), offset=offset)
    expected = model.fit(tol=1e-12).get_prediction(X, offset=offset, which="linear")
    fit = pml.fit("count ~ x + z", table, family="poisson", offset="log(t)", method="mle")
    columns = [expected.predicted, expected.se, expected.conf_int()]
    assert_allclose(fit.predict(table, of="link"), np.column_stack(columns), atol=1e-6)


@pytest.mark.parametrize("method", ["map", "em", "vb"])
def test_a_row_that_picks_one_coefficient_repeats_the_summary(table, method):
    fit = pml.fit("yes ~ 0 + x + z", table, family="probit", method=method, seed=1)
    found = fit.predict(pd.DataFrame({"x": [1, 0], "z": [0, 1]}), of="link")
    assert_allclose(found, fit.summary()[COLUMNS])


def test_an_ordinal_fit_leaves_out_the_cutpoints(table):
    X = design(table)[:, 1:]
    fit = pml.fit("grade ~ x + z", table, family="ordinal", seed=1)
    expected = described(X @ pooled(fit.draws["beta"]).T)
    assert_allclose(fit.predict(table, of="link"), expected, atol=1e-10)

    other = OrderedModel(table.grade.to_numpy(), X, distr="logit").fit(method="newton", disp=0)
    found = pml.fit("grade ~ x + z", table, family="ordinal", method="mle").predict(table, "link")
    assert_allclose(found["estimate"], X @ other.params[:2], atol=1e-4)
    assert_allclose(found["sd"] ** 2, np.vecdot(X @ other.cov_params()[:2, :2], X), rtol=1e-3)


def test_a_multinomial_fit_has_a_row_for_each_class_against_the_first(table):
    rows = table[:3].set_axis([7, 7, 2])
    fit = pml.fit("kind ~ x + z", table, seed=1)
    found = fit.predict(rows, of="link")
    assert found.index.names == ["row", "class"]
    assert list(found.index) == [(row, label) for row in (7, 7, 2) for label in "bcd"]
    eta = np.einsum("rt,dct->rcd", design(rows), pooled(fit.draws["beta"]))
    assert_allclose(found, described(eta.reshape(9, -1)), atol=1e-10)

    gappy = fit.predict(rows.assign(x=rows.x * [1, np.nan, 1]), of="link")
    assert_allclose(gappy, found.to_numpy() * np.repeat([1, np.nan, 1], 3)[:, None])
    assert fit.predict(rows[:0], of="link").shape == (0, 4)


def test_multinomial_wald_errors_agree_with_statsmodels(table):
    X = design(table)
    other = sm.MNLogit(table.grade.to_numpy(), X).fit(disp=0)
    found = pml.fit("kind ~ x + z", table, method="mle").predict(table, of="link")
    assert_allclose(found["estimate"].unstack(), X @ other.params, atol=1e-6)
    variances = np.einsum("ri,cicj,rj->rc", X, other.cov_params().reshape(3, 3, 3, 3), X)
    assert_allclose(found["sd"].unstack() ** 2, variances, rtol=1e-5)


def test_groups_add_their_own_effects_or_none(table):
    fit = pml.fit("count ~ x + z + (1 | g)", table, family="poisson", seed=1)
    posterior = fit.to_arviz()["posterior"]
    typical = design(table) @ pooled(posterior["beta"].to_numpy()).T
    own = typical + pooled(posterior["effect(g)"].to_numpy()).T[table.g]
    assert_allclose(fit.predict(table, of="link"), described(own), atol=1e-10)
    for groups in ("typical", "population"):
        found = fit.predict(table.drop(columns="g"), of="link", groups=groups)
        assert_allclose(found, described(typical), atol=1e-10)

    with pytest.warns(pml.NewGroupWarning):
        new = fit.predict(table.assign(g=99), of="link")
    variance = typical.var(axis=1) + np.mean(posterior["sd(g)"].to_numpy() ** 2)
    # Four standard errors of a variance from n draws with a kurtosis of at most 6.
    assert_allclose(new["sd"] ** 2, variance, rtol=4 * np.sqrt(5 / typical.shape[1]))


@pytest.mark.parametrize("response", ["yes", "kind"])
def test_a_partitioned_table_is_predicted_lazily(table, response):
    dd = pytest.importorskip("dask.dataframe")
    fit = pml.fit(f"{response} ~ x + z", table, method="mle")
    lazy, expected = fit.predict(dd.from_pandas(table, 3), of="link"), fit.predict(table, of="link")
    assert isinstance(lazy, dd.DataFrame)
    found = lazy.compute()
    assert list(found.index) == list(expected.index)
    assert_allclose(found, expected)
    assert_allclose(lazy["estimate"].mean().compute(), expected["estimate"].mean())


@pytest.mark.parametrize(("response", "prefixes"), [("yes", [""]), ("kind", ["b_", "c_", "d_"])])
def test_the_command_writes_one_line_for_each_row(table, tmp_path, response, prefixes):
    fit, rows = pml.fit(f"{response} ~ x + z", table, method="mle"), table[["x", "z"]]
    fit.save(saved := tmp_path / "fit.nc")
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    result = CliRunner().invoke(app, ["predict", str(saved), str(path), "--of", "link"])
    written = pd.read_csv(io.StringIO(result.stdout))
    assert list(written) == ["x", "z", *(prefix + name for prefix in prefixes for name in COLUMNS)]
    expected = fit.predict(rows, of="link").to_numpy().reshape(len(rows), -1)
    assert_allclose(written.iloc[:, 2:], expected, atol=1e-10)
