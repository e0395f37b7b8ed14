"""What to do, and what that will cost."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from pmlcore.errors import ModelError, listing
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.sections.ranking import CLEAR
from pmlcore.report import Block, Figures, Section, Table, Text, Verdict, curves
from pmlcore.report.digits import with_error, with_minus


def section(held: Mapping[str, HeldOut], costs: pd.DataFrame | None) -> Section | None:
    if costs is None:
        return None
    if any(each.scores is not None and not each.labels for each in held.values()):
        reason = (
            "What the decisions cost cannot be cross-validated. That needs one row for each "
            "subject, times to an event that are exact or right-censored, and no small strata."
        )
        return Section("Decisions", [Text(reason, "quiet")])
    if classless := [repr(name) for name, each in held.items() if not each.labels]:
        raise ModelError(
            f"`costs` are for classes, and cross-validating {listing(classless)} gave numbers. "
            "Read the response as a factor with `types`, and leave out any `loss` of `folds`."
        )
    first = next(iter(held.values()))  # Its event is that of the whole section.
    models = {name: Decisions(each.ordered_like(first), costs) for name, each in held.items()}
    models = dict(sorted(models.items(), key=lambda item: _cost(item[1], item[1].actions)[0]))
    name, best = next(iter(models.items()))
    blocks = [
        _verdict(name, best, _as_cheap(models, name)),
        *_on_censoring(best.held),
        Text("These are the costs of each action, as given:"),
        _by_class(best, pd.DataFrame(best.prices, best.held.labels, costs.columns), "{:,.6g}"),
        Text(_rule(best)),
        _costs(models, best),
        Text(f"The confusion table counts what model “{name}” did with the held-out cases:"),
        _by_class(best, best.confusion(), "{:,.0f}"),
        *_curves(models),
    ]
    return Section("Decisions", blocks)


def _on_censoring(held: HeldOut) -> list[Block]:
    if held.horizon is None:
        return []
    text = (
        f"Each case is decided on its chance of the event{held.by_horizon}. Those censored before "
        "then have no known outcome, so all costs and counts here weight the others to stand in "
        "for them. That assumes that censoring does not depend on the predictors."
    )
    return [Text(text)]


def _event(held: HeldOut) -> str:
    if held.horizon is None:
        return f"{held.response} = {held.labels[1]}"
    return f"the event{held.by_horizon}"


def _as_cheap(models: Mapping[str, Decisions], name: str) -> list[str]:
    """The other models whose extra cost is within its noise."""
    best = models[name]
    gaps = {
        other: best.held.mean(each.paid(each.actions) - best.paid(best.actions))
        for other, each in models.items()
        if other != name and each.held.pairs_with(best.held)
    }
    return [f"“{other}”" for other, (gap, error) in gaps.items() if gap <= CLEAR * error]


def _verdict(name: str, best: Decisions, as_cheap: list[str]) -> Verdict:
    saving, error = _saving(best)
    cost, always = with_error(*_cost(best, best.actions)), best.costs.columns[best.constant]
    headline = f"Acting on model “{name}” costs {cost} per case."
    its_cost = with_minus(f"{_cost(best, best.constant)[0]:z.3g}")
    constant = f"the best constant action, always “{always}” ({its_cost})"
    tie = f" Its lead over {listing(as_cheap)} is within noise." if as_cheap else ""
    if saving > CLEAR * error:
        detail = f"That saves {with_error(saving, error)} on {constant}.{tie}"
        return Verdict("plain", headline, detail)
    return Verdict("warning", headline, f"That is not clearly better than {constant}.")


def _rule(decisions: Decisions) -> str:
    held = decisions.held
    if len(held.labels) > 2:
        return "Each case gets the action with the least cost, averaged over its probabilities."
    (first, _, low), *rest = decisions.rule()
    if not rest:
        return f"Under these costs “{first}” is the best action, whatever the probability."
    *middle, (last, high, _) = rest
    between = "".join(
        f"“{action}” from {_percent(a)} to {_percent(b)}, " for action, a, b in middle
    )
    return (
        f"The costs imply a rule on the probability of {_event(held)}: "
        f"“{first}” below {_percent(low)}, {between}and “{last}” above {_percent(high)}."
    )


def _costs(models: Mapping[str, Decisions], best: Decisions) -> Table:
    naive = "By the 0.5 rule" if len(best.held.labels) == 2 else "By the likeliest class"
    lines = [
        [_cost(each, each.actions), _cost(each, each.for_likeliest), _saving(each)]
        for each in models.values()
    ]
    cells = [[with_error(*pair) for pair in line] for line in lines]
    cells.append([with_error(*_cost(best, best.constant)), "", ""])
    names = pd.Index([*models, f"Always “{best.costs.columns[best.constant]}”"], name="Model")
    caption = (
        "The cross-validated cost per case, ± one standard error. The second column treats the "
        "likeliest class as certain. The saving is on the best constant action."
    )
    if not all(each.held.has_probabilities for each in models.values()):
        caption += " A model without probabilities can act only on the class that it predicts."
    return Table(pd.DataFrame(cells, names, ["By the costs", naive, "Saving"]), caption)


def _curves(models: Mapping[str, Decisions]) -> list[Block]:
    models = {name: each for name, each in models.items() if each.held.has_probabilities}
    if not models:
        return []
    name, best = next(iter(models.items()))
    labels = best.held.labels
    if len(labels) > 2:
        common = np.argsort(-best.held.counts.sum(axis=0), kind="stable")[: len(curves.SERIES)]
        rocs = {str(labels[k]): best.roc(k) for k in common}
        return [Figures([_roc(rocs)], f"How well “{name}” tells each class from the others.")]

    models = {name: each for name, each in models.items() if each.held.labels == labels}
    panels = [_roc({name: each.roc(1) for name, each in models.items()})]
    event, constant = _event(best.held), _cost(best, best.constant)[0]
    for k, ((below, _, threshold), (above, _, _)) in enumerate(pairwise(best.rule())):
        costs = {name: each.cost_curve(k) for name, each in models.items()}
        panels.append(curves.costs(f"{below} or {above}", event, costs, threshold, constant))
    caption = (
        f"On held-out rows, the ROC curve trades cases of {event} caught against false alarms."
    )
    if len(panels) > 1:
        caption += (
            " A cost curve moves one threshold of the rule, and keeps any others. The vertical "
            "line is where the costs put it, and the dashed one is the best constant action."
        )
    return [Figures(panels, caption)]


def _roc(curves_and_areas: Mapping[str, tuple[pd.Series, float]]) -> curves.Panel:
    named = {f"{name}, AUC {area:.2f}": curve for name, (curve, area) in curves_and_areas.items()}
    return curves.roc(named)


def _by_class(decisions: Decisions, table: pd.DataFrame, style: str) -> Table:
    cells = table.map(style.format).map(with_minus)
    if (held := decisions.held).horizon is not None:
        states = [
            state if str(label).lower() == state.lower() else f"{state} ({label})"
            for state, label in zip(("No", "Yes"), cells.index, strict=True)
        ]
        return Table(cells.set_axis(states).rename_axis(f"Event{held.by_horizon}"))
    return Table(cells.rename_axis(f"True {held.response}"))


def _cost(decisions: Decisions, actions: np.ndarray | int) -> tuple[float, float]:
    return decisions.held.mean(decisions.paid(actions))


def _saving(each: Decisions) -> tuple[float, float]:
    return each.held.mean(each.paid(each.constant) - each.paid(each.actions))


def _percent(share: float) -> str:
    return f"{100 * share:.{3 if share < 0.99 else 6}g}%"
