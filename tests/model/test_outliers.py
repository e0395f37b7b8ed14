"""The families that resist outliers, on responses that are far from even."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import SIGMAS

import pmlcore as pml
from pmlcore.families import Quantile
from pmlcore.priors import Laplace, Ridge, ZellnerG

X, NOISE = np.random.default_rng(0).standard_normal((2, 200))


def with_outlier(value):
    return pd.DataFrame({"x": X, "y": np.append(value, (1 + 2 * X + NOISE)[1:])})


def least_loss(design, y, q):
    """The coefficients and the total pinball loss, from the linear programme's dual."""
    dual = optimize.linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=(q - 1, q))
    return -dual.eqlin.marginals, -dual.fun


@pytest.mark.parametrize("far", [1e3, 1e6, 1e30])
@pytest.mark.parametrize("prior", [None, Ridge()])
@pytest.mark.parametrize("q", [0.5, 0.9])
def test_how_far_an_outlier_lies_changes_no_quantile(q, prior, far):
    near, ours = (
        pml.fit("y ~ x", with_outlier(value), family=Quantile(q), prior=prior, seed=1).summary()[:2]
        for value in (10, far)
    )
    assert (abs(ours.estimate - near.estimate) < SIGMAS * np.hypot(ours.mcse, near.mcse)).all()
    assert ours.sd.to_numpy() == pytest.approx(near.sd, rel=0.2)


@pytest.mark.parametrize("method", ["mle", "map"])
@pytest.mark.parametrize("size", [10, 1e4])
def test_an_offset_is_the_same_as_taking_it_off_the_response(size, method):
    table = with_outlier(1e6).assign(known=size * (1 + np.cos(np.arange(200))))
    options = {"family": Quantile(0.75), "method": method, "seed": 1}
    ours = pml.fit("y ~ x", table.assign(y=table.y + table.known), offset="known", **options)
    plain = pml.fit("y ~ x", table, **options)
    pd.testing.assert_frame_equal(ours.summary()[:2], plain.summary()[:2], rtol=1e-3)


@pytest.mark.parametrize(("rows", "far", "q"), [(99, 5, 0.95), (32, 1, 0.97), (32, 1, 0.96)])
def test_a_quantile_may_lie_among_far_rows(rows, far, q):
    y = np.append(1000 + 100 * np.arange(far), NOISE[far:])
    design = np.c_[np.ones(200), np.arange(200) < rows]
    beta, loss = least_loss(design, y, q)
    fit = pml.fit_arrays(design, y, family=Quantile(q), method="mle")
    assert fit.estimate == pytest.approx([*beta, loss / 200], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("far", [1e4, 1e7, 1e30])
@pytest.mark.parametrize("apart", [0, 1000])
def test_how_far_outliers_lie_changes_no_quantile_with_groups(apart, far):
    rng, g = np.random.default_rng(0), np.arange(400) % 20
    x, noise = rng.standard_normal((2, 400))
    y = 1 + 2 * x + noise + rng.standard_normal(20)[g] + apart * (g == 5)
    tables = [
        pd.DataFrame({"x": x, "g": g, "y": np.append([value, value], y[2:])}) for value in (15, far)
    ]
    near, ours = (pml.fit("y ~ x + (1 | g)", t, family=Quantile(0.9), seed=1) for t in tables)
    before, after = (fit.summary().drop("sigma") for fit in (near, ours))
    assert (abs(after.estimate - before.estimate) < 0.25 * before.sd).all()
    assert after.sd.to_numpy() == pytest.approx(before.sd, rel=0.2)
    gaps = (ours.predict(tables[0]) - near.predict(tables[0])).estimate
    assert (abs(gaps) < 0.5 * near.predict(tables[0]).sd).all()
    added = 0.9 * 2 * (far - 15) / 400
    assert ours.draws["sigma"].mean() == pytest.approx(near.draws["sigma"].mean() + added, rel=0.01)


@pytest.mark.parametrize("floor", [None, 1, 2.5])
@pytest.mark.parametrize("q", [0.5, 0.8])
def test_idle_groups_change_no_quantile_that_misses_a_curve(q, floor):
    x, noise = np.random.default_rng(0).standard_normal((2, 1000))
    y = np.exp(x + noise / 2) if floor is None else np.maximum(1 + 2 * x + noise, floor)
    table = pd.DataFrame({"x": x, "y": y, "g": np.arange(1000) % 20})
    ours = pml.fit("y ~ x + (1 | g)", table, family=Quantile(q), seed=1).summary()[:2]
    beta, _ = least_loss(np.c_[np.ones(1000), x], y, q)
    assert (abs(ours.estimate - beta) < 2 * ours.sd).all()


def test_sigma_and_the_likelihood_still_count_the_outlier():
    table, q = with_outlier(1e6), 0.8
    beta, loss = least_loss(np.c_[np.ones(200), X], table.y, q)
    fit = pml.fit("y ~ x", table, family=Quantile(q), method="mle")
    assert fit.estimate == pytest.approx([*beta, loss / 200], rel=1e-4)
    assert fit.log_likelihood == pytest.approx(
        200 * (np.log(q * (1 - q) * 200 / loss) - 1), abs=0.02
    )


@pytest.mark.parametrize("far", [1e6, 1e30])
@pytest.mark.parametrize("prior", [None, Ridge(), ZellnerG()])
def test_an_outlier_drags_no_student_fit(prior, far):
    table = with_outlier(far)

    def loss(p):
        return -stats.t.logpdf(table.y, np.exp(p[3]), p[0] + p[1] * X, np.exp(p[2])).sum()

    best = optimize.minimize(loss, [1, 2, 0, 0]).x
    ours = pml.fit("y ~ x", table, family="student", prior=prior, seed=1).summary()[:2]
    assert (abs(ours.estimate - best[:2]) < 0.25 * ours.sd).all() and (ours.sd < 0.1).all()


def test_an_outlier_does_not_make_the_evidence_prefer_fewer_terms():
    table = with_outlier(1e12).assign(z=np.cos(np.arange(200)))
    table["y"] += 0.7 * table.z
    small, large = (
        pml.fit(formula, table, family="student", seed=1).log_evidence().estimate
        for formula in ("y ~ x", "y ~ x + z")
    )
    assert large > small + 3


@pytest.mark.parametrize("family", ["student", "quantile"])
def test_rows_that_a_skewed_column_explains_are_no_outliers(family):
    table = pd.DataFrame({"x": np.exp(4 * X), "y": 2 * np.exp(4 * X) + NOISE / np.abs(X) ** 0.2})
    mode, mle = (pml.fit("y ~ x", table, family=family, method=m).summary() for m in ("map", "mle"))
    assert (abs(mode.estimate - mle.estimate) < 0.25 * mle.sd)[:2].all()


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_levels_of_very_different_spread_each_get_their_own_error(method):
    q, rows = 0.75, 400
    spreads = np.repeat([1, 1000], rows)
    y = spreads * np.random.default_rng(1).standard_normal(2 * rows)
    table = pd.DataFrame({"y": y, "g": spreads.astype(str)})
    ours = pml.fit("y ~ 0 + g", table, family=Quantile(q), method=method, seed=1).summary()[:2]
    errors = np.array([1, 1000]) * np.sqrt(q * (1 - q) / rows) / stats.norm.pdf(stats.norm.ppf(q))
    assert ours.sd.to_numpy() == pytest.approx(errors, rel=0.35)
    assert (abs(ours.estimate - np.quantile(y.reshape(2, rows), q, axis=1)) < errors / 2).all()


def test_a_median_among_ties_lies_in_its_interval():
    table = pd.DataFrame({"x": X, "y": np.exp(X) * (NOISE > 0.5)})
    ours = pml.fit("y ~ x", table, family="quantile", seed=1).summary()[:2]
    assert (abs(ours.estimate) < 0.25 * ours.sd).all()


@pytest.mark.parametrize("noise", [1, 1e-6])
def test_a_quantile_that_is_not_unique_has_an_estimate(noise):
    rng, g = np.random.default_rng(0), np.arange(24) % 3
    for _ in range(8):
        design = np.c_[np.eye(3)[g], rng.lognormal(size=24)]
        y = rng.standard_cauchy(24)
        signal = design.sum(axis=1)
        fit = pml.fit_arrays(design, signal + noise * y, family=Quantile(0.25), method="mle")
        residuals = (signal - design @ fit.estimate[:4]) / noise + y
        loss = residuals @ (0.25 - (residuals < 0))
        assert loss == pytest.approx(least_loss(design, y, 0.25)[1], rel=1e-5)


@pytest.mark.parametrize("options", [{"method": "em"}, {"prior": Laplace(), "draws": 1000}])
def test_nearly_noiseless_rows_need_no_long_search(options):
    design = np.c_[np.ones(200), np.random.default_rng(1).standard_normal((200, 6))]
    y = design[:, :3].sum(axis=1) + 1e-10 * NOISE
    fit = pml.fit_arrays(design, y, family="student", seed=1, **options)
    assert all(check.passed for check in fit.checks)
    assert fit.estimate[:7] == pytest.approx(np.linalg.lstsq(design, y)[0], abs=1e-11)


def test_terms_that_are_all_zero_are_named():
    with pytest.raises(pml.ModelError, match="Every term is zero"):
        pml.fit_arrays(np.zeros((20, 1)), np.arange(20.0), family="student")
