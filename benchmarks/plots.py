"""The figures of the speed page."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from benchmarks.measuring import RATE, Row, digits

if TYPE_CHECKING:  # Matplotlib would add to the peak memory of the groups that measure it.
    from matplotlib.axes import Axes

OURS = {"color": "#1f6fb2", "label": "pmlcore", "zorder": 3}
THEIRS = {"color": "0.45", "marker": "s", "s": 22}


def ladder(axes: "Axes", rows: list[Row], peer: str) -> None:
    """A line for each piece of work, from the peer's figure to ours."""
    places = range(len(rows))
    ours, theirs = [row.ours for row in rows], [row.peer for row in rows]
    axes.hlines(places, theirs, ours, color="0.8", zorder=1)
    axes.scatter(theirs, places, label=peer, **THEIRS)
    axes.scatter(ours, places, **OURS)
    axes.set_yticks(places, [row.work for row in rows])


def samplers(axes: "Axes", rows: list[Row]) -> None:
    rates = [row for row in rows if row.unit == RATE]
    ladder(axes, rates, "fastest peer")
    for place, row in enumerate(rates):
        _label(axes, f"{digits(row.ratio, 2)}x", max(row.ours, row.peer), place)


def mixed_models(axes: "Axes", rows: list[Row]) -> None:
    ladder(axes, sorted(rows, key=lambda row: row.peer), "lme4")


def point_estimates(axes: "Axes", rows: list[Row]) -> None:
    """For each table, a labelled line for pmlcore and for every peer."""
    place, ticks = 0, {}
    for work, group in groupby(rows, key=lambda row: row.work):
        races = list(group)
        ticks[place] = work
        axes.axhline(place - 0.5, color="0.85", linewidth=0.8)
        entrants = [("pmlcore", races[0].ours, OURS)]
        for name, seconds, style in entrants + [(r.peer_name, r.peer, THEIRS) for r in races]:
            axes.scatter(seconds, place, **style | {"label": None})
            _label(axes, name, seconds, place)
            place += 1
    axes.set_yticks([*ticks], [*ticks.values()])


class Plot(NamedTuple):
    draw: Callable[["Axes", list[Row]], None]
    caption: str
    axis: str


SECONDS = "CPU seconds on one thread (less is better)"
PLOTS = {
    "point_estimates": Plot(
        point_estimates, "The time of a fit, by pmlcore and by every peer", SECONDS
    ),
    "mixed_models": Plot(mixed_models, "The time of a fit, by pmlcore and by lme4", SECONDS),
    "samplers": Plot(
        samplers,
        "Effective draws per second, by pmlcore and by the fastest peer",
        "effective draws per second on one core (more is better)",
    ),
}


def save(name: str, rows: list[Row], path: Path) -> None:
    """Peers whose answers differ are left out."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    picture = Figure(layout="constrained")
    axes = picture.subplots()
    axes.set(xscale="log", xlabel=PLOTS[name].axis, xmargin=0.15)
    PLOTS[name].draw(axes, [row for row in rows if row.agrees])
    lines = axes.dataLim.ymax + 1
    picture.set_size_inches(7, 1.2 + 0.22 * lines)
    axes.set_ylim(lines - 0.3, -0.7)
    axes.locator_params(axis="x", numticks=5)  # More labels would run into each other.
    axes.xaxis.set_major_formatter(lambda value, _: digits(value))
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        picture.legend(loc="outside upper right", ncols=2, frameon=False)
    with rc_context({"svg.hashsalt": "speed", "svg.fonttype": "none"}):
        picture.savefig(path, metadata={"Date": None})


def _label(axes: "Axes", text: str, value: float, place: int) -> None:
    axes.annotate(text, (value, place), (7, 0), textcoords="offset points", va="center", size=9)
