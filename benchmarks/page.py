"""Write results between the markers of the speed page."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path

from benchmarks import plots
from benchmarks.measuring import RATE, Row, digits

# <!-- names --> ... <!-- end -->, where the names are groups, "plot" and groups, or "machine".
MARKED = re.compile(r"(<!-- ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
TIMES = ("s", "ms", "µs", "ns")


def amount(value: float, unit: str) -> str:
    return "failed" if math.isnan(value) else f"{digits(value)} {unit}"


def lead(row: Row) -> str:
    """The ratio in words, so that it is never below 1."""
    if not row.agrees:
        return "answers differ"
    if math.isnan(row.ratio):
        return ""
    better, worse = ("faster", "slower") if row.unit in (RATE, *TIMES) else ("less", "more")
    times = digits(max(row.ratio, 1 / row.ratio), 2)
    return "level" if times == "1" else f"{times}x {better if row.ratio > 1 else worse}"


def cells(row: Row) -> dict[str, str]:
    """A sampler's details hold every peer's rate, so its fastest peer needs no column."""
    if row.unit == RATE:
        sides = {f"pmlcore ({RATE})": digits(row.ours)}
    else:
        sides = {"pmlcore": amount(row.ours, row.unit), "against": _against(row)}
    details = {name: v if isinstance(v, str) else digits(v) for name, v in row.details.items()}
    return {"work": row.work, **sides, "ratio": lead(row), **details}


def line(row: Row) -> str:
    """A row for the terminal."""
    missed = [f"missed its target of {amount(row.goal, row.unit)}"] if row.missed else []
    return " | ".join([row.work, amount(row.ours, row.unit), _against(row), lead(row), *missed])


def markdown(records: list[dict[str, str]]) -> str:
    fullest_first = sorted(records, key=len, reverse=True)
    names = list(dict.fromkeys(name for record in fullest_first for name in record))
    lines = [names, ["---"] * len(names), *([r.get(n, "") for n in names] for r in records)]
    return "".join(f"|{'|'.join(line)}|\n" for line in lines)


def tables(rows: list[Row]) -> list[str]:
    """One table of samplers' rates and one of all else, and then the targets that were missed."""
    kinds = ([cells(row) for row in rows if (row.unit == RATE) == rate] for rate in (True, False))
    misses = [f"{row.work} ({amount(row.goal, row.unit)})" for row in rows if row.missed]
    notes = [f"**Targets missed**, with what each allows: {'; '.join(misses)}.\n"] if misses else []
    return [*(markdown(records) for records in kinds if records), *notes]


def machines(groups: dict[str, dict]) -> list[str]:
    """If the groups differ in machine or in versions, all but the commonest are named."""
    found: dict[str, list[str]] = {}
    for name, group in groups.items():
        found.setdefault(group["machine"], []).append(name)
    usual, *others = sorted(found, key=lambda machine: -len(found[machine]))
    return [f"{usual}\n", *(f"For `{' '.join(found[other])}`: {other}\n" for other in others)]


def render(text: str, groups: dict[str, dict]) -> str:
    """The page with its markers filled. One whose groups have no results is left empty."""

    def fill(marked: re.Match) -> str:
        opening, names, closing = marked.groups()
        first, *rest = names.split()
        if first == "machine":
            parts = machines(groups)
        elif first == "plot":
            image = f"![{plots.PLOTS[rest[0]].caption}]({_picture(rest)})\n"
            parts = [image] if _rows(rest, groups) else []
        else:
            parts = tables(_rows(names.split(), groups))
        return "\n".join([opening, *parts, closing])

    return MARKED.sub(fill, text)


def publish(folder: Path, record: Path, page: Path) -> None:
    """Put the groups saved in `folder` on the page. `record` keeps the results of the others."""
    saved = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    groups = json.loads(record.read_text("utf-8")) | saved
    record.write_text(_listing(groups), "utf-8")
    text = render(page.read_text("utf-8"), groups)
    page.write_text(text, "utf-8")
    for first, *names in (marked[2].split() for marked in MARKED.finditer(text)):
        if first == "plot" and (rows := _rows(names, groups)):
            plots.save(names[0], rows, page.with_name(_picture(names)))


def _against(row: Row) -> str:
    return f"{row.peer_name}: {amount(row.peer, row.unit)}"


def _rows(names: Iterable[str], groups: dict[str, dict]) -> list[Row]:
    return [Row(**row) for name in names if name in groups for row in groups[name]["rows"]]


def _picture(names: list[str]) -> str:
    return f"speed-{names[0].replace('_', '-')}.svg"


def _listing(groups: dict[str, dict]) -> str:
    """JSON with a line for each row."""
    return re.sub(r' ?(\{"work"|"\w+": \{"machine")', r"\n\1", json.dumps(groups)) + "\n"
