"""A table of text for a paper, as Markdown, LaTeX or HTML."""

import re
from collections.abc import Callable
from typing import NamedTuple

from pmlcore.report.display import markup, printable

Row = list[str]


class Grid(NamedTuple):
    """Plain text, with a label at the start of each row."""

    head: Row
    estimates: list[Row]
    facts: list[Row]
    note: str


def _markdown(grid: Grid) -> str:
    def escape(text: str) -> str:
        # Dialects differ in what a backslash protects, but all read a character's number.
        text = re.sub(r"[&<>|$~^@]", lambda found: f"&#{ord(found[0])};", printable(text))
        return re.sub(r"[\\`*_\[\]{}]", r"\\\g<0>", text)

    rows = [list(map(escape, row)) for row in (grid.head, *grid.estimates, *grid.facts)]
    first, *widths = (max(3, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, [":".ljust(first, "-"), *(f":{'-' * (width - 2)}:" for width in widths)])
    lines = (" | ".join([row[0].ljust(first), *map(str.center, row[1:], widths)]) for row in rows)
    return "".join(f"| {line} |\n" for line in lines) + f"\n{grid.note}\n"


# pdfTeX knows Latin letters and common signs, but these only as mathematics.
SIGNS = "≤≥≠αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
MACROS = (
    "leq geq neq alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
    "sigma tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
# Braces keep [ and * from being read as options of the \\ before them, and break up ligatures.
LATEX = str.maketrans(
    {c: f"\\{c}" for c in "{}$&#_%"}
    | {c: f"{{{c}}}" for c in "[]*-"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {sign: rf"$\{macro}$" for sign, macro in zip(SIGNS, MACROS.split(), strict=True)}
    | {"\N{MINUS SIGN}": "$-$"}
)


def _latex(grid: Grid) -> str:
    def line(row: Row, numbers: bool = False) -> str:
        label, *cells = (printable(text).translate(LATEX) for text in row)
        cells = [cell.replace("{-}", "$-$") for cell in cells] if numbers else cells
        return " & ".join([label, *cells]) + r" \\"

    columns = len(grid.head)
    lines = [
        rf"\begin{{tabular}}{{l{'c' * (columns - 1)}}}",
        *(r"\toprule", line(grid.head)),
        *(r"\midrule", *(line(row, numbers=True) for row in grid.estimates)),
        *(r"\midrule", *map(line, grid.facts)),
        r"\bottomrule",
        rf"\multicolumn{{{columns}}}{{l}}{{\footnotesize {grid.note.translate(LATEX)}}}",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _html(grid: Grid) -> str:
    def line(row: Row, tag: str = "td") -> str:
        label, *cells = map(markup, row)
        others = "".join(f'<{tag} style="text-align: center">{cell}</{tag}>' for cell in cells)
        return f'<tr><th style="text-align: left">{label}</th>{others}</tr>'

    lines = [
        '<table class="tex2jax_ignore mathjax_ignore">',
        f'<caption style="caption-side: bottom">{grid.note}</caption>',
        *("<thead>", line(grid.head, "th"), "</thead>"),
        *("<tbody>", *map(line, grid.estimates), "</tbody>"),
        *('<tbody style="border-top: 1px solid">', *map(line, grid.facts), "</tbody>"),
        "</table>",
    ]
    return "\n".join(lines) + "\n"


WRITERS: dict[str, Callable[[Grid], str]] = {"markdown": _markdown, "latex": _latex, "html": _html}
