"""A whole default fit with imputation, against R's mice with as many imputations."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import pmlcore as pml
from benchmarks import peers
from benchmarks.measuring import Row, least_seconds
from benchmarks.workloads import binary

TARGET = 10
CLOSE = 0.5  # how many standard errors the two sets of estimates may differ by, in the mean square


class Case(NamedTuple):
    """Of its `columns`, so many `numbers` and `factors` of three levels have gaps."""

    rows: int
    columns: int
    numbers: int
    factors: int
    family: str

    def __str__(self) -> str:
        gaps = f"{self.numbers} numbers" + f" and {self.factors} factors" * bool(self.factors)
        return f"{self.family}, {self.rows:,} x {self.columns}, gaps in {gaps}"


CASES = (
    Case(300, 6, 2, 2, "gaussian"),
    Case(300, 6, 3, 0, "gaussian"),
    Case(5_000, 12, 3, 3, "logit"),
    Case(100_000, 10, 3, 0, "gaussian"),
    Case(100_000, 10, 3, 0, "logit"),
)


def table(case: Case) -> pd.DataFrame:
    """A tenth of each incomplete column is missing, and more of it where the response is high."""
    rng = np.random.default_rng(1)
    X = rng.standard_normal((case.rows, case.columns)) + 0.6 * rng.standard_normal((case.rows, 1))
    X[:, : case.factors] = np.digitize(X[:, : case.factors], [-0.5, 0.5]) - 1
    eta = X @ np.resize([0.4, -0.3], case.columns)
    y = rng.normal(eta) if case.family == "gaussian" else binary(eta, rng)
    data = pd.DataFrame(X).add_prefix("x")
    for name in data.columns[: case.factors]:
        data[name] = pd.Categorical.from_codes(data[name].astype(int) + 1, list("abc"))
    for name in data.columns[: case.factors + case.numbers]:
        data[name] = data[name].mask(rng.random(case.rows) < expit(0.5 * (y - y.mean()) - 2.3))
    return data.assign(y=y)


def measure(quick: bool) -> Iterator[Row]:
    for case in (CASES[:1] if quick else CASES) if peers.installed(["mice"]) else ():
        data = table(case)
        formula = "y ~ " + " + ".join(data.columns[:-1])
        options = {"family": case.family, "missing": "impute", "seed": 1, "threads": 1}
        seconds, fit = least_seconds(
            partial(pml.fit, formula, data, **options), runs=3, patience=10
        )
        theirs, (estimates, errors) = peers.impute(formula, case.family, data, fit.imputations)
        gap = np.sqrt(np.mean(((fit.estimate[: len(errors)] - estimates) / errors) ** 2))
        details = {"imputations": fit.imputations, "gap": f"{gap:.2f}"}
        yield Row(str(case), seconds, theirs, "mice", "s", TARGET, bool(gap <= CLOSE), details)
