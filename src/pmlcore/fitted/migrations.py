"""Bring the state that an older format saved up to date, with its meaning unchanged."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]

# Under each format, the changes that make its state that of the next. Each takes the kind of fit
# and its state, and changes the state in place.
STEPS: dict[int, tuple[Callable[[str, State], None], ...]] = {
    1: (),
}

FORMAT = max(STEPS) + 1


def migrated(kind: str, state: State, version: int) -> State:
    """The state of a fit that was saved in format `version`, as the current format has it."""
    for older in range(version, FORMAT):
        for step in STEPS[older]:
            step(kind, state)
    return state
