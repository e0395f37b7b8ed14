"""Simulation-based calibration (Talts et al. 2018) of every exact sampler, family and prior."""

import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from _calibration_cases import (
    CASES,
    CONTROL,
    ERROR,
    FAMILIES,
    PRIORS,
    TRIALS,
    Case,
    Draws,
    slab_sds,
)
from _calibration_cases import even_classes as even
from _study import BLUE, ORANGE, PALE, TRUTH, Findings, Run, Study, at_least, panels
from scipy import stats

import pmlcore as pml

STUDY = Study(
    title="Calibration",
    question="Do the samplers draw from the posterior that they claim to?",
    mathematics={
        "Simulate": r"\theta^* \sim p(\theta), \quad y \sim p(y \mid \theta^*), \quad "
        r"\theta_1, \ldots, \theta_L \sim p(\theta \mid y)",
        "Then, for any f": r"\#\{l : f(\theta_l, y) < f(\theta^*, y)\} \sim "
        r"\mathrm{Uniform}\{0, \ldots, L\}",
    },
    caption="The truth's rank among posterior draws, for every parameter and the log likelihood. "
    "Left: the ranks of all cases together. Middle: a control that counts every row eight times. "
    "Right: the p-values of all tests, which should be uniform.",
)
FALSE_ALARM = 0.001
KEPT, THIN, LEVELS = 19, 20, 4


def design(case: Case) -> pd.DataFrame:
    """Two columns that are centred, orthogonal and of sd 1, so that no prior rescales them."""
    angle = 2 * np.pi * np.arange(case.rows) / case.rows
    columns = {"x0": np.sqrt(2) * np.cos(angle + 0.3), "x1": np.sqrt(2) * np.sin(2 * angle + 0.5)}
    columns["x0"][0] *= 1e6 if case.far else 1
    return pd.DataFrame(columns).assign(g=np.arange(case.rows) % LEVELS, trials=TRIALS, error=ERROR)


def draw_prior(case: Case, count: int, rng: np.random.Generator) -> Draws:
    family, prior = FAMILIES[case.family], PRIORS[case.prior]
    scales = family.parameters | prior.scales
    d = {name: x.rvs(size=(count, 1), random_state=rng) for name, x in scales.items()}
    shape = count, *family.linear_predictors, 2 + prior.intercept
    spread = prior.spread(d)
    if prior.local:
        spread = slab_sds(prior.local, np.broadcast_to(spread, shape), prior.slab, rng)
    d["beta"] = prior.shape.rvs(size=shape, random_state=rng) * spread
    if case.groups:
        d["sd(g)"] = case.group_scale * np.abs(rng.standard_normal((count, 1)))
        z = rng.standard_normal((2, count, LEVELS))
        d["effects"] = (d["sd(g)"] * z[0])[..., None]
    if "x0" in case.groups:
        sd = d["sd(x0 | g)"] = case.group_scale * np.abs(rng.standard_normal((count, 1)))
        r = d["cor(Intercept, x0 | g)"] = rng.uniform(-1, 1, (count, 1))
        d["effects"] = np.dstack([d["effects"], sd * (r * z[0] + np.sqrt(1 - r**2) * z[1])])
    return d


def response(case: Case, table: pd.DataFrame, d: Draws) -> Any:
    """The distribution of y (draw, row)."""
    X = np.c_[np.ones(len(table)), table[["x0", "x1"]]]
    eta = d["beta"] @ X[:, -d["beta"].shape[-1] :].T
    if case.groups:
        eta += np.vecdot(d["effects"][:, table["g"]], X[:, : d["effects"].shape[-1]])
    return FAMILIES[case.family].distribution(eta, d)


def simulate(case: Case, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
    """Draw parameters and responses until `count` tables are of the kind that the case keeps."""
    family, prior, tries = FAMILIES[case.family], PRIORS[case.prior], 2 * count
    while True:
        d = draw_prior(case, tries := 2 * tries, rng)
        y = response(case, design(case), d).rvs(random_state=rng)
        keep = even(2) if prior.balanced and case.family == "logit" else family.keep
        if len(kept := np.flatnonzero(keep(y))[:count]) == count:
            return {name: values[kept] for name, values in d.items()}, y[kept]


def draw_posterior(case: Case, table: pd.DataFrame, seed: int) -> tuple[Draws, str]:
    formula = f"y ~ {int(PRIORS[case.prior].intercept)} + x0 + x1"
    options = FAMILIES[case.family].options | PRIORS[case.prior].options
    if case.groups:
        formula += f" + ({case.groups} | g)"
        options["group_prior"] = pml.priors.HalfNormal(case.group_scale)
    table = table.loc[table.index.repeat(case.repeats)]
    with warnings.catch_warnings(action="ignore", category=pml.FitWarning):  # The run is short.
        fit = pml.fit(
            formula,
            table,
            method=case.method,
            draws=KEPT * THIN,
            chains=1,
            seed=seed,
            threads=1,
            **options,
        )
    d = {name: np.c_[x[0, THIN - 1 :: THIN]] for name, x in fit.draws.items()}
    if "cutpoint" in d:
        cutpoints = d.pop("cutpoint")
        d["beta"], d["gap"] = np.c_[-cutpoints[:, 0], d["beta"]], np.diff(cutpoints)
    if case.groups:
        posterior = fit.to_arviz()["posterior"]
        keys = ["effect(g)", "effect(x0 | g)"][: 1 + ("x0" in case.groups)]
        d["effects"] = np.dstack([posterior[key][0, THIN - 1 :: THIN] for key in keys])
    return d, fit.method


def quantities(case: Case, table: pd.DataFrame, d: Draws) -> np.ndarray:
    """Every parameter and the log likelihood, as (draw, quantity)."""
    given, y = response(case, table, d), table["y"].to_numpy()
    log_density = given.logpmf if hasattr(given, "logpmf") else given.logpdf
    parameters = (d[name].reshape(len(d[name]), -1) for name in sorted(d))
    return np.column_stack([*parameters, log_density(y).sum(axis=1)])


def calibrate(case: Case, count: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    """The truth's ranks (fit, quantity), spread evenly over (0, 1), and the samplers that ran."""
    (truths, responses), rows, ranks, methods = simulate(case, count, rng), design(case), [], set()
    for k, y in enumerate(responses):
        table = rows.assign(y=y)
        draws, method = draw_posterior(case, table, int(rng.integers(2**31)))
        both = {name: np.concatenate([x[[k]], draws[name]]) for name, x in truths.items()}
        truth, *others = quantities(case, table, both)
        ranks.append(np.sum(others < truth, axis=0))
        methods.add(method)
    return (ranks + rng.random(np.shape(ranks))) / (KEPT + 1), " ".join(sorted(methods))


def p_values(ranks: np.ndarray) -> np.ndarray:
    """Exact two-sided tests of each quantity's bias and spread."""
    z, count = stats.norm.ppf(ranks), len(ranks)
    lower = np.r_[stats.norm.cdf(z.sum(0) / np.sqrt(count)), stats.chi2.cdf(np.sum(z**2, 0), count)]
    return np.maximum(2 * np.minimum(lower, 1 - lower), 1e-16)


def investigate(run: Run) -> Findings:
    cases, count = [*CASES, CONTROL], run.replications(30, thorough=1000)
    with ProcessPoolExecutor(run.threads) as pool:
        runs = pool.map(calibrate, cases, repeat(count), run.rng.spawn(len(cases)))
        ranks, samplers = zip(*runs, strict=True)
    *tests, control = map(p_values, ranks)
    pooled = np.sort(np.concatenate(tests))
    bound = FALSE_ALARM / len(pooled)  # Bonferroni

    figure, (sound, wrong, uniform) = panels(1, 3, 2.9)
    for axes, values, color, title in [
        (sound, ranks[:-1], BLUE, f"{len(CASES)} cases"),
        (wrong, ranks[-1:], ORANGE, "A wrong sampler"),
    ]:
        values = np.concatenate([x.ravel() for x in values])
        axes.hist(values, KEPT + 1, range=(0, 1), density=True, color=color, rwidth=0.9)
        axes.axhline(1, **TRUTH)
        axes.set(title=title, xlabel="rank of the truth", ylabel="density")
    wrong.sharey(sound)
    sound.set_ylim(0, 1.05 * max(bar.get_height() for bar in wrong.patches))
    order = np.arange(1, len(pooled) + 1)
    expected = order / (len(pooled) + 1)
    uniform.fill_between(expected, *stats.beta.interval(0.99, order, order[::-1]), color=PALE)
    uniform.loglog(expected, pooled, "o", ms=2.5)
    uniform.axhline(bound, **TRUTH)
    uniform.text(1, 1.3 * bound, "alarm", ha="right")
    uniform.set(title=f"{len(pooled)} tests", xlabel="expected p-value", ylabel="p-value")

    least = [p.min() for p in (*tests, control)]
    table = {"case": [c.name for c in cases], "sampler": samplers, "fits": count, "least p": least}
    claims = [
        at_least(
            f"No case is miscalibrated, at a false-alarm rate of {FALSE_ALARM} over all of them",
            "least p-value",
            pooled[0],
            bound,
        ),
        at_least("The control is caught", "alarm level over its p-value", bound / control.min(), 1),
    ]
    return Findings(pd.DataFrame(table), figure, claims)


if __name__ == "__main__":
    STUDY.main(investigate)
