"""What to do, and what that will cost."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from pmlcore.errors import ModelError, listing
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.report import Answer, Block, Figures, Section, Table, Text, curves
from pmlcore.report.digits import with_error, with_minus

TITLE = "Decisions"
MOST_CONSTANT = 4  # actions in the figure


@dataclass(frozen=True)
class Advice:
    """Each model's decisions, with the one to act on first.

    The `close` ones cost about as little. It `passes_over` any that failed their checks.
    """

    models: Mapping[str, Decisions]
    close: Sequence[str]
    passes_over: bool
    answer: Sequence[Block]

    @property
    def model(self) -> str:
        return next(iter(self.models))


def advise(
    held: Mapping[str, HeldOut], costs: pd.DataFrame | None, failed: Collection[str] = ()
) -> Advice | None:
    """Act on the cheapest model that has not `failed` its checks, if costs can be judged."""
    if costs is None or not held or any(x.is_censored and not x.labels for x in held.values()):
        return None
    if classless := [repr(name) for name, each in held.items() if not each.labels]:
        raise ModelError(
            f"`costs` are for classes, and cross-validating {listing(classless)} gave numbers. "
            "Read the response as a factor with `types`, and leave out any `loss` of `folds`."
        )
    first = next(iter(held.values()))  # Its event is that of the whole section.
    models = {name: Decisions(each.ordered_like(first), costs) for name, each in held.items()}
    order = sorted(models, key=lambda x: (x in failed, _cost(models[x], models[x].actions)[0]))
    best = models[order[0]]
    close = [x for x in order[1:] if x not in failed and _is_as_cheap(models[x], best)]
    passes_over, answer = 0 < len(failed) < len(models), (_answer(best), _figure(best))
    return Advice({name: models[name] for name in order}, close, passes_over, answer)


def section(advice: Advice | None, answers: bool = False, reason: str = "") -> Section:
    """It `answers`, with the `reason` for its model, if the page opens with something else."""
    if advice is None:
        obstacle = (
            "What the decisions cost cannot be cross-validated. That needs a file and not a "
            "folder. Times to an event must also be exact or right-censored, with one row for each "
            "subject and no small strata."
        )
        return Section(TITLE, [Text(obstacle, "quiet")])
    models, best = advice.models, advice.models[advice.model]
    prices = pd.DataFrame(best.prices, best.held.labels, best.costs.columns)
    blocks = [
        *(advice.answer if answers else ()),
        *([Text(reason)] if answers and reason else ()),
        *_on_censoring(best.held),
        Text("These are the costs of each action, as given:"),
        _by_class(best, prices, "{:,.10g}"),
        Text("This is what acting on each model cost:"),
        _costs(models, best),
        Text(f"This is what the rule did with the held-out cases, under model “{advice.model}”:"),
        _by_class(best, best.confusion(), "{:,.0f}"),
        *_curves(models),
    ]
    return Section(TITLE, blocks)


def _is_as_cheap(other: Decisions, best: Decisions) -> bool:
    if not other.held.pairs_with(best.held):
        return False
    gap = best.held.mean(other.paid(other.actions) - best.paid(best.actions))
    return not best.held.is_clear(gap)


def _answer(best: Decisions) -> Answer:
    always, cost = best.costs.columns[best.constant], with_error(*_cost(best, best.actions))
    if len(best.held.labels) == 2 and len(best.rule()) == 1:
        headline = f"Always choose “{always}”: it costs least, whatever a model predicts."
        return Answer(headline, f"It costs {cost} per case.")
    if best.held.is_clear(saving := _saving(best)):
        detail = (
            f"On held-out cases that costs {cost} per case, which is {with_error(*saving)} less "
            f"than always choosing “{always}”."
        )
        gains = _cost(best, best.actions)[0] < 0
        return Answer(_rule(best), detail + " A negative cost is a gain." * gains)
    headline = f"Acting on the model is not clearly cheaper than always choosing “{always}”."
    constant = with_error(*_cost(best, best.constant))
    detail = f"On held-out cases it costs {cost} per case, against {constant}. Its rule is this:"
    return Answer(headline, f"{detail} {_rule(best)}")


def _rule(decisions: Decisions) -> str:
    held = decisions.held
    if not held.has_probabilities:
        return f"Choose the action that costs least for the predicted {held.response}."
    if len(held.labels) > 2:
        return f"Choose the action that costs least, given the probabilities of {held.response}."
    (first, _, low), *middle, (last, high, _) = decisions.rule()
    start = f"Choose “{last}” when the probability of {held.event} is above {_percent(high)}"
    if not middle:
        return f"{start}, and otherwise “{first}”."
    between = "".join(f"“{x}” from {_percent(a)} to {_percent(b)}, " for x, a, b in middle[::-1])
    return f"{start}, {between}and “{first}” below {_percent(low)}."


def _figure(best: Decisions) -> Figures:
    """The rule beside the ways of deciding that need less."""
    constant = {f"Always “{x}”": _cost(best, k) for k, x in enumerate(best.costs.columns)}
    ways = {"By the rule": _cost(best, best.actions)}
    if (best.actions != best.for_likeliest).any():
        ways["By the likeliest class"] = _cost(best, best.for_likeliest)
    ways |= dict(sorted(constant.items(), key=lambda item: item[1])[:MOST_CONSTANT])
    table, margin = pd.DataFrame(ways, ["cost", "error"]).T, best.held.margin
    panel = curves.bars(table["cost"], "Cost per held-out case", margin * table["error"], leading=1)
    return Figures([panel], f"± is one standard error, and the lines reach {margin:g} of them.")


def _on_censoring(held: HeldOut) -> list[Block]:
    if held.horizon is None:
        return []
    text = (
        f"Each case is decided on its chance of the event{held.by_horizon}. Those censored before "
        "then have no known outcome, so all costs and counts here weight the others to stand in "
        "for them. That assumes that censoring does not depend on the predictors."
    )
    return [Text(text)]


def _costs(models: Mapping[str, Decisions], best: Decisions) -> Table:
    lines = [
        [_cost(each, each.actions), _cost(each, each.for_likeliest), _saving(each)]
        for each in models.values()
    ]
    cells = [[with_error(*pair) for pair in line] for line in lines]
    cells.append([with_error(*_cost(best, best.constant)), "", ""])
    names = pd.Index([*models, f"Always “{best.costs.columns[best.constant]}”"], name="Model")
    caption = (
        "The held-out cost per case under the rule, ± one standard error, and its saving against "
        "the last line. Acting on the likeliest class instead ignores what each mistake costs."
    )
    if not all(each.held.has_probabilities for each in models.values()):
        caption += " A model without probabilities can act only on the class that it predicts."
    columns = ["Cost", "By the likeliest class", "Saving"]
    return Table(pd.DataFrame(cells, names, columns), caption)


def _curves(models: Mapping[str, Decisions]) -> list[Block]:
    models = {name: each for name, each in models.items() if each.held.has_probabilities}
    if not models:
        return []
    name, best = next(iter(models.items()))
    labels = best.held.labels
    if len(labels) > 2:
        rocs = {str(labels[k]): best.held.roc(k) for k in best.held.commonest(len(curves.SERIES))}
        return [
            Figures([_roc(rocs)], f"How well “{name}” tells each held-out class from the rest.")
        ]

    models = {name: each for name, each in models.items() if each.held.labels == labels}
    panels = [_roc({name: each.held.roc(1) for name, each in models.items()})]
    event, constant = best.held.event, _cost(best, best.constant)[0]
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
