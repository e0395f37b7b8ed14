"""Which model predicts best, and whether the difference is more than noise."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pmlcore.errors import PmlError
from pmlcore.fitted import Fit
from pmlcore.mixtures import Mixture
from pmlcore.pages.sections.subject import is_dear_to_sample
from pmlcore.pages.wording import in_turn
from pmlcore.pipeline.held_out import CLEAR, HeldOut
from pmlcore.pipeline.kinds import Fitted, response_of
from pmlcore.pipeline.measures import RUNAWAY, Estimate, Measure
from pmlcore.pipeline.standings import LEAST_PERIODS, Standings
from pmlcore.posterior.training import is_time_to_event
from pmlcore.report import Block, Figures, Folded, Section, Table, Text, Verdict, panels
from pmlcore.report.digits import counted, rounded, with_error
from pmlcore.selection import compare

# Under a few units of elpd, its error is itself too uncertain to go by (Sivula et al. 2020).
LEAST_ELPD = 4.0
MOST_ROWS = 50_000  # for leave-one-out, which weighs every row at every draw
NOISE = (
    "± is one standard error. A gap is taken row by row, so it has an error of its own, and under "
    "{:g} of those it is within noise."
)


@dataclass(frozen=True)
class Ranking:
    """The models of one response. Those that are `close` are within noise of the best."""

    ranked: Sequence[str]
    close: Sequence[str] = ()
    unranked: Sequence[str] = ()
    blocks: Sequence[Block] = ()

    @property
    def models(self) -> list[str]:
        return [*self.ranked, *self.unranked]


def rankings(models: Mapping[str, Fitted], held: Mapping[str, HeldOut]) -> list[Ranking]:
    """A ranking for each set of rivals: by the folds if there are any, or by leave-one-out."""
    if held:
        return [_cross_validated(standings, models) for standings in Standings.among(held)]
    by_response: dict[object, dict[str, Fitted]] = {}
    for name, model in models.items():
        key = model if isinstance(model, Mixture) else response_of(model)
        by_response.setdefault(key, {})[name] = model
    return [_left_out(rivals) for rivals in by_response.values()]


def section(found: Sequence[Ranking]) -> Section | None:
    blocks = [block for ranking in found for block in ranking.blocks]
    title = "Ranking" if any(len(ranking.models) > 1 for ranking in found) else "Cross-validation"
    return Section(title, blocks) if blocks else None


def quoted(names: Iterable[str]) -> str:
    return in_turn(f"“{name}”" for name in names)


def _cross_validated(standings: Standings, models: Mapping[str, Fitted]) -> Ranking:
    best, *others = standings.order
    held, deciding = standings.held[best], next(iter(standings.measures.values()))
    gaps = {name: standings.gap(name, best) for name in others}
    close = [name for name in others if not standings.is_behind(name, best)]
    detail = " ".join([f"Its cross-validated {_score(deciding, held)}", *_other_views(standings)])
    verdict = Verdict("plain", f"Model “{best}” was tested on rows it had not seen.", detail)
    if others:
        verdict = _verdict(best, models[best], close, detail)
    alike = {x: gaps[x] for x in others if standings.loss_between(x, best) == deciding.loss}
    figures = _figures(alike, best, f"Behind in {deciding.name}", held.margin)
    blocks = [verdict, _table(standings), *figures]
    if not held.time:  # Leave-one-out would predict each row from later ones.
        prompt = {name: models[name] for name in standings.held if not _needs_mcmc(models[name])}
        blocks += _second_opinion(_left_out(prompt), best)
    return Ranking(standings.order, close, blocks=blocks)


def _score(by: Measure, held: HeldOut) -> str:
    units = f", in the units of {held.response}" * by.in_units
    return f"{by.name} is {by.text(by.level(held))}{units}."


def _other_views(standings: Standings) -> Iterator[str]:
    """Where another loss would give another verdict, say so, and say why both can hold."""
    best = standings.best
    for loss, by in list(standings.measures.items())[1:]:
        rivals = [name for name in standings.order if loss in standings.held[name].losses]
        first = min(rivals, key=lambda name: standings.risk(name, loss))
        if best not in rivals:
            if loss in standings.leagues:
                close = [x for x in rivals[1:] if not standings.is_behind(x, first)]
                margin = "within noise" if close else "by a clear margin"
                yield f"The {by.name} compares only {quoted(rivals)}: “{first}” leads {margin}."
            continue
        if by.in_units:
            yield f"Its {_score(by, standings.held[best])}"
        beaten = [x for x in rivals if x != best and standings.is_behind(x, best)]
        only = f"{'That' if by.in_units else f'The {by.name}'} judges only {by.judges}, and there"
        if standings.is_behind(best, first, loss):
            yield f"{only} “{first}” does clearly better. Prefer it if nothing else matters."
        elif level := [x for x in beaten if not standings.is_behind(x, best, loss)]:
            yield f"{only} {quoted(level)} {'does' if len(level) == 1 else 'do'} about as well."


def _table(standings: Standings) -> Table:
    best, measures, lines = standings.best, standings.measures, {}
    used = {name: measures[standings.loss_between(name, best)] for name in standings.order[1:]}
    deciding = list(dict.fromkeys(by.name for by in used.values()))
    for name in standings.order:
        held = standings.held[name]
        own = (by for loss, by in measures.items() if loss in held.losses)
        lines[name] = {by.heading: by.text(by.level(held)) for by in own} | _scores(held)
    columns = [by.heading for by in measures.values()] + ["AUC", "R²", "Bits learned"]
    for name, by in used.items():
        behind = by.text(standings.gap(name, best), " pts")
        behind += f" in {by.abbreviation or by.name}" * (len(deciding) > 1)
        lines[name] |= {"Behind by": behind, "Verdict": _standing(standings.is_behind(name, best))}
        lines[best]["Verdict"] = "best"
    cells = _cells(lines, ["Verdict", *columns, "Behind by"])

    first = standings.held[best]
    unit = "Each row" if first.groups is None else "Each group"
    caption = f"{unit} was predicted by a fit that had not seen it, in {first.folds} folds."
    if first.time:
        caption = (
            f"The rows were cut by {first.time} into {first.folds + 1} periods, and each but the "
            "first was predicted from earlier rows only. Errors come from how those periods differ."
        )
    if first.left_out:
        caption += (
            f" It leaves out {counted(first.left_out, 'row')} that {'some' if used else 'the'} "
            "model could not predict, as for a level that its training rows lacked."
        )
    if any(len(league) < len(lines) for league in standings.leagues.values()):
        caption += (
            f" The {measures[standings.shared].name} sets the order, but models with the same kind "
            "of log loss are ordered by that among themselves."
        )
    elif deciding:
        caption += f" The {deciding[0]} sets the order."
    caption += f" {NOISE.format(first.margin)}" if used else " ± is one standard error."
    worse = (name for name in used if standings.is_behind(name, best))
    if not all(first.is_clear(standings.gap(name, best)) for name in worse):
        periods = ", or in every period," * bool(first.time and first.folds >= LEAST_PERIODS)
        caption += f" But a model behind by {RUNAWAY} of the best one's errors{periods} is worse."
    caption += "".join(f" {by.definition}" for by in measures.values())
    if "Bits learned" in cells:
        caption += " Bits learned are the uncertainty about a row's class that the model removes."
    return Table(cells, caption, words=["Verdict"])


def _scores(held: HeldOut) -> dict[str, str]:
    scores = {"R²": held.explained}
    if held.has_probabilities and not held.is_censored:
        scores = {"AUC": held.roc(1)[1] if len(held.labels) == 2 else None}
        scores["Bits learned"] = held.bits
    return {name: rounded([x], 0.2)[0] for name, x in scores.items() if x is not None}


def _needs_mcmc(model: Fitted) -> bool:
    """Whether leave-one-out would first sample its smooths or groups, for longer than its folds."""
    if not isinstance(model, Fit) or model.specification.is_exact:
        return False
    return bool(model.encoder.groups) or model.encoder.width > len(model.encoder.terms)


def _second_opinion(left_out: Ranking, best: str) -> list[Block]:
    shown = [block for block in left_out.blocks if isinstance(block, Table)]
    if not shown:
        return []
    if best not in left_out.ranked:
        text = f"Leave-one-out compares only distinct posteriors, so “{best}” is not here."
    elif (first := left_out.ranked[0]) == best:
        text = f"Leave-one-out also puts “{best}” first."
    elif best in left_out.close:
        text = f"Leave-one-out puts “{first}” first, but only within noise of “{best}”."
    else:
        text = (
            f"Leave-one-out puts “{first}” ahead of “{best}”. It holds out single rows, and judges "
            "the whole predicted distribution. This report goes by the folds."
        )
    return [Folded("A second opinion, from leave-one-out", [Text(text), *shown])]


def _distinct(models: Mapping[str, Fitted]) -> dict[str, Fit]:
    """One fit of each posterior, since leave-one-out judges that and not the way to it."""
    fits = {name: fit for name, fit in models.items() if isinstance(fit, Fit)}
    chosen: dict[str, str] = {}
    for name in sorted(fits, key=lambda name: not fits[name].specification.is_exact):
        fit = fits[name]
        if fit.specification.uses_prior and not fit.result.failures:
            key = fit.formula, fit.family, fit.prior_description, fit.encoder.roles
            chosen.setdefault(repr(key), name)
    return {name: fits[name] for name in chosen.values()}


def _left_out(models: Mapping[str, Fitted]) -> Ranking:
    fits, unranked = _distinct(models), Ranking((), unranked=list(models))
    if len(fits) < 2:
        return unranked
    if any(fit.rows > MOST_ROWS or is_dear_to_sample(fit) for fit in fits.values()):
        advice = "Set `folds` to rank the models, or call pml.compare on the saved fits."
        note = f"For a model of this size leave-one-out takes too long. {advice}"
        return replace(unranked, blocks=[Text(note, "quiet")])
    try:
        table = compare(fits)
    except PmlError as error:
        note = f"Leave-one-out does not rank these models. {error}"
        return replace(unranked, blocks=[Text(note, "quiet")])

    best, *others = table.index
    gaps = {name: (-table["elpd_diff"][name], table["se_diff"][name]) for name in others}
    close = [name for name, (gap, se) in gaps.items() if not gap > max(CLEAR * se, LEAST_ELPD)]
    rest = [name for name in models if name not in fits]
    detail = "Each row was left out in turn, and predicted from the others."
    if rest:
        detail += f" Set `folds` to rank {quoted(rest)} too."
    verdict = _verdict(best, fits[best], close, detail)
    shown = [_left_out_table(table, fits, gaps, close), *_figures(gaps, best, "Log density lost")]
    return Ranking([best, *others], close, rest, [verdict, *shown])


def _left_out_table(
    table: pd.DataFrame, fits: Mapping[str, Fit], gaps: Mapping[str, Estimate], close: Sequence[str]
) -> Table:
    lines = {
        row.Index: {
            "Verdict": _standing(row.Index not in close) if row.Index in gaps else "best",
            "Leave-one-out": with_error(row.elpd, row.se),
            "Log evidence": "" if np.isnan(row.log_evidence) else rounded([row.log_evidence], 2)[0],
            "Weight": f"{row.weight:.0%}",
            "Behind by": with_error(*gaps[row.Index]) if row.Index in gaps else "",
        }
        for row in table.itertuples()
    }
    caption = (
        "Leave-one-out sums each row's log density given the others, and higher is better. "
        f"{NOISE.format(CLEAR)} So is any gap of under {LEAST_ELPD:g}. The weights mix the models "
        "for the best predictions."
    )
    if table["log_evidence"].notna().any():
        caption += " The log evidence, where a model has one, depends on the prior's width."
    if doubtful := [name for name, fit in fits.items() if len(fit.loo().unreliable)]:
        caption += f" A few influential rows make the score too optimistic for {quoted(doubtful)}."
    return Table(_cells(lines, lines[table.index[0]]), caption, words=["Verdict"])


def _cells(lines: Mapping[str, Mapping[str, str]], columns: Iterable[str]) -> pd.DataFrame:
    """A row for each model, without the columns that none of them fills."""
    names = list(columns)
    rows = [[line.get(name, "") for name in names] for line in lines.values()]
    cells = pd.DataFrame(rows, pd.Index(lines, name="Model"), names)
    return cells.loc[:, (cells != "").any()]


def _standing(clear: bool) -> str:
    return "worse" if clear else "within noise"


def _verdict(best: str, model: Fitted, close: Sequence[str], detail: str) -> Verdict:
    timed = isinstance(model, Fit) and is_time_to_event(model)
    response = "the times of the events" if timed else response_of(model)
    margin = f"but its lead over {quoted(close)} is within noise" if close else "by a clear margin"
    return Verdict("plain", f"Model “{best}” predicts {response} best, {margin}.", detail)


def _figures(
    gaps: Mapping[str, Estimate], best: str, label: str, margin: float = CLEAR
) -> list[Block]:
    """The models' gaps to the best as intervals, if there are at least two."""
    ends = {
        name: (gap, gap - margin * error, gap + margin * error)
        for name, (gap, error) in gaps.items()
        if np.isfinite(error)
    }
    if len(ends) < 2:
        return []
    table = pd.DataFrame(ends, panels.ENDS).T
    caption = f"How far these models are behind “{best}”, give or take {margin:g} standard errors."
    return [Figures([panels.intervals(table, label, own_scales=False)], caption)]
