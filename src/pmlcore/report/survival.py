"""Plots of survival curves, and of a hazard ratio over time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from pmlcore.report.canvas import BLUE, GREY, INK, PALE, SERIES, Panel, as_percent, shortened

WIDTH = 4.5  # inches. Any wider, and a phone shrinks the labels past reading.
LINE = 12  # points between the rows of the table of numbers at risk


class Cohort(NamedTuple):
    """`fitted` intervals and `observed` shares by time, and the number at risk at any times."""

    label: str
    fitted: pd.DataFrame
    observed: pd.Series
    at_risk: Callable[[np.ndarray], np.ndarray]


class Labels(NamedTuple):
    """`observed` names the steps. Without a heading for the `table`, there is none."""

    title: str
    x: str
    y: str
    observed: str
    table: str


def curves(cohorts: Sequence[Cohort], labels: Labels) -> Panel:
    """Fitted curves with their bands, under observed steps, and the numbers at risk below."""
    start = min(cohort.fitted.index[0] for cohort in cohorts)
    end = max(cohort.fitted.index[-1] for cohort in cohorts)
    ticks = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(start, end)
    ticks = ticks[(start <= ticks) & (ticks <= end)]
    least = min(min(c.fitted["lower"].min(), c.observed.min()) for c in cohorts)

    def draw(axes: Axes) -> None:
        keys = {
            "fitted": Line2D([], [], color=GREY, linewidth=1.8, linestyle=(0, (3, 1.5))),
            labels.observed: Line2D([], [], color=GREY, linewidth=1.1),
        }
        for (label, fitted, observed, _), colour in zip(cohorts, SERIES, strict=False):
            band = fitted.index, fitted["lower"], fitted["upper"]
            axes.fill_between(*band, color=colour, alpha=0.14, linewidth=0)
            axes.plot(fitted["estimate"], color=colour, linewidth=1.8, linestyle=(0, (3, 1.5)))
            (steps,) = axes.plot(observed, color=colour, linewidth=1.1, drawstyle="steps-post")
            if len(cohorts) > 1 and not labels.table:
                keys[f" {shortened(label, 16)}"] = steps
        axes.legend(keys.values(), keys, loc="best", handlelength=2.2)
        axes.yaxis.set_major_formatter(as_percent)
        axes.set_xticks(ticks, [f"{tick:z,.12g}" for tick in ticks])
        axes.set(title=shortened(labels.title, 40), xlabel=shortened(labels.x, 44), xmargin=0.03)
        bottom = 0 if least < 0.4 else 1 - 1.1 * (1 - least)
        axes.set(
            ylabel=labels.y, ylim=(bottom - 0.02 * (1 - bottom), 1 + 0.02 * (1 - bottom) + 1e-9)
        )
        if labels.table:
            _numbers_at_risk(axes, cohorts, ticks, labels.table)

    height = 3.1 + bool(labels.table) * (len(cohorts) + 1) * LINE / 72
    return Panel(f"{labels.title}: fitted and observed curves", draw, (WIDTH, height))


def _numbers_at_risk(
    axes: Axes, cohorts: Sequence[Cohort], ticks: np.ndarray, heading: str
) -> None:
    """Write the table below the axes. Its rows' colours are the key to the curves."""

    def write(text: str, x: float | None, line: int, **style: Any) -> None:
        """Without an x, it stands to the left of the axes."""
        across, at = ("axes fraction", (0.0, 0.0)) if x is None else ("data", (x, 0.0))
        offset = -16 * (x is None), -40 - LINE * line
        style |= {"annotation_clip": False, "fontsize": 8.5, "va": "center"}
        axes.annotate(text, at, offset, (across, "axes fraction"), "offset points", **style)

    write(heading, None, 0, color=GREY, ha="left")
    for line, (cohort, colour) in enumerate(zip(cohorts, SERIES, strict=False), start=1):
        write(shortened(cohort.label, 16), None, line, color=colour, ha="right", weight="bold")
        for tick, count in zip(ticks, cohort.at_risk(ticks), strict=True):
            write(f"{count:,.0f}", tick, line, color=INK, ha="center")


def hazard_ratio(
    title: str, name: str, fitted: float, dots: pd.DataFrame, curve: pd.DataFrame, times: pd.Series
) -> Panel:
    """Log ratios beside the `fitted` one. They and the `times` go by the share of events passed."""
    marks = np.interp([0.05, 0.275, 0.5, 0.725, 0.95], times.index, times)
    unit = 10 ** np.floor(np.log10(np.gradient(marks).clip(1e-3 * np.ptp(times)) / 1.5))
    marks = np.unique((marks / unit).round() * unit)
    marks = marks[(times.iloc[0] <= marks) & (marks <= times.iloc[-1])]
    usual = curve["lower"].median(), curve["upper"].median()
    shown = np.r_[0, fitted, dots["estimate"], curve["estimate"], usual].clip(-20, 20)
    low, high = shown.min() - 0.15 * np.ptp(shown), shown.max() + 0.15 * np.ptp(shown)

    def draw(axes: Axes) -> None:
        smooth = np.exp(curve.clip(-30, 30))
        axes.fill_between(curve.index, smooth["lower"], smooth["upper"], color=PALE, linewidth=0)
        axes.axhline(1, color=GREY, linewidth=0.8)
        axes.axhline(
            np.exp(fitted), color=INK, linewidth=1.1, linestyle=(0, (4, 3)), label="fitted"
        )
        axes.plot(smooth["estimate"], color=BLUE, linewidth=1.8, label="over time")
        axes.plot(np.exp(dots["estimate"].clip(-30, 30)), "o", color=INK, markersize=3.2)
        axes.set(yscale="log", ylim=np.exp([low, high]), xlim=(0, 1), ylabel="Hazard ratio")
        multiples = (1, 2, 5) if high - low < 7 else (1,)
        axes.yaxis.set_major_locator(
            LogLocator(subs=multiples) if high - low > 2 else MaxNLocator(6, steps=[1, 2, 5, 10])
        )
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:,.4g}")
        axes.set_xticks(np.interp(marks, times, times.index), [f"{x:,.10g}" for x in marks])
        axes.set(title=shortened(title, 44), xlabel=f"{shortened(name)}, spaced by the events")
        axes.legend(loc="best", handlelength=2.2)

    return Panel(f"The hazard ratio of {title} over time", draw, (WIDTH, 2.9))
