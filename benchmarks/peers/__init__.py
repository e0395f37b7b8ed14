"""The peers. Those in Python run in an environment of their own, which has no pmlcore."""

import pickle
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import ROOT
from benchmarks.workloads import arrays

PYTHON = ROOT / ".venv-peers/bin/python"
# The package of each peer in R, and those that are used for their tables alone.
R_PEERS = {
    **{name: name for name in ("MCMCpack", "bayesm", "lme4", "glmmTMB", "pscl", "mice")},
    **dict.fromkeys(("coxph", "survreg"), "survival"),
    **dict.fromkeys(("mgcv bam", "mgcv gam"), "mgcv"),
}
R_PACKAGES = {*R_PEERS.values(), "mlmRev", "nlme", "MASS"}


class Length(NamedTuple):
    """Of a peer's chains."""

    warm_up: int
    draws: int
    chains: int = 1


class Run(NamedTuple):
    draws: np.ndarray  # (chain, draw, parameter)
    seconds: float
    warm_share: float  # the part of `seconds` that was warm-up
    compiling: float = 0.0


class Estimate(NamedTuple):
    """The least CPU time of a peer's fits, and the linear predictor of each row."""

    seconds: float
    own: np.ndarray
    typical: np.ndarray  # without the group effects


@cache
def _server() -> subprocess.Popen:
    """It keeps what it has compiled, and ends when this process closes the pipe."""
    command = [PYTHON, "-m", "benchmarks.peers"]
    return subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def call(function: str, *arguments: Any) -> Any:
    """Call "module:name" in the peers' environment."""
    server = _server()
    pickle.dump((function, arguments), server.stdin)
    server.stdin.flush()
    return pickle.load(server.stdout)


@cache
def r_versions() -> dict[str, str]:
    """Those of `R_PACKAGES` that are installed."""
    if not shutil.which("Rscript"):
        return {}
    listing = 'write.table(installed.packages()[, "Version"], quote = FALSE, col.names = FALSE)'
    lines = subprocess.check_output(["Rscript", "-e", listing], text=True).splitlines()
    return {name: version for name, version in map(str.split, lines) if name in R_PACKAGES}


def r_blas() -> str:
    """The library and its folder. The reference BLAS slows lme4's crossed models severalfold."""
    query = 'cat(extSoftVersion()[["BLAS"]])'
    path = Path(subprocess.check_output(["Rscript", "-e", query], text=True))
    return f"{path.parent.name}/{path.name}"


def installed(peers: Iterable[str]) -> list[str]:
    """These peers, less those that need an absent R package."""
    return [peer for peer in peers if peer not in R_PEERS or R_PEERS[peer] in r_versions()]


@contextmanager
def _exchange() -> Iterator[Path]:
    """The file through which an R script takes its rows and gives its answer."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "exchange")


def _run_r(script: str, *arguments: object) -> None:
    command = ["Rscript", Path(__file__).with_name(script), *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def sample(peer: str, model: str, data: dict[str, np.ndarray], length: Length, seed: int) -> Run:
    if peer not in R_PEERS:
        return call("benchmarks.peers.nuts:sample", peer, model, data, length, seed)
    burn_in, (_, draws, chains) = length.draws // 10, length
    with _exchange() as path:
        np.column_stack([data["y"], data["X"]]).tofile(path)
        _run_r("samplers.R", peer, model, path, *data["X"].shape, burn_in, draws, chains, seed)
        numbers = np.fromfile(path)
    return Run(numbers[1:].reshape(chains, draws, -1), numbers[0], burn_in / (burn_in + draws))


def estimate(peer: str, formula: str, family: str, data: pd.DataFrame, runs: int) -> Estimate:
    """A peer in R reads the formula. One in Python takes its model from the columns' names."""
    if peer not in R_PEERS:
        return call("benchmarks.peers.estimators:estimate", peer, family, arrays(data), runs)
    with _exchange() as path:
        data.to_csv(path, index=False)
        _run_r("estimators.R", peer, R_PEERS[peer], formula, family, path, runs)
        numbers = np.fromfile(path)
    return Estimate(numbers[0], *numbers[1:].reshape(2, -1))


def impute(formula: str, family: str, data: pd.DataFrame, count: int) -> tuple[float, np.ndarray]:
    """The CPU time of so many imputations by mice, and its estimates above their errors."""
    with _exchange() as path:
        data.to_csv(path, index=False)
        _run_r("imputers.R", formula, family, path, count)
        numbers = np.fromfile(path)
    return numbers[0], numbers[1:].reshape(2, -1)


def r_table(package: str, name: str, formula: str) -> pd.DataFrame:
    """The columns that a formula uses, from one of an R package's tables."""
    with _exchange() as path:
        _run_r("tables.R", package, name, formula, path)
        data = pd.read_csv(path)
    return data.astype(dict.fromkeys(data.select_dtypes(exclude="number"), "category"))
