"""Several fits side by side, for a paper."""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.fitted import display
from pmlcore.fitted.display import markup, printable
from pmlcore.fitted.fit import Fit

Row = list[str]


class Grid(NamedTuple):
    """Plain text, with a label at the start of each row."""

    head: Row
    estimates: list[Row]
    facts: list[Row]
    note: str


def table(
    fits: Mapping[str, Fit],
    format: str = "markdown",
    *,
    level: float = 0.95,
    exponentiate: bool = False,
) -> str:
    """Set fits side by side: each estimate with its interval below, then what was fitted and how.

    Digits are those that the Monte Carlo error supports. A fit that failed a check is marked.

    Args:
        fits: by the name that heads each column.
        format: "markdown", "latex" (which needs the booktabs package) or "html".
        level: of the intervals.
        exponentiate: whether to give the coefficients as odds ratios or rate ratios.
    """
    if not isinstance(format, str) or format not in WRITERS:
        raise ModelError(f"There is no format {shown(format)}. {suggestion(format, WRITERS)}")
    if not (isinstance(fits, Mapping) and fits and all(isinstance(f, Fit) for f in fits.values())):
        raise ModelError('table takes results of pml.fit by name, such as {"small": fit}.')
    ratios = dict.fromkeys(f"{fit.family.ratio}s" for fit in fits.values() if exponentiate)
    note = f"Estimates, with {100 * level:g}% intervals."
    note += f" Coefficients are {' or '.join(ratios)}." if ratios else ""
    estimates = _estimates(list(fits.values()), level, exponentiate)
    return WRITERS[format](Grid(["", *map(str, fits)], estimates, _facts([*fits.values()]), note))


def _estimates(fits: list[Fit], level: float, exponentiate: bool) -> list[Row]:
    """Every fit's coefficients come before any other parameter, even one of the same name."""
    cells: dict[tuple[bool, str], tuple[Row, Row]] = {}
    for column, fit in enumerate(fits, start=1):
        coefficients = math.prod(fit.layout.parameters[0].shape)
        for k, row in enumerate(display.rounded_summary(fit, level, exponentiate).itertuples()):
            blank = [row.Index, *[""] * len(fits)], [""] * (len(fits) + 1)
            above, below = cells.setdefault((k >= coefficients, row.Index), blank)
            above[column], below[column] = row.estimate, f"({row.lower} to {row.upper})"
    return [row for key in sorted(cells, key=lambda key: key[0]) for row in cells[key]]


def _facts(fits: list[Fit]) -> list[Row]:
    """A fact that no fit has is left out."""
    columns = [
        {
            "Response": _response(fit),
            "Family": fit.family.name,
            "Method": "posterior" if fit.result.diagnostics else fit.method,
            "Rows": f"{fit.rows:,}",
            "AIC": "" if fit.aic is None else f"{fit.aic:,.1f}",
            "FAILED checks": ", ".join(check.name for check in fit.result.failures),
        }
        for fit in fits
    ]
    rows = ([label, *(column[label] for column in columns)] for label in columns[0])
    return [row for row in rows if any(row[1:])]


def _response(fit: Fit) -> str:
    name = fit.encoder.response_name or "y"
    counted = "trials" in fit.encoder.expressions
    return name if fit.event is None or counted else f"{name} = {fit.event}"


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
