"""From analyses to jobs, each with a digest of all that its outputs depend on.

Snakemake decides what to rerun before it runs anything. Whether a change to one model changes
the rows of the others is therefore settled here, and not by a job.
"""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy

from pmlcore.classifiers import BASELINES
from pmlcore.errors import PmlError
from pmlcore.io import match_names
from pmlcore.pipeline import memory, state
from pmlcore.pipeline.bundle import PACKAGE
from pmlcore.pipeline.config import Analysis, Config
from pmlcore.pipeline.kinds import model_kind
from pmlcore.pipeline.simulation import Simulation
from pmlcore.pipeline.tables import Table, label_columns, limiting_columns, parse_model

HELD_OUT, TESTED = "held_out.npz", "tested.npz"
SMALL = 1_000_000  # bytes of data, below which starting Python takes longer than fitting


@dataclass(frozen=True)
class Job:
    """One step for an analysis or for one of its models.

    `limiting` gives, by model, the other models' columns that cost it rows. `size` is the table's
    in bytes, and `megabytes` is the memory that each model needs. `fault` is what planning found
    wrong, which the job is to report.
    """

    step: str
    results: Path
    analysis: Analysis
    limiting: dict[str, list[str]]
    size: int = 0
    model: str = ""
    digest: str = ""
    fault: str = ""
    megabytes: dict[str, int] = field(default_factory=dict)

    @property
    def name(self) -> Path:
        return Path(self.analysis.name, self.model)

    @property
    def receipt(self) -> Path:
        return self.results / state.HIDDEN / self.name / f".{self.step}.done"

    @property
    def done(self) -> bool:
        return state.read_note(self.receipt).get("digest") == self.digest

    @property
    def table(self) -> Table:
        source = self.analysis.source
        simulated = self.results / self.analysis.name / "simulated.csv"
        return Table(simulated) if isinstance(source, Simulation) else source

    @property
    def threads(self) -> int:
        return 1 if self.size < SMALL else self.analysis.models[self.model].get("chains", 4)

    @property
    def mem_mb(self) -> int:
        """The report holds all the models at once."""
        if self.table.is_folder:
            return memory.FOLDER_MB
        needs = (need for model, need in self.megabytes.items() if self.model in (model, ""))
        return memory.LIBRARIES_MB + memory.PER_FILE_BYTE * self.size // 10**6 + sum(needs)

    @property
    def minutes(self) -> int:
        return 30 + self.size // SMALL

    @property
    def fitting_step(self) -> str:
        """A baseline cannot be saved, so its rule has no fit.nc."""
        return "baseline" if model_kind(self.analysis.models[self.model]) in BASELINES else "fit"

    def fingerprint(self) -> str | None:
        """Of the file that later steps read, if this step writes one."""
        product = {
            "simulate": self.results / self.name / "simulated.csv",
            "fit": self.results / self.name / "fit.nc",
            "folds": self.receipt.with_name(HELD_OUT),
        }.get(self.step)
        return None if product is None else state.fingerprint(product)

    def then(self, step: str, *depends_on: object, model: str = "") -> "Job":
        """The job of another step, which reruns when `depends_on` or pmlcore changes."""
        return replace(self, step=step, model=model, digest=_digest(step, *depends_on))


class Plan:
    """Every job of a config, by step, analysis and model."""

    def __init__(self, config: Config, results: Path) -> None:
        self.results = results
        self.names = [analysis.name for analysis in config.analyses]
        jobs = (job for analysis in config.analyses for job in _jobs(analysis, results))
        self.jobs = {(job.step, job.analysis.name, job.model): job for job in jobs}
        self.studies = {study.name: study for study in config.studies}
        self.study_digests = {study.name: _digest(study, study.code) for study in config.studies}
        digests = [job.digest for job in self.jobs.values()]
        self.digest = _digest(digests, self.names, self.study_digests)

    def tidy(self) -> None:
        """Remove what a killed run half wrote, and the receipts of other settings or files.

        Snakemake sees changed settings only if its own records are there and describe these files.
        """
        receipts = {job.receipt: job.digest for job in self.jobs.values()}
        for name, study in self.studies.items():
            receipts[study.receipt(self.results)] = self.study_digests[name]
        for path, digest in {**receipts, self.receipt: self.digest}.items():
            if state.read_note(path).get("digest") != digest:
                path.unlink(missing_ok=True)
        for job in self.jobs.values():
            if job.done and state.read_note(job.receipt).get("product") != job.fingerprint():
                job.receipt.unlink()
        for folder in [*self.names, state.HIDDEN]:
            for scratch in (self.results / folder).rglob(".partial-*"):
                scratch.unlink()

    @property
    def receipt(self) -> Path:
        """That of the index."""
        return self.results / state.HIDDEN / ".index.done"


def _jobs(analysis: Analysis, results: Path) -> Iterator[Job]:
    source, job = analysis.source, Job("data", results, analysis, {})
    try:
        survey = _survey(analysis, results)
    except PmlError as error:
        yield replace(job.then("data", str(error)), fault=str(error))
        return

    job = replace(
        job, limiting=survey["limiting"], size=survey["size"], megabytes=survey["megabytes"]
    )
    if isinstance(source, Simulation):
        yield job.then("simulate", survey["data"])
    else:
        yield job.then("data", survey["data"], survey["columns"], list(analysis.costs or ()))
    fits = {}
    for name, model in analysis.models.items():
        settings = dict(sorted(model.items())), analysis.seed(name), job.limiting[name]
        step = replace(job, model=name).fitting_step
        yield (fit := job.then(step, survey["data"], *settings, model=name))
        if model_kind(model) == "regression":
            yield job.then("diagnostics", fit.digest, model=name)
        if model_kind(model) == "mixture":
            yield job.then("memberships", fit.digest, model=name)
        if analysis.folds:
            yield job.then("folds", fit.digest, analysis.folds, analysis.time, model=name)
        if analysis.test:
            judged = survey["test"], analysis.folds, analysis.costs, analysis.time
            yield job.then("test", fit.digest, *judged, model=name)
        if analysis.predict:
            asked = survey["predict"], analysis.predict_of, analysis.costs, analysis.time
            yield job.then("predict", fit.digest, *asked, model=name)
        fits[name] = fit.digest
    shared = analysis.title, analysis.folds, analysis.costs, analysis.time, survey["predict"]
    yield job.then("report", fits, *shared, survey["test"], analysis.focus, analysis.source_name)


def _survey(analysis: Analysis, results: Path) -> dict[str, Any]:
    """Look at an analysis's files, unless they and its settings are as they were last time."""
    source, predict = analysis.source, analysis.predict
    path = results / state.HIDDEN / analysis.name / ".survey.json"
    files = (
        file for t in (source, predict, analysis.test) if isinstance(t, Table) for file in t.files()
    )
    key = _digest(analysis, [(file, _status(file)) for file in files])
    if (survey := state.read_note(path)).get("key") == key:
        return survey

    header, formulas = source.header(), {}
    for name, model in analysis.models.items():
        try:
            formulas[name] = parse_model(model, header)
        except PmlError as error:
            raise type(error)(f"In model {name!r}: {error}") from None
    if folds := analysis.folds:
        match_names(filter(None, [folds.groups, folds.time]), header)
    survey = {
        "key": key,
        "columns": sorted({name for f in formulas.values() for name in f.columns}),
    }
    columns = {name: list(formula.required_columns) for name, formula in formulas.items()}
    if isinstance(source, Simulation):
        survey["data"] = _digest(source, analysis.seed())
        survey["size"] = 20 * source.rows * len(header)
        survey["limiting"] = {name: [] for name in columns}
    else:
        survey["data"] = _content(source)
        survey["size"] = sum(file.stat().st_size for file in source.files())
        factors = label_columns(analysis.models.values(), header)
        survey["limiting"] = limiting_columns(source, columns, factors)
    survey["predict"] = predict and _content(predict)
    survey["test"] = analysis.test and _content(analysis.test)
    survey["megabytes"] = memory.megabytes(analysis, formulas)
    if (results / state.HIDDEN).is_dir():  # A dry run makes no folder of results.
        state.write_note(path, survey)
    return survey


def _status(path: Path) -> tuple[int, ...]:
    if not os.path.isfile(path):  # noqa: PTH113 (Path's own raises on a name that is too long)
        return ()
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _content(table: Table) -> str:
    """A digest of a file's bytes and of how they are read. Its place and date play no part."""
    table.header()  # An absent or unreadable file is reported in the reader's words.
    digests = []
    for path in table.files():
        with path.open("rb") as file:
            # A subfolder's name, such as region=east, is a column.
            digests.append(
                (path.relative_to(table.path), hashlib.file_digest(file, "sha256").hexdigest())
            )
    return _digest(digests, table.options)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr([_software(), *parts]).encode()).hexdigest()


@cache
def _software() -> str:
    """A digest of pmlcore's own files, and the versions of what does its arithmetic."""
    digest = hashlib.sha256(f"{np.__version__} {scipy.__version__} {pd.__version__}".encode())
    for path in sorted(PACKAGE.rglob("*")):
        if path.suffix in (".py", ".so") or (path.parent.name == "templates" and path.is_file()):
            digest.update(path.read_bytes())
    return digest.hexdigest()
