"""Which of an analysis's models its report answers from, and the sentence that says why."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pmlcore.fitted import Fit
from pmlcore.pages.focus import with_effects
from pmlcore.pipeline.kinds import Fitted, is_sound
from pmlcore.pipeline.sections.decision import Advice
from pmlcore.pipeline.sections.ranking import Ranking, quoted


class Choice(NamedTuple):
    model: str
    reason: str


def choices(
    rankings: Sequence[Ranking], models: Mapping[str, Fitted], focus: str | None
) -> Iterator[Choice]:
    """One model for each response. With a `focus`, only a model that has it can answer."""
    for ranking in rankings:
        able = [name for name in ranking.models if focus is None or has_focus(models[name], focus)]
        if not able:
            continue
        sound = [name for name in able if is_sound(models[name])] or able
        # Of equals, a regression is the one that can say what each variable does.
        equals = (name for name in sound if name == sound[0] or name in ranking.close)
        chosen = next((name for name in equals if isinstance(models[name], Fit)), sound[0])
        yield Choice(chosen, _reason(chosen, ranking, models, focus))


def why_they_answer(chosen: Sequence[Choice]) -> str:
    first, *others = chosen
    if not others:
        return first.reason
    apart = (
        f"The findings of {quoted(choice.model for choice in others)} follow. They are not ranked "
        "against it, since they are of another quantity or of other rows."
    )
    return f"{first.reason or f'These findings are from model “{first.model}”.'} {apart}"


def why_it_decides(advice: Advice, rankings: Sequence[Ranking]) -> str:
    """Why the rule uses its model, which need not be the one that ranks first in prediction."""
    if len(advice.models) == 1:
        return ""
    text = f"The rule uses model “{advice.model}”, whose decisions cost least"
    text += " of those that passed their checks" * advice.passes_over
    text += f", though its lead over {quoted(advice.close)} is within noise" * bool(advice.close)
    best = next(each.models[0] for each in rankings if advice.model in each.models)
    if best == advice.model or advice.passes_over:
        return f"{text}."
    return (
        f"{text}. Model “{best}” ranks first in prediction, but costs turn only on the cases whose "
        "action is in doubt."
    )


def has_focus(model: Fitted, focus: str) -> bool:
    return isinstance(model, Fit) and focus in with_effects(model)


def _reason(chosen: str, ranking: Ranking, models: Mapping[str, Fitted], focus: str | None) -> str:
    if len(ranking.models) == 1:
        return ""
    start, first = f"These findings are from model “{chosen}”", ranking.models[0]
    if not ranking.ranked:
        order = "the first in the config" + " that can give them" * (chosen != first)
        return f"{start}, {order}. Set `folds` to learn which model predicts best."
    if chosen == first:
        among = f"the {len(ranking.ranked)} {'ranked ' * bool(ranking.unranked)}models"
        margin = f", though its lead over {quoted(ranking.close)} is within noise"
        return f"{start}. Of {among} it predicts unseen rows best{margin * bool(ranking.close)}."
    fault = "gives no intervals for its effects"
    if not is_sound(models[first]):
        fault = "failed its checks"
    elif focus is not None:
        fault = f"gives no effect of {focus}"
    if chosen in ranking.close:
        return f"{start}. It predicts unseen rows within noise of “{first}”, which {fault}."
    return f"{start}. Model “{first}” ranks first in prediction, but {fault}."
