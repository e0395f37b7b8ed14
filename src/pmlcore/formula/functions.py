"""All that a formula may call, and the arguments that each function takes."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from pmlcore.errors import FormulaError, near_miss
from pmlcore.formula.contrasts import CONTRASTS
from pmlcore.formula.limits import MAX_KNOTS, MAX_ORDER, MAX_TERM_COLUMNS
from pmlcore.formula.transforms import TRANSFORMS
from pmlcore.formula.transforms.checks import are_labels, are_numbers, is_whole, require
from pmlcore.formula.transforms.processes import KERNELS

Options = dict[str, Any]

NUMPY = ("log", "exp", "sqrt", "log2", "log10", "log1p", "abs", "sin", "cos")
# What Surv takes, by its type.
SURVIVAL = {
    "right": "time, event",
    "left": "time, event",
    "counting": "start, stop, event",
    "interval2": "lower, upper",
}
COMPARISONS: dict[str, Callable[..., Any]] = {
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
}


def _log(x: np.ndarray, base: float | None) -> np.ndarray:
    if base is None:
        return np.log(x)
    return np.log10(x) if base == 10 else np.log2(x) / np.log2(base)


# What each operator, and each function of numbers alone, does to its operands.
ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in NUMPY},
    **COMPARISONS,
    "log": _log,
    "pmin": lambda *x, na_rm: reduce(np.fmin if na_rm else np.minimum, x),
    "pmax": lambda *x, na_rm: reduce(np.fmax if na_rm else np.maximum, x),
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "FloorDiv": np.floor_divide,
    "Mod": np.mod,
    "Pow": np.power,
    "USub": np.negative,
    "UAdd": np.positive,
    "And": lambda *sides: reduce(np.logical_and, sides, np.True_),
    "Or": lambda *sides: reduce(np.logical_or, sides, np.False_),
    "Not": np.logical_not,
}


def _no_options(x: Any) -> Options:
    return {}


def _log_options(x: Any, base: Any = None) -> Options:
    valid = base is None or (are_numbers([base]) and base > 0 and base != 1)
    require(valid, "the base must be a number above 0, other than 1")
    return {"base": base}


def _extreme_options(*x: Any, na_rm: Any = False) -> Options:
    require(isinstance(na_rm, bool), "na.rm must be TRUE or FALSE")
    return {"na_rm": na_rm}


def _ifelse_options(test: Any, yes: Any, no: Any) -> Options:
    return {}


def _factor(
    *,
    contrasts: str = "treatment",
    ref: Any = None,
    first: Any = None,
    levels: Any = None,
    labels: Any = None,
    ordered: Any = False,
) -> Options:
    """The options of any spelling of a factor.

    `ref` is the reference, which keeps its place among the levels. `first` is moved to the front,
    and as a number it is a position from 1. With `labels`, the `levels` are renamed.
    """
    require(all(x is None or are_labels([x]) for x in (ref, first)), "give one reference level")
    require(isinstance(ordered, bool), "ordered must be TRUE or FALSE")
    for name, values in {"levels": levels, "labels": labels}.items():
        require(values is None or are_labels(values), f"{name} must be a list, like c('a', 'b')")
        most = MAX_TERM_COLUMNS
        require(len(values or ()) <= most, f"{name}= is past the limit of {most:,} levels")
    options = {"contrasts": contrasts, "ref": ref, "first": first, "ordered": ordered}
    return options | {"levels": levels, "labels": labels}


def _c_options(x: Any, contrasts: Any = None, *, ref: Any = None, levels: Any = None) -> Options:
    if not isinstance(contrasts, dict | None):
        known = isinstance(contrasts, str) and contrasts.startswith("contr.")
        require(known, f"give the reference level as ref={contrasts!r}")
        contrasts = contrast_options(contrasts)
    contrasts = contrasts or contrast_options("treatment")
    references = [value for value in (ref, *contrasts["references"]) if value is not None]
    require(len(references) < 2, "give one reference level")
    kind = contrasts["kind"]
    require(kind == "treatment" or not references, f"{kind} contrasts have no reference level")
    ref = references[0] if references else None
    first, ordered = contrasts.get("first"), levels is not None
    return _factor(contrasts=kind, ref=ref, first=first, levels=levels, ordered=ordered)


def contrast_options(name: str, /, reference: Any = None, base: Any = None) -> Options:
    """Contrasts as R, formulaic or patsy name them: sum, contr.sum or Sum."""
    kind = name.removeprefix("contr.").lower()
    offered = ", ".join(f"contr.{kind}" for kind in CONTRASTS)
    require(kind in CONTRASTS, f"the contrasts {name!r} are not offered. Choose from {offered}")
    # R's contr.sum(3) and contr.treatment(3, base = 2) repeat the number of levels.
    if kind == "treatment" and type(reference) is type(base) is int:
        return {"kind": kind, "references": [], "first": base}
    return {"kind": kind, "references": [reference, base] if kind == "treatment" else []}


def sequence(start: Any, stop: Any, step: Any = None) -> list[float]:
    """R's start:stop and seq(start, stop, step)."""
    if are_numbers([start, stop]) and step is None:
        step = 1 if start <= stop else -1
    steps = (stop - start) / step if are_numbers([start, stop, step]) and step else -1
    if not 0 <= steps < MAX_TERM_COLUMNS:
        raise FormulaError(f"A sequence must reach its end within {MAX_TERM_COLUMNS:,} numbers.")
    return [round(start + k * step, 12) for k in range(int(steps + 1e-10) + 1)]


def _factor_options(
    x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = False
) -> Options:
    options = _factor(levels=levels, labels=levels if labels is None else labels, ordered=ordered)
    matching = labels is None or levels is None or len(labels) == len(levels)
    require(matching, "give one label for each level")
    return options


def _relevel_options(x: Any, ref: Any) -> Options:
    return _factor(first=ref)


def _spline_options(
    *x: Any, by: Any = None, k: Any = None, period: Any = None, bs: Any = None
) -> Options:
    """mgcv's usual bases all give about this one's curve."""
    require(len(x) < 3, "a smooth has one or two inputs. Add further ones as s() of their own")
    valid = k is None or is_whole(k, 3, MAX_KNOTS)
    require(valid, f"k must be a whole number from 3 to the limit of {MAX_KNOTS}")
    require(period is None or (are_numbers([period]) and period > 0), "period must be above 0")
    require(bs != "re", "a random effect is written (1 | g)")
    require(bs not in ("cc", "cp"), "a cycle is given by its length, as in period=24")
    require(bs in (None, "tp", "cr", "ps"), "the basis is always a cubic spline. Leave bs out")
    return {"k": k, "period": period}


def _process_options(*x: Any, by: Any = None, kernel: Any = "squared_exponential") -> Options:
    require(len(x) < 3, "a Gaussian process has one or two inputs")
    known = isinstance(kernel, str) and kernel in KERNELS
    require(known, f"kernel must be one of {', '.join(map(repr, KERNELS))}")
    return {"kernel": kernel}


def _strata_options(*x: Any) -> Options:
    require(len(x) <= MAX_ORDER, f"the columns are past the limit of {MAX_ORDER}")
    return _factor()


def _survival_options(time: Any, time2: Any = None, event: Any = None, type: Any = None) -> Options:
    """As in R, the second of two arguments is the event, unless they are an interval's ends."""
    count = sum(given is not None for given in (time, time2, event))
    kind = type or ("counting" if count == 3 else "right")
    require(kind != "interval", 'give the two ends, as in Surv(lower, upper, type="interval2")')
    require(kind in list(SURVIVAL), f"type must be one of {', '.join(map(repr, SURVIVAL))}")
    fits = count == SURVIVAL[kind].count(",") + 1 or (kind, count) == ("right", 1)
    require(fits, f"the type {kind!r} takes ({SURVIVAL[kind]})")
    return {"type": kind, "na_rm": kind == "interval2"}


# Each function's parameters. Those in OPERANDS take expressions, and the others plain values.
SIGNATURES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys((*NUMPY, "I", "offset", "is.na", "as.character"), _no_options),
    "log": _log_options,
    "pmin": _extreme_options,
    "pmax": _extreme_options,
    "ifelse": _ifelse_options,
    "C": _c_options,
    "factor": _factor_options,
    "as.factor": lambda x: _factor(),
    "relevel": _relevel_options,
    **{name: transform.learn for name, transform in TRANSFORMS.items()},
    "s": _spline_options,
    "gp": _process_options,
    "Surv": _survival_options,
    "strata": _strata_options,
}
OPERANDS = ("x", "test", "yes", "no", "time", "time2", "event")
FACTORS = ("C", "factor", "as.factor", "relevel")

_HINTS = {
    **dict.fromkeys(("rcs", "nsk"), "ns(x, df=4) is a natural cubic spline."),
    **dict.fromkeys(("lo", "pspline", "smooth"), "s(x) is a penalized spline."),
    **dict.fromkeys(("te", "ti", "t2"), "s(x, z) is a surface, whatever the two columns' units."),
    "hsgp": "gp(x) is a Gaussian process.",
    **dict.fromkeys(("ordered", "as.ordered"), "factor(x, ordered=TRUE) is an ordered factor."),
    **dict.fromkeys(("min", "minimum", "fmin"), "pmin(a, b) is the lesser in each row."),
    **dict.fromkeys(("max", "maximum", "fmax"), "pmax(a, b) is the greater in each row."),
    **dict.fromkeys(("if_else", "where", "case_when"), "Write ifelse(test, yes, no)."),
    **dict.fromkeys(("as.integer", "as.double", "int", "float"), "Write as.numeric(x)."),
    **dict.fromkeys(("isna", "isnan", "isnull"), "Write is.na(x)."),
    **dict.fromkeys(("list", "rep", "range"), "List the values, as in c(0, 10, 20)."),
    "ln": "log(x) is the natural logarithm.",
    "pol": "poly(x, 2) is a quadratic.",
    "standardize": "Write scale(x).",
    "cens": "A censored response is written Surv(time, event). For fixed limits, use tobit.",
    "frailty": "A frailty is a group term: (1 | g).",
    "cluster": 'Give the clusters beside the formula, as in cluster="g".',
    "tt": "Split the rows at the times when a predictor changes, and use Surv(start, stop, event).",
    "strat": "Write strata(g).",
    "trials": 'Give the trials beside the formula, as in trials="n".',
    "cbind": "cbind(successes, failures) stands on the left of ~, by itself.",
}
# These are one letter from a function that is offered, and are no slips of the finger.
_OTHER_FUNCTIONS = ("sign", "sinh", "cosh", "asin", "acos", "cot", "cor", "cov", "lag", "logb")


def function_hint(name: str) -> str:
    """What to write in place of a function that is not offered."""
    if hint := _HINTS.get(name):
        return hint
    if name not in _OTHER_FUNCTIONS and (meant := near_miss(name, SIGNATURES)):
        return f"Did you mean {meant!r}?"
    return f"It can call {', '.join(sorted(SIGNATURES, key=str.lower))}."
