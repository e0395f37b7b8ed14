"""A page whose figures are drawn, and whose verdict can still take more doubts.

Finishing one needs neither the fits nor Matplotlib.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pmlcore.files import PathLike
from pmlcore.report.blocks import Block, Slot, Verdict
from pmlcore.report.page import filled, write_html

VERDICT = Slot("verdict")


@dataclass(frozen=True)
class Draft:
    """`page` is HTML with a slot for the `verdict`, and perhaps others. It opens with `answer`."""

    page: str
    verdict: Verdict
    answer: str

    @classmethod
    def from_plain(cls, fields: Mapping[str, Any]) -> Self:
        """From what `dataclasses.asdict` gives."""
        return cls(fields["page"], _verdict(fields["verdict"]), fields["answer"])

    def write(
        self,
        path: PathLike,
        doubts: Sequence[Verdict] = (),
        slots: Mapping[Slot, Sequence[Block]] = {},
    ) -> None:
        write_html(path, filled(self.page, {VERDICT: [doubted(self.verdict, doubts)], **slots}))


def doubted(verdict: Verdict, doubts: Sequence[Verdict]) -> Verdict:
    """One verdict with more reasons for doubt in it."""
    if verdict.tone == "bad":
        return replace(verdict, points=[*verdict.points, *doubts])
    known = (verdict.points or [verdict]) if verdict.tone == "warning" else []
    return in_doubt([*known, *doubts]) if doubts else verdict


def in_doubt(reasons: Sequence[Verdict]) -> Verdict:
    """One amber verdict for one or more."""
    if len(reasons) == 1:
        return reasons[0]
    headline = f"The computation is sound, but there are {len(reasons)} reasons for doubt."
    return Verdict("warning", headline, points=reasons)


def _verdict(fields: Mapping[str, Any]) -> Verdict:
    return Verdict(**{**fields, "points": [_verdict(point) for point in fields["points"]]})
