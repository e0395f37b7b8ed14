"""The passes over rows, against NumPy and SciPy, at sizes around the block of 128."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import LOG_CDF

from pmlcore._native.algebra import matrix
from pmlcore._native.likelihoods.logit import Logit
from pmlcore._native.likelihoods.probit import Probit
from pmlcore.model import RowBlocks
from pmlcore.model.factor import Factor

KERNELS = {"probit": Probit, "logit": Logit}
SHAPES = [(1, 1), (5, 3), (127, 4), (128, 9), (129, 2), (300, 7)]


def problem(rows, columns):
    rng = np.random.default_rng(rows)
    X, y = rng.standard_normal((rows, columns)), rng.integers(2, size=rows).astype(float)
    return X, y, rng.standard_normal((7, columns)), rng


@pytest.mark.parametrize("family", KERNELS)
@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("parameters", [False, True])
def test_sums_over_rows(family, rows, columns, parameters):
    X, y, points, rng = problem(rows, columns)
    weights, offset = rng.random((2, rows)) if parameters else (np.ones(rows), np.zeros(rows))
    panels = RowBlocks.pack(KERNELS[family](), X, y, offset=offset if parameters else None)
    panels = panels.weighted(weights) if parameters else panels

    def each_row(points, shift=0.0):
        return LOG_CDF[family]((points @ X.T + offset + shift) * (2 * y - 1))

    step = 1e-4
    ahead, here, behind = each_row(points, step), each_row(points), each_row(points, -step)
    gradients = (ahead - behind) / (2 * step) * weights @ X
    curvature = X.T * (weights * (2 * here - ahead - behind)[0] / step**2) @ X

    assert_allclose(panels.density().pointwise(points), here, rtol=1e-12)
    assert_allclose(panels.values(points), here @ weights, rtol=1e-12)
    assert_allclose(panels.gradients(points), gradients, atol=1e-6)
    assert_allclose(panels.log_mean(points), special.logsumexp(here, 0, 1 / 7), atol=1e-12)
    value, gradient, hessian = panels.expansion(points[0])
    assert_allclose(value, here[0] @ weights, rtol=1e-12)
    assert_allclose(gradient, gradients[0], atol=1e-6)
    assert_allclose(hessian, curvature, atol=1e-4)
    assert_allclose(panels.gram(), X.T * weights @ X, atol=1e-11)


def test_no_rows():
    panels = RowBlocks.pack(Logit(), np.empty((0, 2)), np.empty(0))
    assert panels.log_mean(np.ones((3, 2))).shape == (0,)
    assert list(panels.density().values(np.ones((3, 2)))) == [0, 0, 0]


@pytest.mark.parametrize("eta", [-1e6, -300, -40, -8, -0.1, 0, 2, 8, 30])
def test_log_phi_keeps_its_digits_in_both_tails(eta):
    panels = RowBlocks.pack(Probit(), np.ones((256, 1)), np.ones(256))
    with mpmath.workdps(250):
        expected = float(mpmath.log(mpmath.ncdf(eta)))
        hazard = float(mpmath.npdf(eta) / mpmath.ncdf(eta))
    point = np.array([[eta]], dtype=float)
    assert_allclose(panels.density().pointwise(point), expected, rtol=1e-12)
    assert_allclose(panels.values(point), 256 * expected, rtol=1e-12, atol=1e-13)
    assert_allclose(panels.gradients(point), 256 * hazard, rtol=1e-12)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("order", "CF")
def test_factor_and_packed_product(rows, columns, order):
    X, y, basis, _ = problem(rows, columns)
    X = np.asarray(X, order=order)
    whole, triangle = np.column_stack([X, np.ones(rows), y]), Factor.of(X, y).triangle
    assert_allclose(triangle.T @ triangle, whole.T @ whole, atol=1e-11)
    assert not np.tril(triangle, -1).any()
    packed = RowBlocks.pack(Logit(), X, y, basis.T).x.transpose(0, 2, 1).reshape(-1, 7)
    assert_allclose(packed[:rows], X @ basis.T, atol=1e-13)
    assert not packed[rows:].any()


@pytest.mark.parametrize("rows", [0, 1, 130])
def test_normal_residual_has_twice_the_precision(rows):
    rng = np.random.default_rng(0)
    X, beta = 1e8 + rng.standard_normal((rows, 2)), np.array([1 / 3, -1 / 3])
    y = rng.standard_normal(rows)
    exact = np.vectorize(Fraction, otypes=[object])
    expected = exact(X).T @ (exact(y) - exact(X) @ exact(beta))
    parts, _ = matrix.normal_residual(X, y, beta)
    assert all(abs(error) < 1e-12 for error in exact(parts).sum(axis=1) - expected)
