"""Fits side by side, for a paper."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.io.labels import in_words
from pmlcore.pages import printout, wording
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report.grids import WRITERS, Grid, Row

BELOW = "interval", "se", "p_value"  # what can stand below an estimate
SYNONYMS = {
    **dict.fromkeys(("sd", "std.error", "standard error"), "se"),
    **dict.fromkeys(("ci", "conf.int"), "interval"),
    "p": "p_value",
}
LEAST_P = 0.001
# One variable of a coefficient's name, with any level, as in sex[T.male]:log(dose).
VARIABLE = re.compile(r"(?P<name>(?:[^:(\[]|\(.*?\))+)(?:\[(?:T\.)?(?P<level>.*?)\])?(?::(?! )|$)")
GROUP_SCALE = re.compile(r"(sd|cor)\((.*)\)")

Labels = Mapping[str, str]


def table(
    fits: Posterior | Sequence[Posterior] | Mapping[str, Posterior],
    format: str = "markdown",
    *,
    level: float = 0.95,
    exponentiate: bool = False,
    show: str | Sequence[str] = "interval",
    labels: Labels | None = None,
    names: Sequence[str] | None = None,
) -> str:
    """Set fits side by side: each estimate with its interval below, then what was fitted and how.

    Digits are those that the Monte Carlo error supports. A fit that failed a check is marked.

    Args:
        fits: one fit, a list of them, or a dict whose keys head the columns.
        format: "markdown", "latex" (which needs the booktabs package) or "html".
        level: of the intervals.
        exponentiate: whether to give the coefficients as odds ratios or rate ratios.
        show: what goes below each estimate. It is one or several of "interval", "se" (for a
            posterior, the sd) and "p_value", which needs "mle" or "reml".
        labels: words in place of names. A key is a row's name, such as "sex[T.male]", or a
            variable's, such as "sex", which also serves for its levels and interactions.
        names: a heading for each fit. Those of a list are otherwise (1), (2) and so on.
    """
    if not isinstance(format, str) or format not in WRITERS:
        raise ModelError(f"There is no format {shown(format)}. {suggestion(format, WRITERS)}")
    if not isinstance(labels, Mapping | None):
        raise ModelError(
            '`labels` takes words by name, such as {"x": "Dose"}. For the headings, use `names`.'
        )
    heads, columns = _columns(fits, names)
    below, labels = _below(show, columns), {name: str(x) for name, x in (labels or {}).items()}
    estimates = _estimates(columns, level, exponentiate, below, labels)
    note = _note(columns, level, below) + (_on_ratios(columns) if exponentiate else "")
    return WRITERS[format](Grid(["", *heads], estimates, _facts(columns, labels), note))


def _columns(fits: Any, names: Any) -> tuple[list[str], list[Posterior]]:
    is_named = isinstance(fits, Mapping)
    columns = [*fits.values()] if is_named else [*fits] if isinstance(fits, Sequence) else [fits]
    if not (columns and all(isinstance(fit, Posterior) for fit in columns)):
        raise ModelError(
            'table takes a result of pml.fit, a list of them, or some by name, as {"small": fit}.'
        )
    if names is None:
        names = fits if is_named else [f"({k})" for k in range(1, len(columns) + 1)]
    heads = [*map(str, names)] if _are_several(names) else [str(names)]
    if len(heads) != len(columns):
        raise ModelError(f"`names` needs a heading for each of the {len(columns):,} fits.")
    return heads, columns


def _are_several(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str)


def _below(show: Any, fits: list[Posterior]) -> list[str]:
    below = [*show] if _are_several(show) else [show]
    for name in below:
        if name not in BELOW:
            raise ModelError(f"`show` cannot be {shown(name)}. {suggestion(name, BELOW, SYNONYMS)}")
    if "p_value" in below and not any("p_value" in fit.summary() for fit in fits):
        raise ModelError(
            'None of these fits has p-values. Fit with method="mle" or "reml", or show the '
            '"interval". hypothesis() gives the probability that a coefficient is positive.'
        )
    return below


def _note(fits: list[Posterior], level: float, below: list[str]) -> str:
    errors = ("posterior sds" if fit.result.estimate is None else "standard errors" for fit in fits)
    words = {
        "interval": f"{100 * level:g}% intervals",
        "se": " or ".join(dict.fromkeys(errors)),
        "p_value": "p-values",
    }
    return (
        f"Estimates, with {' and '.join(map(words.__getitem__, below))}." if below else "Estimates."
    )


def _on_ratios(fits: list[Posterior]) -> str:
    ratios = dict.fromkeys(f"{wording.ratio(fit)}s{wording.part(fit)}" for fit in fits)
    further = {o.parameter: wording.ratio(fit, o) for fit in fits for o in fit.encoder.further}
    others = (f" Those of {name} are its {ratio}s." for name, ratio in further.items())
    return f" Coefficients are {' or '.join(ratios)}.{''.join(others)}"


def _estimates(
    fits: list[Posterior], level: float, exponentiate: bool, below: list[str], labels: Labels
) -> list[Row]:
    """The means' coefficients come first, then other formulas', and then other parameters."""
    cells: dict[tuple[tuple[bool, str], str], list[Row]] = {}
    for column, fit in enumerate(fits, start=1):
        coefficients, owners = fit.layout.beta.size, ["", *fit.encoder.modelled]
        for k, row in enumerate(printout.rounded_summary(fit, level, exponentiate).itertuples()):
            heads = _labelled(row.Index, labels), *[""] * len(below)
            blank = [[head, *[""] * len(fits)] for head in heads]
            owner = owners[fit.owners[k]] if fit.family.modelled and k < coefficients else ""
            lines = cells.setdefault(((k >= coefficients, owner), row.Index), blank)
            texts = {
                "interval": f"({row.lower} to {row.upper})",
                "se": f"({row.sd})",
                "p_value": _p_value(getattr(row, "p_value", "")),
            }
            for line, text in zip(lines, [row.estimate, *(texts[x] for x in below)], strict=True):
                line[column] = text
    return [row for key in sorted(cells, key=lambda key: key[0]) for row in cells[key] if any(row)]


def _p_value(text: str) -> str:
    return text and (f"p < {LEAST_P}" if float(text) < LEAST_P else f"p = {text}")


def _labelled(name: str, labels: Labels) -> str:
    """A row's own label, or one made from those of its variables."""
    if name in labels:
        return labels[name]
    if scale := GROUP_SCALE.fullmatch(name):
        inner = (
            _labelled(x, labels) if k % 2 == 0 else x
            for k, x in enumerate(re.split(r"(, | \| )", scale[2]))
        )
        return f"{scale[1]}({''.join(inner)})"
    parts = [*VARIABLE.finditer(name)]
    if not any(part["name"].strip() in labels or part[0].rstrip(":") in labels for part in parts):
        return name

    def word(part: re.Match[str]) -> str:
        variable, level = part["name"].strip(), part["level"]
        made = labels.get(variable, variable) + ("" if level is None else f": {level}")
        return labels.get(part[0].rstrip(":"), made)

    owner = name[: parts[0].start()]  # a class, or a parameter that has a formula
    return f"{owner} " * bool(owner) + " \N{MULTIPLICATION SIGN} ".join(map(word, parts))


def _facts(fits: list[Posterior], labels: Labels) -> list[Row]:
    """A fact that no fit has is left out."""
    groupings = dict.fromkeys(term.name for fit in fits for term in fit.encoder.groups)
    columns = [_facts_of(fit, groupings, labels) for fit in fits]
    rows = ([label, *(column[label] for column in columns)] for label in columns[0])
    return [row for row in rows if any(row[1:])]


def _facts_of(fit: Posterior, groupings: Iterable[str], labels: Labels) -> dict[str, str]:
    seen = fit.follow_up
    return {
        "Response": _response(fit, labels),
        "Family": fit.family.name,
        "Method": "posterior" if fit.result.diagnostics else fit.method,
        "Rows": f"{fit.rows:,}",
        **{f"Groups: {labels.get(name, name)}": _levels(fit, name) for name in groupings},
        **_design(fit),
        "Events": f"{seen.events:,}" if seen and is_time_to_event(fit) else "",
        "Exact values": f"{seen.exact:,}" if seen and not is_time_to_event(fit) else "",
        "AIC": "" if fit.family.has_baseline else _aic(fit),
        "Partial AIC": _aic(fit) if fit.family.has_baseline else "",
        "FAILED checks": ", ".join(check.name for check in fit.result.failures),
    }


def _design(fit: Posterior) -> dict[str, str]:
    survey, roles = fit.result.statistics.get("survey", {}), fit.encoder.roles
    counts = {
        "Clusters": survey.get("clusters"),
        "Strata": "strata" in roles and survey["strata"],
        "Effective rows": "weights" in roles and round(survey["effective_rows"]),
    }
    return {label: f"{count:,}" if count else "" for label, count in counts.items()}


def _levels(fit: Posterior, grouping: str) -> str:
    return next((f"{len(g.levels):,}" for g in fit.encoder.groups if g.name == grouping), "")


def _aic(fit: Posterior) -> str:
    """A restricted likelihood is not comparable between models with other fixed terms."""
    return "" if fit.aic is None or fit.method == "reml" else f"{fit.aic:,.1f}"


def _response(fit: Posterior, labels: Labels) -> str:
    name = labels.get(own := fit.encoder.response_name or "y", own)
    counted = "trials" in fit.encoder.expressions
    is_plain = fit.event is None or counted or fit.follow_up
    return name if is_plain else f"{name} = {in_words(fit.event)}"
