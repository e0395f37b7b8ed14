"""Mixed models of the example data of lme4 and its companions, against lme4."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.estimating import CLOSE, Case, race
from benchmarks.measuring import Row
from benchmarks.workloads import binary, frame, labels, varying

# pmlcore may take three of lme4's fits, or half a second.
against_lme4 = partial(Case, peers=["lme4"], limit=3, grace=0.5)


class Example(NamedTuple):
    table: str  # as package::name, and then any words that tell two of its models apart
    formula: str
    family: str = "gaussian"
    tolerance: float = CLOSE


EXAMPLES = (
    Example("lme4::sleepstudy", "Reaction ~ Days + (Days | Subject)"),
    Example(
        "lme4::Arabidopsis",
        "total.fruits ~ nutrient * amd + rack + status + (1 | popu) + (1 | gen)",
        "poisson",
    ),
    Example("lme4::cake", "angle ~ recipe * temperature + (1 | recipe:replicate)"),
    Example("lme4::Dyestuff2", "Yield ~ 1 + (1 | Batch)"),
    Example(
        "lme4::grouseticks",
        "TICKS ~ YEAR + cHEIGHT + (1 | BROOD) + (1 | INDEX) + (1 | LOCATION)",
        "poisson",
    ),
    Example("lme4::InstEval", "y ~ service + (1 | s) + (1 | d)"),
    Example("lme4::Pastes", "strength ~ 1 + (1 | batch/cask)"),
    Example("lme4::Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"),
    Example("lme4::VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)", "logit"),
    Example("mlmRev::Chem97", "score ~ gcsecnt + (gcsecnt | school)"),
    Example("mlmRev::Chem97 with districts", "score ~ gcsecnt + (gcsecnt | school) + (1 | lea)"),
    Example(
        "mlmRev::Contraception",
        "use ~ age + I(age^2) + urban + livch + (urban | district)",
        "logit",
    ),
    Example("mlmRev::egsingle", "math ~ year + (year | childid) + (year | schoolid)"),
    Example("mlmRev::Exam", "normexam ~ standLRT + sex + schgend + (standLRT | school)"),
    Example(
        "mlmRev::guImmun",
        "immun ~ kid2p + mom25p + ord + ethn + momEd + husEd + momWork + rural + pcInd81"
        " + (1 | comm/mom)",
        "logit",
        tolerance=2,  # lme4's Laplace approximation is poor for mothers of one or two children.
    ),
    Example("mlmRev::Hsb82", "mAch ~ meanses * cses + sector * cses + (cses | school)"),
    Example(
        "mlmRev::Mmmec", "deaths ~ uvb + offset(log(expected)) + (1 | nation/region)", "poisson"
    ),
    Example("mlmRev::ScotsSec", "attain ~ verbal * sex + (1 | primary) + (1 | second)"),
    Example("nlme::Machines", "score ~ Machine + (0 + Machine | Worker)"),
    Example("nlme::Oats", "yield ~ nitro + Variety + (1 | Block/Variety)"),
    Example("nlme::Orthodont", "distance ~ age * Sex + (age | Subject)"),
    Example("nlme::Oxboys", "height ~ age + I(age^2) + (age + I(age^2) | Subject)"),
    Example("nlme::Pixel", "pixel ~ day + I(day^2) + (day | Dog) + (1 | Dog:Side)"),
    Example("MASS::bacteria", "y ~ trt + week + (1 | ID)", "logit"),
    Example("MASS::epil", "y ~ lbase * trt + lage + V4 + (1 | subject)", "poisson"),
)
MAXIMAL = "y ~ x1 * x2 + (x1 * x2 | subject) + (x1 * x2 | item)"


def experiment(family: str) -> pd.DataFrame:
    """A 2 x 2 Latin square of 32 subjects and 24 items, in both of which every effect varies."""
    rng = np.random.default_rng(1)
    subject, item = np.indices((32, 24)).reshape(2, -1)
    X = np.column_stack(np.divmod((subject + item) % 4, 2)) - 0.5
    contrasts = np.column_stack([X, X.prod(axis=1)])
    eta = 0.5 + contrasts @ [0.4, 0.3, 0.2]
    eta += varying(contrasts, subject, [0.8, 0.3, 0.2, 0.1], rng)
    eta += varying(contrasts, item, [0.5, 0.3, 0.1, 0.1], rng)
    y = rng.normal(eta) if family == "gaussian" else binary(eta, rng)
    return frame(X, y).assign(subject=labels(subject), item=labels(item))


def cases(quick: bool) -> Iterator[Case]:
    """A table whose package is absent is left out."""
    for table, formula, family, tolerance in EXAMPLES[:2] if quick else EXAMPLES:
        package, work = table.split("::")
        if package in peers.r_versions():
            data = peers.r_table(package, work.split()[0], formula)
            yield against_lme4(work, formula, family, data, tolerance=tolerance)
    for family in [] if quick else ["gaussian", "logit"]:
        yield against_lme4(f"2 x 2, {family}", MAXIMAL, family, experiment(family))


def measure(quick: bool) -> Iterator[Row]:
    for case in cases(quick):
        yield from race(case, quick)
