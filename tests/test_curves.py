"""pml.kaplan_meier: its groups, its printout and its refusals."""

import numpy as np
import pandas as pd
import pytest

import pmlcore as pml

ROWS = pd.DataFrame(
    {
        "t": [1, 2, 3, 4, 2, 4, 6, 8],
        "state": ["dead", "dead", "alive", "dead", "dead", "alive", "alive", "alive"],
        "arm": list("bbbbaaaa"),
        "site": [1, 2] * 4,
        "n": [1, 2, 1, 1, 3, 1, 1, 2],
    }
)


def curves(right, rows=ROWS, **options):
    return pml.kaplan_meier(f"Surv(t, state) ~ {right}", rows, event="dead", **options)


def test_each_group_has_its_own_curve_and_follow_up():
    found = curves("arm").at([2, 5])
    assert found.index.names == ["arm", "time"]
    assert found["survival"].tolist() == pytest.approx([0.75, 0.75, 0.5, np.nan], nan_ok=True)
    assert found["at_risk"].tolist() == [4, 2, 3, 0]
    assert curves("arm + site").at(2).loc[("b", 1, 2), "survival"] == 0.5
    assert curves("1").at(1).loc[1, "survival"] == 7 / 8


def test_the_printout_names_the_event_and_gives_the_test():
    text = str(curves("arm"))
    assert "4, where state is dead" in text
    assert "Log-rank test" in text
    assert "Log-rank" not in str(curves("1"))


def test_a_frequency_is_repeated_rows():
    counted = curves("arm + strata(site)", frequency="n")
    written = curves("arm + strata(site)", ROWS.loc[ROWS.index.repeat(ROWS["n"])])
    pd.testing.assert_frame_equal(counted.at([2, 3]), written.at([2, 3]))
    assert counted.log_rank == pytest.approx(written.log_rank)
    assert counted.log_rank.df == 1


def test_a_curve_that_empties_before_later_entries_is_flagged():
    rows = pd.DataFrame({"start": [0, 5, 5], "stop": [1, 8, 9], "event": [1, 1, 0]})
    assert "falls to 0 before" in str(pml.kaplan_meier("Surv(start, stop, event) ~ 1", rows))


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("t ~ arm", "needs a response such as"),
        ("Surv(t - 2) ~ arm", "negative time"),
        ("Surv(t) ~ poly(n, 2)", "too many values"),
        ("Surv(t) ~ (1 | arm)", "only terms that name groups"),
    ],
)
def test_what_is_no_set_of_curves_is_refused(formula, words):
    with pytest.raises(pml.PmlError, match=words):
        pml.kaplan_meier(formula, ROWS)
