"""A fit with weights, and with clusters and strata too, against the same fit without."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

import pmlcore as pml
from benchmarks.measuring import Row, milliseconds
from benchmarks.operations import COLUMNS, SHAPES, table

CASES = ("gaussian", "few levels"), ("logit", "few levels"), ("logit", "many groups")
SIZES, MOST_GROUPED = (1000, 200_000), 20_000
DESIGNS = {"weights": {"weights": "w"}, "a design": {"weights": "w", "cluster": "c", "strata": "h"}}
FITS = 1.5  # unweighted ones, that a weighted fit may cost


def measure(quick: bool) -> Iterator[Row]:
    for (family, shape), rows in product(CASES, [300] if quick else SIZES):
        rows = min(rows, MOST_GROUPED) if shape == "many groups" else rows
        rng, clusters = np.random.default_rng(1), np.arange(rows) % max(40, rows // 200)
        data = table(family, shape, rows)
        data = data.assign(w=rng.lognormal(0, 0.5, rows), c=clusters, h=clusters % 10)
        formula = " + ".join([*(f"x{j + 1}" for j in range(COLUMNS)), SHAPES[shape][1]])
        fit = partial(pml.fit, f"y ~ {formula}", data, family=family, seed=1, threads=1)
        works = (partial(fit, **options) for options in DESIGNS.values())
        plain, *weighted = milliseconds(fit, *works, repeats=5)
        for name, ours in zip(DESIGNS, weighted, strict=True):
            work = f"{family}, {shape}, {rows:,} rows, with {name}"
            yield Row(work, ours, plain, "without", "ms", 1 / FITS)
