"""The plots of the average prediction along a variable."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmlcore.report.canvas import GREY, SERIES, Panel, as_percent, date_ticks, shortened
from pmlcore.report.panels import ENDS, label_rows

MOST_ABREAST = 30  # characters of levels' labels that fit along an axis


def effect(
    variable: str, response: str, tables: Mapping[Any, pd.DataFrame], levels: bool, share: bool
) -> Panel:
    """Intervals for the average prediction, indexed by a variable's values or its `levels`.

    There is just one table, or one for each class, of which the likeliest are drawn. A `share` is
    drawn as a percentage.
    """
    likeliest = sorted(tables, key=lambda label: -tables[label]["estimate"].mean())[: len(SERIES)]
    tables = {label: table for label, table in tables.items() if label in likeliest}

    def draw(axes: Axes) -> None:
        lines = []
        for k, (table, colour) in enumerate(zip(tables.values(), SERIES, strict=False)):
            estimate, *ends = _ends(table, share)
            if levels:
                places = np.arange(len(table)) + 0.6 * ((k + 0.5) / len(tables) - 0.5)
                axes.hlines(places, *ends, color=colour, linewidth=2, capstyle="round")
                lines += axes.plot(estimate, places, "o", color=colour, mec="white", ms=6.5)
                label_rows(axes, table.index, most=16)
            else:
                axes.fill_between(table.index, *ends, color=colour, alpha=0.2, linewidth=0)
                lines += axes.plot(table.index, estimate, color=colour, linewidth=1.8)
                axes.set(xlabel=shortened(variable), xmargin=0)
        if all(table["estimate"].isna().all() for table in tables.values()):
            note = "The rows do not determine this."
            axes.text(0.5, 0.5, note, color=GREY, ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
        if len(tables) > 1:
            names = [shortened(label, 10) for label in tables]
            axes.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), borderpad=0)
        if isinstance(table.index, pd.DatetimeIndex):
            date_ticks(axes.xaxis)
        axis = axes.xaxis if levels else axes.yaxis
        axis.set_label_text(shortened(response, 28))
        if share:
            axis.set_major_formatter(as_percent)
        axes.set_title(shortened(variable, 26))

    height = min(2.4, 1.0 + 0.4 * sum(map(len, tables.values()))) if levels else 2.4
    return Panel(f"{response} by {variable}", draw, (3.7, height))


def interaction(
    names: tuple[str, str, str], tables: Mapping[str, pd.DataFrame], levels: bool, share: bool
) -> Panel:
    """Like `effect`, with a line for each value of another variable.

    `names` are those of the variable, of the other one and of the response.
    """
    variable, by, response = names

    def draw(axes: Axes) -> None:
        lines = []
        for k, (table, colour) in enumerate(zip(tables.values(), SERIES, strict=False)):
            estimate, *ends = _ends(table, share)
            if levels:
                places = np.arange(len(table)) + 0.3 * ((k + 0.5) / len(tables) - 0.5)
                axes.vlines(places, *ends, color=colour, linewidth=2, capstyle="round")
                lines += axes.plot(places, estimate, "o-", color=colour, lw=1, mec="white", ms=6.5)
            else:
                axes.fill_between(table.index, *ends, color=colour, alpha=0.16, linewidth=0)
                lines += axes.plot(table.index, estimate, color=colour, linewidth=1.8)
        if levels:
            texts = [shortened(label, 14) for label in table.index]
            axes.set_xticks(range(len(texts)), texts, parse_math=False)
            axes.set_xlim(-0.4, len(texts) - 0.6)
            if len(texts) * max(map(len, texts)) > MOST_ABREAST:
                axes.tick_params(axis="x", labelrotation=90 if len(texts) > 6 else 30)
        elif isinstance(table.index, pd.DatetimeIndex):
            date_ticks(axes.xaxis)
        labels, title = [shortened(label, 12) for label in tables], shortened(by, 14)
        axes.legend(lines, labels, title=title, loc="center left", bbox_to_anchor=(1, 0.5))
        axes.set(xlabel=shortened(variable), ylabel=shortened(response, 30), xmargin=0)
        if share:
            axes.yaxis.set_major_formatter(as_percent)

    return Panel(f"{response} by {variable} and {by}", draw, (3.7, 2.6))


def _ends(table: pd.DataFrame, share: bool) -> np.ndarray:
    """The estimates, lower ends and upper ends. Those of a `share` are kept from 0 to 1."""
    return (table.clip(0, 1) if share else table)[ENDS].to_numpy().T
