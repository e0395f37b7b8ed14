"""Predictions of fits with several formulas, against plain arithmetic on their draws."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import pmlcore as pml
from pmlcore.families.katz import Katz
from pmlcore.losses import Pinball
from pmlcore.prediction.counts import count_mixture

pytestmark = pytest.mark.filterwarnings("ignore::pmlcore.NewGroupWarning")

ROWS, LEVELS, TRIALS, ENDS = 600, 30, 20, [0.025, 0.975]
INTERVAL = ["estimate", "sd", "lower", "upper"]


def poisson(eta):
    return stats.poisson(np.exp(eta))


def negative_binomial(eta, shape):
    return stats.nbinom(shape, shape / (shape + np.exp(eta)))


def beta(eta, precision):
    return stats.beta(precision * special.expit(eta), precision * special.expit(-eta))


# SciPy's distribution, and true parameters. The last is the one that gets a formula.
INNER = {
    "gaussian": (stats.norm, {"sigma": 0.7}),
    "student": (lambda eta, sigma, df: stats.t(df, eta, sigma), {"sigma": 0.7, "df": 4}),
    "gamma": (lambda eta, shape: stats.gamma(shape, 0, np.exp(eta) / shape), {"shape": 3}),
    "lognormal": (lambda eta, sigma: stats.lognorm(sigma, 0, np.exp(eta)), {"sigma": 0.5}),
    "beta": (beta, {"precision": 15}),
    "beta_binomial": (
        lambda eta, precision: stats.betabinom(TRIALS, *beta(eta, precision).args),
        {"precision": 6},
    ),
    "poisson": (poisson, {}),
    "negative_binomial": (negative_binomial, {"shape": 3}),
}
WITH_ZEROS = [f"zero_inflated_{name}" for name in ("poisson", "negative_binomial")]
WITH_ZEROS += [f"hurdle_{name}" for name in ("poisson", "negative_binomial", "gamma", "lognormal")]
FAMILIES = [name for name in INNER if name != "poisson"] + WITH_ZEROS


def inner_name(name):
    return name.removeprefix("zero_inflated_").removeprefix("hurdle_")


def truth(name):
    return INNER[inner_name(name)][1] | ({"zero": 0.3} if name in WITH_ZEROS else {})


def modelled(name):
    return [*truth(name)][-1]


class Outcome:
    """A response's distribution given its two linear predictors, and any other parameters."""

    def __init__(self, name, eta, second, others):
        last = (special.expit if name in WITH_ZEROS else np.exp)(second)
        self.name, self.eta, self.parameters = name, eta, others | {modelled(name): last}
        make, own = INNER[inner_name(name)]
        self.inner = make(eta, *(self.parameters[key] for key in own))
        self.zero, self.weight = (last, 1 - last) if name in WITH_ZEROS else (0, 1)
        if name.startswith("hurdle"):
            self.weight = self.weight / self.inner.sf(0)

    def mean(self):
        return self.eta if self.name == "student" else self.weight * self.inner.mean()

    def variance(self):
        return self.weight * (self.inner.var() + self.inner.mean() ** 2) - self.mean() ** 2

    def cdf(self, y):
        if self.name == "beta_binomial":
            return sum(self.inner.pmf(k) * (k <= y) for k in range(TRIALS + 1))
        return np.where((y < 0) & (self.name in WITH_ZEROS), 0, 1 - self.weight * self.inner.sf(y))

    def ppf(self, u):
        above = np.minimum((1 - u) / self.weight, 1 - 1e-12)
        return np.where(u > self.zero, self.inner.ppf(1 - above), 0)

    def density(self, y):
        own = self.weight * (self.inner.pmf if self.is_count else self.inner.pdf)(y)
        return np.where(y == 0, self.cdf(0), own) if self.name in WITH_ZEROS else own

    @property
    def is_count(self):
        return hasattr(self.inner.dist, "pmf")

    def of(self, of):
        if of == "mean":
            return self.mean() / (TRIALS if self.name == "beta_binomial" else 1)
        found = self.ppf(0.5) if of == "median" else (self.parameters | {"link": self.eta})[of]
        return found + 0 * self.eta


@cache
def table(name):
    rng = np.random.default_rng(0)
    x, z, o, w = rng.normal(size=(4, ROWS)) * [[1], [1], [0.2], [0.2]]
    g, others = np.arange(ROWS) % LEVELS, dict(truth(name))
    first, second = rng.normal(0, 0.4, (2, LEVELS))[:, g]
    second += (special.logit if name in WITH_ZEROS else np.log)(others.pop(modelled(name)))
    outcome = Outcome(name, 1.2 + 0.4 * x + o + first, second + 0.2 * x + 0.3 * z + w, others)
    y = outcome.ppf(rng.random(ROWS))
    return pd.DataFrame({"y": y, "x": x, "z": z, "o": o, "w": w, "g": g, "n": TRIALS})


def fit_of(name, first, second, data=None, **options):
    options |= {"trials": "n"} if name == "beta_binomial" else {}
    data, formula = (
        table(name) if data is None else data,
        f"y ~ {first}; {modelled(name)} ~ {second}",
    )
    return pml.fit(formula, data, family=name, seed=1, threads=1, **options)


@cache
def fitted(name, grouped=(), method="auto"):
    """`grouped` has the positions of the linear predictors that have a group term."""
    first, second = (" + (1 | g)" * (k in grouped) for k in range(2))
    return fit_of(name, f"x + offset(o){first}", f"x + z + offset(w){second}", method=method)


def draws_of(fit, plug_in=False):
    """By the names in the summary."""
    if plug_in:
        return {key: np.array([x]) for key, x in fit.summary()["estimate"].items()}
    draws = {key: np.concatenate(x) for key, x in fit.draws.items()}
    return draws | dict(zip(fit.terms, draws["beta"].T, strict=True))


def arithmetic(fit, rows, shifts=(0, 0), plug_in=False):
    """The `Outcome` (..., row, draw), with `shifts` added to the linear predictors."""
    name, at = fit.family.name, draws_of(fit, plug_in)
    x, z, o, w = rows[["x", "z", "o", "w"]].to_numpy().T[..., None]
    a, b, c = (at[f"{modelled(name)}: {term}"] for term in ("Intercept", "x", "z"))
    eta, second = at["Intercept"] + at["x"] * x + o + shifts[0], a + b * x + c * z + w + shifts[1]
    others = {key: at[key] for key in [*truth(name)][:-1]}
    return Outcome(name, *np.broadcast_arrays(eta, second), others)


def own_effects(fit, rows):
    found, prefixes = fit.to_arviz().posterior, ("", f"{modelled(fit.family.name)}: ")
    return [
        np.concatenate(found[key].values).T[rows["g"]] if key in found else 0
        for key in (f"{prefix}effect(g)" for prefix in prefixes)
    ]


def over_groups(fit, nodes):
    """Gauss and Hermite's shifts (node, 1, draw) of each linear predictor, and their weights."""
    at, prefixes = draws_of(fit), ("", f"{modelled(fit.family.name)}: ")
    sds = [at.get(f"{prefix}sd(g)") for prefix in prefixes]
    rules = [special.roots_hermitenorm(1 if sd is None else nodes) for sd in sds]
    scores, weights = (
        np.meshgrid(*(z for z, _ in rules)),
        np.outer(rules[1][1], rules[0][1]).ravel(),
    )
    shifts = [
        z.reshape(-1, 1, 1) * (0 if sd is None else sd) for z, sd in zip(scores, sds, strict=True)
    ]
    return shifts, weights / weights.sum()


def summarized(draws):
    ends = np.quantile(draws, ENDS, axis=-1, method="inverted_cdf")
    return np.column_stack([draws.mean(axis=-1), draws.std(axis=-1), *ends])


def assert_quantiles(cdf, values, q, is_count, errors=4):
    """Within so many Monte Carlo errors of 4,000 independent outcomes."""
    error, values = errors * np.sqrt(q * (1 - q) / 4000), np.asarray(values)[:, None]
    assert (cdf(values) > q - error).all()
    assert (cdf(values - (1 if is_count else 1e-9)) < q + error).all()


def assert_predictions(fit, rows, each, **options):
    name = fit.family.name
    for of in ("mean", "link", *truth(name), *["median"] * (name != "beta_binomial")):
        found, expected = fit.predict(rows, of, **options)[INTERVAL], summarized(each.of(of))
        interpolated = of == "median" and name.endswith(("gamma", "beta"))
        assert_allclose(found, expected, 1e-3 if interpolated else 1e-7, 1e-9, err_msg=of)
    found = fit.predict(rows, "outcome", **options)
    assert_allclose(found["estimate"], each.mean().mean(axis=1), rtol=1e-7)
    assert_allclose(found["sd"] ** 2, each.variance().mean(axis=1) + each.mean().var(axis=1), 1e-7)
    errors = 1 if name.endswith(("poisson", "negative_binomial")) else 4
    for q, end in zip(ENDS, ("lower", "upper"), strict=True):
        assert_quantiles(lambda y: each.cdf(y).mean(axis=1), found[end], q, each.is_count, errors)


@pytest.mark.parametrize("plug_in", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_every_quantity_is_the_arithmetic_on_the_draws(name, plug_in):
    fit, rows = fitted(name), table(name)[:6]
    each = arithmetic(fit, rows, plug_in=plug_in)
    assert_predictions(fit, rows, each, plug_in=plug_in)
    density = each.density(rows[["y"]].to_numpy()).mean(axis=1)
    assert_allclose(fit.log_density(rows, plug_in=plug_in), np.log(density), atol=1e-8)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "beta_binomial"])
def test_the_expected_pinball_loss_is_that_of_simulated_outcomes(name):
    fit, rows = fitted(name), table(name)[:4]
    action, loss = fit.decide(rows, Pinball(0.8)).to_numpy().T
    each = arithmetic(fit, rows)
    residuals = each.ppf(np.random.default_rng(0).random((4, *each.eta.shape)))
    losses = np.maximum(0.8 * (gaps := residuals - action[:, None]), -0.2 * gaps)
    error = losses.std(axis=(0, 2)) * np.sqrt(1 / 4000 + 1 / 16000)
    assert (np.abs(loss - losses.mean(axis=(0, 2))) < 4 * error).all()


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "student"])
def test_maximum_likelihood_predicts_at_its_estimate(name):
    fit, rows = fitted(name, method="mle"), table(name)[:6]
    each = arithmetic(fit, rows, plug_in=True)
    for of in ("mean", "link", *truth(name), *["median"] * (name != "beta_binomial")):
        found, sampled = fit.predict(rows, of), fitted(name).predict(rows, of)
        assert_allclose(found["estimate"], each.of(of)[:, 0], rtol=1e-7, err_msg=of)
        if of != "median":  # The prior narrows it a little.
            assert_allclose(found["sd"], sampled["sd"], rtol=0.3, err_msg=of)
    assert_allclose(fit.predict(rows, "outcome")["estimate"], each.mean()[:, 0], rtol=1e-7)


GROUPED = [(name, at) for name in ("gaussian", "lognormal") for at in [(0,), (1,), (0, 1)]]
GROUPED += [("zero_inflated_poisson", (1,)), ("zero_inflated_poisson", (0, 1))]
GROUPED += [(name, (0, 1)) for name in ("hurdle_negative_binomial", "hurdle_gamma", "beta")]
with_groups = pytest.mark.parametrize(("name", "grouped"), GROUPED, ids=str)


@with_groups
def test_own_and_typical_groups(name, grouped):
    fit, rows = fitted(name, grouped), table(name)[:4]
    each = arithmetic(fit, rows, own_effects(fit, rows))
    assert_predictions(fit, rows, each)
    density = each.density(rows[["y"]].to_numpy()).mean(axis=1)
    assert_allclose(fit.log_density(rows), np.log(density), atol=1e-8)
    assert_predictions(fit, rows.drop(columns="g"), arithmetic(fit, rows), groups="typical")


@with_groups
def test_the_population_of_groups_matches_quadrature(name, grouped):
    fit, rows = fitted(name, grouped), table(name)[:2].drop(columns="g")
    shifts, weights = over_groups(fit, 7)
    each = arithmetic(fit, rows, shifts)
    # Over a normal log sigma, a lognormal has no mean.
    for of in [*truth(name), "link", "mean"][
        : -1 if name == "lognormal" and 1 in grouped else None
    ]:
        draws, found = (
            np.tensordot(weights, each.of(of), 1),
            fit.predict(rows, of, groups="population"),
        )
        assert_allclose(found[["lower", "upper"]], summarized(draws)[:, 2:], 1e-3, err_msg=of)
        assert (np.abs(found["estimate"] - draws.mean(axis=1)) < draws.std(axis=1) / 4).all(), of


def test_groups_that_differ_only_in_their_zeros_can_average_above_the_typical_one():
    rng = np.random.default_rng(0)
    chances = special.expit(rng.normal(-2, 1.5, LEVELS))[(rows := table("gamma"))["g"]]
    rows = rows.assign(y=rows["y"] * (rng.random(ROWS) < chances))
    fit = fit_of("hurdle_gamma", "x + offset(o)", "x + z + offset(w) + (1 | g)", rows)
    shifts, weights = over_groups(fit, 20)
    draws = np.tensordot(weights, arithmetic(fit, rows[:2], shifts).mean(), 1)
    found = fit.predict(rows[:2], groups="population")["estimate"]
    assert_allclose(found, np.median(draws, axis=1), rtol=1e-3)


@with_groups
def test_a_new_group_matches_simulation(name, grouped):
    fit, rows = fitted(name, grouped), table(name)[:3].assign(g=99)
    at, rng = draws_of(fit), np.random.default_rng(0)
    sds = [at.get(f"{prefix}sd(g)", 0) for prefix in ("", f"{modelled(name)}: ")]
    each = arithmetic(fit, rows, [sd * rng.normal(size=(10, 1, 4000)) for sd in sds])
    for of in ("mean", modelled(name), "outcome"):
        found, values = fit.predict(rows, of), None if of == "outcome" else each.of(of)
        assert found.eval("lower < estimate < upper").all()

        def cdf(y, values=values):
            return (each.cdf(y) if values is None else values <= y).mean(axis=(0, 2))

        for q, end in zip(ENDS, ("lower", "upper"), strict=True):
            assert_quantiles(cdf, found[end], q, each.is_count and of == "outcome")


@pytest.mark.slow
@with_groups
def test_the_density_in_a_new_group_matches_quadrature(name, grouped):
    """In the rows with the least, the middle and the largest responses."""
    fit, rows = fitted(name, grouped), table(name).sort_values("y").iloc[[0, 300, -1]].assign(g=99)
    shifts, weights = over_groups(fit, 40 if len(grouped) == 1 else 24)
    thinned = arithmetic(fit, rows, shifts).density(rows[["y"]].to_numpy())
    density = np.tensordot(weights, thinned, 1).mean(axis=1)
    error = np.sqrt(np.tensordot(weights, thinned**2, 1).mean(axis=1) / 4000) / density
    assert (np.abs(fit.log_density(rows) - np.log(density)) < 4 * error).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_effects_go_through_every_linear_predictor(name):
    fit, rows = fitted(name, method="map"), table(name)
    for of in ("mean", modelled(name), *["median"] * (name in ("gaussian", "lognormal"))):
        found = fit.effects(of=of)["estimate"]
        for variable in "xz":
            ahead, behind = (
                arithmetic(fit, rows.assign(**{variable: rows[variable] + step}), plug_in=True).of(
                    of
                )
                for step in (1e-4, -1e-4)
            )
            slope = (ahead - behind).mean() / 2e-4
            assert (variable in found) == (abs(slope) > 1e-9), (of, variable)
            assert found.get(variable, 0) == pytest.approx(
                slope, rel=1e-3 if of == "median" else 1e-5, abs=1e-9
            )


@pytest.mark.parametrize("groups", ["own", "typical", "population"])
@pytest.mark.parametrize(
    ("name", "of"),
    [("gaussian", "sigma"), ("zero_inflated_poisson", "mean"), ("hurdle_gamma", "zero")],
)
def test_effects_in_groups(name, of, groups):
    fit, rows = fitted(name, (0, 1)), table(name)
    at, weights = draws_of(fit), np.ones(1)
    shifts = (
        [np.array(x, ndmin=3) for x in own_effects(fit, rows)]
        if groups == "own"
        else np.zeros((2, 1, 1, 1))
    )
    if groups == "population":
        scores, weights = special.roots_hermitenorm(5)
        shifts = at["sd(g)"] ** 2 / 2, scores[:, None, None] * at[f"{modelled(name)}: sd(g)"]
    each, slope = arithmetic(fit, rows, shifts), at[f"{modelled(name)}: x"]
    rate = at["x"] - each.zero * slope if of == "mean" else slope * (1 - each.zero)
    draws = np.average((each.of(of) * rate).mean(axis=1), axis=0, weights=weights)
    found = fit.effects(groups=groups, of=of).loc["x"]
    gaps = found[["estimate", "lower", "upper"]] - summarized(draws[None])[0, [0, 2, 3]]
    assert gaps.abs().max() < draws.std() / 4


@pytest.mark.parametrize("groups", ["own", "population"])
def test_a_gaussian_s_slope_is_its_coefficient_whatever_sigma_does(groups):
    fit = fitted("gaussian", (0, 1))
    found, expected = fit.effects(groups=groups)[INTERVAL], fit.summary().loc[["x"], INTERVAL]
    assert_allclose(found, expected, rtol=1e-6)


def test_the_effect_on_a_count_s_median_is_that_of_a_short_step():
    fit, rows = fitted("negative_binomial", method="mle"), table("negative_binomial")
    ahead, behind = (
        fit.predict(rows.assign(x=rows.x + h), "median", plug_in=True) for h in (0.1, -0.1)
    )
    slopes = (ahead - behind)["estimate"] / 0.2
    found = fit.effects(of="median").loc["x", "estimate"]
    assert found == pytest.approx(slopes.mean(), abs=4 * slopes.sem())


@pytest.mark.parametrize("name", ["gaussian", "hurdle_gamma"])
@pytest.mark.filterwarnings("ignore:.*redundant")
def test_redundant_columns_change_no_prediction(name):
    rows = table(name).eval("twice = 2 * x").eval("both = x + z")
    first, second = "x + twice + offset(o)", "x + z + both + offset(w)"
    fit = fit_of(name, first, second, rows)
    assert len(fit.redundant) == 2
    assert_predictions(fit, rows[:4], arithmetic(fit, rows[:4]))


@pytest.mark.parametrize("name", ["gaussian", "zero_inflated_poisson"])
def test_a_wide_factor_in_the_mean(name):
    rows = pd.concat([table(name)] * 4, ignore_index=True).assign(f=np.arange(4 * ROWS) // 12)
    fit = fit_of(name, "x + C(f) + offset(o)", "x + z + offset(w)", rows)
    assert fit.encoder.indexed
    rows, at = rows[5::600], draws_of(fit)
    levels = np.array([at.get(f"C(f)[T.{f}]", 0 * at["x"]) for f in rows["f"]])
    each = arithmetic(fit, rows, (levels, 0))
    assert_predictions(fit, rows, each)
    density = each.density(rows[["y"]].to_numpy()).mean(axis=1)
    assert_allclose(fit.log_density(rows), np.log(density), atol=1e-8)


def test_smooths_in_both_predictors_find_their_curves():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(-3, 3, (2, 2000))
    rows = pd.DataFrame(
        {"x": x, "z": z, "y": rng.lognormal(np.sin(x), 0.4 * np.exp(np.cos(z) / 2))}
    )
    fit, grid = fit_of("lognormal", "s(x)", "s(z)", rows), np.linspace(-2.5, 2.5, 9)
    sigma = 0.4 * np.exp(np.cos(grid) / 2)
    curves = {"link": np.sin(grid), "median": np.exp(np.sin(grid)), "sigma": sigma}
    for of, curve in (curves | {"mean": np.exp(np.sin(grid) + sigma**2 / 2)}).items():
        found = fit.predict({"x": grid, "z": grid}, of)
        assert (np.abs(found["estimate"] - curve) < 4 * found["sd"]).all(), of
        assert (found["sd"] < np.ptp(curve) / 10).all(), of


@pytest.mark.parametrize("name", ["lognormal", "zero_inflated_poisson"])
def test_loaded_fits_and_partitions_predict_the_same(name, tmp_path):
    fit, rows = fitted(name, (0, 1)), table(name)[:8].assign(g=[0, 99] * 4)
    fit.save(tmp_path / "fit.nc")
    loaded, parts = pml.load(tmp_path / "fit.nc"), dd.from_pandas(rows, 3)
    for of in ("mean", "median", "outcome", "link", modelled(name)):
        expected = fit.predict(rows, of)
        pd.testing.assert_frame_equal(loaded.predict(rows, of), expected)
        pd.testing.assert_frame_equal(fit.predict(parts, of).compute(), expected)
        assert fit.predict(rows[:0], of).empty
    pd.testing.assert_frame_equal(
        fit.decide(parts, "absolute").compute(), fit.decide(rows, "absolute")
    )
    pd.testing.assert_series_equal(loaded.log_density(parts).compute(), fit.log_density(rows))


@pytest.mark.parametrize("name", ["gaussian", "zero_inflated_poisson", "hurdle_lognormal"])
def test_leaving_out_each_of_many_rows_matches_importance_sampling(name):
    rows = pd.concat([table(name)] * 5, ignore_index=True)
    fit = fit_of(name, "x + offset(o)", "x + z + offset(w)", rows)
    density = arithmetic(fit, rows[:200]).density(rows[["y"]][:200].to_numpy())
    exported = fit.to_arviz(log_likelihood=True).log_likelihood["y"].values[..., :200]
    assert_allclose(np.concatenate(exported).T, np.log(density), atol=1e-8)
    weights = 1 / density
    error = weights.std(axis=1) / weights.mean(axis=1) / np.sqrt(weights.shape[1])
    gaps = np.asarray(fit.loo().pointwise)[:200] + np.log(weights.mean(axis=1))
    assert (np.abs(gaps) < 2 * error).all()


@pytest.mark.parametrize("method", ["auto", "exact", "mle"])
def test_a_plain_gaussian_s_sigma_is_that_of_its_summary(method):
    rows, prior = table("gaussian"), {"prior": pml.priors.ZellnerG()} if method == "exact" else {}
    fit = pml.fit("y ~ x", rows, method=method, seed=1, **prior)
    found, expected = fit.predict(rows[:1], "sigma").iloc[0], fit.summary().loc["sigma", INTERVAL]
    assert_allclose(found, expected, atol=4 * 2.7 * expected["sd"] / 4000**0.5)
    pd.testing.assert_frame_equal(fit.predict(rows[:3], "median"), fit.predict(rows[:3]))
    assert fit.effects(of="sigma").empty


@pytest.mark.parametrize("name", ["gaussian", "lognormal", "gamma", "negative_binomial"])
@pytest.mark.filterwarnings("ignore::pmlcore.ExtrapolationWarning")
def test_a_vague_spread_does_not_run_off(name):
    """Far out in z, and in a new group when few are known."""
    rows, found = table(name).query("g < 3"), []
    new = pd.DataFrame({"x": 0, "z": [6, 0], "g": [0, 99]})
    formula = f"y ~ x; {modelled(name)} ~ z + (1 | g)"
    for seed in (1, 2):
        fit = pml.fit(formula, rows, family=name, seed=seed, threads=1)
        tables = [fit.predict(new, of) for of in ("mean", "outcome", modelled(name))]
        averages = [fit.predict(new, of, groups="population") for of in ("mean", modelled(name))]
        assert all(each.eval("lower <= estimate <= upper").all() for each in tables + averages)
        losses = fit.decide(new, "absolute")["expected_loss"]
        found.append([losses, *(each[key] for each in tables for key in ("estimate", "sd"))])
        found[-1] += [each["estimate"] for each in averages]
    assert_allclose(*np.log(found), atol=0.9)


@pytest.mark.parametrize("kind", ["inflated", "hurdle", "vanishing"])
@pytest.mark.parametrize("size", [0.3, 5, 2000])
@pytest.mark.parametrize("doubt", [0.03, 0.6])
def test_strata_have_the_quantiles_and_losses_of_all_draws(kind, size, doubt):
    """A hurdle's mean and shape may be `vanishing` together, which leaves a logarithmic series."""
    a, b, c = np.random.default_rng(0).normal(size=(3, 1, 1000))
    mean, shape, weight = size * np.exp(doubt * a), 2 * np.exp(doubt * b), special.expit(1 + a + c)
    if kind == "vanishing":
        mean, shape = np.array([mean, shape]) * np.exp(4 * c - 20)
    each = stats.nbinom(shape, shape / (shape + mean))
    weight = weight if kind == "inflated" else weight / each.sf(0)
    mixture = count_mixture(counts := Katz(mean, 1 / shape, weight))
    for q in (0.025, 0.5, 0.975):
        k = mixture.quantile(q)
        assert_quantiles(
            lambda y: (1 - weight * each.sf(y)).mean(axis=1) * (y[:, 0] >= 0), k, q, True, 1
        )
        biased = stats.nbinom(shape + 1, each.args[1])
        shortfall = weight * (mean * biased.sf(k - 1) - k * each.sf(k))
        loss = shortfall.mean() - (1 - q) * (np.mean(weight * mean) - k)
        assert_allclose(mixture.pinball(q, k), loss, rtol=0.005)
        own = counts.quantile(np.array(q))
        assert (weight * each.sf(own) <= 1 - q + 1e-6).all()
        assert (weight * each.sf(own - 1) > 1 - q - 1e-6)[own > 0].all()


@pytest.mark.parametrize("name", WITH_ZEROS)
@pytest.mark.parametrize(("eta", "shape"), [(-12, 1e-6), (-3, 2), (0.5, 0.2), (3, 30)])
def test_simulated_responses_have_the_family_s_distribution(name, eta, shape):
    family, eta = fitted(name).family.base, np.full((1, 1), float(eta))
    if name.endswith(("gamma", "lognormal")):
        shape = 0.5
    others = dict.fromkeys(family.parameters[:-1], np.array(shape))
    each, parameters = Outcome(name, eta, -1.0, others), [*others.values(), special.expit(-1.0)]
    values = family.simulate(np.random.default_rng(0), eta, parameters, 4000)
    for y in np.unique(np.quantile(values, [0.1, 0.4, 0.7, 0.9, 0.99], method="lower")):
        share = each.cdf(y).item()
        assert (
            abs(np.mean(values <= y) - share) <= 4 * np.sqrt(share * (1 - share) / 4000) + 1 / 4000
        )
    assert_allclose(family.variance(eta, parameters), each.variance(), rtol=1e-6)
