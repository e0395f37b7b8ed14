import pickle

import numpy as np
import pytest
from support import simulated

import pmlcore as pml


@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + g; sigma ~ z", None), ("g ~ x", "multinomial"), ("Surv(exp(y)) ~ x", "cox")],
)
def test_every_row_of_the_summary_has_its_draws(formula, family):
    fit = pml.fit(formula, simulated("gaussian"), family=family, seed=1)
    draws = pickle.loads(pickle.dumps(fit.draws))
    for name, estimate in fit.summary()["estimate"].items():
        assert name in draws
        assert draws[name].shape == draws["beta"].shape[:2]
        assert draws[name].mean() == pytest.approx(estimate)
    np.testing.assert_array_equal(draws["x"], draws["beta"][..., fit.terms.index("x")])


def test_the_keys_come_before_columns_of_the_same_name():
    table = simulated("gaussian").rename(columns={"x": "beta", "z": "sigma"})
    draws = pml.fit("y ~ beta + sigma", table, seed=1).draws
    assert list(draws) == ["beta", "sigma"]
    np.testing.assert_array_equal(draws["`beta`"], draws["beta"][..., 1])
    np.testing.assert_array_equal(draws["`sigma`"], draws["beta"][..., 2])
    np.testing.assert_array_equal(draws["sigma (model)"], draws["sigma"])
    assert draws.get("shape") is None
    with pytest.raises(KeyError, match="Did you mean 'Intercept'"):
        draws["intercept"]
