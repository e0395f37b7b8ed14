"""What a page is made of. Each block is drawn by the macro of its name in templates/blocks.html.

Every string is plain text, and is escaped when the page is written.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import pandas as pd

from pmlcore.diagnostics import Check

if TYPE_CHECKING:
    from pmlcore.report.canvas import Panel

Tone = Literal["plain", "quiet", "good", "warning", "bad"]
# In digits: the width of a table on a phone, of a column's padding, and of words before they wrap.
PHONE, PADDING, PHRASE = 42, 1.2, 14


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Link:
    """A relative address, which may stand as a block, a fact or a table's cell."""

    text: str
    address: str


@dataclass(frozen=True)
class Picture:
    """An image held in a data URL, which may stand as a block or a fact."""

    source: str
    description: str
    caption: str = ""


@dataclass(frozen=True)
class Answer:
    """What a page opens with: a sentence in large type, and a few more that complete it."""

    headline: str
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    """A coloured banner, which may end with some `code` to copy, or with a list of `points`."""

    tone: Tone
    headline: str
    detail: str = ""
    code: str = ""
    points: Sequence[Verdict] = ()


@dataclass(frozen=True)
class Finding:
    """A sentence, with the `figure` that sums it up set beside it."""

    figure: str
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Findings:
    items: Sequence[Finding]


@dataclass(frozen=True)
class Facts:
    """Labelled lines."""

    lines: Mapping[str, str | Link | Picture]


@dataclass(frozen=True)
class Checks:
    items: Sequence[Check]


@dataclass(frozen=True, eq=False)
class Table:
    """Formatted cells, whose index heads the rows. Columns of `words` align left, others right."""

    cells: pd.DataFrame
    caption: str = ""
    words: Sequence[str] = ()

    @property
    def is_wide(self) -> bool:
        """Whether a phone is too narrow for its columns to stand side by side."""
        columns = (_width(name, x, name in self.words) for name, x in self.cells.items())
        return _width(self.cells.index.name or "", self.cells.index, True) + sum(columns) > PHONE


@dataclass(frozen=True)
class Figures:
    """Panels, which stand side by side on a wide page and one below another on a narrow one."""

    panels: Sequence[Panel]
    caption: str


@dataclass(frozen=True)
class Folded:
    """Blocks that stay closed until the reader asks for them."""

    summary: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Section:
    """A heading and its blocks, which may be sections themselves."""

    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Slot:
    """A place in a section, for blocks that are known only after the page is rendered."""

    name: str


def _width(heading: object, cells: Iterable[object], wraps: bool) -> float:
    """The least that a column needs. Headings break between words, and so do cells that wrap."""
    texts = [cell.text if isinstance(cell, Link) else str(cell) for cell in cells]
    whole = max(map(len, texts), default=0)
    words = " ".join([str(heading), *texts * wraps]).split(" ")
    return max(*map(len, words), min(whole, max(PHRASE, whole / 3)) if wraps else whole) + PADDING


Block = (
    Text
    | Link
    | Picture
    | Answer
    | Verdict
    | Findings
    | Facts
    | Checks
    | Table
    | Figures
    | Folded
    | Section
    | Slot
)
