"""Text that measures something in a form that is not read, and must not become a level each."""

import pyarrow.compute as pc

from pmlcore.io.cells import Flaw, Texts, first, matches, share
from pmlcore.io.dates import DATE
from pmlcore.io.numbers import NUMBER

_FEW = 10  # So many doses or sessions may well be levels.
_AMOUNT = "-?\\d[\\d.,' \xa0\u202f]*"
_WITH_UNIT = rf"{_AMOUNT}[\pL°‰][\pL/²³.]*|\pL{{1,3}}\.? {_AMOUNT}[.,]\d\d"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?(?i: ?[ap]\.?m\.?)?"
_DATED = rf"(?:{DATE})[ ,].+|\d\d?(?:\.? |-)(?:de )?\pL{{3,}}\.?[ -](?:de )?\d{{4}}\b.*"


def find_unread(sample: Texts) -> Flaw | None:
    """The flaw of a column such as `12.5 kg`, `14:05` or `1 mars 2024`."""
    distinct = pc.unique(sample)
    # The class of all letters is slow to compile.
    if len(distinct) <= _FEW or share(matches(distinct, r"(?:-?|.{1,10} )\d.*")) < 0.9:
        return None
    units = pc.unique(pc.replace_substring_regex(distinct, r"[^\pL]", ""))
    forms = {
        _CLOCK: "a time. Give it as a number of hours or minutes",
        _DATED: "a date in a form that is not read. Write it as 2024-03-01 14:30",
    } | ({_WITH_UNIT: "a number with a unit. Remove the units"} if len(units) <= 3 else {})
    for form, problem in forms.items():
        if share(matches(distinct, f"{form}|{NUMBER}")) > 0.9 and (
            cell := first(distinct, matches(distinct, form))
        ):
            return Flaw(f"{cell!r} is {problem}", cell, maybe_labels=True)
    return None
