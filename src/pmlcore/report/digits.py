"""Numbers as text, to the digits that their errors support."""

import math
import re

import numpy as np
import pandas as pd

# Columns whose digits do not depend on the row.
FORMATS = {
    "fmi": "{:.2f}",
    "ess_bulk": "{:,.0f}",
    "ess_tail": "{:,.0f}",
    "r_hat": "{:.3f}",
    "p_value": "{:.2g}",
    "probability": "{:.3f}",
    **dict.fromkeys(["elpd", "se", "elpd_diff", "se_diff", "p_loo", "bits"], "{:z,.1f}"),
    **dict.fromkeys(["log_evidence", "weight", "prior_share"], "{:,.2f}"),
    **dict.fromkeys(["weaker_sds", "stronger_sds"], "{:z.2f}"),
    "se_evidence": "{:.1g}",
}
LARGEST = 1e13  # A larger number is written with an exponent.


def format_summary(summary: pd.DataFrame, *, simulated: bool = False) -> pd.DataFrame:
    """Round each row to the digits that its Monte Carlo error, or else its sd, supports.

    `simulated` says that the rows have such an error though they do not state it, as a bootstrap's.
    """
    numbers, cells = summary.select_dtypes("float"), pd.DataFrame(summary)
    sd = numbers.get("sd", pd.Series(math.nan, summary.index))
    precision = numbers["mcse"] * 3 if "mcse" in numbers else sd / (10 if simulated else 100)
    precision = precision.fillna(sd / 10).clip(upper=sd / 10)
    for name, column in numbers.items():
        if name == "mcse":
            cells[name] = ["" if math.isnan(x) else significant(x, 1) for x in column]
        elif name in FORMATS:
            cells[name] = ["" if math.isnan(x) else FORMATS[name].format(x) for x in column]
        else:
            cells[name] = list(map(format_number, column, precision))
    return cells


def format_number(value: float, precision: float) -> str:
    """Write a number down to the digit in which `precision` lies."""
    if not (math.isfinite(value) and 0 < precision < math.inf):
        return significant(value, 4)
    place, magnitude = math.floor(math.log10(precision)), max(abs(value), precision)
    if 1e-5 <= magnitude < LARGEST and place >= -8:
        return f"{round(value, -place):z,.{max(0, -place)}f}"
    return f"{value:.{min(12, math.floor(math.log10(magnitude)) - place)}e}"


def significant(value: float, digits: int = 3) -> str:
    """As the format "g", but that 12,300 is not written as 1.23e+04."""
    text = f"{value:.{digits}g}"
    return f"{float(text):,.0f}" if "e+" in text and abs(value) < LARGEST else text


def without_exponents(text: str) -> str:
    """A line of a printout, with its large numbers written out."""
    return re.sub(r"\b\d(\.\d+)?e\+\d+\b", lambda number: significant(float(number[0]), 6), text)


def round_number(size: float) -> float:
    """The nearest of 1, 2, 5, 10, 20 and so on, or of their tenths."""
    power = int(np.floor(np.log10(size)))
    choices = np.array([float(f"{digit}e{power}") for digit in (1, 2, 5, 10)])
    return float(choices[np.abs(np.log(choices / size)).argmin()])


def rounded(values: list[float], width: float, finest: float = 0.0) -> list[str]:
    """Numbers to about two digits of an interval's width, but no place below the `finest`.

    They have true minus signs, and billions are written as that word.
    """
    if width < 1e-12 * max(map(abs, values)):  # Only rounding error, as from a chain that stuck.
        width = 0
    precision, largest = max(width / 20, finest), max(map(abs, values))
    unit, word = (1e9, "\N{NO-BREAK SPACE}billion") if 1e9 <= largest < 1e15 else (1, "")
    return [with_minus(format_number(value / unit, precision / unit)) + word for value in values]


def interval(estimate: float, lower: float, upper: float, *, finest: float = 0.0) -> list[str]:
    """An estimate and its interval, `rounded`. A lopsided one's shorter side sets the digits."""
    width = min(upper - lower, 4 * abs(estimate - lower), 4 * abs(upper - estimate))
    return rounded([estimate, lower, upper], width, finest)


def effect_interval(
    estimate: float, lower: float, upper: float, *, finest: float = 0.0
) -> list[str]:
    """An `interval` whose ends show which side of zero they are on, unless that is too fine."""
    middle, *ends = interval(estimate, lower, upper, finest=finest)
    pairs = zip(ends, (lower, upper), strict=True)
    return [middle, *(text if abs(x) < finest else _apart(text, x, 0) for text, x in pairs)]


def _apart(text: str, value: float, null: int) -> str:
    """A value's text, with more places if it would pass for the `null` value of no effect."""
    if value == null or not re.fullmatch(rf"{null}(\.0+)?", text):
        return text
    return with_minus(format_number(value, min(abs(value - null), 0.1)))


def ratios(logs: list[float]) -> list[str]:
    """The exponentials of an estimate and its interval, to the digits that those support."""
    values = np.exp(np.clip(logs, -700, 700))
    precision = values[0] * min(np.ptp(logs), 2) / 20
    middle, *ends = (format_number(value, min(precision, value / 2)) for value in values)
    return [middle, *(_apart(text, x, 1) for text, x in zip(ends, values[1:], strict=True))]


def with_error(value: float, error: float) -> str:
    sign = "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}"
    if not error > 1e-12 * abs(value):
        return with_minus(significant(value + 0.0))
    return sign.join(rounded([value, error], 4 * error))


def percent(share: float) -> str:
    """A share in whole percent. Only exactly 1 is called 100%."""
    return "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def score(share: float) -> str:
    """An R², an AUC or the like. Only a perfect one is called 1.00."""
    return "> 0.99" if 0.995 <= share < 1 else with_minus(f"{share:z.2f}")


def with_minus(number: str) -> str:
    return number.replace("-", "\N{MINUS SIGN}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
