import io

import matplotlib as mpl
import numpy as np
import pytest
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint
from support import simulated

import pmlcore as pml
from pmlcore.criticism.replicates import Calibration, Replicates, binned_shares, group_codes
from pmlcore.pages import plots


@pytest.fixture(scope="module")
def table():
    return simulated("logit")


@pytest.fixture(scope="module")
def fit(table):
    return pml.fit("y ~ x + g", table, seed=1)


def test_every_kind_draws_and_leaves_matplotlib_as_it_was(fit):
    before = dict(mpl.rcParams.copy())
    kinds = [
        kind
        for kind in plots.KINDS
        if kind not in ("groups", "smooths", "survival", "hazards", "forest")
    ]
    assert plots.available(fit) == kinds
    for kind in kinds:
        figure = fit.plot(kind)
        assert all(axes.has_data() for axes in figure.axes)
        assert figure.canvas.manager is None
    assert dict(mpl.rcParams.copy()) == before


def test_the_coefficients_drawn_are_the_summarys(fit):
    (axes,) = fit.plot("coefficients").axes
    summary = fit.summary().drop("Intercept")
    assert [label.get_text() for label in axes.get_yticklabels()] == list(summary.index)
    lines, dots = axes.collections
    np.testing.assert_allclose(dots.get_offsets()[:, 0], summary["estimate"])
    np.testing.assert_allclose(np.array(lines.get_segments())[..., 0], summary[["lower", "upper"]])


def test_the_curve_drawn_is_the_mean_prediction(table):
    fit = pml.fit("y ~ x * g", table, method="mle")
    for x, y in fit.plot("effects").axes[0].lines[0].get_xydata()[::7]:
        assert y == pytest.approx(fit.predict(table.assign(x=x))["estimate"].mean())


def test_a_kind_that_does_not_apply_says_why(tmp_path):
    table = simulated("gaussian")
    fit = pml.fit("y ~ x", table, method="mle")
    assert plots.available(fit) == ["coefficients", "predictive", "effects"]
    reasons = {"trace": "no chains", "calibration": "no classes", "prior": "no prior"}
    for kind, reason in (reasons | {"efects": "mean 'effects'"}).items():
        with pytest.raises(pml.ModelError, match=reason):
            fit.plot(kind)
    assert "prior" not in plots.available(pml.fit("y ~ x", table, prior=pml.priors.Flat(), seed=1))
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    assert plots.available(loaded) == ["coefficients"]
    with pytest.raises(pml.DataError, match="data="):
        loaded.plot("predictive")


def test_labels_are_never_read_as_mathematics(table):
    table = table.rename(columns={"x": r"$\nonsense$"}).replace({"b": r"$\frac$"})
    fit = pml.fit(r"y ~ `$\nonsense$` + g", table, method="mle")
    file = io.StringIO()
    fit.plot("effects").savefig(file, format="svg")
    assert r"$\nonsense$" in file.getvalue()
    assert r"$\frac$" in file.getvalue()


def test_calibration_agrees_with_other_libraries(table):
    fit = pml.fit("y ~ x + g", table, method="mle")
    probability, found = fit.predict_proba(table)[1], Calibration.by_class(fit)[1]
    assert found.auc() == pytest.approx(metrics.roc_auc_score(table.y, probability))
    assert found.brier() == pytest.approx(metrics.brier_score_loss(table.y, probability))
    events = table.y.to_numpy()[np.argsort(probability)].reshape(10, 20).sum(axis=1)
    wilson = np.transpose(proportion_confint(events, 20, method="wilson"))
    np.testing.assert_allclose(found.table()[["lower", "upper"]], wilson, atol=1e-12)


@pytest.mark.parametrize(
    ("response", "flagged"),
    [
        (lambda x, e: x + e, None),
        (lambda x, e: x + x**2 + e, "Pattern in the residuals"),
        (lambda x, e: x + np.exp(e), "Skewness of the residuals"),
        (lambda x, e: x + e**3, "Kurtosis of the residuals"),
        (lambda x, e: x + e * np.exp(x / 2), "Unevenness of the spread"),
    ],
)
def test_predictive_checks_find_the_fault_that_was_put_in(response, flagged):
    table = simulated("gaussian", 500).assign(y=lambda t: response(t.x, t.z))
    differs = Replicates.of(pml.fit("y ~ x", table, method="mle", seed=1)).statistics["differs"]
    assert differs[flagged] if flagged else not differs.any()


@pytest.mark.parametrize("values", [np.arange(95.0), np.repeat([0.0, 1, 2], [300, 200, 1])])
def test_no_group_is_small_enough_to_show_a_row(values):
    codes = group_codes(values, 12)
    assert 2 <= len(np.bincount(codes)) <= 12
    assert np.bincount(codes).min() >= 10
    assert all(len(set(codes[values == value])) == 1 for value in values)


def test_counts_get_a_bin_each():
    counts = np.repeat([0.0, 1, 2, 3], [40, 30, 20, 10])
    edges, observed, _ = binned_shares(counts, counts[None])
    assert edges.tolist() == [-0.5, 0.5, 1.5, 2.5, 3.5]
    assert observed.tolist() == [0.4, 0.3, 0.2, 0.1]


@pytest.mark.parametrize("counted", ["frequency", "trials"])
def test_calibration_counts_every_observation(counted):
    table = simulated("logit").assign(n=np.arange(200) % 3 + 1)
    long = pml.fit("y ~ x", table.loc[table.index.repeat(table.n)], method="mle")
    table["y"] *= table.n if counted == "trials" else 1
    short = pml.fit("y ~ x", table, family="logit", method="mle", **{counted: "n"})
    (found,), (expected,) = (Calibration.by_class(fit).values() for fit in (short, long))
    np.testing.assert_allclose(found.table(), expected.table())
