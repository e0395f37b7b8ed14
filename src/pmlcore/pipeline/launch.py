"""Run the workflow from anywhere, and tell of it in the user's terms."""

import os
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TextIO

from pmlcore.errors import PmlError
from pmlcore.parallel import usable_cores
from pmlcore.pipeline import state
from pmlcore.pipeline.bundle import ROOT
from pmlcore.pipeline.config import Analysis, Config, read_config
from pmlcore.pipeline.plan import model_steps
from pmlcore.report.display import printable

# Names the config to the Snakefile, and says that the working directory is the results folder.
CONFIG_VARIABLE = "PMLCORE_CONFIG"
# What `run` has read, by its path. Snakemake loads the rules in the same process.
_launched: dict[Path, Config] = {}


def run(
    config: Path, results: Path, cores: int | None, further: Sequence[str] = (), slurm: bool = False
) -> list[Path]:
    """Build what a config names, and give the pages to open."""
    place = _on_slurm(results.resolve(), cores) if slurm else ["--cores", cores or usable_cores()]
    _launched[config.absolute()] = parsed = read_config(config)
    analyses = parsed.analyses
    folder = results.resolve()
    state.claim(folder)
    os.environ[CONFIG_VARIABLE] = str(config.absolute())
    log = folder / state.HIDDEN / "snakemake.log"
    arguments = ["--snakefile", ROOT / "Snakefile", "--directory", folder, *place]
    with _diverting_stderr(log) as terminal:
        narrator = _Narrator(terminal)
        succeeded = _snakemake([*map(str, arguments), *further], narrator)

    for analysis in analyses:
        for receipt in _receipts(analysis, folder):
            for doubt in state.read_note(receipt).get("warnings", []):
                print(f"Warning: {printable(doubt)}", file=sys.stderr)
    if not succeeded:
        last = "\n".join(log.read_text(errors="replace").strip().splitlines()[-3:])
        stopped = f"Snakemake stopped. {log} ends:\n{last}"
        raise PmlError("\n".join(state.failures(folder)) or stopped)
    pages = [results / "index.html", *(results / x.name / "report.html" for x in analyses)]
    # An argument such as --dag has its own output, and builds nothing.
    return [page for page in pages if narrator.spoke and page.exists()]


def workflow_config(path: Path, overrides: Mapping[str, Any] | None) -> Config:
    """The config for the rules. `overrides` are those of Snakemake's `--config`."""
    return _launched[path] if path in _launched and not overrides else read_config(path, overrides)


def _receipts(analysis: Analysis, results: Path) -> Iterator[Path]:
    """Those of the steps that the config still has. The warnings of others no longer hold."""
    notes = results / state.HIDDEN / analysis.name
    yield from sorted(notes.glob(".*.done"))
    for model in analysis.models:
        yield from (notes / model / f".{step}.done" for step in model_steps(analysis, model))


def _on_slurm(results: Path, cores: int | None) -> list[object]:
    """The profile limits a job's threads, unless `cores` does. This machine's play no part."""
    # Snakemake quotes a job's folder as Python would, which a shell may read otherwise.
    if repr(str(results)) != f"'{results}'":
        raise PmlError(f"--slurm cannot pass on a ' or \\ in {results}. Give another --out.")
    if not find_spec("snakemake_executor_plugin_slurm"):
        raise PmlError("--slurm needs a plugin: pip install snakemake-executor-plugin-slurm")
    if not shutil.which("sbatch"):
        raise PmlError("--slurm needs Slurm's sbatch. Run this on the cluster's login node.")
    return ["--profile", ROOT / "profiles" / "slurm", *(["--cores", cores] if cores else [])]


@dataclass
class _Narrator:
    """A filter of Snakemake's log, which drops nothing and prints each job's `message:`."""

    terminal: TextIO
    started: int = 0
    total: int = 0
    spoke: bool = False

    def filter(self, record: Any) -> bool:
        if stats := getattr(record, "stats", None):
            self.total = stats["total"] - stats.get("all", 0)
        elif message := getattr(record, "rule_msg", None):
            if record.event == "job_error":
                # A job that the cluster ends for its memory or time leaves no other message.
                self._say(f"{message.partition('. ')[0]}. See {record.log[-1]}")
            else:
                self.started += 1
                self._say(f"[{self.started}/{self.total}] {message}")
        elif str(record.msg).startswith("Nothing to be done"):
            self._say("Everything is up to date.")
        return True

    def _say(self, line: str) -> None:
        self.spoke = True
        print(line, file=self.terminal, flush=True)


def _snakemake(arguments: list[str], narrator: _Narrator) -> bool:
    """Run Snakemake in this process, so that killing the command leaves no scheduler behind."""
    import psutil
    from snakemake.cli import main
    from snakemake.logging import logger

    interrupted = False

    def interrupt(*_: object) -> None:
        # Snakemake would wait for its jobs, and then report the interruption as their failure.
        nonlocal interrupted
        interrupted = True
        for job in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                job.terminate()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    logger.addFilter(narrator)
    try:
        main(arguments)
    except SystemExit as end:
        if not interrupted:
            return not end.code
    raise KeyboardInterrupt


@contextmanager
def _diverting_stderr(path: Path) -> Iterator[TextIO]:
    """Send this process's and its children's standard error to a file. Yield the real one."""
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w", errors="backslashreplace") as terminal, path.open("w") as log:
        os.dup2(log.fileno(), 2)
        try:
            yield terminal
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), 2)
