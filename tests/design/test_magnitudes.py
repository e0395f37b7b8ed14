"""Within the limit units change nothing, and past it there is a message."""

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml
from pmlcore.errors import DataError
from pmlcore.formula.limits import MAX_MAGNITUDE

X, NOISE = np.random.default_rng(0).uniform(-1, 1, (2, 40))
Y = (X + NOISE) / 2
LARGE, SMALL = MAX_MAGNITUDE, 2 / MAX_MAGNITUDE


@pytest.mark.parametrize("x_unit", [LARGE, SMALL])
@pytest.mark.parametrize("y_unit", [LARGE, SMALL])
def test_least_squares_at_the_limits(x_unit, y_unit):
    fit = pml.fit("y ~ x", pd.DataFrame({"x": X * x_unit, "y": Y * y_unit}), method="mle")
    (slope, _), covariance = np.polyfit(X, Y, 1, cov=True)
    found = fit.summary().loc["x", ["estimate", "sd"]].to_numpy(float) * x_unit / y_unit
    np.testing.assert_allclose(found, [slope, np.sqrt(covariance[0, 0])], rtol=1e-8)


@pytest.mark.parametrize(("unit", "message"), [(1e150, "past the"), (1e-150, "below the")])
@pytest.mark.parametrize(
    "fit",
    [
        lambda table: pml.fit("y ~ odd", table),
        lambda table: pml.fit("odd ~ y", table),
        lambda table: pml.fit("y ~ scale(odd)", table),
        lambda table: pml.fit("y ~ poly(odd, 2)", table),
        lambda table: pml.fit("y ~ (0 + odd | g)", table),
        lambda table: pml.fit_arrays(table[["odd"]], table.y),
        lambda table: pml.fit_arrays(table[["y"]], table.odd),
        lambda table: pml.fit_mixture(table[["odd"]], 2),
    ],
)
def test_sizes_past_the_limits(fit, unit, message):
    with pytest.raises(DataError, match=f"{message} limit of 1e.60"):
        fit(pd.DataFrame({"odd": X * unit, "y": Y, "g": np.arange(len(X)) % 4}))


def test_a_logarithm_takes_any_size_and_new_rows_any_small_one():
    table = pd.DataFrame({"p": 10 ** (200 * X), "x": NOISE, "y": Y})
    fit = pml.fit("y ~ log10(p) + x", table, method="mle")
    assert fit.predict({"p": 1e200, "x": 1e-200}).estimate[0] == pytest.approx(0.5)
    with pytest.raises(DataError, match=r"x is past the limit .* \(index 0\)"):
        fit.predict({"p": 1, "x": 1e200})
