"""Censored likelihoods and survival curves, against SciPy's distributions and by differences."""

from itertools import combinations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from pmlcore.families import FAMILIES, Gaussian
from pmlcore.families.bounds import Segment
from pmlcore.model import RowBlocks

ROWS = 150  # more than one block, and not a whole number of them
RNG = np.random.default_rng(0)
X, Z = RNG.standard_normal((2, ROWS))
SD, U = RNG.uniform(0.5, 2, ROWS), np.sort(RNG.random((3, ROWS)), axis=0)
DESIGN = np.column_stack([np.ones(ROWS), X])

CASES = {
    "gaussian": (stats.norm, 0.7),
    "known sd": (lambda eta: stats.norm(eta, SD),),
    "student": (lambda eta, sigma, df: stats.t(df, eta, sigma), 0.7, 3.0),
    "lognormal": (lambda eta, sigma: stats.lognorm(sigma, 0, np.exp(eta)), 0.6),
    "weibull": (lambda eta, sigma: stats.weibull_min(1 / sigma, 0, np.exp(eta)), 0.9),
    "gamma": (lambda eta, shape: stats.gamma(shape, 0, np.exp(eta) / shape), 2.5),
    "beta": (lambda eta, phi: stats.beta(phi * special.expit(eta), phi * special.expit(-eta)), 12),
}
KINDS = {"right": [0, 1], "sides": [0, 1, 2], "entered": [0, 1, 4, 5], "all": range(8)}
every_family = pytest.mark.parametrize("name", CASES)
with_parameters = pytest.mark.parametrize("name", [name for name in CASES if name != "known sd"])


def family(name):
    return (Gaussian("sd") if name == "known sd" else FAMILIES.resolve(name)).with_times()


def limits(name, kinds):
    """Rows that are exact, right- or left-censored or intervals, and then the same with entries."""
    make, *parameters = CASES[name]
    entry, lower, upper = make(0.3 + 0.4 * X, *parameters).ppf(U)
    late, kind = np.divmod(np.resize(KINDS[kinds], ROWS), 4)
    upper = np.choose(kind, [lower, np.inf, upper, upper])
    lower = np.where(kind == 2, -np.inf, lower)
    return np.column_stack([np.where(late, entry, -np.inf), lower, upper])


def log_chances(y, response):
    entry, lower, upper = y.T
    lower = np.maximum(lower, entry)
    above, below = (f(upper) - f(lower) for f in (response.sf, response.cdf))
    chance = np.where(response.sf(lower) < 0.5, -above, below)
    return np.log(np.where(lower == upper, response.pdf(lower), chance) / response.sf(entry))


def packed(name, y, design=DESIGN):
    own = family(name)
    return RowBlocks.pack(own.kernel(), design, own.columns(y, SD[: len(y)]))


def at(name, y, eta, *parameters):
    """The log likelihood, scores and curvature of one row."""
    rows = packed(name, np.array([y], dtype=float), np.ones((1, 1))).density()
    point = np.array([eta, *np.log(parameters)])
    _, scores, curvature = rows.derivatives(point)
    return rows.pointwise(point[None])[0, 0], scores[:, 0], curvature[0]


def assert_differences(rows, point, first):
    steps = 1e-5 * np.eye(len(point))
    slope = (rows.values(point + steps) - rows.values(point - steps)) / 2e-5
    assert_allclose(rows.gradients(point[None])[0], slope, rtol=1e-6, atol=1e-5)
    bend = (rows.gradients(point - 10 * steps) - rows.gradients(point + 10 * steps)) / 2e-4
    curvature = rows.density().derivatives(point)[2]
    assert_allclose(first.T * curvature @ first, bend[:2, :2], rtol=1e-5, atol=1e-3)


@every_family
@pytest.mark.parametrize("kinds", KINDS)
@pytest.mark.parametrize("size", [1, 2.5])
def test_the_likelihood_is_scipys_and_its_derivatives_match_differences(name, kinds, size):
    (make, *parameters), y = CASES[name], limits(name, kinds)
    beta, rows = size * np.array([0.2, -0.3]), packed(name, y)
    point = np.append(beta, np.log(parameters))
    expected = log_chances(y, make(DESIGN @ beta, *parameters))
    assert_allclose(rows.density().pointwise(point[None])[0], expected, 1e-9, 1e-9)
    assert rows.values(point[None])[0] == pytest.approx(expected.sum(), rel=1e-9)
    assert_differences(rows, point, DESIGN)


@with_parameters
def test_any_parameters_can_vary_by_row(name):
    (make, *usual), y, own = CASES[name], limits(name, "all"), family(name)
    for chosen in (c for size in (1, 2) for c in combinations(range(len(usual)), size)):
        columns, owners, point, parameters = [DESIGN], [0, 0], [0.2, -0.3], list(usual)
        for owner, k in enumerate(chosen, start=1):
            columns.append(np.column_stack([np.ones(ROWS), np.roll(Z, k)]))
            owners += [owner, owner]
            point += [np.log(usual[k]), 0.2]
            parameters[k] = np.exp(columns[-1] @ point[-2:])
        point = np.array(point + [np.log(x) for k, x in enumerate(usual) if k not in chosen])
        kernel = own.kernel().modelling(chosen)
        rows = RowBlocks.pack(kernel, np.hstack(columns), own.columns(y, None), owners=(*owners,))
        expected = log_chances(y, make(0.2 - 0.3 * X, *parameters))
        assert_allclose(rows.density().pointwise(point[None])[0], expected, 1e-9, 1e-9)
        assert_differences(rows, point, DESIGN)


@pytest.mark.parametrize(
    ("name", "parameters", "lower", "upper"),
    [
        ("gaussian", [1], 60, np.inf),
        ("gaussian", [1], -np.inf, -60),
        ("gaussian", [1], -60.02, -60),
        ("gaussian", [1], 60, 60.02),
        ("student", [1, 300], 500, np.inf),
        ("student", [1, 300], -501, -500),
        ("student", [1, 1e7], 45, np.inf),
        ("student", [1, 1e4], 1.7, 1.8),
        ("lognormal", [0.02], 5, np.inf),
        ("lognormal", [0.02], 0, 0.2),
        ("weibull", [0.1], 2, 2.001),
        ("weibull", [0.001], 0, 0.3),
        ("weibull", [0.001], 0.2999, 0.3),
        ("gamma", [2.5], 2000, np.inf),
        ("gamma", [2000], 0, 0.2),
        ("gamma", [1e6], 0.9999, 1.0002),
        ("gamma", [0.01], 50, 200),
        ("gamma", [9e-4], 50, 1000),
        ("gamma", [1e-14], 1, 3),
        ("beta", [5000], 0, 0.1),
        ("beta", [5000], 0.9, 0.9001),
        ("beta", [1e6], 0.4999, 0.5003),
    ],
)
def test_far_tails_and_extreme_shapes_match_the_integral_of_the_density(
    name, parameters, lower, upper
):
    """Most of these chances are below the least floating-point number."""
    density = CASES[name][0](0.0, *parameters).logpdf
    if name == "weibull":  # SciPy's own underflows.
        density = lambda t: stats.gumbel_l.logpdf(np.log(t), 0, *parameters) - np.log(t)  # noqa: E731
    top = max(density(x) for x in (lower, upper) if x and np.isfinite(x))
    area = integrate.quad(lambda t: np.exp(density(t) - top), lower, upper, epsabs=0)[0]
    y = [-np.inf, lower, upper]
    value, scores, curvature = at(name, y, 0, *parameters)
    assert value == pytest.approx(top + np.log(area), abs=1e-6)
    behind, ahead = (at(name, y, eta, *parameters)[0] for eta in (-1e-6, 1e-6))
    assert scores[0] == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-6)
    assert np.isfinite([*scores, curvature]).all()


@with_parameters
@pytest.mark.parametrize("width", 10.0 ** np.arange(-14, -2))
@pytest.mark.parametrize("lower", [0.02, 0.55, 0.97])
def test_a_narrow_interval_has_the_density_times_its_width(name, lower, width):
    (make, *parameters), upper = CASES[name], lower + width
    nodes, weights = np.polynomial.legendre.leggauss(8)
    mean = make(0.1, *parameters).pdf(lower + width * (nodes + 1) / 2) @ weights / 2
    value, scores, curvature = at(name, [-np.inf, lower, upper], 0.1, *parameters)
    assert value == pytest.approx(np.log(mean * (upper - lower)), abs=1e-8)
    if width < 1e-4:
        exact = at(name, [-np.inf, *[lower + width / 2] * 2], 0.1, *parameters)
        assert_allclose(scores, exact[1], rtol=1e-5, atol=1e-5)
        assert curvature == pytest.approx(exact[2], rel=1e-2 if name == "beta" else 1e-5)


@every_family
@pytest.mark.parametrize("kinds", KINDS)
def test_absurd_points_give_no_nan_and_no_reward(name, kinds):
    rows = packed(name, limits(name, kinds))
    point = np.array([0.3, 0.4, *np.log(CASES[name][1:])])
    steps = [sign * size * np.eye(len(point)) for size in (40, 1e3, 1e9) for sign in (-1, 1)]
    values = rows.values(point + np.vstack(steps))
    assert not (values > rows.values(point[None])[0] + 20).any()
    assert not np.isnan(values[: 2 * len(point)]).any()


@pytest.mark.parametrize("name", ["lognormal", "weibull", "gamma", "beta"])
def test_a_row_that_is_censored_at_zero_adds_nothing(name):
    value, scores, curvature = at(name, [-np.inf, 0, np.inf], -3.0, *CASES[name][1:])
    assert not np.any([value, *scores, curvature])


@with_parameters
@pytest.mark.parametrize("time", [0, 0.05, 0.6, 4, 300])
def test_survival_is_scipys_and_the_restricted_mean_is_its_area(name, time):
    (make, *usual), eta = CASES[name], np.array([[-1.0, 0.2], [0.5, 2.0], [0.0, 1.0]])
    parameters = [x * np.array([0.8, 1.5]) for x in usual]
    curves = family(name).survival(time, eta, parameters)
    assert_allclose(curves, make(eta, *parameters).sf(time), rtol=1e-9)
    means = family(name).restricted_mean(time, eta, parameters)
    for row, draw in np.ndindex(eta.shape):
        response = make(eta[row, draw], *(x[draw] for x in parameters))
        middle, (low, high) = min(response.median(), time), response.support()
        less = integrate.quad(response.cdf, low, middle)[0]
        more = integrate.quad(response.sf, middle, min(time, high))[0]
        assert means[row, draw] == pytest.approx(middle - less + more, abs=1e-7)


@pytest.mark.parametrize("name", ["gaussian", "known sd", "lognormal", "weibull"])
@pytest.mark.parametrize("reach", [0.05, 1.0])
def test_the_third_derivative_is_within_its_bound(name, reach):
    """Along every corner and edge of the box, by differences of the kernel's values."""
    y, eta, logs = limits(name, "all"), 0.4 - 1.2 * X, np.log(CASES[name][1:])
    for step, *log_steps in product((-reach, 0, reach), repeat=1 + len(logs)):
        rows = packed(name, y, np.column_stack([eta, np.full(ROWS, step)]))
        segments = list(map(Segment, logs, np.abs(log_steps)))
        bound = family(name).third_derivative(rows.response(), Segment(eta, abs(step)), segments)
        assert np.isfinite(bound).mean() > 0.6
        for t in np.linspace(0.04, 0.96, 4):
            along = t + 0.02 * np.array([-1.5, -0.5, 0.5, 1.5])
            points = np.array([[1, s, *(logs + s * np.array(log_steps))] for s in along])
            a, b, c, d = rows.density().pointwise(points)
            assert (np.abs(d - 3 * c + 3 * b - a) / 0.02**3 <= bound + 1e-8 * (1 + abs(a))).all()
