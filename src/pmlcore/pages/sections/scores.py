"""How well a model predicts the rows that it was fitted to."""

import numpy as np
import pandas as pd

from pmlcore.criticism.replicates import ROWS, TABLES
from pmlcore.information import entropy
from pmlcore.pages import wording
from pmlcore.pages.sections import survival
from pmlcore.pages.sections.subject import Subject
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes, is_binary, responses
from pmlcore.prediction.draws import ParameterPoints, PosteriorDraws
from pmlcore.report import Finding
from pmlcore.report.digits import percent, score

WORSE_THAN_AVERAGE = -0.05  # an R² that no prior's pull or sampling error explains


def on_training_rows(subject: Subject) -> list[Finding]:
    return [*_accuracy(subject), *survival.concordance(subject), *_information(subject)]


def _accuracy(subject: Subject) -> list[Finding]:
    if subject.studies or not subject.simulates or not subject.effects.changes:
        return []
    flatters = f"in the rows it was fitted to{_helped(subject.fit)}. Expect less in new rows."
    if is_binary(subject.fit):
        if np.isnan(auc := subject.calibration[subject.fit.event].auc()):
            return []
        text = (
            f"Of two cases, one with {wording.event_name(subject.fit)} and one without, the model "
            f"gives the first the higher probability {percent(auc)} of the time, {flatters}"
        )
        return [Finding(f"AUC {score(auc)}", text)]
    replicates = subject.replicates
    if (
        replicates.has_classes
        or replicates.rates is not None
        or not (variance := replicates.observed.var())
    ):
        return []
    share = 1 - np.mean((replicates.observed - replicates.predicted) ** 2) / variance
    if "weights" in subject.fit.encoder.roles and subject.fit.rows <= ROWS:
        share = _weighted_share(subject.fit)
    name = subject.fit.encoder.response_name
    if share < WORSE_THAN_AVERAGE:
        text = (
            f"Some rows' predictions are so far off that the plain average of {name} has a smaller "
            "squared error. If a column has a long tail, try its logarithm."
        )
        return [Finding("R² < 0", text, "warning")]
    share = max(0, share)
    text = f"The model accounts for {percent(share)} of the variance of {name}, {flatters}"
    return [Finding(f"R² {score(share)}", text)]


def _helped(fit: Posterior) -> str:
    """What a score owes to more than the variables."""
    used = ["the offset"] * ("offset" in fit.encoder.expressions)
    used += ["each group's own effects"] * bool(fit.groups)
    return f", with the help of {wording.in_turn(used)}" if used else ""


def _weighted_share(fit: Posterior) -> float:
    """R² from all the rows, since drawing a few by their weights would add noise to it."""
    design, y = fit.training_rows("a report"), responses(fit, "a report")
    at = ParameterPoints.spread_over(PosteriorDraws(fit, plug_in=False), TABLES)
    errors = y - at.over_draws(fit.kept_columns(design.inputs)).mean()
    return 1 - np.average(errors**2, weights=design.weights) / np.cov(
        y, aweights=design.weights, ddof=0
    )


def _information(subject: Subject) -> list[Finding]:
    """The entropy of the classes, less the model's log loss."""
    fit = subject.fit
    if fit.design is None or not has_classes(fit) or not subject.effects.changes:
        return []
    counts = np.bincount(pd.factorize(responses(fit, "a report"))[0], fit.design.weights)
    whole = entropy(counts, base=2)
    learned = max(0, whole + _fitted_log_likelihood(fit) / counts.sum() / np.log(2))
    text = (
        f"Without the model, {fit.encoder.response_name} holds {whole:.2f} bits of uncertainty per "
        f"row. The model removes {percent(learned / whole)} of that, in the rows it was "
        f"fitted to{_helped(fit)}."
    )
    return [Finding(f"{learned:.2f} bits", text)]


def _fitted_log_likelihood(fit: Posterior) -> float:
    """The log likelihood at every term's estimate. A fit's own may integrate some terms out."""
    if not fit.result.statistics.get("likelihood") and fit.design_df is None:
        return fit.log_likelihood
    design, at = fit.training_rows("a report"), ParameterPoints.at_estimate(fit)
    logs = at.log_density(fit.kept_columns(design.inputs), responses(fit, "a report"))
    return float(logs.sum() if design.weights is None else logs @ design.weights)
