"""The look of every figure, and two ways to show panels: one Figure, or an inline SVG each."""

import io
import math
import re
import textwrap
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import AutoLocator, MaxNLocator, ScalarFormatter
from matplotlib.transforms import Bbox

INK, GREY, RULE = "#1c2733", "#5d6b7a", "#e3e8ee"
BLUE, PALE, ORANGE = "#1f62a8", "#cfe0f2", "#c8551b"
SERIES = (BLUE, "#e08a1e", "#1c9678", "#a04d9c", "#5aa9dd", "#8a8f2a")
DASHED: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3))}

FONT = "DejaVu Sans"  # Matplotlib ships it, so labels are measured alike on every machine.
STYLE = {
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#b9c3ce",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 15),
    "axes.formatter.offset_threshold": 6,
    "date.converter": "concise",
    "legend.edgecolor": "none",
    "legend.framealpha": 1,
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.1,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.3,
    "lines.solid_capstyle": "round",
    "svg.fonttype": "none",  # The browser sets the text, so every script has its glyphs.
    "svg.hashsalt": "pmlcore",
}
PADDING = 4.5  # points around a panel
NARROW, WIDE = 3.7, 3.9  # inches: what a phone shows at full size, and the most that it can shrink
CROWDED = 190  # points: an axis that is shorter gets fewer ticks
MULTIPLES = {"T": 1e12, "B": 1e9, "M": 1e6, "k": 1e3}
_STYLING = threading.RLock()


@dataclass(frozen=True)
class Panel:
    """One plot. `description` stands in for it in a screen reader, and `size` is in inches."""

    description: str
    draw: Callable[[Axes], None]
    size: tuple[float, float] = (NARROW, 2.6)

    @property
    def for_phone(self) -> Self | None:
        """The same plot laid out again, if shrinking it would leave its text too small."""
        return replace(self, size=(NARROW, self.size[1])) if self.size[0] > WIDE else None


class _Ticks(ScalarFormatter):
    """Writes large numbers as 20k or 1.5M, or with commas if they lie close together."""

    def format_ticks(self, values: list[float]) -> list[str]:
        labels = super().format_ticks(values)
        if len(values) < 2 or self.offset or not 1e4 <= (largest := np.abs(values).max()) < 1e15:
            return labels
        most = min(largest, 10 * abs(values[1] - values[0]))
        suffix, unit = next(((k, x) for k, x in MULTIPLES.items() if x <= most), ("", 1))
        return [self.fix_minus(f"{x / unit:z,.12g}{suffix * bool(x)}") for x in values]


def as_figure(panels: Sequence[Panel]) -> Figure:
    """The panels in a grid, on a figure that pyplot does not know of."""
    columns = math.ceil(math.sqrt(len(panels)))
    rows = math.ceil(len(panels) / columns)
    width, height = map(max, zip(*(panel.size for panel in panels), strict=True))
    with _styled():
        figure = Figure((columns * width, rows * height), layout="constrained")
        for place, panel in enumerate(panels, start=1):
            _draw(panel, figure.add_subplot(rows, columns, place))
        for text in figure.findobj(Text):
            if others := sorted(set(map(_font_with, text.get_text())) - {FONT}):
                text.set(fontfamily=[FONT, *others], fontweight="normal")  # They may lack a bold.
    return figure


def write_png(figure: Figure, path: Path) -> None:
    """Draw once. `savefig` would first lay the figure out in a rehearsal."""
    figure.set_dpi(150)
    FigureCanvasAgg(figure).print_png(path)


def as_svg(panel: Panel, prefix: str) -> str:
    """An <svg> element, whose ids begin with `prefix` so that several can share a page."""
    file = io.StringIO()
    with _styled(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        # Text is what takes the time, and `savefig` would measure it twice more.
        canvas = FigureCanvasSVG(figure := Figure(panel.size, dpi=72))
        _draw(panel, axes := figure.add_axes((0.2, 0.2, 0.7, 0.7)))
        _fill_figure(axes)
        _fit_across(axes)
        canvas.print_svg(file, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))

    def tidy(tag: re.Match[str]) -> str:
        kept = re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", tag[0])
        return re.sub(r'( id="|href="#|url\(#)', rf"\g<1>{prefix}", " ".join(kept.split()))

    # Matplotlib's style sheet would reach the whole page, whose own has the same rule.
    svg = re.sub("<style.*?</style>", "", file.getvalue(), count=1)
    return re.sub("<[^>]*>", tidy, svg[svg.index("<svg") :])


def shortened(label: object, most: int = 34) -> str:
    """A label on one line, with its middle left out if it is long."""
    text = "".join(c if c.isprintable() else " " for c in str(label))
    half = (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"


def as_percent(share: float, _position: float) -> str:
    """The label of a tick on an axis of shares."""
    return f"{100 * share:z.6g}%"


def date_ticks(axis: Axis) -> None:
    axis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
    axis.set_major_formatter(ConciseDateFormatter(locator))


@contextmanager
def _styled() -> Iterator[None]:
    """Matplotlib reads its settings from one place, so they are lent and then given back."""
    with _STYLING, matplotlib.style.context(STYLE, after_reset=True):
        yield


def _fill_figure(axes: Axes) -> None:
    """Like a tight layout, but it measures the text only once. Sizes are in points."""
    for spine in axes.spines.values():
        spine.set_in_layout(False)
    whole, inner = axes.figure.bbox, axes.bbox.extents
    outer = axes.get_tightbbox(for_layout_only=True) or axes.bbox
    margins = np.abs(np.subtract(outer.extents, inner)) + PADDING
    corners = whole.extents + margins * [1, 1, -1, -1]
    if (corners[2:] > corners[:2]).all():
        axes.set_position(Bbox(corners.reshape(2, 2) / whole.size))


def _fit_across(axes: Axes) -> None:
    """Keep the title and the label of x within the figure, and the ticks of x apart."""
    whole, label = axes.figure.bbox.width, axes.xaxis.label
    if (width := label.get_window_extent().width) > whole:
        label.set_text(textwrap.fill(label.get_text(), int(len(label.get_text()) * whole / width)))
        axes.set_position(Bbox.from_bounds(0.2, 0.2, 0.7, 0.7))
        _fill_figure(axes)
    titles = (text for text in axes.get_children() if isinstance(text, Text))
    title = axes.get_title("left")
    for text in (label, *(text for text in titles if title and text.get_text() == title)):
        if (excess := text.get_window_extent().x1 - whole) > 0:
            text.set_x(text.get_position()[0] - excess / axes.bbox.width)
    locator = axes.xaxis.get_major_locator()
    if axes.bbox.width < CROWDED and type(locator) is MaxNLocator:
        locator.set_params(nbins=4, min_n_ticks=2)


def _draw(panel: Panel, axes: Axes) -> None:
    axes.tick_params(color="#b9c3ce", labelcolor=GREY, labelsize=8.5, length=3, left=False)
    axes.grid(axis="y", color=RULE, linewidth=0.8)
    panel.draw(axes)
    for axis in (axes.xaxis, axes.yaxis):
        if type(axis.get_major_locator()) is AutoLocator:
            axis.set_major_locator(MaxNLocator(6, min_n_ticks=3, steps=[1, 2, 5, 10]))
        if type(axis.get_major_formatter()) is ScalarFormatter:
            axis.set_major_formatter(_Ticks())


@cache
def _font_with(character: str) -> str:
    """An installed font that can draw a character, for formats that hold shapes and not text."""
    if character.isascii():
        return FONT
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda f: (f.name != FONT, f.name))
    for font in fonts:
        usable = font.style == "normal" and not font.name.startswith("Last Resort")
        if usable and font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return FONT
