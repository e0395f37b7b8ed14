"""The speed page says what was measured."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks import page
from benchmarks.groups import GROUPS
from benchmarks.measuring import LOSS, RATE, ROOT, Row

PAGE = (ROOT / "docs/speed.md").read_text("utf-8")


def group(*rows, machine="one machine"):
    return {"machine": machine, "rows": [*map(asdict, rows)]}


def test_the_page_holds_the_published_results():
    groups = json.loads((ROOT / "benchmarks/published.json").read_text("utf-8"))
    assert page.render(PAGE, groups) == PAGE


def test_every_group_has_its_table():
    markers = [marked[2] for marked in page.MARKED.finditer(PAGE)]
    tabled = {name for names in markers if not names.startswith("plot") for name in names.split()}
    assert set(GROUPS) <= tabled


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (Row("", 1, 4, "", "s"), "4x faster"),
        (Row("", 4, 1, "", "s"), "4x slower"),
        (Row("", 4, 1, "", RATE), "4x faster"),
        (Row("", 5, 2, "", "MB"), "2.5x more"),
        (Row("", 0.49, 0.5, "", LOSS), "2.0% lower"),
        (Row("", 1, 1.01, "", "s"), "the same"),
        (Row("", 1, 4, "", "s", agrees=False), "answers differ"),
    ],
)
def test_a_ratio_says_who_won(row, words):
    assert page.lead(row) == words


def test_the_page_shows_failures_and_only_the_terminal_shows_targets():
    late, broken = Row("late", 3, 4, "lme4", "s", 2), Row("broken", np.nan, 5, "lme4", "s", 1)
    [table] = page.tables([late, broken])
    assert table.endswith("|late|3 s|lme4: 4 s|1.3x faster|\n|broken|failed|lme4: 5 s||\n")
    assert page.line(late).endswith("missed its target of 2 s")


def test_each_version_is_stated_once():
    groups = {
        "mle": group(machine="EPYC, 2 cores; numpy 2.4, glum 3.4."),
        "risk": group(machine="EPYC, 2 cores; numpy 2.4, lme4 1.1-31."),
        "mixtures": group(machine="EPYC, 2 cores; numpy 2.3, glum 3.4."),
    }
    assert page.machines(groups) == [
        "EPYC, 2 cores, numpy 2.4, glum 3.4, lme4 1.1-31.\n",
        "For `mixtures`: numpy 2.3.\n",
    ]


def test_groups_that_were_not_run_keep_their_rows_and_their_machine(tmp_path):
    def rate(work, ours):
        return Row(work, ours, 10, "NumPyro", RATE)

    folder, record, text = tmp_path / "bench", tmp_path / "published.json", tmp_path / "speed.md"
    folder.mkdir()
    old = {"samplers": group(rate("kept", 111)), "grouped": group(rate("rerun", 222))}
    record.write_text(json.dumps(old))
    text.write_text(PAGE, "utf-8")
    saved = {
        "grouped": rate("rerun", 333),
        "point_estimates": Row("long", np.nan, 1, "glum", "s", 1),
        "mixed_models": Row("cake", 2, 1, "lme4", "s"),
    }
    for name, row in saved.items():
        (folder / f"{name}.json").write_text(json.dumps(group(row, machine="another")))
    page.publish(folder, record, text)

    written = text.read_text("utf-8")
    assert "|kept|111|" in written
    assert "|rerun|333|" in written
    assert "222" not in written
    assert "For `samplers`: one machine" in written
    assert page.render(PAGE, json.loads(record.read_text())) == written
    for name, label in {
        "samplers": "kept",
        "point-estimates": "glum",
        "mixed-models": "cake",
    }.items():
        assert f"(speed-{name}.svg)" in written
        assert f">{label}<" in (tmp_path / f"speed-{name}.svg").read_text("utf-8")
