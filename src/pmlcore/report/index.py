"""The page that links to everything in a folder of results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pmlcore.report.blocks import Block, Facts, Folded, Link, Section, Table, Text, Verdict
from pmlcore.report.page import write_page

Card = Mapping[str, Any]


def write_contents(
    path: Path, analyses: Sequence[Card], studies: Sequence[Path], failures: Sequence[str]
) -> None:
    """Give each analysis its answer, a link to its report, and its models with their files.

    Any failures come first. The studies follow, each read from its folder.
    """
    sections = list(map(_section, analyses))
    if studies:
        from pmlcore.report.studies import study_section  # It loads Matplotlib.

        sections += [study_section(folder, path) for folder in studies]
    if failures:
        sections.insert(0, Section("The last run failed", [Verdict("bad", x) for x in failures]))
    write_page(path, "Results", sections)


def _section(analysis: Card) -> Section:
    models = analysis["models"]
    lines = {
        model["name"]: (_checks(model), model["family"], f"{model['rows']:,}", model["formula"])
        for model in models
    }
    columns = ["Checks", "Family", "Rows", "Formula"]
    table = pd.DataFrame.from_dict(lines, "index", columns=columns).rename_axis("Model")
    report = Link(
        _marked("Read the report", analysis["current"]), f"{analysis['name']}/report.html"
    )
    caption = "" if analysis["current"] else "The models of the earlier run."
    overview = Table(table, caption, words=["Formula", "Family", "Checks"])
    blocks: list[Block] = [report, overview, *map(_files, models)]
    if analysis["current"]:
        blocks[:0] = [Text(analysis["answer"]), Text(f"Data: {analysis['source']}", "quiet")]
    if not (analysis["current"] and all(all(model["files"].values()) for model in models)):
        detail = "The last run did not finish this analysis. " * (not analysis["current"]) + (
            "What is marked out of date comes from an earlier run, whose data or settings may "
            "differ."
        )
        blocks.insert(0, Verdict("warning", "Not all of this is up to date.", detail))
    return Section(analysis["title"], blocks)


def _checks(model: Card) -> str:
    """How a model's checks came out. A card of an earlier version has only `passed`."""
    return model.get("checks") or ("passed" if model["passed"] else "failed")


def _files(model: Card) -> Folded:
    files = model["files"]
    links = {
        file.stem: Link(_marked(file.as_posix(), current), file.as_posix())
        for file, current in files.items()
    }
    stale = sum(not current for current in files.values())
    count = f" ({stale} of {len(files)} out of date)" if stale else ""
    return Folded(f"Files of {model['name']}{count}", [Facts(links)])


def _marked(text: str, current: bool) -> str:
    return text if current else f"{text} (out of date)"
