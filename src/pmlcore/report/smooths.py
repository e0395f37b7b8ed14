"""The plots of smooth terms. Rows are drawn as counts in bins, and never one by one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from pmlcore.report.canvas import BLUE, GREY, INK, ORANGE, SERIES, Panel, date_ticks, shortened

RUG_HEIGHT = 0.07  # of the plot, for each curve if there are few
NEAR = 0.1  # of a map's side: how far from a bin with rows it is still coloured
UNSURE = 2.0  # Without rows, a map is blank where its sd is this many times the lower quartile.
DIVERGING = LinearSegmentedColormap.from_list("diverging", [BLUE, "#f1efe9", ORANGE])


def curves(
    title: str,
    labels: tuple[str, str],
    tables: Sequence[tuple[str, pd.DataFrame]],
    edges: pd.Index,
    rugs: Sequence[np.ndarray],
) -> Panel:
    """Named bands, indexed by the input. Below them is each one's count of rows in the bins."""

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=0.8)
        lines, alpha = [], 0.2 if len(tables) < 3 else 0.13
        for (_, table), colour in zip(tables, SERIES, strict=False):
            ends = table["lower"], table["upper"]
            axes.fill_between(table.index, *ends, color=colour, alpha=alpha, linewidth=0)
            lines += axes.plot(table.index, table["estimate"], color=colour, linewidth=1.8)
        low, high = axes.get_ylim()
        height = (high - low) * min(RUG_HEIGHT, 2 * RUG_HEIGHT / len(tables))
        for k, (counts, colour) in enumerate(zip(rugs, SERIES, strict=False), start=1):
            base, tops = low - k * height, 0.9 * height * np.sqrt(counts / counts.max())
            tops = np.where(counts > 0, np.maximum(tops, 0.2 * height), 0)
            x, y = edges.repeat(2)[1:-1], base + tops.repeat(2)
            axes.fill_between(x, base, y, color=colour, alpha=0.65, linewidth=0)
        axes.set(ylim=(low - len(rugs) * height, high), xmargin=0)
        if len(tables) > 1:
            place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.27)}
            axes.legend(
                lines, [name for name, _ in tables], ncols=2, borderpad=0, columnspacing=1, **place
            )
        if isinstance(edges, pd.DatetimeIndex):
            date_ticks(axes.xaxis)
        _label(axes, title, *labels)

    legend = 0.2 * -(-len(tables) // 2) if len(tables) > 1 else 0
    return Panel(title, draw, (3.7, 2.7 + legend))


def surface(
    title: str,
    labels: tuple[str, str, str],
    table: pd.DataFrame,
    edges: Sequence[pd.Index],
    counts: np.ndarray | None,
) -> Panel:
    """A map of a table that is indexed by a grid: the bins' edges and middles along two inputs."""
    x, y = (table.index.unique(level) for level in range(2))
    estimate, sd, lower, upper = table.to_numpy().T.reshape(4, len(x), len(y))
    hidden = sd > UNSURE * np.quantile(sd, 0.25) if counts is None else _far(counts)
    reach = np.abs(estimate[~hidden]).max() or 1.0

    def draw(axes: Axes) -> None:
        levels = MaxNLocator(12, steps=[1, 2, 5, 10], symmetric=True).tick_values(-reach, reach)
        shown = np.ma.array(estimate, mask=hidden).T
        filled = axes.contourf(x, y, shown, levels=levels, cmap=DIVERGING)
        unclear = np.ma.array(np.minimum(-lower, upper), mask=hidden).T
        if unclear.max() > 0:
            marks: dict[str, Any] = {"colors": "none", "hatches": ["////"]}
            hatching = axes.contourf(x, y, unclear, levels=[0, unclear.max()], **marks)
            hatching.set(hatchcolor="#9aa5b1", hatch_linewidth=0.4)
        if counts is not None:
            i, j = counts.nonzero()
            sizes = np.ceil(3 * np.sqrt(counts[i, j] / counts.max()))
            for size in np.unique(sizes):
                at = x[2 * i[sizes == size] + 1], y[2 * j[sizes == size] + 1]
                axes.plot(*at, "o", color=INK, alpha=0.55, markersize=0.4 + 0.9 * size, mew=0)
        bar = axes.figure.colorbar(filled, ax=axes, aspect=25, pad=0.03)
        bar.set_label(shortened(labels[2], 36))
        bar.ax.tick_params(labelcolor=GREY, labelsize=8.5, length=0)
        bar.ax.spines["outline"].set_visible(False)
        axes.grid(False)
        for axis, own in zip((axes.xaxis, axes.yaxis), edges, strict=True):
            if isinstance(own, pd.DatetimeIndex):
                date_ticks(axis)
        _label(axes, title, *labels[:2])

    return Panel(title, draw, (3.7, 3.1))


def _far(counts: np.ndarray) -> np.ndarray:
    """Which points of the grid are far from every bin that has rows."""
    empty = np.ones([2 * size + 1 for size in counts.shape], dtype=bool)
    empty[1::2, 1::2] = counts == 0
    steps = 1 / (np.array(empty.shape) - 1)
    return distance_transform_edt(empty, steps) > max(NEAR, 1.01 * np.hypot(*steps))


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title("\n".join(shortened(line, 36) for line in title.split("\n")))
    axes.set(xlabel=shortened(x, 44), ylabel=shortened(y, 30))
