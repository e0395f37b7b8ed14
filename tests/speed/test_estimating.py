"""The race against point estimates: its targets, and its check that the answers agree."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import mixed_models, peers
from benchmarks.estimating import Case, race
from benchmarks.workloads import frame, labels


@pytest.fixture
def case():
    """Balanced groups, so that the group effects hardly move the coefficients."""
    rng = np.random.default_rng(1)
    x, g = rng.normal(size=(600, 1)), np.arange(600) % 12
    data = frame(x, rng.normal(x[:, 0] + rng.normal(0, 2, 12)[g])).assign(g=labels(g))
    return Case("work", "y ~ x1 + (1 | g)", "gaussian", data, ["first", "second"], limit=3)


def least_squares(data, seconds=1.0):
    """With a column for each group. Groups so large and so different are hardly shrunk."""
    X = np.column_stack([data["x1"], np.eye(12)[data["g"].cat.codes]])
    slope, *intercepts = beta = np.linalg.lstsq(X, data["y"], rcond=None)[0]
    return peers.Estimate(seconds, X @ beta, slope * X[:, 0] + np.mean(intercepts))


def test_a_peer_agrees_only_if_it_fits_the_same_model(case, monkeypatch):
    right = least_squares(case.data)
    answers = {
        "right": right,
        "no groups": right._replace(own=right.typical),
        "shifted": right._replace(typical=right.typical + 2),
        "undefined": right._replace(typical=right.typical * np.nan),
    }
    monkeypatch.setattr(peers, "estimate", lambda peer, *_: answers[peer])
    rows = race(replace(case, peers=[*answers]), quick=True)
    assert [row.peer_name for row in rows if row.agrees] == ["right"]


@pytest.mark.parametrize(("seconds", "goal"), [(2, 6), (0.01, 0.5)])
def test_the_first_peer_sets_the_target(case, monkeypatch, seconds, goal):
    monkeypatch.setattr(peers, "estimate", lambda *_: least_squares(case.data, seconds))
    first, second = race(replace(case, grace=0.5), quick=True)
    assert first.goal == pytest.approx(goal)
    assert second.target is None


def test_without_r_its_peers_and_their_targets_are_skipped(case, monkeypatch):
    monkeypatch.setattr(peers, "r_versions", dict)
    monkeypatch.setattr(peers, "estimate", lambda *_: least_squares(case.data))
    (row,) = race(replace(case, peers=["lme4", "GPBoost"]), quick=True)
    assert (row.peer_name, row.target) == ("GPBoost", None)
    assert not [*mixed_models.measure(quick=False)]


def test_a_refused_fit_misses_its_target(case, monkeypatch):
    monkeypatch.setattr(peers, "estimate", lambda *_: least_squares(case.data))
    first, _ = race(replace(case, formula="y ~ absent"), quick=True)
    assert first.missed


@pytest.mark.slow
def test_lme4_is_given_the_same_table():
    if "lme4" not in peers.r_versions():
        pytest.skip("lme4 is not installed")
    sleep = next(mixed_models.cases(quick=True))
    theirs = peers.estimate("lme4", sleep.formula, sleep.family, sleep.data, runs=1)
    # The coefficients of sleepstudy, as lme4 prints them.
    np.testing.assert_allclose(theirs.typical, 251.405 + 10.467 * sleep.data["Days"], atol=0.01)
    assert next(race(sleep, quick=True)).agrees
