"""The family that suits a response, and the targets by which its terms are sought."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations, pairwise

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from pmlcore.errors import PmlError
from pmlcore.families.default import default_family
from pmlcore.fitting import fit_arrays
from pmlcore.pipeline.starter.budget import Budget
from pmlcore.pipeline.starter.columns import Column, is_whole
from pmlcore.pipeline.starter.search import Search
from pmlcore.pipeline.starter.surrogate import Target, binary, normal

BOUNDED = "{tobit: {lower: 0, upper: 1}}"
MEANINGS = {
    "logit": "two classes",
    "multinomial": "several classes",
    "ordinal": "classes in an order",
    "poisson": "counts",
    "negative_binomial": "counts that vary more than Poisson's",
    "gaussian": "numbers with normal errors",
    "student": "numbers with outliers",
    "lognormal": "positive amounts with a skew",
    "gamma": "positive amounts with a skew",
    "beta": "shares between 0 and 1",
    BOUNDED: "shares that reach 0 or 1",
    "hurdle_lognormal": "amounts that may be 0",
    "hurdle_gamma": "amounts that may be 0",
    "hurdle_negative_binomial": "counts whose zeros have causes of their own",
}
FOR_CLASSES = ("logit", "multinomial", "ordinal")
FOR_FOLDERS = (*FOR_CLASSES, "poisson", "negative_binomial", "gaussian", "student", BOUNDED)
MOST_GRADES, ROWS_PER_GRADE = 10, 10
MOST_TRIAL_ROWS, MOST_TRIAL_COLUMNS = 3000, 6
MOST_PAIRED_CLASSES = 4
MOST_TIED, LEAST_FOR_TAILS = 0.2, 100  # a share of the rows, and a number of them
CLEAR = 3.0  # in log likelihood, by which a family must beat one that is listed before it
# Student errors must gain so much more for each row, since a rough mean alone gives heavy tails.
HEAVY = 0.03


def possible_families(y: pd.Series, is_folder: bool) -> list[str]:
    """Those whose range holds the response, with the simplest first."""
    default = default_family(y).name
    if default in FOR_CLASSES:
        return [default]
    if default == "negative_binomial":
        found = ["poisson", default, *["hurdle_negative_binomial"] * bool(y.min() == 0)]
    elif is_whole(y) and y.nunique() <= min(MOST_GRADES, len(y) / ROWS_PER_GRADE):
        found = ["ordinal", "multinomial"]
    elif y.min() >= 0 and y.max() <= 1:
        found = [BOUNDED] if y.isin([0, 1]).any() else ["beta", "gaussian", "student"]
    elif y.min() == 0 and ((y == 0).mean() > 0.05 or y.skew() > 1):
        found = ["hurdle_gamma", "hurdle_lognormal"]
    else:
        found = ["gaussian", *["gamma", "lognormal"] * bool(y.min() > 0), "student"]
    # Student's sigma goes to zero on rows that are tied, or so few that curves pass through them.
    if y.value_counts().max() > MOST_TIED * len(y) or len(y) < LEAST_FOR_TAILS:
        found = [name for name in found if name != "student"]
    return [name for name in found if name in FOR_FOLDERS or not is_folder] or ["gaussian"]


def choose_family(families: Sequence[str], columns: Sequence[Column], y: pd.Series) -> str:
    """The one with the best AIC, given a rough prediction and the leading columns."""
    if len(families) == 1:
        return families[0]
    normal_scores = ndtri(y.rank().to_numpy(float) / (len(y) + 1))
    search = Search(columns, [normal(normal_scores)], Budget(len(y)))
    search.take_curves()
    rough = search.surrogate.regressions[0]
    leading = [c.filled for c in search.ranked if c.levels <= 2][:MOST_TRIAL_COLUMNS]
    X = np.column_stack([np.ones(len(y)), rough.X @ rough.beta, *leading[: len(y) // 20]])
    best, to_beat = families[0], -np.inf
    for family in families:
        with suppress(PmlError), warnings.catch_warnings(action="ignore"):
            rows = slice(MOST_TRIAL_ROWS)
            fit = fit_arrays(X[rows], y.to_numpy(float)[rows], family=family, method="map", seed=1)
            handicap = HEAVY * fit.rows * (family == "student")
            if (score := fit.log_likelihood - len(fit.summary()) - handicap) > to_beat:
                best, to_beat = family, score + CLEAR
    return best


def targets_for(family: str, y: pd.Series) -> tuple[list[Target], float]:
    """What stands for the family's mean, and its unit on the scale of the linear predictor."""
    if family in ("logit", "multinomial"):
        return _pairs_of_classes(y), 1.0
    if family == "ordinal":
        codes = pd.factorize(y, sort=True)[0]
        middle = np.abs(np.bincount(codes).cumsum()[:-1] - len(y) / 2).argmin()
        return [binary(codes > middle)], 1.0
    x = y.to_numpy(float)
    rows = np.flatnonzero(x) if family.startswith("hurdle") else np.arange(len(x))
    if family.endswith(("poisson", "binomial")):
        return [Target("log", x[rows], rows)], 1.0
    links = {"gamma": np.log, "lognormal": np.log, "beta": logit}
    linked = links.get(family.removeprefix("hurdle_"), np.asarray)(x[rows])
    return [normal(linked, rows)], float(linked.std()) or 1.0


def _pairs_of_classes(y: pd.Series) -> list[Target]:
    """Within any two of its classes, a multinomial model is a logit one (Begg and Gray 1984)."""
    codes = pd.factorize(y)[0]
    classes = np.argsort(-np.bincount(codes), kind="stable")
    pairs = combinations(classes, 2) if len(classes) <= MOST_PAIRED_CLASSES else pairwise(classes)
    subsets = ((one, np.flatnonzero(np.isin(codes, [one, other]))) for one, other in pairs)
    return [Target("logit", (codes[rows] == one).astype(float), rows) for one, rows in subsets]
