"""The model, its prior, and how it was fitted."""

from pmlcore.pages import printout
from pmlcore.pages.sections.subject import Subject
from pmlcore.report import Facts, Section
from pmlcore.report.digits import with_minus, without_exponents


def section(subject: Subject) -> Section:
    fit = subject.fit
    lines = {k: v for k, v in printout.describe(fit).items() if k not in ("Rows", "Columns")}
    if "Prior" in lines:
        lines["Prior"] = without_exponents(lines["Prior"])
    if fit.design_df is not None:
        meaning = (
            "Over samples drawn like this one, about that share hold the population's coefficient. "
            "An average prediction or effect is for the mix of rows in this sample."
        )
    elif subject.uses_prior:
        meaning = "Given the model and its prior, each holds the true value with that probability."
    else:
        meaning = "If the model is right, that share of the intervals so made hold the true value."
    lines["Intervals"] = f"{subject.intervals}. {meaning}"
    lines |= {k[0].upper() + k[1:]: with_minus(x) for k, x in printout.criteria(fit).items()}
    return Section("Model", [Facts(lines)])
