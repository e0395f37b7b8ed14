"""The finding that the rows which were left out differ from those that were used."""

from pmlcore.criticism.left_out import response_gap
from pmlcore.formula.expressions import columns_of
from pmlcore.pages import wording
from pmlcore.posterior import Posterior
from pmlcore.report import Finding
from pmlcore.report.digits import rounded


def findings(fit: Posterior) -> list[Finding]:
    if not (gap := response_gap(fit)):
        return []
    is_share = bool(fit.follow_up or fit.family.scores or "trials" in fit.encoder.expressions)
    means = [x * (100 if is_share else 1) for x in (gap.left_out, gap.used)]
    theirs, ours = (x + "%" * is_share for x in rounded(means, 2 * abs(means[0] - means[1])))
    if fit.follow_up:
        what = f"{theirs} of them ended in {wording.the_event(fit)}"
    elif is_share:
        what = f"their share with {wording.event_name(fit, gap.label)} is {theirs}"
    else:
        what = f"their mean {wording.response_name(fit)} is {theirs}"
    parsed = fit.encoder.parsed
    own = columns_of(parsed.response) if parsed and parsed.response else []
    gappy = wording.in_turn([name for name in fit.dropped if name not in own] or fit.dropped)
    text = (
        f"The {gap.rows:,} rows that were left out for a missing value in {gappy} are unlike the "
        f"rest: {what}, against {ours} in the rows used. The findings may not hold for such rows."
    )
    if fit.encoder.missing == "drop":
        text += ' To use them, fit with missing="impute", or missing="indicate" for prediction.'
    return [Finding(f"{gap.rows:,} rows", text, "warning")]
