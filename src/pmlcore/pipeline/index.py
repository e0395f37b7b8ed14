"""The index of a folder of results: what is there, what of it is out of date, and what failed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pmlcore.pipeline import state
from pmlcore.pipeline.brief import Brief
from pmlcore.pipeline.plan import FILES
from pmlcore.pipeline.studies import FOLDER
from pmlcore.report.index import write_contents

if TYPE_CHECKING:
    from pmlcore.pages.chapters import Chapter

Done = Collection[tuple[str, str]]
"""Each step that is up to date, with its subject, such as ("fit", "loans/full")."""


def analysis_card(
    name: str, brief: Brief, answer: str, chapters: Mapping[str, Sequence["Chapter"]]
) -> dict[str, Any]:
    """An analysis's entry in the index, kept so that the index need not load its fits."""
    models = [
        {
            "name": model,
            "formula": "; ".join(chapter.formula for chapter in own),
            "family": own[0].family,
            "rows": own[0].rows,
            "checks": ", ".join(dict.fromkeys(chapter.outcome for chapter in own)),
        }
        for model, own in chapters.items()
    ]
    card = {"name": name, "title": brief.title, "source": brief.source_name}
    return card | {"answer": answer, "models": models}


def write_index(
    results: Path, analyses: Iterable[str], studies: Iterable[str], outputs: Iterable[str]
) -> None:
    """Link to the files that are there. One is current if the step that writes it is done.

    A step is done if its receipt is among the `outputs` of this run's jobs, and exists.
    """
    receipts = (Path(path) for path in outputs if path.endswith(".done"))
    done = {(r.stem[1:], state.subject(r)) for r in receipts if r.exists()}
    notes = (state.read_note(results / state.HIDDEN / name / ".card.json") for name in analyses)
    for card in (cards := list(filter(None, notes))):
        card["current"] = ("report", card["name"]) in done
        for model in card["models"]:
            model["files"] = _files(results, f"{card['name']}/{model['name']}", done)
    shown = [results / FOLDER / name for name in studies if ("study", f"{FOLDER}/{name}") in done]
    write_contents(results / "index.html", cards, shown, state.failures(results))


def _files(results: Path, model: str, done: Done) -> dict[Path, bool]:
    """Whether each file of a model is current."""
    return {
        path.relative_to(results): any((step, model) in done for step in steps)
        for pattern, steps in FILES.items()
        for path in sorted((results / model).glob(pattern))
    }
