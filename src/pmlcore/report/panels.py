"""The plots of estimates and of checks. A table of intervals has the columns in `ENDS`."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pmlcore.report.canvas import (
    BLUE,
    DASHED,
    GREY,
    INK,
    ORANGE,
    PALE,
    RULE,
    SERIES,
    Panel,
    as_percent,
    shortened,
)
from pmlcore.report.digits import significant

# Past this ratio between the longest and shortest reach from zero, one axis hides most rows.
SHARED_SCALE = 100
TRACE_POINTS = 250
ENDS = ["estimate", "lower", "upper"]
UNCLEAR = "#8b98a6"  # the colour of an interval that holds zero


def intervals(
    table: pd.DataFrame,
    label: str,
    truth: Mapping[str, float] | None = None,
    own_scales: bool = True,
) -> Panel:
    """A dot and a line for each row, with a cross at any true value."""
    true = np.array([(truth or {}).get(name, np.nan) for name in table.index], dtype=float)
    values = np.column_stack([table[ENDS].to_numpy(float), true])
    reach = np.abs(values).max(axis=1, where=np.isfinite(values), initial=np.finfo(float).tiny)
    shared = not own_scales or reach.max() <= SHARED_SCALE * reach.min()

    def draw(axes: Axes) -> None:
        estimate, lower, upper, true = values.T if shared else values.T / reach
        places = np.arange(len(table))
        axes.axvline(0, color=GREY, linewidth=0.8)
        colours = np.where((lower > 0) | (upper < 0), BLUE, UNCLEAR).tolist()
        axes.hlines(places, lower, upper, colors=colours, linewidth=2, capstyle="round")
        axes.scatter(estimate, places, s=30, c=colours, edgecolors="white", lw=0.7, zorder=3)
        if np.isfinite(true).any():
            axes.plot(true, places, "x", color=ORANGE, mew=1.5, ms=6, zorder=4, label="true value")
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
        label_rows(axes, table.index)
        axes.set_xlabel(label if shared else f"{label}, each row on its own scale")
        if not shared:
            axes.set_xticks([0], ["0"])
            for place, value in enumerate(table["estimate"]):
                at = axes.get_yaxis_transform()
                axes.text(1.02, place, significant(value), transform=at, va="center", color=GREY)

    return Panel(label, draw, (5.8, 0.9 + 0.25 * len(table)))


def caterpillar(label: str, table: pd.DataFrame) -> Panel:
    """Intervals that are too many to name, indexed by their rank."""

    def draw(axes: Axes) -> None:
        axes.vlines(table.index, table["lower"], table["upper"], color=PALE, linewidth=1.6)
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(table.index, table["estimate"], "o", color=BLUE, markersize=2.2)
        axes.set(title=shortened(label), ylabel="Effect", xmargin=0.02)
        axes.set_xlabel(f"The {table.index[-1]:,} levels, from lowest to highest")

    return Panel(label, draw, (5.8, 2.8))


def trace(name: str, chains: np.ndarray) -> Panel:
    """Evenly spaced draws (chain, draw) in the order that they were made."""

    def draw(axes: Axes) -> None:
        kept = np.arange(0, chains.shape[1], max(1, chains.shape[1] // TRACE_POINTS))
        for chain, colour in zip(chains[:8], cycle(SERIES)):
            axes.plot(kept + 1, chain[kept], color=colour, linewidth=0.6, alpha=0.75)
        axes.set(title=shortened(name), xlabel="Draw", xmargin=0)

    return Panel(f"Trace of {name}", draw, (3.7, 1.8))


def distribution(
    title: str, name: str, edges: np.ndarray, observed: np.ndarray, simulated: np.ndarray
) -> Panel:
    """The observed share of rows in each bin, over the range of simulated ones (table, bin)."""

    def draw(axes: Axes) -> None:
        lower, middle, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
        axes.stairs(upper, edges, baseline=lower, fill=True, color=PALE, lw=0, label="simulated")
        axes.stairs(middle, edges, baseline=None, color=BLUE, linewidth=0.7)
        centres = (edges[1:] + edges[:-1]) / 2
        axes.plot(centres, observed, "o", color=INK, markersize=3.2, label="observed")
        axes.yaxis.set_major_formatter(as_percent)
        axes.set(title=title, xlabel=shortened(name), ylabel="Share of rows")
        axes.set_ylim(0, 1.25 * max(upper.max(), observed.max()))
        axes.legend(loc="upper right", ncols=2, borderaxespad=0, columnspacing=1)

    return Panel(f"{title}: observed and simulated values of {name}", draw)


def statistic(title: str, name: str, observed: float, simulated: np.ndarray) -> Panel:
    """Where an observed share falls among simulated ones."""

    def draw(axes: Axes) -> None:
        counts, edges = np.histogram(simulated, bins=min(15, len(np.unique(simulated))))
        axes.stairs(counts, edges, fill=True, color=PALE, label="simulated")
        axes.vlines(observed, 0, 1.05 * counts.max(), color=INK, linewidth=1.8, label="observed")
        axes.xaxis.set_major_formatter(as_percent)
        axes.set(title=title, xlabel=shortened(name, 44), ylabel="Simulated tables")
        axes.set_ylim(0, 1.3 * counts.max())
        axes.legend(loc="upper right", ncols=2, borderaxespad=0, columnspacing=1)

    return Panel(f"{title}: observed and simulated {name}", draw)


def classes(title: str, table: pd.DataFrame) -> Panel:
    """Each class's `observed` share of the rows, over the `lower` to `upper` of simulated ones."""

    def draw(axes: Axes) -> None:
        places = np.arange(len(table))
        axes.hlines(places, table["lower"], table["upper"], color=PALE, lw=8, label="simulated")
        axes.plot(table["observed"], places, "o", color=INK, markersize=3.6, label="observed")
        label_rows(axes, table.index, most=16)
        axes.xaxis.set_major_formatter(as_percent)
        axes.set(title=title, xlabel="Share of rows", ylim=(len(table) - 0.4, -1.4))
        axes.legend(loc="upper right", ncols=2, borderaxespad=0, columnspacing=1)

    return Panel(f"{title}: shares of the classes", draw, (3.7, max(2.6, 1 + 0.18 * len(table))))


def simulations(name: str, observed: np.ndarray, simulated: np.ndarray) -> Panel:
    """Quantiles of the response at evenly spaced shares: observed, and (table, share) simulated."""

    def draw(axes: Axes) -> None:
        shares = (np.arange(len(observed)) + 0.5) / len(observed)
        lines = axes.plot(simulated.T, shares, color=BLUE, linewidth=0.6, alpha=0.3)
        lines[0].set_label("simulated")
        axes.plot(observed, shares, color=INK, linewidth=2, label="observed")
        # A heavy-tailed prior throws a few tables far enough to squash all the others.
        low, high = np.quantile(simulated[:, 0], 0.1), np.quantile(simulated[:, -1], 0.9)
        axes.set_xlim(min(low, observed[0]), max(high, observed[-1]))
        axes.yaxis.set_major_formatter(as_percent)
        axes.set(title="Simulated from the prior", xlabel=shortened(name))
        axes.set_ylabel("Share of rows at or below")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)

    return Panel(f"Observed {name}, and tables simulated from the prior", draw, (5.8, 3.2))


def residuals(name: str, fitted: np.ndarray, observed: np.ndarray, simulated: np.ndarray) -> Panel:
    """The mean residual in groups of rows, over the range of simulated ones (table, group)."""

    def draw(axes: Axes) -> None:
        lower, upper = np.quantile(simulated, [0.025, 0.975], axis=0)
        axes.vlines(fitted, lower, upper, color=PALE, linewidth=7)
        axes.axhline(0, color=BLUE, linewidth=0.7)
        axes.plot(fitted, observed, "o", color=INK, markersize=3.2)
        axes.set(title="Residuals by prediction", ylabel="Observed less predicted")
        axes.set_xlabel(shortened(f"Predicted {name}", 44))

    return Panel(f"Mean residuals by predicted {name}", draw)


def calibration(event: str, table: pd.DataFrame, share: bool = True) -> Panel:
    """Intervals for the observed `share` of events or mean, indexed by the prediction."""

    def draw(axes: Axes) -> None:
        ends = [table.index.min(), table.index.max()]
        axes.set(title=shortened(event), xlabel="Predicted mean", ylabel="Observed mean")
        if share:
            ends = [0, min(1.0, 1.1 * max(ends[1], table["upper"].max()))]
            axes.set(xlabel="Predicted probability", ylabel="Observed share")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(as_percent)
        axes.plot(ends, ends, **DASHED)
        axes.vlines(table.index, table["lower"], table["upper"], color=BLUE, linewidth=1.4)
        axes.plot(table.index, table["estimate"], "o", color=BLUE, mec="white", mew=0.7, ms=6)
        axes.grid(axis="x", color=RULE, linewidth=0.8)

    return Panel(f"Calibration for {event}", draw, (3.7, 3.3))


def label_rows(axes: Axes, labels: pd.Index, most: int = 30) -> None:
    texts = [shortened(label, most) for label in labels]
    axes.set_yticks(range(len(labels)), texts, parse_math=False)
    axes.tick_params(axis="y", labelcolor=INK, labelsize=9)
    axes.set_ylim(len(labels) - 0.4, -0.6)
