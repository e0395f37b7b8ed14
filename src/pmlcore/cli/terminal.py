"""Results for standard output, and remarks for standard error."""

import sys
from collections.abc import Sequence
from typing import Any

# The lines of a fit's description that bear on its predictions.
WHAT_IT_PREDICTS = "Model", "Family", "Event", "Events", "Values"


def show(result: str) -> None:
    """Print a result, and flush it within the command, where a closed pipe ends it quietly."""
    sys.stdout.write(result)
    sys.stdout.flush()


def tell(*lines: str) -> None:
    from pmlcore.report.display import printable

    print(*map(printable, lines), sep="\n", file=sys.stderr)


def tell_model(fit: Any, labels: Sequence[str] = ()) -> None:
    """Say what a bare table leaves out, such as the event, the dropped rows and the seed."""
    lines = fit.describe()
    tell(*(f"{label}: {lines[label]}" for label in labels or lines if label in lines))
