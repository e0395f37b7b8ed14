"""Figures and self-contained HTML pages, made from plain tables and arrays.

A page is a list of sections, a section is a list of blocks, and a figure is a list of panels.
Each name loads its module when first used, so that printing a fit needs no Matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pmlcore.report.blocks import (
        Answer,
        Block,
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
    )
    from pmlcore.report.canvas import Panel, as_figure
    from pmlcore.report.page import write_page

_HOMES = {"Panel": "canvas", "as_figure": "canvas", "write_page": "page"}  # The rest are blocks.

__all__ = [
    "Answer",
    "Block",
    "Checks",
    "Facts",
    "Figures",
    "Finding",
    "Findings",
    "Folded",
    "Link",
    "Panel",
    "Section",
    "Table",
    "Text",
    "Verdict",
    "as_figure",
    "write_page",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'blocks')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
