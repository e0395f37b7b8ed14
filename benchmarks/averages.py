"""Averaging many rows' predictions by subgroup, against the time of the fit."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import pmlcore as pml
from benchmarks.measuring import Row, milliseconds
from benchmarks.operations import COLUMNS, FAMILIES, FITS, SHAPES, table

CASES = (
    *((family, "few levels") for family in ("gaussian", "logit", "poisson", "ordinal")),
    ("logit", "many levels"),
    ("logit", "many groups"),
)
SUBGROUPS = 50


def measure(quick: bool) -> Iterator[Row]:
    rows = 500 if quick else 100_000
    for family, shape in CASES:
        data = table(family, shape, rows).assign(state=np.arange(rows) % SUBGROUPS)
        formula = " + ".join([*(f"x{j + 1}" for j in range(COLUMNS)), SHAPES[shape][1]])
        options = {"family": family, "seed": 1, "threads": 1} | FAMILIES[family][1]
        fitting = partial(pml.fit, f"y ~ {formula}", data, **options)
        fit, average = milliseconds(fitting, partial(fitting().predict, data, by="state"))
        yield Row(f"{family}, {shape}", average, fit, "its fit", "ms", 1 / FITS)
