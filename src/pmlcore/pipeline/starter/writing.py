"""A proposal as the text of a commented config."""

import os
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import yaml

from pmlcore.io.labels import plain
from pmlcore.pipeline.starter.columns import spelt
from pmlcore.pipeline.starter.families import FOR_CLASSES, MEANINGS
from pmlcore.pipeline.starter.folds import Folds
from pmlcore.pipeline.starter.proposal import Proposal
from pmlcore.pipeline.tables import Table

WIDTH = 90  # of a line, before it is indented
MOST_NAMED, MOST_COSTED = 30, 6


def config_text(proposal: Proposal, table: Table, path: Path) -> str:
    """For a config that will be at `path`."""
    name = re.sub(r"\W+", "_", table.path.name.split(".")[0]).strip("_")[:24] or "analysis"
    data = os.path.relpath(table.path.resolve(), path.resolve().parent)
    analysis = [
        f"data: {_quoted(data)}  # relative to this file",
        *(f"{key}: {_quoted(value)}" for key, value in table.options.items()),
        "# predict: new_rows.csv  # writes predictions.csv for each model",
        *(_folds(proposal.folds) if proposal.folds else ()),
        *(_costs(proposal.response) if proposal.folds and proposal.family in FOR_CLASSES else ()),
        *_reasons("Left out {}, which may give the answer away", proposal.leaks),
        *_reasons("Left out {}", proposal.left_out),
        *_block("models:", [*_plain(proposal), *_boosting(proposal), *_best(proposal)]),
    ]
    title = _quoted("my_studies" if name.casefold() == "studies" else name)
    lines = [
        "# Build the results with `pmlcore run` and this file. A rerun redoes only what changed.",
        "seed: 1",
        *_block("analyses:", _block(f"{title}:", analysis)),
    ]
    return "\n".join(lines) + "\n"


def _plain(proposal: Proposal) -> Iterator[str]:
    yield "# The leading columns as straight lines: the easiest model to explain."
    settings = [
        *_formula(spelt(str(proposal.response.name)), proposal.plain),
        f"family: {proposal.family}  # {MEANINGS[proposal.family]}",
        *(f"{line}  # the class whose probability is given" for line in _event(proposal)),
        *["missing: indicate  # keeps the rows that lack a predictor"] * proposal.has_gaps,
        *(_shrunk(proposal) if proposal.family == "multinomial" else ()),
    ]
    yield from _block("plain:", settings)


def _boosting(proposal: Proposal) -> Iterator[str]:
    if not proposal.boosted:
        return
    response = spelt(str(proposal.response.name))
    if proposal.family in ("ordinal", "multinomial") and proposal.response.dtype.kind in "iuf":
        response = f"C({response})"
    formula = _formula(response, proposal.boosted)
    settings = ["kind: boosting", *formula, *_event(proposal), *_missing(proposal)]
    yield "# Boosted trees, as a baseline to beat. They may also use columns that add little."
    if find_spec("sklearn"):
        yield from _block("boosting:", settings)
    else:
        yield "# To run them, pip install scikit-learn and uncomment these lines."
        yield from (f"# {line}" for line in _block("boosting:", settings))


def _best(proposal: Proposal) -> Iterator[str]:
    yield "# s(x) is a curve, (1 | g) an effect for each label of g, a:b an interaction,"
    yield "# and I(...) an effect in the rows that pass its test."
    if proposal.folds:
        yield "# The terms were chosen on these rows, so the folds flatter this model a little."
    settings = [
        *_formula(spelt(str(proposal.response.name)), proposal.best, **proposal.further),
        f"family: {proposal.family}",
        *_event(proposal),
        *_missing(proposal),
        *_shrunk(proposal),
    ]
    yield from _block("best:", settings)


def _shrunk(proposal: Proposal) -> Iterator[str]:
    """Curves, groups and several classes are slow to sample."""
    if proposal.ridge_scale:
        yield "method: map  # leave it out to draw from the posterior, which takes longer"
        yield f"prior: {{ridge: {{scale: {proposal.ridge_scale:.2g}}}}}  # shrinks the slopes"


def _event(proposal: Proposal) -> list[str]:
    return [] if proposal.event is None else [f"event: {_quoted(proposal.event)}"]


def _missing(proposal: Proposal) -> list[str]:
    return ["missing: indicate"] * proposal.has_gaps


def _formula(response: str, terms: list[str], **further: list[str]) -> Iterator[str]:
    """A folded block, which needs no quotes. Its lines break only between terms."""
    lines: list[str] = []
    for left, (first, *rest) in [(response, terms or ["1"]), *further.items()]:
        lines[-1:] = [line + ";" for line in lines[-1:]]
        lines.append(f"{left} ~ {first}")
        for term in rest:
            fits = len(lines[-1]) + len(term) + 3 <= WIDTH
            lines[-1:] = [f"{lines[-1]} + {term}"] if fits else [lines[-1], f"+ {term}"]
    return _block("formula: >-", lines)


def _folds(folds: Folds) -> Iterator[str]:
    if "time" in folds:
        yield "# The models are ranked by predicting each period from the earlier ones."
    else:
        yield "# The models are ranked by cross-validation."
    yield f"folds: {_quoted(folds)}"


def _costs(response: pd.Series) -> Iterator[str]:
    """Missing a class costs more the rarer it is, so that each action is sometimes the best."""
    counts = response.value_counts()
    counts = {str(plain(label)): count for label, count in counts[counts > 0].items()}
    if len(counts) > MOST_COSTED:
        return
    rows = []
    for label, count in counts.items():
        cost = round(max(counts.values()) / count)
        actions = {f"treat as {other}": cost * (other != label) for other in counts}
        rows.append(f"{_quoted(label)}: {_quoted(actions)}")
    yield "# For each true class, what each action costs. These are examples: put in your own."
    yield from _block("costs:", rows)


def _reasons(heading: str, reasons: dict[str, str]) -> Iterator[str]:
    """A comment for each reason, which names its columns."""
    for reason in dict.fromkeys(reasons.values()):
        names = [repr(name) for name in reasons if reasons[name] == reason]
        if len(names) > MOST_NAMED:
            names[MOST_NAMED:] = [f"and {len(names) - MOST_NAMED:,} more"]
        text = f"{heading.format(', '.join(names))}: {reason}"
        shown = "".join(letter if letter.isprintable() else " " for letter in text)
        yield from textwrap.wrap(shown, WIDTH, initial_indent="# ", subsequent_indent="#   ")


def _block(heading: str, lines: Iterable[str]) -> Iterator[str]:
    yield heading
    yield from (f"  {line}" for line in lines)


def _key(text: str) -> str:
    return text if text in ("count", "time", "groups") else _quoted(text)


def _quoted(value: object) -> str:
    """A value on one line, with any text in double quotes."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)}: {_quoted(x)}" for k, x in value.items()) + "}"
    if isinstance(value, str):
        return yaml.dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
    return str(value).lower()
