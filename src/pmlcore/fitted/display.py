"""A fit in words and figures, for a terminal or a notebook."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

import pandas as pd

from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.diagnostics import Check
from pmlcore.errors import listing
from pmlcore.fitted.digits import format_summary

if TYPE_CHECKING:
    from pmlcore.fitted.fit import Fit

METHOD_NAMES = {
    "independence": "independence Metropolis-Hastings",
    "slice": "slice sampling",
    "hmc": "split Hamiltonian Monte Carlo",
    "gibbs": "Gibbs sampling",
    "groups": "joint sampling of coefficients and group effects",
    "exact": "the posterior in closed form",
    "mle": "maximum likelihood",
    "map": "the posterior mode, with Laplace uncertainty",
    "em": "the posterior mode by EM, with Laplace uncertainty",
    "vb": "variational Bayes",
    "bootstrap": "maximum likelihood, with bootstrap uncertainty",
}

# A longer table shows its two ends.
MOST_ROWS, ROWS_AT_ENDS, MOST_COLUMNS = 120, 20, 20
# Inline, because notebooks drop style sheets. The colours suit a light theme and a dark one.
LEFT = "text-align: left; vertical-align: top; padding: 0.15em 0.6em"
FAILURE, CAUTION = (f"border-left: 4px solid {c}; padding-left: 0.6em" for c in ("#d33", "#e90"))


def describe(fit: Fit) -> dict[str, str]:
    """What was fitted to what, and how, as labelled lines."""
    lines = {"Model": fit.formula or f"{len(fit.encoder.terms):,} columns of an array"}
    lines["Family"] = fit.family.describe(fit.encoder.response_name)
    lines["Rows"] = describe_rows(fit.rows, fit.dropped)
    for role, expression in fit.encoder.expressions.items():
        given = "an array" if expression.name == ARRAY_COLUMNS[role] else expression.name
        lines[role.replace("_", " ").capitalize()] = given
    if sizes := {term.name: len(term.levels) for term in fit.encoder.groups}:
        lines["Groups"] = listing((f"{name} ({n:,} levels)" for name, n in sizes.items()), most=30)
    if fit.formula:
        kinds = (f"{name} ({kind})" for name, kind in fit.encoder.types.items())
        lines["Columns"] = listing(kinds, most=30)
    if fit.redundant:
        lines["Redundant"] = f"{listing(fit.redundant, most=30)} (dropped)"
    lines["Prior"] = fit.prior_description
    lines["Method"] = METHOD_NAMES.get(fit.method, fit.method)
    if fit.result.closed_form is None:
        chains, draws = fit.result.values.shape[:2]
        runs = f"{chains} chains of {draws:,}" if fit.result.diagnostics else f"{chains * draws:,}"
        lines["Method"] += f", {runs} draws, seed {fit.seed}"
    if fit.groups and fit.result.effects_every > 1:
        lines["Method"] += f"; group effects kept in 1 draw of {fit.result.effects_every:,}"
    return lines


def describe_rows(rows: int, dropped: dict[str, int]) -> str:
    counts = listing((f"{name} in {count:,}" for name, count in dropped.items()), most=10)
    return f"{rows:,} used" + (f"; left out for a missing value: {counts}" if dropped else "")


def rounded_summary(fit: Fit, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
    summary = fit.summary(level, exponentiate=exponentiate)
    return format_summary(summary, simulated=fit.result.closed_form is None)


def criteria(fit: Fit) -> dict[str, str]:
    """The measures of fit that the method gives."""
    name = "log likelihood" + " conditional on the group effects" * bool(fit.groups)
    found = {name: fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic, "ELBO": fit.elbo}
    return {name: f"{x:,.2f}" for name, x in found.items() if x is not None}


def fit_page(fit: Fit) -> Page:
    figures = ", ".join(map(" ".join, criteria(fit).items()))
    note = f"95% intervals; {figures}"
    return Page(describe(fit), rounded_summary(fit), note, fit.checks, fit.cautions)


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
    return cells.rename_axis(index=[None] * cells.index.nlevels, columns=None)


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
