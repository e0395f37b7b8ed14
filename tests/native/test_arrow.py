"""The block-arrow factor, sums by level and bulk normals, against dense algebra and SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pmlcore.design import build_design
from pmlcore.families import Gaussian, Logit, Multinomial, NegativeBinomial
from pmlcore.fitting import match_family
from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate, compiled_priors
from pmlcore.inference.gaussian.blocks import joint_block, partition
from pmlcore.inference.sweeps import Sweeps
from pmlcore.model import Blueprint
from pmlcore.model.level_blocks import LevelBlocks
from pmlcore.priors import Normal

FORMULAS = [
    "x + (1 | g)",
    "x + (1 + x | g) + (1 | outer) + (1 + x | top)",
    "(1 | g) + (0 + x | g)",
    "x + (1 + x | g) + (1 + x | h)",
    "x + (1 | g) + (1 | many)",
]


def model_of(formula, family, rows=900):
    rng = np.random.default_rng(0)
    g = rng.permutation(260)[np.minimum(rng.integers(300, size=rows), 259)]
    table = pd.DataFrame(
        {
            "x": rng.standard_normal(rows),
            "g": g,
            "outer": g % 31,
            "top": g % 31 % 3,
            "h": rng.integers(7, size=rows),
            "many": rng.integers(220, size=rows),
            "y": rng.integers(2 if isinstance(family, Logit) else 3, size=rows),
        }
    )
    return Blueprint(
        *match_family(build_design(f"y ~ {formula}", table), family, None), Normal(0, 2)
    ).model()


def state_of(model):
    return 0.3 * np.random.default_rng(1).standard_normal(model.index.size)


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_factor_is_that_of_the_numerical_hessian(formula):
    model = model_of(formula, Logit())
    block, state = joint_block(model, model.terms), state_of(model)
    steps = 1e-5 * np.eye(len(state))[block.members]
    hessian = (model.gradients(state - steps) - model.gradients(state + steps)) / 2e-5
    precision, identity = hessian[:, block.members], np.eye(len(steps))
    gaussian = ArrowGaussian.around(model, [block], state[None])
    factor = gaussian.factorized(0, state)
    assert_allclose(factor.divide(identity, True) @ precision, identity, atol=1e-6)
    assert_allclose(2 * factor.log_determinant, np.linalg.slogdet(precision)[1])

    z = np.random.default_rng(2).standard_normal((3, len(steps)))
    states, _ = gaussian.states(np.tile(state[block.scales], (3, 1)), z)
    assert_allclose(gaussian.scores(states)[0], z, atol=1e-9)

    covariance, priors = np.linalg.inv(precision), compiled_priors(model)
    for term in model.groups:
        own = priors[term].gradients(state - steps) - priors[term].gradients(state + steps)
        trace = priors[term].traces(state[None], factor.matrix.invert(), block.places)[0]
        assert_allclose(trace, np.sum(own[:, block.members] / 2e-5 * covariance), rtol=1e-6)


@pytest.mark.parametrize("family", [Logit(), NegativeBinomial(), Multinomial()], ids=str)
def test_the_coupling_of_blocks_is_the_curvature_times_a_step(family, monkeypatch):
    monkeypatch.setattr("pmlcore.inference.gaussian.blocks.BORDER_COST", -1e9)
    model = model_of(FORMULAS[3], family)
    state, whole = state_of(model), joint_block(model, model.terms, True)
    one = ArrowGaussian.around(model, [whole], state[None])
    two = ArrowGaussian.around(model, partition(model), state[None])
    mode = one.settled(state, np.random.default_rng(0), 0)
    assert len(two.blocks) == 2
    assert_allclose(two.settled(mode, np.random.default_rng(0), 0), mode, atol=1e-9)


@pytest.mark.parametrize("family", [Logit(), NegativeBinomial(), Multinomial()], ids=str)
@pytest.mark.parametrize("formula", FORMULAS[1:4])
def test_sums_by_level_are_those_of_the_rows(family, formula):
    model = model_of(formula, family)
    weights = np.random.default_rng(3).exponential(size=model.likelihood.count)
    rows, first = model.likelihood.weighted(weights), state_of(model)
    other_effects = np.where(np.arange(len(first)) < model.size, first, -first)
    for term in model.groups:
        kernel = LevelBlocks.of(rows, term.basis).compiled()
        for state in first, -first, other_effects, 2 * first, -first:
            values = weights * rows.density().pointwise(state[None])[0]
            expected = np.bincount(term.basis.codes, values)
            assert_allclose(kernel.totals(state, term.basis.levels), expected)


def test_the_scores_of_collapsed_sweeps_are_independent_standard_normals():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(4000) // 2, "y": rng.standard_normal(4000)})
    table["y"] += rng.standard_normal(2000)[table["g"]]
    model = Blueprint(build_design("y ~ (1 | g)", table), Gaussian(), Normal(0, 2)).model()
    gaussian = approximate(model, rng)
    z, _ = gaussian.scores(Sweeps(gaussian, [rng]).chains[0].run(1000))
    assert stats.kstest(z.ravel(), "norm").pvalue > 1e-4
    assert stats.binomtest(np.sum(np.abs(z) > 4), z.size, 2 * stats.norm.sf(4)).pvalue > 1e-4
    for each in z, (z**2 - 1) / np.sqrt(2):
        for products in each[1:] * each[:-1], each[:, 1:] * each[:, :-1]:
            assert abs(products.mean()) < 4 / np.sqrt(products.size)
