"""Write results between the markers of the speed page."""

import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import mode

from benchmarks import plots
from benchmarks.measuring import LOSS, RATE, Row, digits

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
    if row.unit == LOSS:
        return f"{abs(1 / row.ratio - 1):.1%} {'lower' if row.ratio > 1 else 'higher'}"
    better, worse = ("faster", "slower") if row.unit in (RATE, *TIMES) else ("less", "more")
    times = digits(max(row.ratio, 1 / row.ratio), 2)
    return "the same" if times == "1" else f"{times}x {better if row.ratio > 1 else worse}"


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
    """One table of samplers' rates, and one of all else."""
    kinds = ([cells(row) for row in rows if (row.unit == RATE) == rate] for rate in (True, False))
    return [markdown(records) for records in kinds if records]


def machines(groups: dict[str, dict]) -> list[str]:
    """The commonest machine and version of each package, and then where any group differs."""
    facts = {name: _facts(group["machine"]) for name, group in groups.items()}
    subjects = dict.fromkeys(subject for known in facts.values() for subject in known)
    usual = [mode(known[s] for known in facts.values() if s in known) for s in subjects]
    exceptions: dict[str, list[str]] = {}
    for name, known in facts.items():
        if unusual := [fact for fact in known.values() if fact not in usual]:
            exceptions.setdefault(", ".join(unusual), []).append(name)
    notes = [f"For `{' '.join(names)}`: {unusual}.\n" for unusual, names in exceptions.items()]
    return [f"{', '.join(usual)}.\n", *notes]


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


def _facts(machine: str) -> dict[str, str]:
    """The parts of "hardware; package version, package version.", by what each is about."""
    hardware, _, versions = machine.removesuffix(".").partition("; ")
    packages = {fact.rpartition(" ")[0]: fact for fact in versions.split(", ") if fact}
    return {"hardware": hardware, **packages}


def _rows(names: Iterable[str], groups: dict[str, dict]) -> list[Row]:
    return [Row(**row) for name in names if name in groups for row in groups[name]["rows"]]


def _picture(names: list[str]) -> str:
    return f"speed-{names[0].replace('_', '-')}.svg"


def _listing(groups: dict[str, dict]) -> str:
    """JSON with a line for each row."""
    return re.sub(r' ?(\{"work"|"\w+": \{"machine")', r"\n\1", json.dumps(groups)) + "\n"
