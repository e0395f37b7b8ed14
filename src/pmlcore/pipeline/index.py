"""The index of a folder of results: what is there, what of it is out of date, and what failed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pmlcore.pipeline import state
from pmlcore.pipeline.plan import Job, Plan
from pmlcore.pipeline.studies import FOLDER

if TYPE_CHECKING:
    from pmlcore.pages.chapters import Chapter

# A model's files, and the steps that write each.
FILES = {
    "summary.csv": ("fit", "baseline"),
    "predictions.csv": ("predict",),
    "memberships.csv": ("memberships",),
    "folds.csv": ("folds",),
    "checks.csv": ("diagnostics",),
    "fit.nc": ("fit",),
    "figures/*.png": ("diagnostics",),
}


def leave_card(job: Job, answer: str, chapters: Mapping[str, Sequence["Chapter"]]) -> None:
    """Note what a report holds, so that the index need not load its fits."""
    models = [
        {
            "name": name,
            "formula": "; ".join(chapter.formula for chapter in own),
            "family": own[0].family,
            "rows": own[0].rows,
            "checks": ", ".join(dict.fromkeys(chapter.outcome for chapter in own)),
        }
        for name, own in chapters.items()
    ]
    analysis = job.analysis
    card = {"name": analysis.name, "title": analysis.title, "source": analysis.source_name}
    state.write_note(_card(job.results, analysis.name), card | {"answer": answer, "models": models})


def write_index(plan: Plan) -> None:
    """Link to the files that are there. One is current if the plan's job that writes it is done."""
    from pmlcore.report.index import write_contents

    done = {key for key, job in plan.jobs.items() if job.done}
    cards = [card for name in plan.names if (card := state.read_note(_card(plan.results, name)))]
    for card in cards:
        card["current"] = ("report", card["name"], "") in done
        for model in card["models"]:
            model["files"] = _files(plan.results, card["name"], model["name"], done)
    studies = [
        plan.results / FOLDER / name
        for name, study in plan.studies.items()
        if study.receipt(plan.results).exists()
    ]
    write_contents(plan.results / "index.html", cards, studies, state.failures(plan.results))


def mark_stale(plan: Plan) -> None:
    """Before any job runs, since a run that is killed writes no index at its end."""
    if (plan.results / "index.html").exists():
        write_index(plan)


def _files(
    results: Path, analysis: str, model: str, done: set[tuple[str, str, str]]
) -> dict[Path, bool]:
    """Whether each file of a model is current."""
    return {
        path.relative_to(results): any((step, analysis, model) in done for step in steps)
        for pattern, steps in FILES.items()
        for path in sorted((results / analysis / model).glob(pattern))
    }


def _card(results: Path, analysis: str) -> Path:
    return results / state.HIDDEN / analysis / ".card.json"
