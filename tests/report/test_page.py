import re

import matplotlib as mpl
import numpy as np
import pandas as pd

from pmlcore.diagnostics import Check
from pmlcore.report import (
    Checks,
    Facts,
    Figures,
    Finding,
    Findings,
    Folded,
    Link,
    Section,
    Table,
    Text,
    Verdict,
    as_figure,
    panels,
    write_page,
)

LABEL = '"><i id="x">'


def intervals(estimates, names):
    values = np.array(estimates)
    return pd.DataFrame({"estimate": values, "lower": values / 2, "upper": 2 * values}, names)


def written(tmp_path, blocks):
    write_page(tmp_path / "page.html", LABEL, [Section(LABEL, blocks)] * 3, LABEL)
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_every_block_escapes_its_text(tmp_path):
    cells = pd.DataFrame({LABEL: [LABEL]}, pd.Index([LABEL], name=LABEL))
    blocks = [
        Text(LABEL),
        Link(LABEL, LABEL),
        Verdict("good", LABEL, LABEL),
        Findings([Finding(LABEL, LABEL)]),
        Facts({LABEL: LABEL}),
        Checks([Check(LABEL, True, LABEL)]),
        Folded(LABEL, [Section(LABEL, [Table(cells, LABEL)])]),
        Figures([panels.intervals(intervals([1], [LABEL]), LABEL)], LABEL),
    ]
    text = written(tmp_path, blocks)
    assert "<i " not in text
    assert re.findall("<text[^>]*>([^<]*gt;)<", text) == ['"&gt;&lt;i id="x"&gt;'] * 12


def test_a_link_is_always_a_relative_path(tmp_path):
    assert 'href="a%3Ab/c%20d.html"' in written(tmp_path, [Link("go", "a:b/c d.html")])


def test_figures_are_the_same_whatever_the_users_settings_and_share_no_id(tmp_path):
    blocks = [Figures([panels.trace("x", np.sin(np.arange(40)).reshape(2, 20))], "")]
    text = written(tmp_path, blocks)
    with mpl.rc_context({"font.size": 30, "axes.facecolor": "black", "text.usetex": True}):
        assert written(tmp_path, blocks) == text
    ids = re.findall(' id="([^"]*)"', text)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'(?:href="|url\()#([^")]*)', text)) <= set(ids)


def test_rows_of_very_different_sizes_each_get_their_own_scale():
    (axes,) = as_figure([panels.intervals(intervals([1e-6, 50], ["a", "b"]), "Estimate")]).axes
    assert "own scale" in axes.get_xlabel()
    assert axes.collections[1].get_offsets()[:, 0].tolist() == [0.5, 0.5]
    assert [text.get_text() for text in axes.texts] == ["1e-06", "50"]
