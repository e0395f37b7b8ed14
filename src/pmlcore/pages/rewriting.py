"""The model to try after a misfit, written with as few changes to the user's text as will do."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pmlcore.criticism.misfits import SPREADS, Misfit
from pmlcore.criticism.misfits.candidates import quoted
from pmlcore.criticism.misfits.score_tests import Candidate
from pmlcore.design.roles import ARRAY_COLUMNS
from pmlcore.design.times import EVENT_CODES
from pmlcore.families import FAMILIES, Family
from pmlcore.formula.expressions import columns_of
from pmlcore.formula.owners import split_formulas
from pmlcore.formula.parsing import term_name
from pmlcore.formula.terms import Term
from pmlcore.formula.tokens import QUOTED, TEXT
from pmlcore.io.labels import plain
from pmlcore.posterior import Posterior
from pmlcore.posterior.training import has_classes

_MARKS = re.compile(rf"{QUOTED}|{TEXT}|(?P<open>[(\[{{])|(?P<close>[)\]}}])|(?P<joint>[-+~])")
_INSIDE = r"(?:[^()]|\([^()]*\))*"
# A name, a call or a group term.
_OPERANDS = re.compile(rf"{QUOTED}|[\w.]+(?:\({_INSIDE}\))?|\([^()|]*\|{_INSIDE}\)")
GENERAL_METHODS = "mle", "map"  # They serve every model, as "auto" does.


class Suggestion(NamedTuple):
    """A formula, and the arguments of `pml.fit` that go with it, as Python."""

    formula: str
    options: str


def suggest(fit: Posterior, misfit: Misfit) -> Suggestion:
    family = fit.family.base.uncensored
    if misfit.family:
        family = FAMILIES.resolve({misfit.family: misfit.arguments})
    spread = next((name for name in SPREADS if name in family.parameters), "")
    sides = {}
    for owner, text in split_formulas(_written(fit)).items():
        parameter = spread if owner.parameter in SPREADS else owner.parameter
        if not owner.position or (parameter in family.parameters and not family.cutpoints):
            sides[parameter] = (owner.parameter, text.strip())
    for parameter, terms in (("", misfit.mean), (spread, misfit.spread), ("zero", misfit.zero)):
        for term in terms:
            old, text = sides.get(parameter, (parameter, "1"))
            sides[parameter] = old, _with_candidate(fit, old, text, term)
    formula = "; ".join(f"{k} ~ {text}" if k else text for k, (_, text) in sides.items())
    return Suggestion(formula, ", ".join(_options(fit, misfit, family)))


def with_strata(fit: Posterior, strata: str, factor: Term | None) -> str:
    """The formula with more strata, in place of any factor. It is empty if terms need that."""
    written, layout = _written(fit), fit.encoder.layout
    if factor is None or layout is None:
        return with_term(written, strata)
    name, *others = columns_of(*factor)
    if others or sum(name in columns_of(*each.term) for each in layout.terms) > 1:
        return ""
    formula = with_term(written, strata, [term_name(factor)])
    return "" if formula.startswith(f"{written} + ") else formula


def _written(fit: Posterior) -> str:
    written = fit.formula or "y ~ " + " + ".join(fit.encoder.predictors)
    return getattr(written, "meaning", written).strip()


def with_term(side: str, term: str, replaced: Sequence[str] = ()) -> str:
    """A formula or its right side with one more term, in the place of any that are `replaced`."""
    edges, depth = [0], 0
    for mark in _MARKS.finditer(side):
        depth += (mark.lastgroup == "open") - (mark.lastgroup == "close")
        edges += [mark.start()] * (mark.lastgroup == "joint" and not depth)
    parts = [side[a:b] for a, b in zip(edges, [*edges[1:], None], strict=True)]
    first = next((k for k, part in enumerate(parts) if part.startswith("~")), 0)
    unwanted = {_bare(text) for text in replaced} | ({"1"} if len(parts) == first + 1 else set())
    places = [k for k in range(first, len(parts)) if _bare(parts[k].lstrip("+~")) in unwanted]
    if not places:
        return f"{side} + {term}"
    parts[places[0]] = re.sub(
        r"[^\s+~].*\S|[^\s+~]", lambda _: term, parts[places[0]], count=1, flags=re.S
    )
    return "".join(part for k, part in enumerate(parts) if k not in places[1:]).rstrip()


def _bare(text: str) -> str:
    return re.sub(r"[\s`]", "", text)


def _with_candidate(fit: Posterior, parameter: str, side: str, term: Candidate) -> str:
    """A curve replaces the other terms in its column alone.

    If the column is in an interaction, a smooth joins them. A factor would repeat their line, so it
    takes the column's place throughout.
    """
    layout, name = fit.encoder.layout, term.names[0]
    if not (term.is_curve and layout):
        return with_term(side, term.text, [quoted(name)] * term.is_curve)
    terms = (t.term for t in layout.terms if t.owner.parameter == parameter)
    own = [each for each in terms if name in columns_of(*each)]
    if all(len(columns_of(*each)) == 1 for each in own):
        return with_term(side, term.text, [each[0].name for each in own])
    if term.text.startswith("C("):
        old = {_bare(part.name) for each in own for part in each if columns_of(part) == [name]}
        new = _OPERANDS.sub(lambda x: term.text if _bare(x[0]) in old else x[0], side)
        if new != side:
            return new
    return with_term(side, term.text)


def _options(fit: Posterior, misfit: Misfit, family: Family) -> list[str]:
    base, method = fit.family.base.uncensored, fit.specification.method
    options = [f'family="{family.name}"']
    if family.roles or family.name == "tobit" or (family is base and base.cutpoints):
        given = FAMILIES.to_plain(family)[family.name]
        listed = ", ".join(f"{k}={x!r}" for k, x in given.items() if x is not None and k != "ranks")
        if listed != "link='logit'":
            options = [f"family=pml.families.{type(family).__name__}({listed})"]
    for role, text in fit.encoder.roles.items():
        if role not in base.roles:
            is_array = text == ARRAY_COLUMNS[role]
            options.append(f"{role}=..." if is_array else f"{role}={_in_quotes(text)}")
    if has_classes(fit) and fit.event is not None and str(fit.event) != max(map(str, base.scores)):
        options.append(f"event={plain(fit.event)!r}")
    if fit.follow_up and (labels := fit.family.base.classes) and labels.labels not in EVENT_CODES:
        options.append(f"event={plain(fit.event)!r}")
    if fit.encoder.missing != "drop":
        options.append(f'missing="{fit.encoder.missing}"')
    # A hurdle without zeros may have no mode, and nor may a spread that can bend down to one row.
    needs_draws = misfit.faults.get("zeros") is False or any(t.is_curve for t in misfit.spread)
    if method in GENERAL_METHODS and not needs_draws:
        options.append(f'method="{method}"')
    return options


def _in_quotes(text: str) -> str:
    return repr(text) if '"' in text or "\\" in text else f'"{text}"'
