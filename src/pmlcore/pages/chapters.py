"""A report's page, from a chapter on each of its models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from pmlcore.errors import ModelError, listing
from pmlcore.files import PathLike
from pmlcore.report import Block, Section, Table, Verdict, write_page
from pmlcore.report.digits import counted, with_minus


@dataclass(frozen=True)
class Chapter:
    """What a report says of one model, of whatever kind. `title` suits a page of it alone.

    The `answer` is a few sentences and a figure. The `verdict` says whether to trust the model, if
    there is anything to judge it by. The other `findings` follow those two.
    """

    title: str
    formula: str
    family: str
    method: str
    rows: int
    answer: Sequence[Block]
    verdict: Verdict | None
    findings: Sequence[Block]
    details: Sequence[Section]

    @property
    def passed(self) -> bool:
        """Whether its computation did."""
        return not (self.verdict and self.verdict.tone == "bad")

    @property
    def misfits(self) -> bool:
        return bool(self.verdict and self.verdict.tone == "warning")

    @property
    def outcome(self) -> str:
        return "failed" if not self.passed else "misfits" if self.misfits else "passed"

    @property
    def opening(self) -> list[Block]:
        """The answer and the verdict. A failed computation comes first, as it voids the rest."""
        verdict = [self.verdict] if self.verdict else []
        return [*self.answer, *verdict] if self.passed else [*verdict, *self.answer]


def write_chapters(
    chapters: Mapping[str, Chapter],
    path: PathLike,
    title: str | None = None,
    extra: Sequence[Section] = (),
) -> None:
    """`extra` is on the analysis as a whole. Its sections' verdicts also head the findings."""
    if not chapters:
        raise ModelError("A report needs at least one fit.")
    verdicts = [block for section in extra for block in section.blocks if type(block) is Verdict]
    first = next(iter(chapters.values()))
    if len(chapters) == 1:
        sections = [
            Section("Findings", [*first.opening, *verdicts, *first.findings]),
            *extra,
            *first.details,
        ]
        subtitle = f"{first.formula} · {first.family} · {counted(first.rows, 'row')}"
    else:
        details = (Section(f"Model: {name}", each.details) for name, each in chapters.items())
        sections = [_overview(chapters, verdicts), *extra, *details]
        subtitle = f"{len(chapters)} models: {listing(chapters, most=8)}"
    titles = dict.fromkeys(each.title for each in chapters.values())
    write_page(path, title or "; ".join(titles), sections, subtitle)


def plain_table(summary: pd.DataFrame, caption: str = "") -> Table:
    """A summary whose numbers have no errors to be rounded by."""
    cells = summary.map(lambda x: with_minus(x if isinstance(x, str) else f"{x:.4g}"))
    return Table(cells.rename_axis("Parameter"), caption)


def _overview(chapters: Mapping[str, Chapter], verdicts: Sequence[Verdict]) -> Section:
    """Which models there are and whether they passed, and then the findings of each."""
    verdict = Verdict("good", "Every model's computation passed its checks.")
    if misfits := [name for name, each in chapters.items() if each.misfits]:
        detail = f"See the findings of {listing(misfits)}."
        verdict = Verdict("warning", "Not every model describes the data.", detail)
    if failed := [name for name, each in chapters.items() if not each.passed]:
        headline = f"{len(failed)} of {len(chapters)} fits failed the checks."
        verdict = Verdict("bad", headline, f"Do not rely on {listing(failed)}.")
    cells = pd.DataFrame(
        [(c.formula, c.family, c.method, c.outcome) for c in chapters.values()],
        pd.Index(list(chapters), name="Model"),
        ["Formula", "Family", "Method", "Checks"],
    )
    own = (Section(name, [*each.opening, *each.findings]) for name, each in chapters.items())
    return Section("Findings", [verdict, *verdicts, Table(cells, words=list(cells)), *own])
