import math

import mpmath
import numpy as np
import pytest

from pmlcore._native.learning import losses as kernels

KEYS = np.array([0.0, 1.0])
TABLE = np.array([[0.0, 1.0], [5.0, -2.0]])


def column(values):
    return np.array(values, dtype=float)[:, None]


def pointwise(kernel, y, z):
    out = np.empty(len(y))
    kernel.mean(column(y), column(z), out=out)
    return out


def both(p):
    return np.hstack([1 - p, p])


# The kernel, its prediction made from a probability, and the loss in NumPy.
KERNELS = {
    "squared": (kernels.Squared(0.5), np.exp, lambda y, p: (y - np.exp(p)) ** 2 / 2),
    "linear": (kernels.Linear(3, 2), np.copy, lambda y, p: np.where(y, 3 * (1 - p), 2 * p)),
    "mismatches": (kernels.Mismatches(1), np.round, lambda y, p: y != p.round()),
    "costs": (kernels.Costs(TABLE, KEYS, KEYS), np.round, lambda y, p: TABLE[y, 1 * (p > 0.5)]),
    "log": (kernels.BinaryLog(KEYS), np.copy, lambda y, p: -np.where(y, np.log(p), np.log1p(-p))),
    "brier": (kernels.BinaryBrier(KEYS), np.copy, lambda y, p: (y - p) ** 2),
    "hinge": (kernels.Hinge(KEYS), np.log, lambda y, p: (1 - (2 * y - 1) * np.log(p)).clip(0)),
    "logistic": (kernels.Logistic(KEYS), np.log, lambda y, p: np.log1p(np.where(y, 1 / p, p))),
    "logs": (kernels.MulticlassLog(KEYS, 1e-9), both, lambda y, p: -np.log(np.where(y, p, 1 - p))),
    "briers": (kernels.MulticlassBrier(KEYS, 1e-9), both, lambda y, p: (y - p) ** 2),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_agree_with_numpy_at_every_edge_of_a_vector_block_and_chunk(name):
    kernel, predict, formula = KERNELS[name]
    rng = np.random.default_rng(1)
    for rows in (1, 7, 8, 127, 128, 129, 32768, 32768 + 131):
        y, p, weights = rng.integers(2, size=(rows, 1)), rng.random((rows, 1)), rng.random(rows)
        expected, out = formula(y, p)[:, 0], np.empty(rows)
        assert kernel.mean(y, predict(p), out=out) == pytest.approx(expected.mean(), rel=1e-13)
        np.testing.assert_allclose(out, expected, rtol=1e-13, atol=1e-15)
        assert kernel.mean(y, predict(p), weights) == pytest.approx(
            np.average(expected, weights=weights), rel=1e-13
        )


@pytest.mark.parametrize("name", KERNELS)
def test_no_rows_or_one_bad_value_give_nan(name):
    kernel, predict, _ = KERNELS[name]
    y, z, weights = np.ones((131, 1)), predict(np.full((131, 1), 0.7)), np.ones(131)
    assert math.isnan(kernel.mean(y[:0], z[:0]))
    for which in range(3):
        for bad in (np.nan, np.inf, -np.inf):
            arguments = [y.copy(), z.copy(), weights.copy()]
            arguments[which][-1] = bad
            assert math.isnan(kernel.mean(*arguments))


def test_sums_keep_what_naive_and_pairwise_summation_lose():
    costs = np.array([[1e17, 1.0, -1e17]])
    actions = np.array([0, *[1] * 40_001, 2])
    assert costs[0, actions].sum() != 40_001
    kernel = kernels.Costs(costs, KEYS[:1], np.arange(3.0))
    assert kernel.mean(np.zeros((40_003, 1)), column(actions)) == 40_001 / 40_003


def test_logarithms_keep_their_digits_at_both_ends():
    p = [5e-324, 1e-310, 1e-300, 1e-20, 1e-9, 0.3, 1 - 1e-9, 1 - 2**-53]
    scores = [-700, -40, -1e-9, 0, 3, 40, 700]
    with mpmath.workdps(40):
        event = [-float(mpmath.log(x)) for x in p]
        other = [-float(mpmath.log1p(-x)) for x in p]
        logistic = [float(mpmath.log1p(mpmath.exp(-x))) for x in scores]
    np.testing.assert_allclose(pointwise(kernels.BinaryLog(KEYS), [1] * 8, p), event, rtol=1e-14)
    np.testing.assert_allclose(pointwise(kernels.BinaryLog(KEYS), [0] * 8, p), other, rtol=1e-14)
    np.testing.assert_allclose(pointwise(kernels.Logistic(KEYS), [1] * 7, scores), logistic, 1e-14)
