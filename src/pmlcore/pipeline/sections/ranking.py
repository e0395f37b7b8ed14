"""Which model predicts best, and whether the difference is more than noise."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmlcore.errors import PmlError, listing
from pmlcore.fitted import Fit
from pmlcore.pages.sections.subject import is_dear_to_sample
from pmlcore.pipeline.held_out import LOG_LOSSES, HeldOut
from pmlcore.report import Block, Figures, Section, Table, Text, Verdict, panels
from pmlcore.report.digits import rounded, with_error
from pmlcore.selection import compare
from pmlcore.selection.censored import CONCORDANCE

# A gap is clear beyond this many standard errors. Under a few units of elpd, that error is itself
# too uncertain to go by (Sivula et al. 2020).
CLEAR, LEAST_ELPD = 2.0, 4.0
MOST_ROWS = 50_000  # for leave-one-out, which weighs every row at every draw
LOSS_NAMES = {
    "zero_one": "error rate",
    "squared": "squared error",
    "absolute": "absolute error",
    "brier": "Brier score",
    CONCORDANCE: "discordance",
    **dict.fromkeys(LOG_LOSSES, "log loss"),
}
NOISE = f"± is one standard error, and a gap of under {CLEAR:g} of them is within the noise."


def section(models: Mapping[str, Any], held: Mapping[str, HeldOut]) -> Section | None:
    fits = {name: fit for name, fit in models.items() if isinstance(fit, Fit)}
    contests = (contest for rivals in _by_response(held) for contest in _contests(rivals))
    blocks = [block for contest in contests for block in _cross_validated(*contest)]
    for response in dict.fromkeys(fit.encoder.response_name for fit in fits.values()):
        rivals = {name: f for name, f in fits.items() if f.encoder.response_name == response}
        blocks += _left_out(_distinct(rivals), leads=not held)
    return Section("Ranking" if len(models) > 1 else "Cross-validation", blocks) if blocks else None


def _by_response(held: Mapping[str, HeldOut]) -> Iterator[dict[str, HeldOut]]:
    """Sets of models that were judged on the same outcomes, by a loss that they share."""
    rest = dict(held)
    while rest:
        first = next(iter(rest.values()))
        alike = (name for name, each in rest.items() if each.pairs_with(first))
        yield {n: rest.pop(n) for n in list(alike) if rest[n].losses.keys() & first.losses.keys()}


def _contests(held: dict[str, HeldOut]) -> list[tuple[dict[str, HeldOut], str]]:
    """Which models to rank, and by what. Squared error is blind to the family and the spread."""
    first = next(iter(held.values()))
    shared = next(loss for loss in first.losses if all(loss in h.losses for h in held.values()))
    contests = [(held, shared)]
    for loss in LOG_LOSSES:
        some = {name: each for name, each in held.items() if each.family and loss in each.losses}
        if len({each.family for each in some.values()}) > 1:
            contests = [(some, loss)] if len(some) == len(held) else [*contests, (some, loss)]
    return contests


def _cross_validated(held: Mapping[str, HeldOut], loss: str) -> list[Block]:
    first, losses = next(iter(held.values())), {name: each.losses for name, each in held.items()}
    risks = {name: first.mean(own[loss]) for name, own in losses.items()}
    best, *others = ranked = sorted(held, key=lambda name: risks[name][0])
    with np.errstate(invalid="ignore"):  # A sure prediction that is wrong has infinite log loss.
        gaps = _gaps({name: first.mean(losses[name][loss] - losses[best][loss]) for name in others})

    lines = {}
    for name in ranked:
        every = first.labels or first.scores is not None
        shown = (k for k in losses[name] if k == loss or k not in LOG_LOSSES or every)
        line = {_words(k).capitalize(): with_error(*first.mean(losses[name][k])) for k in shown}
        if CONCORDANCE in losses[name]:
            line["Concordance"] = with_error(*first.mean(1 - losses[name][CONCORDANCE]))
            line = {k: x for k, x in line.items() if k != "Discordance" or loss == CONCORDANCE}
        if held[name].has_probabilities and first.horizon is None:
            line["Bits learned"] = rounded([held[name].bits], 0.05)[0]
        lines[name] = line | _behind(gaps, name)
    cells = pd.DataFrame.from_dict(lines, "index").loc[ranked].fillna("").rename_axis("Model")
    unit = "Each row" if first.groups is None else "Each group"
    caption = (
        f"{unit} was predicted by a fit that had not seen it, in {first.fold.max() + 1} folds that "
        f"are the same for every model. Lower {_words(loss)} is better, and sets the order. {NOISE}"
    )
    if "Bits learned" in cells:
        caption += " Bits learned are the uncertainty about a row's class that the model removes."
    if first.scores is not None:
        caption += _on_censoring(max(held.values(), key=lambda each: len(each.losses)))
    elif loss in LOG_LOSSES and not first.labels:
        caption += " The log loss is minus the log density of what was observed."
    detail = f"Its cross-validated {_words(loss)} is {with_error(*risks[best])}."
    if not others:
        return [
            Verdict("plain", f"Model “{best}” was tested on rows it had not seen.", detail),
            Table(cells, caption),
        ]
    figures = _figures(gaps, best, f"Extra {_words(loss)}")
    return [_verdict(best, first.response, gaps, detail), Table(cells, caption), *figures]


def _on_censoring(held: HeldOut) -> str:
    risk = "hazard in their stratum" if held.horizon is None else "chance of the event"
    meanings = {
        "log": " The log loss is minus the log density of an exact value, or of the chance of what "
        "is known of a censored or coarsely rounded one.",
        CONCORDANCE: " Concordance is the share of pairs in which the row with the higher "
        f"{risk}{held.by_horizon} had the event first: 0.5 is guessing, and 1 perfect.",
        "brier": " The Brier score is the squared error of the chance of the event"
        f"{held.by_horizon}, weighted for censoring.",
    }
    return "".join(meaning for loss, meaning in meanings.items() if loss in held.losses)


def _distinct(fits: Mapping[str, Fit]) -> dict[str, Fit]:
    """One fit of each posterior, since leave-one-out judges that and not the way to it."""
    chosen: dict[str, str] = {}
    for name in sorted(fits, key=lambda name: not fits[name].specification.is_exact):
        fit = fits[name]
        if fit.specification.uses_prior and not fit.result.failures:
            key = fit.formula, fit.family, fit.prior_description, fit.encoder.roles
            chosen.setdefault(repr(key), name)
    return {name: fits[name] for name in chosen.values()}


def _too_large(fit: Fit) -> bool:
    return fit.rows > MOST_ROWS or is_dear_to_sample(fit)


def _left_out(fits: Mapping[str, Fit], leads: bool) -> list[Block]:
    if len(fits) < 2:
        return []
    if any(map(_too_large, fits.values())):
        advice = "Set `folds` to rank the models, or call pml.compare on the saved fits."
        note = Text(f"For a model of this size leave-one-out takes too long. {advice}", "quiet")
        return [note] if leads else []
    try:
        table = compare(fits)
    except PmlError as error:
        return [Text(f"Leave-one-out does not rank these models. {error}", "quiet")]

    best, *others = table.index
    gaps = _gaps({name: (-table["elpd_diff"][name], table["se_diff"][name]) for name in others})
    gaps["clear"] &= gaps["estimate"] > LEAST_ELPD
    lines = {
        row.Index: {
            "Leave-one-out": with_error(row.elpd, row.se),
            "Log evidence": "" if np.isnan(row.log_evidence) else rounded([row.log_evidence], 2)[0],
            "Weight": f"{row.weight:.0%}",
        }
        | _behind(gaps, row.Index)
        for row in table.itertuples()
    }
    cells = pd.DataFrame.from_dict(lines, "index").loc[table.index].fillna("").rename_axis("Model")
    caption = (
        "Leave-one-out sums each row's log density given the others, and higher is better. "
        f"{NOISE} So is a gap of under {LEAST_ELPD:g}. The weights mix the models for the best "
        "predictions. The log evidence, where a model has one, depends on the prior's width."
    )
    if doubtful := [name for name, fit in fits.items() if len(fit.loo().unreliable)]:
        caption += f" A few influential rows make it too optimistic for {listing(doubtful)}."
    shown = Table(cells.loc[:, (cells != "").any()], caption)
    if not leads:
        return [shown]
    verdict = _verdict(
        best, str(fits[best].encoder.response_name), gaps, "Each row was left out in turn."
    )
    return [verdict, shown, *_figures(gaps, best, "Log density lost")]


def _gaps(behind: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
    """How far each model is behind the best, with the error of that paired difference."""
    gaps = pd.DataFrame(behind.values(), list(behind), ["estimate", "se"], dtype=float)
    gap, reach = gaps["estimate"], CLEAR * gaps["se"]
    return gaps.assign(lower=gap - reach, upper=gap + reach, clear=(gap > reach) | np.isinf(gap))


def _behind(gaps: pd.DataFrame, name: str) -> dict[str, str]:
    if name not in gaps.index:
        return {} if gaps.empty else {"Behind by": "", "Verdict": "best"}
    verdict = "worse" if gaps["clear"][name] else "within noise"
    return {"Behind by": with_error(gaps["estimate"][name], gaps["se"][name]), "Verdict": verdict}


def _verdict(best: str, response: str, gaps: pd.DataFrame, detail: str) -> Verdict:
    if gaps["clear"].all():
        return Verdict(
            "plain", f"Model “{best}” predicts {response} best, by a clear margin.", detail
        )
    close = listing(f"“{name}”" for name in gaps.index[~gaps["clear"]])
    headline = (
        f"Model “{best}” predicts {response} best, but its lead over {close} is within noise."
    )
    return Verdict("plain", headline, detail)


def _figures(gaps: pd.DataFrame, best: str, label: str) -> list[Block]:
    """One gap needs no figure."""
    finite = gaps[np.isfinite(gaps["upper"])]
    caption = f"How far each model is behind “{best}”, give or take {CLEAR:g} standard errors."
    if len(finite) < 2:
        return []
    return [Figures([panels.intervals(finite, label, own_scales=False)], caption)]


def _words(loss: str) -> str:
    return LOSS_NAMES.get(loss, f"{loss.replace('_', ' ')} loss")
