"""What every family must do, checked against SciPy's distributions and by differences."""

from dataclasses import dataclass, field
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import Quadrature, assert_expectation

import pmlcore as pml
from pmlcore.families import FAMILIES, Gaussian, Ordinal, Quantile, Tobit
from pmlcore.families.bounds import Segment
from pmlcore.families.parameters import unconstrain
from pmlcore.inference.methods import METHODS
from pmlcore.model import RowBlocks

ROWS = 150  # more than one block, and not a whole number of them
RNG = np.random.default_rng(0)
X, Z = RNG.standard_normal((2, ROWS))
SD, TRIALS = RNG.uniform(0.5, 2, ROWS), RNG.integers(1, 12, ROWS)
G = np.arange(ROWS) % 10
ETA, U = 0.3 + 0.8 * X - 0.5 * Z, RNG.random(ROWS)


@dataclass(frozen=True)
class Case:
    """`density(y, eta, *extras)` is the log likelihood, written with SciPy alone."""

    family: Any
    y: np.ndarray
    density: Any
    parameters: tuple = ()
    known: Any = None
    options: dict = field(default_factory=dict)
    shift: float = 0  # of ETA


def distribution(family, make, *parameters, **rest):
    def density(y, eta, *parameters):
        frozen = make(eta, *parameters)
        return (getattr(frozen, "logpmf", None) if hasattr(frozen.dist, "pmf") else frozen.logpdf)(
            y
        )

    return Case(family, make(ETA, *parameters).ppf(U), density, parameters, **rest)


def binary(family, noise, trials=None):
    def density(y, eta):
        n = 1 if trials is None else trials
        return np.log(special.comb(n, y)) + y * noise.logcdf(eta) + (n - y) * noise.logsf(eta)

    y = stats.binom(1 if trials is None else trials, noise.cdf(ETA)).ppf(U)
    return Case(family, y, density, (), trials, {} if trials is None else {"trials": "trials"})


def ordinal(link, noise):
    def density(y, eta, gap):
        lower = np.where(y == 1, -np.inf, np.where(y == 2, 0, gap)) - eta
        upper = np.where(y == 1, 0, np.where(y == 2, gap, np.inf)) - eta
        above = lower > 0
        return np.log(
            np.where(above, noise.sf(lower) - noise.sf(upper), noise.cdf(upper) - noise.cdf(lower))
        )

    return Case(Ordinal(link), 1.0 + np.digitize(ETA + noise.ppf(U), [0, 1.1]), density, (1.1,))


def tobit(y, eta, sigma):
    noise = stats.norm(eta, sigma)
    return np.where(y == -0.5, noise.logcdf(y), np.where(y == 1.5, noise.logsf(y), noise.logpdf(y)))


def multinomial(y, eta):
    logs = special.log_softmax(np.concatenate([0 * eta[:1], eta]), axis=0)
    return sum((y == k) * logs[k] for k in range(3))


def asymmetric_laplace(eta, sigma):
    return stats.laplace_asymmetric((0.3 / 0.7) ** 0.5, eta, sigma / (0.3 * 0.7) ** 0.5)


def negative_binomial(eta, shape):
    return stats.nbinom(shape, shape / (shape + np.exp(eta)))


def poisson(eta):
    return stats.poisson(np.exp(eta))


def lognormal(eta, sigma):
    return stats.lognorm(sigma, 0, np.exp(eta))


def weibull(eta, sigma):
    return stats.weibull_min(1 / sigma, 0, np.exp(eta))


def with_zeros(family, make, *parameters):
    """The last parameter is `zero`. `cut` is the chance of the zeros that a hurdle replaces."""

    def density(y, eta, *parameters):
        inner, zero = make(eta, *parameters[:-1]), parameters[-1]
        logs = (inner.logpmf if hasattr(inner.dist, "pmf") else inner.logpdf)(y) + np.log1p(-zero)
        if family.startswith("hurdle"):
            return np.where(y == 0, np.log(zero), logs - inner.logsf(0))
        return np.where(y == 0, np.logaddexp(np.log(zero), logs), logs)

    shift = 1.5  # So few rows tell extra zeros from a long tail only if the counts are larger.
    inner, zero = make(ETA + shift, *parameters[:-1]), parameters[-1]
    cut = inner.cdf(0) * family.startswith("hurdle")
    y = np.where(zero < U, inner.ppf(cut + (1 - cut) * (U - zero) / (1 - zero)), 0)
    return Case(family, y, density, parameters, shift=shift)


def gamma(eta, shape):
    return stats.gamma(shape, scale=np.exp(eta) / shape)


def beta(eta, precision):
    return stats.beta(precision * special.expit(eta), precision * special.expit(-eta))


def beta_binomial(eta, precision):
    return stats.betabinom(TRIALS, *beta(eta, precision).args)


def tweedie(y, eta, dispersion, power):
    """The series is dear, and the same for every eta."""
    a, b = power - 1, 2 - power
    z = (np.where(y > 0, y, 1) / (dispersion * a)) ** (b / a) / (dispersion * b)
    distinct, places = np.unique(z + 1j * b / a, return_inverse=True)
    j = np.arange(1, 120)[:, None]
    terms = j * np.log(distinct.real) - special.gammaln(j + 1) - special.gammaln(j * distinct.imag)
    series = special.logsumexp(terms, axis=0)[places]
    deviance = (np.exp(b * eta) / b + y * np.exp(-a * eta) / a) / dispersion
    return np.where(y > 0, series - np.log(np.where(y > 0, y, 1)), 0) - deviance


def tweedie_quantiles(dispersion, power):
    a, b, j = power - 1, 2 - power, np.arange(1, 80)
    counts, scales = np.exp(b * ETA) / (dispersion * b), dispersion * a * np.exp(a * ETA)

    def excess(x, count, u):
        return np.exp(-count) + stats.poisson.pmf(j, count) @ special.gammainc(j * b / a, x) - u

    roots = [
        optimize.brentq(excess, 0, 100, row, xtol=1e-15) if excess(0, *row) < 0 else 0
        for row in zip(counts, U, strict=True)
    ]
    return scales * roots


CASES = {
    "gaussian": distribution("gaussian", stats.norm, 0.7),
    "gaussian, known sd": distribution(Gaussian("sd"), lambda eta: stats.norm(eta, SD), known=SD),
    "student": distribution("student", lambda eta, s, df: stats.t(df, eta, s), 0.7, 3.0),
    "tobit": Case(Tobit(-0.5, 1.5), np.clip(ETA + special.ndtri(U), -0.5, 1.5), tobit, (0.9,)),
    "quantile": distribution(Quantile(0.3), asymmetric_laplace, 0.4),
    "gamma": distribution("gamma", gamma, 2.5),
    "lognormal": distribution("lognormal", lognormal, 0.4),
    "weibull": distribution("weibull", weibull, 0.7),
    "tweedie": Case("tweedie", tweedie_quantiles(1.2, 1.45), tweedie, (1.2, 1.45)),
    "beta": distribution("beta", beta, 12.0),
    "probit": binary("probit", stats.norm),
    "logit": binary("logit", stats.logistic),
    "cloglog": binary("cloglog", stats.gumbel_l),
    "probit, trials": binary("probit", stats.norm, TRIALS),
    "logit, trials": binary("logit", stats.logistic, TRIALS),
    "cloglog, trials": binary("cloglog", stats.gumbel_l, TRIALS),
    "beta_binomial": distribution(
        "beta_binomial", beta_binomial, 3.0, known=TRIALS, options={"trials": "trials"}
    ),
    "poisson": distribution("poisson", poisson),
    "negative_binomial": distribution("negative_binomial", negative_binomial, 1.5),
    **{
        name: with_zeros(name, *rest)
        for name, *rest in [
            ("zero_inflated_poisson", poisson, 0.3),
            ("zero_inflated_negative_binomial", negative_binomial, 2.5, 0.3),
            ("hurdle_poisson", poisson, 0.3),
            ("hurdle_negative_binomial", negative_binomial, 2.5, 0.3),
            ("hurdle_gamma", gamma, 2.5, 0.3),
            ("hurdle_lognormal", lognormal, 0.4, 0.3),
        ]
    },
    "ordinal, logit": ordinal("logit", stats.logistic),
    "ordinal, probit": ordinal("probit", stats.norm),
    "multinomial": Case("multinomial", np.digitize(ETA + special.logit(U), [0, 1.1]), multinomial),
}
every_family = pytest.mark.parametrize("name", CASES)


def table(name):
    return pd.DataFrame({"y": CASES[name].y, "x": X, "z": Z, "sd": SD, "trials": TRIALS, "g": G})


def fit(name, formula="y ~ x + z", **options):
    case = CASES[name]
    options = {"seed": 1, "threads": 1, **case.options, **options}
    return pml.fit(formula, table(name), family=case.family, **options)


fitted = cache(fit)


def predictors(family, X, beta):
    """eta (row), or (equation, row)."""
    return (
        beta.reshape(len(family.linear_predictors), -1) if family.linear_predictors else beta
    ) @ X.T


def constrain(family, free):
    return [own.link.constrain(x) for own, x in zip(family.declared, free, strict=True)]


def at_a_point(name, size):
    """The family, its rows, a point whose eta has about this size, and that eta."""
    case, family = CASES[name], fitted(name, method="mle").family
    design = np.column_stack([np.ones(ROWS), X, Z])
    beta = size * np.resize([0.2, -0.9, 0.4, 0.7], 3 * family.kernel().predictors)
    rows = RowBlocks.pack(family.kernel(), design, family.columns(case.y * 1.0, case.known))
    point = np.append(beta, unconstrain(family.declared, case.parameters))
    return rows, point, predictors(family, design, beta)


def test_the_cases_cover_every_family():
    """But Cox's, which has no likelihood for one row, and is tested in tests/survival."""
    assert {name.split(",")[0] for name in CASES} == set(FAMILIES.classes) - {"cox"}


@every_family
@pytest.mark.parametrize("size", [1, 6])
def test_the_log_likelihood_is_scipys(name, size):
    rows, point, eta = at_a_point(name, size)
    expected = CASES[name].density(CASES[name].y, eta, *CASES[name].parameters)
    np.testing.assert_allclose(rows.density().pointwise(point[None])[0], expected, 1e-9, 1e-11)
    assert rows.values(point[None])[0] == pytest.approx(expected.sum(), rel=1e-9)


@every_family
@pytest.mark.parametrize("size", [1, 6])
def test_the_derivatives_match_differences(name, size):
    rows, point, _ = at_a_point(name, size)
    if name == "quantile":
        rows = RowBlocks(Quantile(0.3).rounded(0.2), rows.count, rows.x, rows.y)
    steps = 1e-5 * np.eye(len(point))
    value, gradient, curvature = rows.expansion(point)
    # That of the differences themselves. Each value is a sum over rows, whose roundings add up.
    rounding = np.sqrt(rows.count) * np.spacing(abs(value)) / 1e-5
    slope = (rows.values(point + steps) - rows.values(point - steps)) / 2e-5
    bend = (rows.gradients(point - steps) - rows.gradients(point + steps)) / 2e-5
    np.testing.assert_allclose(gradient, slope, rtol=1e-6, atol=1e-6 + rounding)
    np.testing.assert_allclose(curvature, bend[:3, :3], rtol=1e-6, atol=1e-6)


@every_family
def test_the_tails_meet_at_the_uniforms_that_made_the_responses(name):
    case, family = CASES[name], fitted(name, method="mle").family
    eta = np.array([ETA, -ETA]) if name == "multinomial" else ETA + case.shift
    known = [] if case.known is None else [case.known[:, None]]
    at = eta[..., None], [*map(np.atleast_1d, case.parameters), *known]
    start, end = (family.tails(case.y[:, None], np.array(k), *at)[..., 0] for k in (0.0, 1.0))
    np.testing.assert_allclose([start.sum(axis=0), end.sum(axis=0)], 1)
    steps = end[0] - start[0]
    if name not in ("multinomial", "tobit"):  # Theirs were made with other parameters.
        assert ((start[0] - 1e-9 < U) & (end[0] + 1e-9 > U)).all()
    if name != "quantile":
        chances = np.exp(case.density(case.y, eta, *case.parameters))
        np.testing.assert_allclose(steps[steps > 0], chances[steps > 0], 1e-7)


@every_family
def test_residuals_are_standard_normal_and_r2_is_a_share(name):
    residuals = fitted(name).residuals()
    assert stats.kstest(residuals, "norm").pvalue > 1e-4
    assert abs(np.corrcoef(residuals, ETA)[0, 1]) < 4 / ROWS**0.5
    if name != "quantile":
        for latent in (False, True):
            estimate, _, lower, upper = fitted(name).r2(latent=latent).iloc[0]
            assert 0 < lower < estimate < upper < 1


def subsets_of_parameters():
    for name, case in CASES.items():
        every = range(0 if name.startswith(("quantile", "ordinal")) else len(case.parameters))
        yield from ((name, chosen) for size in every for chosen in combinations(every, size + 1))


@pytest.mark.parametrize(("name", "chosen"), list(subsets_of_parameters()), ids=str)
def test_any_parameters_can_vary_by_row(name, chosen):
    """Each that is chosen has an intercept and a slope of its own."""
    case, family = CASES[name], fitted(name, method="mle").family
    columns, owners, point = [np.ones(ROWS), X], [0, 0], [0.2, -0.9]
    parameters = list(case.parameters)
    free = unconstrain(family.declared, parameters)
    for owner, k in enumerate(chosen, start=1):
        columns += [np.ones(ROWS), np.roll(Z, k)]
        owners += [owner, owner]
        point += [free[k], 0.6]
        parameters[k] = family.declared[k].link.constrain(free[k] + 0.6 * columns[-1])
    point = np.array(point + [x for k, x in enumerate(free) if k not in chosen])
    kernel, y = family.kernel().modelling(chosen), family.columns(case.y * 1.0, case.known)
    rows = RowBlocks.pack(kernel, np.column_stack(columns), y, owners=tuple(owners))

    expected = case.density(case.y, 0.2 - 0.9 * X, *parameters)
    np.testing.assert_allclose(rows.density().pointwise(point[None])[0], expected, 1e-9, 1e-11)
    assert rows.values(point[None])[0] == pytest.approx(expected.sum(), rel=1e-9)
    steps = 1e-5 * np.eye(len(point))
    slope = (rows.values(point + steps) - rows.values(point - steps)) / 2e-5
    np.testing.assert_allclose(rows.gradients(point[None])[0], slope, rtol=1e-6, atol=1e-6)


@every_family
def test_absurd_points_give_no_nan_and_no_reward(name):
    rows, point, _ = at_a_point(name, 1)
    far = np.vstack(
        [point + sign * size * np.eye(len(point)) for sign in (-1, 1) for size in (40, 1e3, 1e9)]
    )
    values = rows.values(far)
    assert (values[~np.isnan(values)] < fitted(name, method="mle").log_likelihood).all()
    assert not np.isnan(values[: len(point)]).any()


@pytest.mark.parametrize("name", [name for name in CASES if name != "multinomial"])
def test_quantiles_mean_and_variance_describe_the_likelihood(name):
    case, family = CASES[name], fitted(name, method="mle").family
    parameters = [
        np.array(6.0 if key == "df" else x)
        for key, x in zip(family.parameters, case.parameters, strict=True)
    ]
    known = None if case.known is None else case.known[:, None]
    parameters += [] if known is None else [known]
    u, eta = (np.arange(4000) + 0.5) / 4000, ETA[:, None] + case.shift
    outcomes, mean, variance = (
        family.quantile(u, eta, parameters),
        family.mean(eta, parameters)[:, 0],
        family.variance(eta, parameters)[:, 0],
    )
    if name != "quantile":  # whose "mean" is the quantile that it estimates
        np.testing.assert_allclose(outcomes.mean(axis=1), mean, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(outcomes.var(axis=1), variance, rtol=0.02, atol=2e-3)
    if name != "student":  # The rows were made from U by SciPy's quantiles.
        again = family.quantile(U[:, None], eta, [np.array(1.0)] if name == "tobit" else parameters)
        np.testing.assert_allclose(again[:, 0], case.y, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("gaussian", "quantile")])
def test_the_mle_is_scipys_maximum(name):
    case, ours = CASES[name], fitted(name, method="mle")
    design, count = np.column_stack([np.ones(ROWS), X, Z]), len(case.parameters)
    size = len(ours.estimate) - count

    def loss(free):
        eta = predictors(ours.family, design, free[:size])
        return -case.density(case.y, eta, *constrain(ours.family, free[size:])).sum()

    best = optimize.minimize(loss, np.zeros(size + count), method="BFGS", tol=1e-7)
    np.testing.assert_allclose(ours.layout.unconstrain(ours.estimate), best.x, atol=2e-5)
    assert ours.log_likelihood == pytest.approx(-best.fun, abs=1e-7)
    assert ours.log_density(table(name)).sum() == pytest.approx(-best.fun, abs=1e-7)


@pytest.mark.parametrize("name", [name for name in CASES if name != "gaussian"])
def test_the_posterior_matches_quadrature(name):
    """An intercept under N(0, 2^2), with the documented priors on the other parameters."""
    case, y = CASES[name], CASES[name].y
    has_sigma = "sigma" in fitted(name, method="mle").family.parameters
    sigma = {"scale_prior": pml.priors.HalfNormal(2)} if has_sigma else {}
    ours = fit(name, "y ~ 1", prior=pml.priors.Normal(0, 2), **sigma)
    free = ours.layout.unconstrain(ours.result.values)
    size = free.shape[-1] - len(case.parameters)
    priors = {"sigma": stats.halfnorm(0, 2), "df": stats.lognorm(1, 0, 10)}
    mean = max(y[y > 0].mean() if name.startswith("hurdle") else y.mean(), 1)
    priors["shape"] = stats.lognorm(2 + np.log(mean) / 8, 0, 2 * mean**0.5)
    zero = (np.sum(y == 0) + 0.5) / (ROWS + 1) / (2 if name.startswith("zero") else 1)
    priors["zero"] = stats.lognorm(2, 0, zero / (1 - zero))  # of its odds
    if name.endswith("gamma"):
        priors["shape"] = stats.lognorm(2.5, 0, 3 * stats.gamma.fit(y[y > 0], floc=0)[0])
    if name == "beta":
        priors["precision"] = stats.lognorm(2.5, 0, 3 * (y.mean() * (1 - y.mean()) / y.var() - 1))
    if name == "tweedie":
        sd = np.hypot(3, np.log(y.mean()) / 2)
        priors["dispersion"] = stats.lognorm(sd, 0, y.var(ddof=1) / y.mean() ** 1.5)
        priors["power"] = stats.lognorm(1)  # of the odds of power - 1
    if name == "beta_binomial":
        trials = TRIALS.mean()
        priors["precision"] = stats.lognorm(2 + np.log(trials) / 8, 0, 4 * trials**0.5)
    if name.startswith("ordinal"):
        noise = stats.norm if name.endswith("probit") else stats.logistic
        priors["gap 1"] = stats.lognorm(
            1.5, 0, np.ptp(noise.ppf([np.mean(y <= 1), np.mean(y <= 2)]))
        )

    def log_posterior(points):
        beta, parameters = np.split(np.moveaxis(points, -1, 0)[..., None], [size])
        eta = beta if name == "multinomial" else beta[0]
        total = case.density(y, eta, *constrain(ours.family, parameters)).sum(axis=-1)
        for key, log in zip(ours.family.parameters, parameters[..., 0], strict=True):
            total += priors[key].logpdf(np.exp(log)) + log
        return total + stats.norm.logpdf(beta[..., 0], 0, 2).sum(axis=0)

    steps = np.linspace(-10.4, 10.4, 27) if name == "student" else np.linspace(-8, 8, 41)
    if name.endswith("_negative_binomial"):  # Zeros and a small shape trade along a ridge.
        steps = np.arange(-26, 10, 0.8)
    axes = free.mean(axis=(0, 1))[:, None] + free.std(axis=(0, 1))[:, None] * steps
    exact = Quadrature(log_posterior, *axes)
    for j in range(len(axes)):
        assert_expectation(free[..., j], exact.mean(j))
        if (name, j) != ("quantile", 0):  # Its spread is corrected.
            assert_expectation((free[..., j] - exact.mean(j)) ** 2, exact.sd(j) ** 2)


@every_family
def test_a_saved_fit_predicts_the_same(name, tmp_path):
    before, rows = fitted(name, method="mle"), table(name)
    before.save(tmp_path / "fit.nc")
    after = pml.load(tmp_path / "fit.nc", rows)
    assert after.family == before.family and repr(after) == repr(before)
    pd.testing.assert_frame_equal(after.predict(rows[:3]), before.predict(rows[:3]))
    pd.testing.assert_series_equal(after.log_density(rows[:3]), before.log_density(rows[:3]))


def documented():
    """The table in docs/families.md of what works with what, by family."""
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text()
    lines = page.split("## What works with what")[1].split("\n## ")[0].splitlines()
    cells = [[c.strip(" `") for c in line.split("|")[1:-1]] for line in lines if line[:1] == "|"]
    return {row[0]: dict(zip(cells[0][1:], row[1:], strict=True)) for row in cells[2:]}


@every_family
def test_the_documented_table_is_true(name):
    """Whatever runs lands near the MLE, and whatever does not says so in a ModelError."""
    mle, rows = fitted(name, method="mle"), table(name)[:3]
    reference, sampled = mle.summary(), fitted(name)

    def method(key):
        options = {"bootstrap": {"draws": 10}, "exact": {"prior": pml.priors.ZellnerG()}}
        other = fit(name, method=key, **options.get(key, {})).summary()
        gaps = (other["estimate"] - reference["estimate"]) / reference["sd"]
        # Under a kink, the mean and the mode part by the order of n^(-1/4) sds, not n^(-1/2).
        bound = 6 * ROWS ** (-1 / 4 if name == "quantile" else -1 / 2)
        assert gaps.drop([*mle.family.parameters], errors="ignore").abs().max() < bound, key

    def groups():
        other = fit(name, "y ~ x + z + (1 | g)").summary().filter(regex=r"\b[xz]$", axis=0)
        assert ((other["estimate"] - reference["estimate"]).abs() / other["sd"]).max() < 1

    def loo():
        # Akaike's correction, of one for each parameter, is leave-one-out to first order.
        assert abs(mle.log_likelihood - len(reference) - sampled.loo().elpd) < len(reference) / 2

    uses = {key: lambda key=key: method(key) for key in METHODS} | {
        "outcome": lambda: sampled.predict(rows, of="outcome"),
        "proba": lambda: sampled.predict_proba(rows),
        "squared": lambda: sampled.decide(rows, "squared"),
        "zero_one": lambda: sampled.decide(rows, "zero_one"),
        "ratios": lambda: sampled.summary(exponentiate=True),
        "Jeffreys": lambda: fit(name, method="map", prior=pml.priors.Jeffreys()),
        "loo": loo,
        "groups": groups,
    }
    found = {}
    for key, use in uses.items():
        try:
            use()
            found[key] = "yes"
        except pml.ModelError as error:
            assert key not in METHODS or "These can: 'auto'" in str(error)
            found[key] = ""
    always = dict.fromkeys(["auto", "mle", "map", "vb", "bootstrap"], "yes")
    assert found == always | documented()[name]
    assert sampled.predict(rows).notna().all(axis=None)


def parameters_with_formulas():
    for name, chosen in subsets_of_parameters():
        if len(chosen) == 1:
            yield name, *chosen


@pytest.mark.slow
@pytest.mark.parametrize(("name", "position"), list(parameters_with_formulas()))
def test_any_parameter_takes_a_formula(name, position, tmp_path):
    case, rows, family = CASES[name], table(name), fitted(name, method="mle").family
    own = family.declared[position]
    formula, fits = f"y ~ x + z; {own.name} ~ sd", {}
    for key in METHODS:
        try:
            fits[key] = fit(name, formula, method=key, **{"bootstrap": {"draws": 10}}.get(key, {}))
        except pml.ModelError as error:
            assert "These can: 'auto'" in str(error), key
    assert set(fits) == {"auto", "mle", "reml", "map", "vb", "bootstrap"}
    sampled, mle = fits["auto"], fits["mle"]
    reference = sampled.summary().loc[["x", "z"]]
    for key, other in fits.items():
        gaps = other.summary()["estimate"][reference.index] - reference["estimate"]
        assert (gaps.abs() < reference["sd"]).all(), key

    def arithmetic(values):
        """The linear predictor, the parameter, and the log likelihood, as (draw, row)."""
        at = dict(zip(mle.summary().index, values.T[..., None], strict=True))
        eta = at["Intercept"] + at["x"] * X + at["z"] * Z
        at[own.name] = own.link.constrain(at[f"{own.name}: Intercept"] + at[f"{own.name}: sd"] * SD)
        parameters = [at[key] for key in family.parameters]
        return eta, at[own.name], case.density(case.y, eta, *parameters)

    assert arithmetic(mle.estimate[None])[2].sum() == pytest.approx(mle.log_likelihood)
    assert mle.log_likelihood > fitted(name, method="mle").log_likelihood
    eta, parameter, logs = arithmetic(sampled.estimate[None])
    np.testing.assert_allclose(sampled.predict(rows, "link")["estimate"], eta[0], atol=1e-9)
    np.testing.assert_allclose(
        sampled.predict(rows, own.name, plug_in=True)["estimate"], parameter[0]
    )
    np.testing.assert_allclose(sampled.log_density(rows, plug_in=True), logs[0], atol=1e-9)
    assert 0 < sampled.log_density(rows).sum() - sampled.loo().elpd < 2 * len(mle.estimate)
    # The rows give no reason for the further term, so Occam's factor is near 1 or below.
    assert -4 < sampled.log_evidence().estimate - fitted(name).log_evidence().estimate < 2
    outcomes = sampled.predict(rows, "outcome")
    assert outcomes.eval("lower <= @case.y <= upper").mean() > 0.95 - 4 * (0.05 / ROWS) ** 0.5
    if not family.scores:
        decided = sampled.decide(rows[:5], pml.losses.Pinball(0.975))
        np.testing.assert_allclose(decided["action"], outcomes["upper"][:5])
    sampled.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        pml.load(tmp_path / "fit.nc").predict(rows[:5], "outcome"), outcomes[:5]
    )


UNBOUNDED = ("gaussian", "quantile", "tweedie")  # whose rows are never subsampled


@pytest.mark.parametrize("name", [name for name in CASES if name not in UNBOUNDED])
@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("reach", [0.05, 1.0])
def test_the_third_derivative_is_within_its_bound(name, size, reach):
    """Along every corner and edge of the box, by differences of the kernel's values."""
    case, family = CASES[name], fitted(name, method="mle").family
    rows, _, eta = at_a_point(name, size)
    logs = np.array(unconstrain(family.declared, case.parameters))
    reaches = reach * np.resize([1, 0.6, 0.8, 1], eta.shape)
    count, tightest = eta.size // ROWS, 0
    for signs in product((-1, 0, 1), repeat=count + len(logs)):
        by_eta, by_logs = np.split(np.array(signs), [count])
        step, log_steps = (by_eta * reaches.T).T, by_logs * reach
        segments = list(map(Segment, logs, np.abs(log_steps)))
        bound = family.third_derivative(rows.response(), Segment(eta, np.abs(step)), segments)
        along = RowBlocks.pack(rows.kernel, np.vstack([eta, step]).T, rows.response()).density()
        for t in np.linspace(0.04, 0.96, 4):
            points = [
                np.append(np.kron([1, s], np.eye(count)), logs + s * log_steps)
                for s in t + 0.02 * np.array([-1.5, -0.5, 0.5, 1.5])
            ]
            a, b, c, d = along.pointwise(np.array(points))
            third = np.abs(d - 3 * c + 3 * b - a) / 0.02**3
            rounding = 1e-8 * (1 + np.abs(a))
            assert (third <= bound + rounding).all()
            tightest = max(tightest, np.max(third / (bound + rounding)))
    assert tightest > 0.2 or family.quadratic
