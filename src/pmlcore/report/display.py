"""A page of labelled lines and a table, as text for a terminal or HTML for a notebook."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill

import pandas as pd

from pmlcore.diagnostics import Check
from pmlcore.report.digits import format_summary

# A longer table shows its two ends.
MOST_ROWS, ROWS_AT_ENDS, MOST_COLUMNS = 120, 20, 20
# Inline, because notebooks drop style sheets. The colours suit a light theme and a dark one.
LEFT = "text-align: left; vertical-align: top; padding: 0.15em 0.6em"
FAILURE, CAUTION = (f"border-left: 4px solid {c}; padding-left: 0.6em" for c in ("#d33", "#e90"))


@dataclass(frozen=True, eq=False)
class Page:
    """Labelled lines, a table, a note on it, and what was checked. All of it is plain text."""

    lines: dict[str, str]
    table: pd.DataFrame
    note: str = ""
    checks: Sequence[Check] = ()
    cautions: Sequence[str] = ()

    def text(self) -> str:
        indent, width = max(map(len, self.lines)) + 2, _terminal_width()
        head, verdicts = (
            [
                _wrapped(f"{label:<{indent}}{printable(text)}", indent, width)
                for label, text in pairs
            ]
            for pairs in (self.lines.items(), map(_verdict, self.checks))
        )
        page = "\n".join([*head, "", _table_text(self.table), "", self.note, *verdicts]).rstrip()
        cautions = (_wrapped(f"Caution: {printable(c)}", 0, width or 100) for c in self.cautions)
        return "\n\n".join([page, *cautions])

    def html(self) -> str:
        """A failed check comes first, since no number below it can be relied on."""
        head = "".join(
            f'<tr><th style="{LEFT}">{markup(label)}</th>'
            f'<td style="{LEFT}">{markup(text)}</td></tr>'
            for label, text in self.lines.items()
        )
        with pd.option_context("max_colwidth", None):
            body = _cells(self.table).to_html(border=0, **_extent(self.table))
        verdicts = {" ".join(_verdict(check)): check.passed for check in self.checks}
        notes = [self.note, *(text for text, passed in verdicts.items() if passed)]
        parts = [
            *(
                f'<p style="{FAILURE}">{markup(text)}</p>'
                for text, ok in verdicts.items()
                if not ok
            ),
            f"<table>{head}</table>",
            body,
            f"<p><small>{'<br>'.join(map(markup, filter(None, notes)))}</small></p>",
            *(f'<p style="{CAUTION}">Caution: {markup(text)}</p>' for text in self.cautions),
        ]
        # The classes keep a label such as $x$ from being set as mathematics.
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


class Shown:
    """Something fitted, which a terminal and a notebook show by its page."""

    def _page(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()


class Legible(pd.DataFrame):
    """A DataFrame that prints rounded and whole, where pandas would leave its middle columns out.

    Whatever is made from it is a plain DataFrame.
    """

    def __repr__(self) -> str:
        return _table_text(format_summary(self))


def _table_text(table: pd.DataFrame) -> str:
    with pd.option_context({"max_colwidth": None, "unicode.east_asian_width": True}):
        return _cells(table).to_string(line_width=_terminal_width(), **_extent(table))


def _cells(table: pd.DataFrame) -> pd.DataFrame:
    cells = table.rename(index=printable, columns=printable)
    names = [x and printable(x) for x in cells.index.names] if cells.index.nlevels > 1 else [None]
    return cells.rename_axis(index=names, columns=None)


def _extent(table: pd.DataFrame) -> dict[str, int | None]:
    rows = 2 * ROWS_AT_ENDS if len(table) > MOST_ROWS else None
    return {"max_rows": rows, "max_cols": MOST_COLUMNS}


def _terminal_width() -> int | None:
    """None for a file or a notebook, which need no line broken."""
    return shutil.get_terminal_size().columns if sys.stdout and sys.stdout.isatty() else None


def _wrapped(line: str, indent: int, width: int | None) -> str:
    if width is None:
        return line
    return fill(line, width, subsequent_indent=" " * indent, break_on_hyphens=False)


def _verdict(check: Check) -> tuple[str, str]:
    return "passed" if check.passed else "FAILED", f"{check.name}: {check.detail}"


def markup(text: object) -> str:
    """Text as HTML that shows it."""
    return escape(printable(text))


def printable(text: object) -> str:
    """Spell out control characters, so that a label cannot command the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
