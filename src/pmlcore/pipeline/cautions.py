"""The warnings that are meant for the user, as against those of other libraries."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pmlcore.errors import FitWarning, NewGroupWarning

CATEGORIES = FitWarning, NewGroupWarning


@contextmanager
def catching_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Record all warnings, and the user's even if this process has given them before."""
    with warnings.catch_warnings(record=True) as caught:
        for category in CATEGORIES:
            warnings.simplefilter("always", category)
        yield caught


def cautions_among(caught: Iterable[warnings.WarningMessage]) -> list[str]:
    """The text of each warning for the user, once."""
    return list(dict.fromkeys(str(x.message) for x in caught if issubclass(x.category, CATEGORIES)))
