"""Several fits side by side, for a paper."""

from collections.abc import Mapping

from pmlcore.errors import ModelError, shown, suggestion
from pmlcore.pages import printout, wording
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report.grids import WRITERS, Grid, Row


def table(
    fits: Mapping[str, Posterior],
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
    if not (
        isinstance(fits, Mapping) and fits and all(isinstance(f, Posterior) for f in fits.values())
    ):
        raise ModelError('table takes results of pml.fit by name, such as {"small": fit}.')
    note = f"Estimates, with {100 * level:g}% intervals."
    estimates = _estimates(list(fits.values()), level, exponentiate)
    note += _on_ratios(list(fits.values())) if exponentiate else ""
    return WRITERS[format](Grid(["", *map(str, fits)], estimates, _facts([*fits.values()]), note))


def _on_ratios(fits: list[Posterior]) -> str:
    ratios = dict.fromkeys(f"{wording.ratio(fit)}s{wording.part(fit)}" for fit in fits)
    further = {o.parameter: wording.ratio(fit, o) for fit in fits for o in fit.encoder.further}
    others = (f" Those of {name} are its {ratio}s." for name, ratio in further.items())
    return f" Coefficients are {' or '.join(ratios)}.{''.join(others)}"


def _estimates(fits: list[Posterior], level: float, exponentiate: bool) -> list[Row]:
    """The means' coefficients come first, then other formulas', and then other parameters."""
    cells: dict[tuple[tuple[bool, str], str], tuple[Row, Row]] = {}
    for column, fit in enumerate(fits, start=1):
        coefficients, owners = fit.layout.beta.size, ["", *fit.encoder.modelled]
        for k, row in enumerate(printout.rounded_summary(fit, level, exponentiate).itertuples()):
            blank = [row.Index, *[""] * len(fits)], [""] * (len(fits) + 1)
            owner = owners[fit.owners[k]] if fit.family.modelled and k < coefficients else ""
            above, below = cells.setdefault(((k >= coefficients, owner), row.Index), blank)
            above[column], below[column] = row.estimate, f"({row.lower} to {row.upper})"
    return [row for key in sorted(cells, key=lambda key: key[0]) for row in cells[key]]


def _facts(fits: list[Posterior]) -> list[Row]:
    """A fact that no fit has is left out."""
    columns = [
        {
            "Response": _response(fit),
            "Family": fit.family.name,
            "Method": "posterior" if fit.result.diagnostics else fit.method,
            "Rows": f"{fit.rows:,}",
            "Events": f"{seen.events:,}" if seen and is_time_to_event(fit) else "",
            "Exact values": f"{seen.exact:,}" if seen and not is_time_to_event(fit) else "",
            "AIC": "" if fit.family.has_baseline else _aic(fit),
            "Partial AIC": _aic(fit) if fit.family.has_baseline else "",
            "FAILED checks": ", ".join(check.name for check in fit.result.failures),
        }
        for fit in fits
        for seen in [fit.follow_up]
    ]
    rows = ([label, *(column[label] for column in columns)] for label in columns[0])
    return [row for row in rows if any(row[1:])]


def _aic(fit: Posterior) -> str:
    """A restricted likelihood is not comparable between models with other fixed terms."""
    return "" if fit.aic is None or fit.method == "reml" else f"{fit.aic:,.1f}"


def _response(fit: Posterior) -> str:
    name = fit.encoder.response_name or "y"
    counted = "trials" in fit.encoder.expressions
    return name if fit.event is None or counted or fit.follow_up else f"{name} = {fit.event}"
