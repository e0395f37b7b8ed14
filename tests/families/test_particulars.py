"""What is particular to each family: statsmodels' answers, conventions, and degenerate data."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import SIGMAS

import pmlcore as pml
from pmlcore.families import Gaussian, Logit, NegativeBinomial, Ordinal, Poisson, Quantile, Tobit
from pmlcore.model import RowBlocks

ROWS = 300
RNG = np.random.default_rng(0)
X, Z, NOISE = RNG.standard_normal((3, ROWS))
G = RNG.choice(["a", "b", "c"], ROWS)
DESIGN = np.column_stack([np.ones(ROWS), X, Z])
RATING = np.digitize(X - 0.5 * Z + RNG.logistic(size=ROWS), [-1, 0, 1.5])
WORDS = np.array(["low", "mid", "high", "top"])[RATING]
COUNTS = RNG.poisson(np.exp(1 + 0.5 * X))
CLUMPED = RNG.poisson(np.exp(1 + 0.5 * X) * RNG.gamma(2, 0.5, ROWS))
TABLE = pd.DataFrame({"x": X, "z": Z, "g": G})


def fit(y, family=None, formula="y ~ x + z", method="mle", **options):
    return pml.fit(formula, TABLE.assign(y=y), family=family, method=method, seed=1, **options)


def assert_agrees(ours, estimates, errors):
    summary = ours.summary()
    np.testing.assert_allclose(summary["estimate"], estimates, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(summary["sd"], errors, rtol=1e-3)


def test_poisson_agrees_with_statsmodels():
    ours = fit(COUNTS, "poisson", offset="z / 10")
    theirs = sm.GLM(COUNTS, DESIGN, sm.families.Poisson(), offset=Z / 10).fit()
    assert_agrees(ours, theirs.params, theirs.bse)
    assert ours.aic == pytest.approx(theirs.aic)
    frame = theirs.get_prediction(DESIGN, offset=Z / 10).summary_frame()
    np.testing.assert_allclose(ours.predict(TABLE), frame, rtol=1e-4)
    ratios = ours.summary(exponentiate=True)
    np.testing.assert_allclose(ratios[["lower", "upper"]], np.exp(theirs.conf_int()), rtol=1e-4)


def test_negative_binomial_agrees_with_statsmodels():
    theirs = sm.NegativeBinomial(CLUMPED, DESIGN).fit(method="newton", disp=0)
    ours, alpha = fit(CLUMPED, "negative_binomial"), theirs.params[-1]
    assert_agrees(ours, [*theirs.params[:3], 1 / alpha], theirs.bse / [1, 1, 1, alpha**2])
    ratios = ours.summary(exponentiate=True)["estimate"]
    np.testing.assert_allclose(ratios, [*np.exp(theirs.params[:3]), 1 / alpha], rtol=1e-5)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_ordinal_agrees_with_statsmodels(link):
    model = OrderedModel(RATING, DESIGN[:, 1:], distr=link)
    theirs, ours = model.fit(method="newton", disp=0), fit(RATING, Ordinal(link))
    jacobian = np.eye(5)
    jacobian[2:, 2:] = np.tril(np.tile([1, *np.exp(theirs.params[3:])], (3, 1)))
    cutpoints = model.transform_threshold_params(theirs.params)[1:-1]
    errors = np.sqrt(np.diag(jacobian @ theirs.cov_params() @ jacobian.T))
    assert_agrees(ours, [*theirs.params[:2], *cutpoints], errors)
    np.testing.assert_allclose(ours.predict_proba(TABLE), theirs.predict(), atol=1e-6)
    np.testing.assert_allclose(ours.predict(TABLE)["estimate"], theirs.predict() @ range(4), 1e-5)


def test_ordinal_takes_its_order_from_levels_or_from_an_ordered_categorical():
    order, numbers = ["low", "mid", "high", "top"], fit(RATING, "ordinal")
    listed = fit(WORDS, formula=f"C(y, levels={order}) ~ x + z")
    declared = fit(pd.Categorical(WORDS, order, ordered=True))
    for other in (listed, declared):
        names = ["x", "z", "cutpoint: low|mid", "cutpoint: mid|high", "cutpoint: high|top"]
        assert list(other.summary().index) == names and other.event is None
        np.testing.assert_allclose(other.estimate, numbers.estimate)
        np.testing.assert_allclose(
            other.predict(TABLE[:5]), numbers.predict(TABLE[:5]) + np.array([1, 0, 1, 1])
        )
        rows = TABLE.assign(y=WORDS)[:5]
        np.testing.assert_allclose(
            other.log_density(rows), numbers.log_density(rows.assign(y=RATING[:5]))
        )
    with pytest.raises(pml.DataError, match=r"C\(y, levels="):
        fit(WORDS, "ordinal")


def test_ordinal_has_cutpoints_with_or_without_an_intercept(tmp_path):
    usual, bare = fit(RATING, "ordinal"), fit(RATING, "ordinal", "y ~ 0 + x + z")
    arrays = pml.fit_arrays(DESIGN[:, 1:], RATING, family="ordinal", method="mle")
    alone = fit(RATING, "ordinal", "y ~ 1")
    np.testing.assert_allclose(alone.predict_proba(TABLE[:1]), [np.bincount(RATING) / ROWS])
    table = TABLE.assign(y=RATING)
    for other, data, new in (
        (bare, table, TABLE),
        (arrays, (DESIGN[:, 1:], RATING), DESIGN[:, 1:]),
    ):
        other.save(tmp_path / "fit.nc")
        loaded = pml.load(tmp_path / "fit.nc", data)
        np.testing.assert_allclose(loaded.estimate, usual.estimate)
        np.testing.assert_allclose(loaded.predict_proba(new), usual.predict_proba(TABLE))
    alone.save(tmp_path / "fit.nc")
    assert repr(pml.load(tmp_path / "fit.nc")) == repr(alone)


def test_multinomial_agrees_with_statsmodels():
    ours = fit(np.array(list("abcd"))[RATING])
    theirs = sm.MNLogit(RATING, DESIGN).fit(disp=0)
    assert_agrees(ours, theirs.params.T.ravel(), theirs.bse.T.ravel())
    assert list(ours.summary().index[2:4]) == ["b: z", "c: Intercept"]
    np.testing.assert_allclose(ours.predict_proba(TABLE), theirs.predict(), atol=1e-7)
    likeliest = ours.predict(TABLE[:40])
    np.testing.assert_allclose(likeliest["estimate"], theirs.predict()[:40].max(axis=1))
    assert list(likeliest["class"]) == list(ours.decide(TABLE[:40], "zero_one")["action"])


def test_the_multinomial_prior_ignores_the_reference_class():
    rows = TABLE.assign(y=WORDS)[:30]
    fits = [pml.fit(f"C(y, ref='{c}') ~ x + g", rows, method="map") for c in ("low", "top")]
    first, second = (each.predict_proba(rows) for each in fits)
    assert (first.columns[0], second.columns[0]) == ("low", "top")
    np.testing.assert_allclose(first, second[first.columns], atol=1e-7)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_two_classes_give_the_logit_model(family):
    ours, logit = (fit(RATING > 1, each, method="map") for each in (family, "logit"))
    np.testing.assert_allclose(ours.predict_proba(TABLE), logit.predict_proba(TABLE), atol=1e-7)


def test_a_known_sd_gives_weighted_least_squares():
    sd = np.exp(Z)
    rows = TABLE[["x"]].assign(y=X + sd * NOISE, se=sd)
    ours = pml.fit("y ~ .", rows, family=Gaussian(known_sd="se"), method="mle")
    theirs = sm.WLS(rows["y"], DESIGN[:, :2], sd**-2).fit(cov_type="fixed scale")
    assert_agrees(ours, theirs.params, theirs.bse)
    mean, outcome = ours.predict(TABLE[:5]), ours.predict(rows[:5], of="outcome")
    np.testing.assert_allclose(outcome["sd"], np.hypot(mean["sd"], sd[:5]), rtol=1e-8)


@pytest.mark.parametrize("q", [0.1, 0.5])
def test_the_quantile_mle_solves_the_linear_programme(q):
    y = X + np.exp(Z / 2) * NOISE
    dual = optimize.linprog(-y, A_eq=DESIGN.T, b_eq=np.zeros(3), bounds=(q - 1, q))
    ours = fit(y, Quantile(q))
    np.testing.assert_allclose(ours.estimate, [*-dual.eqlin.marginals, -dual.fun / ROWS], atol=1e-6)
    decided = ours.decide(TABLE, pml.losses.Pinball(q))
    np.testing.assert_allclose(decided["action"], DESIGN @ ours.estimate[:3])
    np.testing.assert_allclose(decided["expected_loss"], -dual.fun / ROWS, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "mle"])
def test_quantile_intervals_cover(method):
    rng, q, hits = np.random.default_rng(1), 0.8, []
    truth = 1 + stats.norm.ppf(q) * np.r_[1, 0.5, np.zeros(10)]
    for seed in range(25):
        x = np.c_[np.ones(800), rng.uniform(-1, 1, (800, 11))]
        y = x.sum(axis=1) + (1 + x[:, 1] / 2) * rng.standard_normal(800)
        ours = pml.fit_arrays(x, y, family=Quantile(q), method=method, seed=seed, threads=1)
        table = ours.summary(level=0.8)[:-1]
        hits += list((table["lower"] < truth) & (truth < table["upper"]))
    assert abs(np.mean(hits) - 0.8) < SIGMAS * np.sqrt(0.8 * 0.2 / len(hits))


@pytest.mark.parametrize("shape", [1e-3, 0.7, 40, 1e9])
@pytest.mark.parametrize("counts", [[0, 1, 7, 127], [0, 3, 128, 20_000]])
def test_the_negative_binomial_keeps_its_digits(shape, counts):
    def exact(y, log_r):
        r, gamma = mpmath.exp(log_r), mpmath.loggamma
        ways = gamma(y + r) - gamma(r) - gamma(y + 1)
        return ways + r * mpmath.log(r / (r + 1)) - y * mpmath.log(r + 1)

    family, point = NegativeBinomial(), np.array([[0, np.log(shape)]])
    rows = RowBlocks.pack(
        family.kernel(), np.ones((4, 1)), family.columns(np.array(counts, float), None)
    )
    with mpmath.workdps(50):
        values = [float(exact(y, point[0, 1])) for y in counts]
        slope = float(mpmath.diff(lambda t: sum(exact(y, t) for y in counts), point[0, 1]))
    np.testing.assert_allclose(rows.density().pointwise(point)[0], values, rtol=1e-10, atol=1e-13)
    assert rows.gradients(point)[0, 1] == pytest.approx(slope, rel=1e-9, abs=1e-10)


@pytest.mark.parametrize("mean", [1e-3, 30, 499, 800, 1e7])
def test_count_quantiles_are_scipys_at_any_size(mean):
    u, eta, trials = np.array([1e-6, 0.2, 0.55, 0.9999]), np.log([[mean]]), np.ceil(1.1 * mean)
    p = mean / (mean + 0.05)
    assert (Poisson().quantile(u, eta, []) == stats.poisson.ppf(u, mean)).all()
    ours = NegativeBinomial().quantile(u, eta, [np.array(0.05)])
    np.testing.assert_allclose(ours[0], stats.nbinom.ppf(u, 0.05, 1 - p), rtol=1e-6)
    ours = Logit().quantile(u, np.array([[2.0]]), [trials])
    assert (ours == stats.binom.ppf(u, trials, 1 / (1 + np.exp(-2)))).all()


def test_count_quantiles_end_on_any_mean():
    found = Poisson().quantile(np.array(0.3), np.array([-np.inf, -800, 100, np.inf]), [])
    np.testing.assert_allclose(found, [0, 0, np.exp(100), np.exp(300)], rtol=1e-9)


def test_overdispersed_successes_are_called_out():
    rng = np.random.default_rng(1)
    even, clumped = (rng.binomial(20, stats.logistic.cdf(X + sd * NOISE)) for sd in (0, 1))
    assert fit(even, trials=20).cautions == fit(1 * (NOISE > 0), trials=1).cautions == []
    theirs = sm.GLM(np.c_[clumped, 20 - clumped], DESIGN, sm.families.Binomial()).fit()
    (caution,) = fit(clumped, trials=20).cautions
    assert f"variance is {theirs.pearson_chi2 / theirs.df_resid:.1f} times" in caution
    numbered = TABLE.assign(y=clumped, row=range(ROWS))
    assert pml.fit("y ~ x + (1 | row)", numbered, trials=20, seed=1).cautions == []


def test_overdispersed_counts_are_called_out(tmp_path):
    assert fit(COUNTS, "poisson").cautions == fit(CLUMPED, "negative_binomial").cautions == []
    fit(CLUMPED, "poisson").save(tmp_path / "fit.nc")
    theirs = sm.GLM(CLUMPED, DESIGN, sm.families.Poisson()).fit()
    dispersion = theirs.pearson_chi2 / theirs.df_resid
    assert f"overdispersed: their variance is {dispersion:.1f}" in str(
        pml.load(tmp_path / "fit.nc")
    )


@pytest.mark.parametrize(
    ("family", "y", "message"),
    [
        ("student", X + np.sign(NOISE), "df is infinite"),
        ("negative_binomial", np.minimum(COUNTS, 2), "shape is infinite"),
        ("poisson", COUNTS * (G != "b"), r"all zero .* by g\[T.b\],"),
        ("negative_binomial", CLUMPED * (G != "b"), r"all zero .* by g\[T.b\],"),
        (Tobit(lower=0), (X + NOISE) * (G != "b"), r"censored .* by g\[T.b\],"),
        ("ordinal", (NOISE > 0) + 2 * (G == "b"), r"separation: g\[T.b\] can"),
        ("multinomial", np.where(G == "b", RATING % 3, RATING), r"separation: g\[T.b\] can"),
    ],
)
def test_an_infinite_mle_is_named_and_the_default_is_moderate(family, y, message):
    with pytest.raises(pml.ModelError, match=message):
        fit(y, family, "y ~ x + g")
    posterior = fit(y, family, "y ~ x + g", "auto")
    assert np.abs(posterior.draws["beta"].mean(axis=(0, 1))).max() < 15
    assert any("g[T.b]" in caution for caution in posterior.cautions) == ("T.b" in message)


@pytest.mark.parametrize("family", ["student", Quantile(0.5), Tobit(lower=1e6)])
def test_neither_a_far_origin_nor_tiny_noise_costs_digits(family):
    plain = Tobit(lower=0) if isinstance(family, Tobit) else family
    y = X + 1e-4 * NOISE / np.abs(Z) ** 0.3
    near, far = fit(y, plain).summary(), fit(1e6 + y, family).summary()
    assert ((far["estimate"] - near["estimate"]).abs() < 0.01 * near["sd"])[1:].all()
    with pytest.raises(pml.ModelError, match="sigma goes to zero"):
        fit(2 * X, plain, method="auto")


def test_ridge_by_em_keeps_df_finite_and_refuses_what_it_would_misstate():
    options = {"method": "em", "prior": pml.priors.Ridge()}
    assert fit(X + np.sign(NOISE), "student", **options).summary().loc["df", "estimate"] < 200
    for family in ("ordinal", Quantile(0.5)):
        with pytest.raises(pml.ModelError, match="These can: 'auto'"):
            fit(RATING, family, **options)


def test_huge_counts_have_an_mle():
    y = np.round(np.exp(18 + 2 * X))
    np.testing.assert_allclose(fit(y, "poisson").estimate, [18, 2, 0], atol=1e-7)


def test_heavy_censoring_does_not_narrow_the_default_prior():
    y = np.maximum(X + NOISE - 2.3, 0)
    mode, mle = (fit(y, Tobit(lower=0), method=method).summary() for method in ("map", "mle"))
    assert ((mode["estimate"] - mle["estimate"]).abs() < 0.25 * mle["sd"]).all()


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        (COUNTS - 1, "poisson", "whole numbers from 0 up.*-1"),
        (COUNTS / 2, "negative_binomial", r"whole numbers.*log\(exposure\)"),
        (0 * COUNTS, "poisson", "0 in every row"),
        (["a"] * ROWS, "multinomial", "only the value 'a'"),
        (RATING, "cloglog", "two values"),
        (X, "ordinal", "300 classes"),
        (WORDS, "student", "holds labels"),
        (X, Tobit(lower=10), "within the limits"),
        (X, "tobit", "needs a limit"),
        (X, {"tobit": {"lower": 1, "upper": 0}}, "less than"),
        (X, {"quantile": {"q": 90}}, "between 0 and 1"),
        (RATING, {"ordinal": {"link": "logistic"}}, "Did you mean 'logit'"),
        (X, Gaussian(known_sd="z"), r"`known_sd` \(z\) must be above 0"),
    ],
)
def test_a_response_that_does_not_suit_is_refused(y, family, message):
    with pytest.raises(pml.PmlError, match=message):
        fit(y, family, "y ~ x")


def test_how_far_an_outlier_lies_changes_no_quantiles_error():
    x, noise = np.random.default_rng(0).standard_normal((2, 400))
    tables = (pd.DataFrame({"x": x, "y": np.append(far, (x + noise)[1:])}) for far in (10, 1e6))
    near, far = (pml.fit("y ~ x", t, family="quantile", method="mle").summary() for t in tables)
    np.testing.assert_allclose(far["sd"][:2], near["sd"][:2], rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "mle"])
def test_a_far_quantiles_intervals_cover(method):
    """Four rows lie beyond it. Sixty tables give 120 intervals, which are nearly independent."""
    rng, truth, covered = np.random.default_rng(0), np.array([np.log(100), 0]), 0
    for seed in range(60):
        table = {"x": rng.normal(size=400), "y": rng.exponential(size=400)}
        found = pml.fit("y ~ x", table, family=Quantile(0.99), method=method, seed=seed).summary()
        covered += ((found["lower"][:2] < truth) & (truth < found["upper"][:2])).sum()
    assert covered >= stats.binom.ppf(1e-3, 120, 0.95)


def test_a_quantile_with_too_few_rows_beyond_it_is_refused():
    with pytest.raises(pml.ModelError, match="about 3 of the 300 rows lie beyond"):
        fit(X + NOISE, Quantile(0.99))
