"""What to do, and what that will cost."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from pmlcore.errors import ModelError, listing
from pmlcore.pipeline.decisions import Decisions
from pmlcore.pipeline.held_out import HeldOut
from pmlcore.pipeline.sections import actions
from pmlcore.report import Answer, Block, Figures, Section, Table, Text, curves
from pmlcore.report.digits import with_error

TITLE = "Decisions"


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
    held: Mapping[str, HeldOut],
    costs: pd.DataFrame | None,
    failed: Collection[str] = (),
    priced: pd.DataFrame | None = None,
) -> Advice | None:
    """Act on the cheapest model that has not `failed` its checks, if costs can be judged.

    `priced` has the columns that the costs depend on.
    """
    if costs is None or not held or any(x.is_censored and not x.labels for x in held.values()):
        return None
    if classless := [repr(name) for name, each in held.items() if not each.labels]:
        raise ModelError(
            f"`costs` are for classes, and cross-validating {listing(classless)} gave numbers. "
            "Read the response as a factor with `types`, and leave out any `loss` of `folds`."
        )
    first = next(iter(held.values()))  # Its event is that of the whole section.
    models = {
        name: Decisions.of(each.ordered_like(first), costs, priced) for name, each in held.items()
    }
    order = sorted(models, key=lambda x: (x in failed, models[x].cost(models[x].actions)[0]))
    best = models[order[0]]
    close = [x for x in order[1:] if x not in failed and _is_as_cheap(models[x], best)]
    passes_over, answer = 0 < len(failed) < len(models), (_answer(best), actions.figure(best))
    return Advice({name: models[name] for name in order}, close, passes_over, answer)


def section(advice: Advice | None, answers: bool = False, reason: str = "") -> Section:
    """If the page opens with something else, this section `answers` and gives the `reason`."""
    if advice is None:
        obstacle = (
            "What the decisions cost cannot be cross-validated. That needs a file and not a "
            "folder. Times to an event must also be exact or right-censored, with one row for each "
            "subject and no small strata."
        )
        return Section(TITLE, [Text(obstacle, "quiet")])
    models, best = advice.models, advice.models[advice.model]
    blocks = [
        *(advice.answer if answers else ()),
        *([Text(reason)] if answers and reason else ()),
        *actions.given_costs(best),
        Text("This is what acting on each model cost:"),
        _costs(models, best),
        *actions.what_it_did(best, f", under model “{advice.model}”"),
        *_curves(models),
    ]
    return Section(TITLE, blocks)


def _is_as_cheap(other: Decisions, best: Decisions) -> bool:
    if not other.held.pairs_with(best.held):
        return False
    gap = best.held.mean(other.paid(other.actions) - best.paid(best.actions))
    return not best.held.is_clear(gap)


def _answer(best: Decisions) -> Answer:
    rule, blind, cost = actions.rule(best), actions.blind_way(best), best.cost(best.actions)
    example = actions.example(best)
    if len(best.held.labels) == 2 and best.has_one_rule and len(best.rule()) == 1:
        return Answer(rule, f"It costs {with_error(*cost)} per case.")
    if best.held.is_clear(saving := best.saving(best.blind)):
        detail = (
            f"On held-out cases that costs {with_error(*cost)} per case, which is "
            f"{with_error(*saving)} less than {blind}."
        )
        return Answer(rule, detail + " A negative cost is a gain." * (cost[0] < 0) + example)
    detail = (
        f"On held-out cases it costs {with_error(*cost)} per case, against "
        f"{with_error(*best.cost(best.blind))}. Its rule is this: {rule}{example}"
    )
    return Answer(f"Acting on the model is not clearly cheaper than {blind}.", detail)


def _costs(models: Mapping[str, Decisions], best: Decisions) -> Table:
    lines = [
        [each.cost(each.actions), each.cost(each.for_likeliest), each.saving(each.blind)]
        for each in models.values()
    ]
    cells = [[with_error(*pair) for pair in line] for line in lines]
    cells.append([with_error(*best.cost(best.blind)), "", ""])
    names = pd.Index([*models, actions.blind_label(best)], name="Model")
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
    event, blind = best.held.event, best.cost(best.blind)[0]
    steps = best.rule() if best.has_one_rule else []
    for k, ((below, _, threshold), (above, _, _)) in enumerate(pairwise(steps)):
        costs = {name: each.cost_curve(k) for name, each in models.items()}
        panels.append(curves.costs(f"{below} or {above}", event, costs, threshold, blind))
    caption = (
        f"On held-out rows, the ROC curve trades cases of {event} caught against false alarms."
    )
    if len(panels) > 1:
        caption += (
            " A cost curve moves one threshold of the rule, and keeps any others. The vertical "
            "line is where the costs put it, and the dashed one is the cost without predictors."
        )
    return [Figures(panels, caption)]


def _roc(curves_and_areas: Mapping[str, tuple[pd.Series, float]]) -> curves.Panel:
    named = {f"{name}, AUC {area:.2f}": curve for name, (curve, area) in curves_and_areas.items()}
    return curves.roc(named)
