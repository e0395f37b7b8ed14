"""Finding the smooth terms of a formula, such as s(x, by=f) and gp(x)."""

from dataclasses import dataclass

from pmlcore.errors import FormulaError
from pmlcore.formula.expressions import Call, Expression, calls_to, columns_of
from pmlcore.formula.owners import MEAN, Owner
from pmlcore.formula.terms import Term
from pmlcore.formula.transforms import SMOOTHS


@dataclass(frozen=True)
class Smooth:
    """A curve in the call's arguments. It is one for each level of `by`, or multiplies a number."""

    call: Call
    by: Expression | None
    owner: Owner = MEAN

    @property
    def name(self) -> str:
        """The call as written. Smooths of one name share a basis across linear predictors."""
        return self.call.name

    @property
    def title(self) -> str:
        return self.owner.named(self.name)

    @property
    def inputs(self) -> list[str]:
        return [argument.name for argument in self.call.arguments]

    @property
    def term(self) -> Term:
        return (self.call,) if self.by is None else (self.call, self.by)


def split_smooths(
    terms: tuple[Term, ...], elsewhere: list[Expression], owner: Owner
) -> tuple[tuple[Term, ...], tuple[Smooth, ...]]:
    """The terms that are not smooths, and those that are. None may stand `elsewhere`."""
    calls = _smooth_calls(*(term[0] for term in terms if len(term) == 1))
    smooths = tuple(_smooth(call, owner) for call in calls)
    crossed = (variable for term in terms if len(term) > 1 for variable in term)
    if misplaced := _smooth_calls(*crossed, *elsewhere, *filter(None, (s.by for s in smooths))):
        call = misplaced[0]
        raise FormulaError(
            f"{call.name} must be added to the right of ~ by itself. For a curve in each level of "
            f"f, write f + {call.function}({call.arguments[0].name}, by=f)."
        )
    return tuple(term for term in terms if not (term and term[0] in calls)), smooths


def _smooth_calls(*expressions: Expression) -> list[Call]:
    found = {call for function in SMOOTHS for call in calls_to(function, *expressions)}
    nested = sorted(found - set(expressions), key=lambda call: call.name)
    return [*(e for e in expressions if isinstance(e, Call) and e in found), *nested]


def _smooth(call: Call, owner: Owner) -> Smooth:
    options = dict(call.options)
    by = options.pop("by", None)
    if by is not None and not columns_of(by):
        raise FormulaError(f"In {call.name}, by must be a column. Write its name without quotes.")
    if not all(map(columns_of, call.arguments)):
        hint = "For the basis's size, write k=10" if call.function == "s" else "Name any option"
        raise FormulaError(f"The inputs of {call.name} must be columns. {hint}.")
    if len({*call.arguments, by}) <= len(call.arguments):
        raise FormulaError(f"{call.name} names one variable twice.")
    return Smooth(Call(call.name, call.function, call.arguments, options), by, owner)
