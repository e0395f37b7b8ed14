"""The report and the plots of smooths, against `predict` and against curves that are known."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import ConciseDateFormatter
from scipy.special import expit

import pmlcore as pml
from pmlcore.design.indexed import IndexedMatrix
from pmlcore.information import entropy
from pmlcore.pages.sections.subject import Subject
from pmlcore.prediction.smooths import partial_effects
from pmlcore.report import canvas


def hump(rows=400):
    """y is 4 higher at x = 5 than at 0 and 10. The other columns do nothing."""
    rng = np.random.default_rng(0)
    x, z, w = rng.uniform(0, 10, (3, rows))
    table = pd.DataFrame({"x": x, "z": z, "w": w, "e": rng.normal(0, 0.5, rows)})
    table["y"] = 4 * np.sin(np.pi * x / 10) + table.e
    table["f"], table["g"] = rng.choice([*"ab"], rows), rng.choice([*"pqrstuvw"], rows)
    table["won"] = rng.random(rows) < expit(table.y - 2)
    table["kind"] = pd.cut(table.y + rng.logistic(size=rows), [-99, 2, 3.5, 99], labels=[*"ABC"])
    return table


def link(fit, rows):
    return fit.predict(rows, of="link")["estimate"].to_numpy()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ s(x) + z", {}),
        ("y ~ gp(x) + z", {"method": "reml"}),
        ("y ~ x + s(x)", {"method": "mle"}),
        ("won ~ z + s(x)", {"method": "map"}),
        ("kind ~ 0 + s(x)", {"family": "ordinal", "method": "mle"}),
    ],
)
def test_the_curve_drawn_is_the_linear_predictor_less_its_mean(formula, options):
    table = hump().assign(kind=lambda t: t.kind.cat.codes)
    fit = pml.fit(formula, table, seed=1, **options)
    x, y = fit.plot("smooths").axes[0].lines[1].get_xydata().T
    expected = link(fit, {"x": x, "z": 0 * x}) - link(fit, table.assign(z=0)).mean()
    np.testing.assert_allclose(y, expected, atol=1e-8)


@pytest.mark.parametrize("method", ["auto", "reml"])
@pytest.mark.parametrize("formula", ["y ~ 0 + s(x, by=z)", "y ~ 0 + z + s(x, by=z)"])
def test_a_varying_slope_and_its_band_are_the_prediction_for_one_unit(formula, method):
    fit = pml.fit(formula, hump().assign(y=lambda t: t.y * t.z), method=method, seed=1)
    (effect,) = partial_effects(fit)
    found = effect.tables[None]
    expected = fit.predict({"x": found.index, "z": np.ones(len(found))}, of="link")
    np.testing.assert_allclose(found, expected[found.columns], atol=1e-8)
    assert fit.plot("smooths").axes[0].get_ylabel() == "Slope of z"
    assert not effect.overlaps


def test_few_levels_share_a_panel_and_each_has_its_own_curve_and_rug():
    table = hump().assign(y=lambda t: np.where(t.f == "a", t.y, -t.y))
    fit = pml.fit("y ~ f + s(x, by=f) + s(z, by=g, k=4)", table, method="reml")
    shared, *others = fit.plot("smooths").axes
    assert len(others) == 8
    assert [text.get_text()[:6] for text in shared.get_legend().texts] == ["a (edf", "b (edf"]
    for effect, sign in zip(partial_effects(fit), (1, -1), strict=False):
        own, curve = table.x[table.f == effect.level], effect.tables[None]
        true = 4 * sign * (np.sin(np.pi * curve.index / 10) - np.sin(np.pi * own / 10).mean())
        assert (abs(curve.estimate - true) < 5 * curve.sd).all()
        np.testing.assert_array_equal(effect.counts, np.histogram(own, effect.edges[0])[0])


def test_a_factor_without_a_main_effect_gets_no_estimate_of_one(words):
    for formula, held in {"y ~ s(x, by=f)": True, "y ~ f + s(x, by=f)": False}.items():
        text = words(pml.fit(formula, hump(), method="reml"))
        assert ("add f to the formula" in text) == held
        assert ("f = b rather than a makes" in text) != held


def test_a_map_has_colour_only_near_the_rows():
    table = hump(800).query("abs(x - z) < 1.5")
    fit = pml.fit("y ~ s(x, z, k=25)", table, method="reml")
    filled = fit.plot("smooths").axes[0].collections[0]
    corners = np.vstack([path.vertices for path in filled.get_paths()])
    assert 1.5 < np.abs(corners[:, 0] - corners[:, 1]).max() < 3.5
    (effect,) = partial_effects(fit)
    found = effect.tables[None]["estimate"]
    expected = link(fit, found.index.to_frame(index=False)) - link(fit, table).mean()
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_a_cycle_of_dates_is_drawn_and_told_once(words):
    days = np.arange(0, 2000, 5)
    table = hump().assign(day=pd.Timestamp("2001-01-01") + pd.to_timedelta(days, unit="D"))
    table["y"] = np.sin(2 * np.pi * days / 365) + table.e / 10
    fit = pml.fit("y ~ s(day, period=365)", table, method="reml")
    (axes,) = fit.plot("smooths").axes
    assert isinstance(axes.xaxis.get_major_formatter(), ConciseDateFormatter)
    assert np.ptp(axes.get_xlim()) == pytest.approx(365, abs=10)
    sentence = "repeats every 365 days. It is lowest near 2001-(09|10).* highest near 2001-0[34]"
    assert re.search(sentence, words(fit))


@pytest.mark.parametrize("method", ["auto", "reml"])
def test_a_hump_is_told_by_its_range_and_a_line_by_its_slope(words, method):
    table = hump().assign(y=lambda t: t.y + t.z)
    fit = pml.fit("y ~ s(x) + s(z) + f + (1 | g)", table, method=method, seed=1)
    text = words(fit)
    findings = text[: text.index("Brackets give")]
    pattern = r"in x, which rises to a peak.*?near (\S+) and highest near (\S+), a range of (\S+)"
    low, high, size = map(float, re.search(pattern, findings).groups())
    ends = [fit.predict(table.assign(x=x))["estimate"].mean() for x in (low, high)]
    assert size == pytest.approx(np.ptp(ends), abs=0.07)  # The places are rounded to 0.1.
    assert 4 < high < 6
    assert "For 2 more in z, the change is +" in findings
    assert not re.search(r"linear\]|sd\(s", findings)
    assert [x.get_text() for x in fit.plot().axes[0].get_yticklabels()] == ["f[T.b]"]
    assert ("Influence of the prior" in text) == ("R-hat" in text) == (method == "auto")
    assert ("Restricted log likelihood" in text) == (method == "reml")


def test_a_range_must_be_clearer_than_a_step_since_its_ends_were_picked():
    (span,) = Subject(pml.fit("y ~ s(x)", hump(), method="reml"), {}).effects.changes
    faint = replace(span, estimate=2.2, sd=1.0, lower=0.24, upper=4.16)
    assert span.is_clear and not faint.is_clear


def test_a_saved_fit_draws_its_curves_without_the_rows(words, tmp_path):
    fit = pml.fit("y ~ s(x)", hump(), method="reml")
    fit.save(tmp_path / "fit.nc")
    loaded = pml.load(tmp_path / "fit.nc")
    (own,), (saved,) = partial_effects(fit), partial_effects(loaded)
    pd.testing.assert_frame_equal(own.tables[None], saved.tables[None])
    assert loaded.plot("smooths").axes[0].has_data()
    assert "s(x) is a curve whose effect on y runs between" in words(loaded)
    assert "rows lie" not in words(loaded)


def test_each_class_has_its_curve_and_its_group_effects(words):
    table = hump().astype({"kind": str})
    fit = pml.fit("kind ~ s(x) + (1 | g)", table, method="mle")
    drawn = fit.plot("smooths").axes
    assert [axes.get_title("left")[-11:] for axes in drawn] == ["B against A", "C against A"]
    x, y = drawn[1].lines[1].get_xydata().T
    assert np.ptp(link(fit, {"x": x, "g": ["p"] * len(x)})[1::2] - y) < 1e-8
    assert len(fit.plot("groups").axes) == 2
    text = words(fit)
    assert "the baseline of each class varies" in text
    assert re.search("The probability of kind = [AC] follows a curve in x", text)


def test_bits_are_those_of_the_fitted_curve_and_not_of_the_marginal_likelihood(words):
    table = hump(120)
    fit = pml.fit("won ~ s(x)", table, method="reml")
    p = fit.predict(table)["estimate"]
    loss = -np.log2(np.where(table.won, p, 1 - p)).mean()
    assert f"{entropy(table.won.value_counts(), base=2) - loss:.2f} bits Without" in words(fit)


def test_a_rug_holds_only_counts_in_round_bins():
    table = hump(20_000)
    fit = pml.fit("y ~ s(x)", table, seed=1)
    tracemalloc.start()
    (effect,) = partial_effects(fit)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # Every row at every draw would take 640 MB.
    np.testing.assert_allclose(effect.edges[0], np.arange(51) / 5)
    assert effect.counts.sum() == len(table)
    assert effect.tables[None].index[[0, -1]].tolist() == [0, 10]


def test_a_wide_factor_gets_no_columns_in_a_report(tmp_path, monkeypatch):
    table = hump(20_000).assign(k=np.arange(20_000) % 100)
    fit = pml.fit("y ~ s(x) + C(k)", table, method="reml")
    assert fit.encoder.indexed
    dense = IndexedMatrix.__array__

    def small(matrix, *given, **named):
        assert np.prod(matrix.shape) < 10**6
        return dense(matrix, *given, **named)

    monkeypatch.setattr(IndexedMatrix, "__array__", small)
    monkeypatch.setattr(canvas, "as_svg", lambda panel, prefix: "")
    fit.report(tmp_path / "report.html")
    assert "follows a curve in x" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_shrinkage_prior_with_groups(words):
    text = words(pml.fit("y ~ s(x) + z + w + (1 | g)", hump(), prior="horseshoe", seed=1))
    assert all(part in text for part in ("curve in x", "8 levels of g", "Influence of the prior"))
