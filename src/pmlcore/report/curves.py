"""The plots of decisions, of classifiers and of clusters."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pmlcore.report.canvas import (
    BLUE,
    DASHED,
    INK,
    ORANGE,
    PALE,
    RULE,
    SERIES,
    Panel,
    shortened,
)
from pmlcore.report.digits import rounded, significant, with_minus
from pmlcore.report.panels import label_rows

SIZE = (3.7, 3.3)


def bars(
    values: pd.Series, label: str, reach: pd.Series | None = None, leading: int | None = None
) -> Panel:
    """Named values, each with its number, and a line that may `reach` to either side of it.

    The `leading` ones stand out, by default all.
    """
    spans = np.zeros(len(values)) if reach is None else reach.to_numpy()
    texts = [
        rounded([x], 2 * span)[0] if span else with_minus(significant(x, 2 + (reach is not None)))
        for x, span in zip(values, spans, strict=True)
    ]

    def draw(axes: Axes) -> None:
        places = np.arange(len(values))
        colours = np.where(places < (leading or len(values)), SERIES[4], PALE).tolist()
        axes.barh(places, values, 0.62, color=colours)
        axes.hlines(places, values - spans, values + spans, color=INK, linewidth=1.2)
        for place, end, text in zip(places, np.maximum(values + spans, 0), texts, strict=True):
            axes.annotate(text, (end, place), (5, 0), textcoords="offset points", va="center")
        label_rows(axes, values.index, most=24)
        axes.grid(visible=False)
        axes.set(xlabel=label, xmargin=0.12)

    return Panel(label, draw, (5.8, 0.7 + 0.3 * len(values)))


def roc(curves: Mapping[str, pd.Series]) -> Panel:
    """By name, the shares of events caught, indexed by the shares of false alarms."""

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], **DASHED)
        _lines(axes, curves, "lower right")
        axes.grid(axis="x", color=RULE, linewidth=0.8)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.set(title="ROC curve", xlabel="False alarms", ylabel="Cases caught")

    return Panel("Cases caught against false alarms", draw, SIZE)


def costs(
    choice: str, event: str, curves: Mapping[str, pd.Series], threshold: float, constant: float
) -> Panel:
    """By name, the mean cost indexed by a choice's threshold, beside that of a constant action."""

    def draw(axes: Axes) -> None:
        axes.axhline(constant, **DASHED)
        axes.axvline(threshold, color=ORANGE, linewidth=1)
        _lines(axes, curves, "best")
        axes.set(title=shortened(choice), ylabel="Cost per case", xmargin=0)
        axes.set_xlabel(shortened(f"Threshold on P({event})", 44))

    return Panel(f"Mean cost at each threshold for {choice}", draw, SIZE)


def ellipses(names: Sequence[str], means: np.ndarray, covariances: np.ndarray) -> Panel:
    """The regions that hold 50% and 90% of each of several Gaussians in two columns."""
    angles = np.linspace(0, 2 * np.pi, 61)
    circle = np.array([np.cos(angles), np.sin(angles)])

    def draw(axes: Axes) -> None:
        for k, (mean, colour) in enumerate(zip(means, cycle(SERIES))):
            variances, directions = np.linalg.eigh(covariances[k])
            outline = directions * np.sqrt(variances.clip(0)) @ circle
            for share in (0.5, 0.9):
                ring = mean[:, None] + np.sqrt(-2 * np.log1p(-share)) * outline
                axes.fill(*ring, facecolor=(colour, 0.15), edgecolor=colour, linewidth=0.6)
            x, y = mean
            axes.text(x, y, str(k), color=colour, weight="bold", ha="center", va="center")
        axes.set(xlabel=shortened(names[0]), ylabel=shortened(names[1]))

    return Panel(f"The clusters in {names[0]} and {names[1]}", draw, (3.7, 3.0))


def densities(name: str, weights: np.ndarray, means: np.ndarray, sds: np.ndarray) -> Panel:
    """Each component's part of one column's density."""

    def draw(axes: Axes) -> None:
        z = np.linspace(-3.5, 3.5, 71)
        for k, colour in zip(range(len(weights)), cycle(SERIES)):
            x, height = means[k] + sds[k] * z, weights[k] / sds[k] * np.exp(-z * z / 2)
            axes.fill(x, height, facecolor=(colour, 0.2), edgecolor=colour, linewidth=1.2)
            axes.text(means[k], height.max(), str(k), color=colour, weight="bold", va="bottom")
        axes.set(title=shortened(name), yticks=[], ymargin=0.12)
        axes.set_ylim(bottom=0)

    return Panel(f"The clusters along {name}", draw, (3.7, 1.8))


def scores(table: pd.DataFrame) -> Panel:
    """Each number of components' `difference` from the best, its `se_difference`, and `chosen`."""

    def draw(axes: Axes) -> None:
        y, reach = table["difference"], 2 * table["se_difference"]
        colours = np.where(table["chosen"], ORANGE, BLUE).tolist()
        axes.vlines(table.index, y - reach, y + reach, colors=colours, linewidth=2)
        axes.scatter(table.index, y, s=36, c=colours, edgecolors="white", zorder=3)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel="Clusters", ylabel="Log density per row, less the best")

    return Panel("Held-out log density by the number of clusters", draw, (5.8, 2.8))


def _lines(axes: Axes, curves: Mapping[str, pd.Series], legend_place: Any) -> None:
    drawn = list(zip(curves.items(), SERIES, strict=False))
    lines = [axes.plot(y.index, y, color=colour, linewidth=1.6)[0] for (_, y), colour in drawn]
    axes.legend(lines, [shortened(name, 28) for (name, _), _ in drawn], loc=legend_place)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
