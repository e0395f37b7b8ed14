"""The examples in the README and the manual run as they are written, and print what they show."""

import re
import sys
import tempfile
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

import pytest

import pmlcore as pml

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tools"))  # the tools are not installed

import guides  # noqa: E402

TUTORIAL, SCORING = ROOT / "docs" / "tutorial.md", ROOT / "docs" / "guides" / "scoring.md"
PAGES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page == SCORING else [])
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if page != TUTORIAL and re.search("```py|" + guides.OUTPUT, page.read_text(encoding="utf-8"))
]
NUMBER = re.compile(r"(-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?(?:e[-+]\d+)?)")
DIAGNOSTICS = {"mcse", "ess_bulk", "ess_tail", "r_hat"}


def agree(shown, fresh, sd=0.0):
    """Whether two words differ only as another processor's draws would make them.

    Two runs' 2.5% quantiles of 3,000 effective draws are within a third of an sd, which is 4.5
    Monte Carlo errors. A number may also move by its last digit, and by 2% of itself, which
    serves a ratio's long upper tail and numbers that have no sd beside them.
    """
    old, new = NUMBER.split(shown), NUMBER.split(fresh)
    if old[::2] != new[::2]:
        return False
    for texts in zip(old[1::2], new[1::2], strict=True):
        a, b = (Decimal(text.replace(",", "")) for text in texts)
        digit = Decimal(10) ** max(a.as_tuple().exponent, b.as_tuple().exponent)
        if abs(a - b) - digit > sd / 3 + abs(float(a)) / 50:
            return False
    return True


def stale_lines(shown, fresh):
    """The pairs of lines that disagree, apart from the figures of the convergence checks."""
    shown, fresh = (re.sub(r"(?m)^(passed .*?):.*", r"\1", text) for text in (shown, fresh))
    header = []
    for lines in zip_longest(shown.splitlines(), fresh.splitlines(), fillvalue="(nothing)"):
        old, new = (line.split()[::-1] for line in lines)  # a table's columns align on the right
        if not old or old[-1] in ("estimate", "elpd_diff"):
            header = old
        row = dict(zip(header, old, strict=False))
        spread = row.get("sd") or row.get("se_diff", "")
        sd = float(spread) if NUMBER.fullmatch(spread) else 0.0
        cells = zip_longest(header, old, new, fillvalue="")
        if not all(column in DIAGNOSTICS or agree(a, b, sd) for column, a, b in cells):
            yield lines


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a page, check any output and figures that it shows, and give its variables."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run_page(page):
        fresh, names = guides.run(page, tmp_path)
        stale = list(stale_lines(page.read_text(encoding="utf-8"), fresh))
        assert not stale, f"run `make guides ONLY={page.stem}`, and read the page again"
        if guides.OUTPUT in fresh:
            assert all(drawn.is_file() for drawn in guides.figures(page, tmp_path).values())
        return names

    return run_page


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run_and_print_what_they_show(page, run):
    run(page)


@pytest.mark.parametrize(
    ("row", "stale"),
    [
        ("dose   3.31  0.441  2.30   2,900", False),
        ("dose   3.50  0.43   2.41   3,402", True),
        ("dose   3.25  0.43  -2.41   3,402", True),
        ("age    3.25  0.43   2.41   3,402", True),
        ("dose   3.25  0.43   2.41   3,402\nA new line", True),
        ("", True),
    ],
)
def test_output_is_stale_only_beyond_monte_carlo_error(row, stale):
    header = "   estimate    sd  lower ess_bulk\n"
    assert any(stale_lines(header + "dose   3.25  0.43   2.41   3,402", header + row)) == stale


def test_the_tutorial_runs_and_finds_what_it_says(run):
    found = run(TUTORIAL)
    fit, voters, costs = found["politics"], found["voters"], found["costs"]
    assert (fit.rows, fit.event, fit.family.name) == (944, "Dole", "logit")

    worse = found["scores"].loc["background"]
    assert worse["elpd_diff"] < -10 * worse["se_diff"]
    sizes = fit.effects()["estimate"].abs().sort_values(ascending=False)
    assert [name.split("[")[0] for name in sizes.index[:3]] == ["party", "party", "conservatism"]
    called = found["later"].decide(voters, costs)["action"] == "call"
    assert called.any()
    assert called.tolist() == (fit.predict(voters)["estimate"] > 3 / 4).tolist()
    assert found["policy"].risk < -3 * found["policy"].se


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"^::: pmlcore\.(\w+)", page, re.MULTILINE))
    assert set(pml.__all__) <= documented
