"""The studies of workflow/scripts/studies/ as jobs. Each is a script that also runs by itself."""

import runpy
import sys
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from pmlcore.errors import DataError, suggestion
from pmlcore.pipeline import state
from pmlcore.pipeline.bundle import ROOT

SCRIPTS = ROOT / "workflow" / "scripts" / "studies"
FOLDER = "studies"


@dataclass(frozen=True)
class Study:
    """One run of a study. `thorough` asks for more replications."""

    name: str
    seed: int
    thorough: bool

    @property
    def script(self) -> Path:
        return SCRIPTS / f"{self.name}.py"

    @property
    def code(self) -> list[Path]:
        """The script, the module that the studies share, and the study's own `_<name>_*.py`."""
        own = sorted(SCRIPTS.glob(f"_{self.name}_*.py"))
        return [self.script, SCRIPTS / "_study.py", *own]

    @property
    def checksum(self) -> str:
        return state.checksum(map(state.fingerprint, self.code))


def study_names(wanted: str | list[str]) -> list[str]:
    """The studies that a config means by `all`, by one name or by a list of names."""
    known = sorted(path.stem for path in SCRIPTS.glob("[!_.]*.py"))
    names = [wanted] if isinstance(wanted, str) else wanted
    for name in names:
        if name not in [*known, "all"]:
            raise DataError(f"There is no study {name!r}. {suggestion(name, ['all', *known])}")
    return known if "all" in names else list(dict.fromkeys(names))


def conduct(study: Study, out: Path, receipt: Path, log: Path, threads: int) -> None:
    """Run a study's script in this process, and leave its log and its receipt or its failure."""
    sys.path.insert(0, str(SCRIPTS))
    sys.argv[1:] = [
        f"--seed={study.seed}",
        f"--threads={threads}",
        f"--out={out}",
        *["--thorough"] * study.thorough,
    ]
    started = time.perf_counter()
    with (
        state.working(receipt),
        log.open("w", encoding="utf-8", buffering=1) as lines,
        redirect_stdout(lines),
        redirect_stderr(lines),
    ):
        try:
            runpy.run_path(str(study.script), run_name="__main__")
        except SystemExit as end:
            reason = str(end)
        except Exception as error:
            traceback.print_exc()
            reason = state.unexpected(error, log)
        else:
            print(f"Done in {time.perf_counter() - started:.1f} s")
            state.leave_receipt(receipt)
            return
        state.leave_failure(receipt, reason)
        sys.exit(1)
