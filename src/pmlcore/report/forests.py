"""Forest plots. A table of intervals has the columns `estimate`, `lower` and `upper`."""

import re
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from pmlcore.report.canvas import BLUE, GREY, INK, ORANGE, RULE, WIDE, Panel, shortened
from pmlcore.report.panels import ENDS, UNCLEAR

MOST_NAMED = 30  # studies
ROOM = 47  # characters in a line of a ranking, on a phone
BEHIND = {"facecolor": "white", "edgecolor": "none", "pad": 0.6}


def ranked(table: pd.DataFrame, label: str, as_ratios: bool = False) -> Panel:
    """Effects, each below its words and its `figure`. Those that are not `clear` are grey.

    `as_ratios` says that the numbers are logarithms of ratios.
    """

    def draw(axes: Axes) -> None:
        values = table[ENDS].to_numpy(float).T
        estimate, lower, upper = np.exp(values.clip(-700, 700)) if as_ratios else values
        places, colours = np.arange(len(table)), np.where(table["clear"], BLUE, UNCLEAR).tolist()
        axes.axvline(int(as_ratios), color=GREY, linewidth=0.8)
        axes.hlines(places, int(as_ratios), estimate, colors=colours, linewidth=7, alpha=0.2)
        axes.hlines(places, lower, upper, colors=colours, linewidth=2, capstyle="round")
        axes.scatter(estimate, places, s=38, c=colours, edgecolors="white", lw=0.7, zorder=3)
        write = partial(axes.text, transform=axes.get_yaxis_transform(), va="bottom", bbox=BEHIND)
        for place, (words, row) in enumerate(table.iterrows()):
            write(0, place - 0.2, _abridged(words, ROOM - len(row["figure"])), color=INK)
            write(1, place - 0.2, row["figure"], color=colours[place], ha="right")
        axes.set(xlabel=label, yticks=[], ylim=(len(table) - 0.6, -0.75))
        if as_ratios:
            _ratio_axis(axes)

    return Panel(label, draw, (WIDE, 0.7 + 0.36 * len(table)))


def _abridged(words: str, room: int) -> str:
    """The longest names and labels give way first, so that what is compared can still be seen."""
    parts = re.split("( = | vs |, if |, on )", words)
    tries = ("".join(shortened(part, most) for part in parts) for most in range(room, 6, -1))
    return next((text for text in tries if len(text) <= room), shortened(words, room))


def _ratio_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    if high / low < 4:
        axes.set_xscale("linear")
        return
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
    axes.xaxis.set_major_formatter(lambda x, _: f"{x:,.6g}")
    axes.minorticks_off()


def studies(
    label: str, table: pd.DataFrame, pooled: np.ndarray, new_study: np.ndarray | None
) -> Panel:
    """Studies in order of their estimates, with squares as large as their `weight`.

    Below them are the pooled estimate, as a diamond, and the range for a new study.
    """
    table, count = table.sort_values("estimate", kind="stable"), len(table)
    is_named = count <= MOST_NAMED
    step = 1.2 if is_named else count / 12  # between the lines below the studies
    below = {"Pooled": count - 1 + 1.2 * step}
    below |= {} if new_study is None else {"A new study": count - 1 + 2.2 * step}

    def draw(axes: Axes) -> None:
        places, areas = np.arange(count), table["weight"] / table["weight"].max()
        axes.grid(False)
        axes.axvline(pooled[0], color=ORANGE, linewidth=0.7, linestyle=(0, (4, 3)))
        axes.hlines(places, table["lower"], table["upper"], color=BLUE, lw=1 if is_named else 0.4)
        axes.scatter(
            table["estimate"], places, (34 if is_named else 8) * areas + 2, BLUE, marker="s", lw=0
        )
        axes.axhline(count - 1 + 0.55 * step, color=RULE, linewidth=0.8)
        middle, lower, upper = pooled
        heights = below["Pooled"] + 0.35 * step * np.array([0, 1, 0, -1])
        axes.fill([lower, middle, upper, middle], heights, color=ORANGE, linewidth=0)
        if new_study is not None:
            axes.hlines(below["A new study"], new_study[1], new_study[2], color=ORANGE, linewidth=2)
        if table["lower"].min() < 0 < table["upper"].max():
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        names = [shortened(name, 24) for name in table.index]
        ticks: list[tuple[float, str]] = (
            [*enumerate(names)] if is_named else [(count / 2, f"{count:,} rows")]
        )
        ticks += [(place, name) for name, place in below.items()]
        axes.set_yticks(*zip(*ticks, strict=True), parse_math=False)
        axes.tick_params(axis="y", labelcolor=INK, labelsize=8)
        axes.set(xlabel=shortened(label), ylim=(max(below.values()) + 0.6 * step, -0.6 * step))

    height = 1.2 + 0.135 * count if is_named else 3.1
    return Panel(f"Forest plot of {label}", draw, (WIDE, height))
