"""One model's rule for acting, and what that did with the cases."""

from numbers import Real

import numpy as np
import pandas as pd

from pmlcore.errors import listing
from pmlcore.pages.wording import in_turn
from pmlcore.pipeline.calibration import DECILES, Calibration
from pmlcore.pipeline.decisions import Decisions, Rule
from pmlcore.report import Block, Figures, Table, Text, curves
from pmlcore.report.digits import counted, rounded, significant, with_error, with_minus

MOST_CONSTANT = 4  # actions in the figure
STAKES = {"Small": 0, "Median": 2, "Large": 4}  # fifths of the cases


def rule(decisions: Decisions) -> str:
    held, columns = decisions.held, in_turn(decisions.columns)
    if len(held.labels) == 2 and decisions.has_one_rule:
        if len(steps := decisions.rule()) == 1:
            return f"Always choose “{steps[0][0]}”: it costs least, whatever a model predicts."
        if held.has_probabilities:
            return _thresholds(steps, held.event)
    given = f"the probabilities of {held.response}"
    if not held.has_probabilities:
        given = f"the predicted {held.response}"
    elif len(held.labels) == 2:
        given = f"the probability of {held.event}"
    own = f", and the row's {columns}" * (not decisions.has_one_rule)
    return f"Choose the action that costs least, given {given}{own}."


def example(decisions: Decisions) -> str:
    """A further sentence that makes the `rule` concrete, if each row has thresholds of its own."""
    if not _has_own_thresholds(decisions):
        return ""
    values, steps = _typical(decisions, STAKES["Median"])
    spans = "; ".join(f"“{action}” {_span(*ends)}" for action, *ends in steps)
    row = listing(f"{name} = {x}" for name, x in values.items())
    return f" For a typical row, with {row}: {spans}." if steps else ""


def blind_way(decisions: Decisions) -> str:
    """What is done without predictors, as a noun."""
    if len(actions := np.unique(decisions.blind)) == 1:
        return f"always choosing “{decisions.costs.columns[actions[0]]}”"
    earlier = " in earlier rows" * (decisions.held.base is not None)
    return f"going by the shares of the classes{earlier} alone"


def blind_label(decisions: Decisions) -> str:
    """`blind_way` as a label in a table or a figure."""
    if np.ptp(decisions.blind):
        return "By the shares alone"
    return f"Always “{decisions.costs.columns[decisions.blind[0]]}”"


def figure(decisions: Decisions) -> Figures:
    """The rule beside the ways of deciding that need less."""
    ways = {"By the rule": decisions.cost(decisions.actions)}
    if (decisions.actions != decisions.for_likeliest).any():
        ways["By the likeliest class"] = decisions.cost(decisions.for_likeliest)
    if np.ptp(decisions.blind):
        ways[blind_label(decisions)] = decisions.cost(decisions.blind)
    constant = {f"Always “{x}”": decisions.cost(k) for k, x in enumerate(decisions.costs.columns)}
    ways |= dict(sorted(constant.items(), key=lambda item: item[1])[:MOST_CONSTANT])
    table, margin = pd.DataFrame(ways, ["cost", "error"]).T, decisions.held.margin
    panel = curves.bars(table["cost"], "Cost per held-out case", margin * table["error"], leading=1)
    return Figures([panel], f"± is one standard error, and the lines reach {margin:g} of them.")


def given_costs(decisions: Decisions) -> list[Block]:
    """The costs, and what must be known to read the numbers that follow from them."""
    held, blocks = decisions.held, list[Block]()
    if held.horizon is not None:
        text = (
            f"Each case is decided on its chance of the event{held.by_horizon}. Those censored "
            "before then have no known outcome, so all costs and counts here weight the others to "
            "stand in for them. That assumes that censoring does not depend on the predictors."
        )
        blocks.append(Text(text))
    if count := decisions.unpriced:
        text = f"The costs have no value in {counted(count, 'row')}, which this section leaves out."
        blocks.append(Text(text))
    cells = decisions.given.map(_value)
    blocks += [Text("These are the costs of each action, as given:"), _by_class(decisions, cells)]
    if _has_own_thresholds(decisions):
        blocks += [
            Text("So each row has its own rule, as in these examples:"),
            _examples(decisions),
        ]
    return blocks


def what_it_did(decisions: Decisions, under: str = "") -> list[Block]:
    """The tables by class, by action and by decile. `under` may name the model."""
    held = decisions.held
    blocks: list[Block] = [
        Text(f"This is what the rule did with the held-out cases{under}:"),
        _by_class(decisions, decisions.confusion().map("{:,.0f}".format)),
        _by_action(decisions),
    ]
    if held.has_probabilities and len(held.labels) == 2:
        text = f"These are the same cases, from the least likely to have {held.event} to the most:"
        blocks += [Text(text), _by_decile(decisions)]
    return blocks


def rate(share: float) -> str:
    """A share as a percentage, to one decimal, or to two digits if it is under 1%."""
    if np.isnan(share):
        return ""
    return f"{significant(100 * share, 2)}%" if 0 < share < 0.01 else f"{share:.1%}"


def _thresholds(steps: Rule, event: str) -> str:
    (first, _, low), *middle, (last, high, _) = steps
    start = f"Choose “{last}” when the probability of {event} is above {_percent(high)}"
    if not middle:
        return f"{start}, and otherwise “{first}”."
    between = "".join(f"“{x}” from {_percent(a)} to {_percent(b)}, " for x, a, b in middle[::-1])
    return f"{start}, {between}and “{first}” below {_percent(low)}."


def _has_own_thresholds(decisions: Decisions) -> bool:
    held = decisions.held
    return held.has_probabilities and len(held.labels) == 2 and not decisions.has_one_rule


def _typical(decisions: Decisions, fifth: int) -> tuple[dict[str, str], Rule]:
    """The costs' columns and the rule, in a typical row."""
    row = decisions.typical_row(fifth)
    return {name: _value(x.iloc[0]) for name, x in row.items()}, decisions.rule(row)


def _examples(decisions: Decisions) -> Table:
    held, lines = decisions.held, []
    for fifth in STAKES.values():
        values, steps = _typical(decisions, fifth)
        spans = {action: _span(*ends) for action, *ends in steps}
        lines.append(values | {f"“{x}”": spans.get(x, "never") for x in decisions.costs.columns})
    caption = (
        f"The probabilities of {held.event} at which each action costs least. Each line has the "
        "medians of a fifth of the cases, in order of what a wrong action can lose."
    )
    return Table(pd.DataFrame(lines, pd.Index(STAKES, name="Stakes")), caption)


def _value(value: object) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, Real) and not isinstance(value, bool):
        return with_minus(f"{value:z,.10g}")
    return str(value).removesuffix(" 00:00:00")


def _span(low: float, high: float) -> str:
    if low == 0:
        return "always" if high == 1 else f"below {_percent(high)}"
    return f"above {_percent(low)}" if high == 1 else f"{_percent(low)} to {_percent(high)}"


def _by_class(decisions: Decisions, cells: pd.DataFrame) -> Table:
    if (held := decisions.held).horizon is not None:
        states = [
            state if str(label).lower() == state.lower() else f"{state} ({label})"
            for state, label in zip(("No", "Yes"), cells.index, strict=True)
        ]
        return Table(cells.set_axis(states).rename_axis(f"Event{held.by_horizon}"))
    return Table(cells.rename_axis(f"True {held.response}"))


def _by_action(decisions: Decisions) -> Table:
    held, met = decisions.held, decisions.confusion()
    cases, cells = met.sum(), pd.DataFrame(index=met.columns.rename("Action"))
    cells["Share of cases"] = (cases / cases.sum()).map(rate)
    for k, name in held.events().items():
        cells[f"Rate of {name}"] = (met.iloc[k] / cases).map(rate)
    spent = np.bincount(
        decisions.actions, held.shares * decisions.spent(decisions.actions), len(cases)
    )
    cells["Cost per case"] = _amounts(decisions, (spent / cases).to_numpy())
    return Table(cells, "Each rate and cost is among the cases that met the action.")


def _by_decile(decisions: Decisions) -> Table:
    held = decisions.held
    groups = Calibration.of_class(held, 1)
    table, cases = groups.table, groups.table["cases"].to_numpy()
    events = cases * table["estimate"].to_numpy()
    columns = {"Cases": map("{:,.0f}".format, cases), "Predicted": map(rate, table.index)}
    columns["Observed"] = map(rate, table["estimate"])
    columns["Share of events"] = map(rate, events / (events.sum() or np.nan))
    for k in np.unique(decisions.actions):
        shares = groups.totals(groups.cases * (decisions.actions == k)) / cases
        columns[f"“{decisions.costs.columns[k]}”"] = map(rate, shares)
    cells = pd.DataFrame({name: list(values) for name, values in columns.items()})
    spent = groups.totals(decisions.spent(decisions.actions))
    cells["Cost per case"] = _amounts(decisions, spent / cases)
    name = "Decile" if len(cells) == DECILES else "Group"
    caption = (
        f"Each {name.lower()}'s mean predicted probability, the rate that was observed, its share "
        f"of all the cases with {held.event}, and the share of it that met each action."
    )
    return Table(cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name=name)), caption)


def _amounts(decisions: Decisions, costs: np.ndarray) -> list[str]:
    """Costs as text, rounded like the mean cost over all cases."""
    error = decisions.cost(decisions.actions)[1]
    return [
        "" if np.isnan(x) else rounded([x], 4 * error)[0] if error else with_error(x, error)
        for x in costs
    ]


def _percent(share: float) -> str:
    return f"{100 * share:.{3 if share < 0.99 else 6}g}%"
