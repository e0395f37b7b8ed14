import re

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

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


def test_only_what_is_too_wide_for_a_phone_is_laid_out_again(tmp_path):
    narrow = pd.DataFrame({"Risk": ["0.25"], "Verdict": ["best"]}, ["linear"])
    wide = narrow.assign(**dict.fromkeys("abc", "1,290,000 ± 140,000"))
    assert 'data-label="' not in written(tmp_path, [Table(narrow)])
    assert '<td data-label="Verdict">best' in written(tmp_path, [Table(wide)])
    chains = np.arange(40.0).reshape(2, 20)
    plots = [panels.trace("x", chains), panels.intervals(intervals([1], ["a"]), "Estimate")]
    widths = re.findall(r'<svg width="([\d.]+)pt', written(tmp_path, [Figures(plots, "")]))
    assert [float(width) / 72 for width in widths[:3]] == pytest.approx([3.7, 5.8, 3.7])


@pytest.mark.parametrize(("size", "label"), [(3e4, "20k"), (3e9, "2B"), (1000, "1000")])
def test_large_ticks_need_no_exponent(size, label):
    figure = as_figure([panels.intervals(intervals([size], ["a"]), "Estimate")])
    figure.draw_without_rendering()
    assert label in [tick.get_text() for tick in figure.axes[0].get_xticklabels()]
    assert not figure.axes[0].xaxis.get_offset_text().get_text()
