"""A report's page, from a chapter on each of its models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from pmlcore.errors import ModelError, listing
from pmlcore.files import PathLike
from pmlcore.pages.drafts import VERDICT, Draft, doubted, in_doubt
from pmlcore.report import (
    Answer,
    Block,
    Finding,
    Findings,
    Folded,
    Section,
    Table,
    Text,
    Verdict,
)
from pmlcore.report.digits import counted, significant, with_minus
from pmlcore.report.page import rendered

OUTCOMES = {"bad": "failed", "warning": "in doubt", "quiet": "untested", "good": "passed"}


@dataclass(frozen=True)
class Chapter:
    """What a report says of one model, of whatever kind. `title` suits a page of it alone.

    The `answer` is a few sentences and a figure. The `verdict` says whether to trust the model. The
    other `findings` follow those two, and then the `scores` of its predictions, which held-out ones
    may replace. `source` names the data's file, if there was one.
    """

    title: str
    formula: str
    family: str
    method: str
    rows: int
    answer: Sequence[Block]
    verdict: Verdict
    findings: Sequence[Block]
    details: Sequence[Section]
    scores: Sequence[Finding] = ()
    source: str = ""

    @property
    def passed(self) -> bool:
        """Whether the model's computation passed its checks."""
        return self.verdict.tone != "bad"

    @property
    def outcome(self) -> str:
        return OUTCOMES[self.verdict.tone]

    @property
    def headline(self) -> str:
        """The sentence that it opens with."""
        if not self.passed:
            return self.verdict.headline
        return next((block.headline for block in self.answer if isinstance(block, Answer)), "")

    @property
    def opening(self) -> list[Block]:
        """The answer and the verdict. A failed computation comes first, as it voids the rest."""
        return [*self.answer, self.verdict] if self.passed else [self.verdict, *self.answer]

    @property
    def rest(self) -> list[Block]:
        """What follows the opening."""
        return [*self.findings, Findings(self.scores)] if self.scores else list(self.findings)


@dataclass(frozen=True)
class Lead:
    """What a page opens with.

    Attributes:
        chapters: the names of those that answer, such as the best model of each response.
        reason: says why these do.
        answer: one that goes before their own, such as a decision.
        doubts: those that the analysis adds to their verdict.
    """

    chapters: Sequence[str]
    reason: str = ""
    answer: Sequence[Block] = ()
    doubts: Sequence[Verdict] = ()


def write_chapters(
    chapters: Mapping[str, Chapter], path: PathLike, title: str | None = None
) -> None:
    draft_page(chapters, title).write(path)


def draft_page(
    chapters: Mapping[str, Chapter],
    title: str | None = None,
    extra: Sequence[Section] = (),
    lead: Lead | None = None,
) -> Draft:
    """`extra` is on the analysis as a whole. Without a `lead`, every chapter answers."""
    if not chapters:
        raise ModelError("A report needs at least one fit.")
    lead = lead or Lead(list(chapters))
    leading = {name: chapters[name] for name in lead.chapters}
    whole = _as_one(leading, lead)
    opening = [VERDICT if block is whole.verdict else block for block in whole.opening]
    sections = [Section("Findings", [*opening, *whole.rest]), *extra]
    about = [whole.source, counted(whole.rows, "row")]
    if len(chapters) == 1:
        sections += whole.details
        about.append(whole.family)
    else:
        sections += [Section(f"Model: {name}", each.details) for name, each in leading.items()]
        sections.append(_all_models(chapters, lead))
        best = f"model “{lead.chapters[0]}”"
        about.append(best if len(leading) == 1 else counted(len(chapters), "model"))
    titles = dict.fromkeys(each.title for each in leading.values())
    subtitle = " · ".join(filter(None, about))
    page = rendered(title or "; ".join(titles), sections, subtitle, opening=1)
    return Draft(page, whole.verdict, whole.headline)


def plain_table(summary: pd.DataFrame, caption: str = "") -> Table:
    """A summary whose numbers have no errors to be rounded by."""
    cells = summary.map(lambda x: with_minus(x if isinstance(x, str) else significant(x, 4)))
    return Table(cells.rename_axis("Parameter"), caption)


def _as_one(leading: Mapping[str, Chapter], lead: Lead) -> Chapter:
    """Several chapters as one: the first's answer, a joint verdict, and what each found."""
    (_, first), *others = leading.items()
    answer, findings = first.answer, first.rest
    if lead.answer:
        answer, findings = lead.answer, [Section("What the model found", [*answer, *findings])]
    findings += [
        Section(f"From model “{name}”", [*each.answer, *each.rest]) for name, each in others
    ]
    if lead.reason:
        findings.insert(0, Text(lead.reason))
    verdict = doubted(_joint_verdict(leading) if others else first.verdict, lead.doubts)
    return replace(first, answer=answer, verdict=verdict, findings=findings, scores=())


def _joint_verdict(chapters: Mapping[str, Chapter]) -> Verdict:
    if failed := [name for name, each in chapters.items() if not each.passed]:
        headline = f"{len(failed)} of {len(chapters)} fits failed the checks."
        points = _named(chapters, "bad") + _named(chapters, "warning")
        return Verdict("bad", headline, f"Do not rely on {listing(failed)}.", points=points)
    if doubts := _named(chapters, "warning"):
        return in_doubt(doubts)
    if notes := _named(chapters, "quiet"):
        return Verdict("quiet", "No fit failed a check, but not all were checked.", points=notes)
    return Verdict("good", "Every fit passed its checks.")


def _named(chapters: Mapping[str, Chapter], tone: str) -> list[Verdict]:
    """The points of the verdicts in a tone, each with its model's name."""
    return [
        replace(point, headline=f"“{name}”: {point.headline}", points=())
        for name, each in chapters.items()
        if each.verdict.tone == tone
        for point in (tone == "warning" and each.verdict.points) or [each.verdict]
    ]


def _all_models(chapters: Mapping[str, Chapter], lead: Lead) -> Section:
    """A line on each, and the chapters of those that do not answer, folded away."""
    cells = pd.DataFrame(
        [(c.outcome, c.family, c.method, c.formula) for c in chapters.values()],
        pd.Index(list(chapters), name="Model"),
        ["Checks", "Family", "Method", "Formula"],
    )
    others = (
        Folded(f"Model: {name}", [*each.opening, *each.rest, *each.details])
        for name, each in chapters.items()
        if name not in lead.chapters
    )
    return Section("All models", [Table(cells, words=list(cells)), *others])
