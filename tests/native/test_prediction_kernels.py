import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from pmlcore._native.prediction import composites, links
from pmlcore._native.prediction.summaries import are_within, describe

SHAPES = {
    "normal": lambda rng, size: rng.normal(5, 2, size),
    "long tail": lambda rng, size: np.exp(9 * rng.normal(size=size)),
    "two modes": lambda rng, size: rng.normal(50 * (rng.random(size) < 0.1)),
    "ties": lambda rng, size: 1.0 * rng.poisson(2, size),
    "sorted": lambda rng, size: np.sort(rng.standard_cauchy(size)),
    "constant": lambda rng, size: np.full(size, 0.1),
    "infinite": lambda rng, size: rng.choice([-np.inf, 0, 1, np.inf], size),
}
LINKS = {
    links.Exponential: np.exp,
    links.Logistic: special.expit,
    links.NormalCdf: special.ndtr,
    links.GumbelCdf: lambda x: -np.expm1(-np.exp(x)),
    links.NormalShortfall: lambda x: x * special.ndtr(x) + stats.norm.pdf(x),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("draws", [1, 3, 33, 1001, 4000])
def test_order_statistics_are_those_of_sorting(shape, draws):
    values = SHAPES[shape](np.random.default_rng(1), (40, draws))
    for shares in ([0.025, 0.975], [0.5], np.linspace(0, 1, 9)):
        ranks = np.multiply(shares, draws - 1).astype(np.intp)
        found = describe(values, ranks)
        assert_array_equal(found[:, 2:], np.sort(values)[:, ranks])
    if shape != "infinite":
        assert_allclose(found[:, :2], np.c_[values.mean(axis=1), values.std(axis=1)], atol=1e-13)


def test_a_draw_that_is_not_a_number_has_no_rank():
    assert np.isnan(describe(np.array([[1, np.nan, 3.0]]), np.array([0], np.intp))).all()


def test_only_draws_within_their_fences_are_said_to_be():
    rng = np.random.default_rng(1)
    values = np.exp(np.geomspace(0.3, 5, 300)[:, None] * rng.normal(size=(300, 2000)))
    low, high = np.quantile(values, [0.25, 0.75], axis=1)
    within = are_within(values, 20)
    assert within[:30].all()
    assert (values.max(axis=1) <= high + 20 * (high - low))[within].all()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("sd", [0, 1e-9, 0.02, 0.1, 0.3, 0.6, 1.5])
def test_links_keep_ten_digits_whether_or_not_they_interpolate(link, sd):
    eta = np.random.default_rng(1).normal(np.linspace(-12, 12, 49)[:, None], sd, (49, 1001))
    assert_allclose(link()(eta)[0], LINKS[link](eta), rtol=1e-10)


@pytest.mark.parametrize("size", [0.05, 3, 2000])
def test_softmax_is_scipys_at_any_size(size):
    eta = size * np.random.default_rng(1).normal(size=(3, 5, 5000))
    expected = special.softmax(np.concatenate([0 * eta[:1], eta]), axis=0)
    assert_allclose(composites.Softmax(4)(eta), expected, rtol=1e-10, atol=1e-300)
