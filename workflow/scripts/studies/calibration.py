"""Simulation-based calibration (Talts et al. 2018) of every exact sampler, family and prior."""

import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from _calibration_cases import CASES, CONTROL, FAMILIES, FURTHER_SD, PRIORS, TERMS, Case, slab_sds
from _calibration_families import ERROR, TRIALS, Concentrated, Draws
from _calibration_families import even_classes as even
from _calibration_smooths import draw_curves, kept_share
from _study import BLUE, ORANGE, PALE, TRUTH, Findings, Run, Study, at_least, panels
from scipy import special, stats

import pmlcore as pml
from pmlcore.design import Design, build_design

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
WATCHED = 8  # elements of any one parameter
LARGEST_SD = 3.0  # of a Gaussian response beside a smooth
# It gives the log odds of any two of three classes a variance of 1.
SYMMETRIC = np.linalg.cholesky([[1, 0.5], [0.5, 1]])


def inputs(case: Case) -> pd.DataFrame:
    """Two columns that are centred, orthogonal and of sd 1, so that no prior rescales them.

    `rare` is 1 in three rows, and `skewed` has a few of high leverage.
    """
    angle = 2 * np.pi * (row := np.arange(case.rows)) / case.rows
    columns = {"x0": np.sqrt(2) * np.cos(angle + 0.3), "x1": np.sqrt(2) * np.sin(2 * angle + 0.5)}
    columns["x0"][0] *= 1e6 if case.far else 1
    columns |= {"rare": 1.0 * (row < 3), "skewed": 4 / (1 + row[::-1])}
    factors = {"g": row % LEVELS, "f": np.array([*"abc"])[row % 3], "h": row % 3}
    factors["outer"] = factors["g"] // 2
    return pd.DataFrame(columns | factors).assign(trials=TRIALS, error=ERROR)


def formula(case: Case, more: str = "", groups: bool = False) -> str:
    """With `more` terms for the mean."""
    parts = [f"y ~ {int(PRIORS[case.prior].intercept)} + {case.terms}{more}"]
    for part in filter(None, case.further.split("; ")):
        parts.append(part + " + (1 | g)" * (groups and part.split()[0] == case.further_groups))
    return "; ".join(parts)


def prior_sds(case: Case) -> np.ndarray:
    encoder = design(case).encoder
    return np.where(encoder.owners[: len(encoder.terms)] == 0, 1, FURTHER_SD)


@cache
def design(case: Case) -> Design:
    """That of the dense terms."""
    return build_design(formula(case), inputs(case).assign(y=0.0))


def draw_prior(case: Case, count: int, rng: np.random.Generator) -> Draws:
    """Any classes' axis comes after the draws'."""
    family, prior = FAMILIES[case.family], PRIORS[case.prior]
    modelled = design(case).encoder.modelled
    scales = {k: x for k, x in (family.parameters | prior.scales).items() if k not in modelled}
    d = {name: x.rvs(size=(count, 1), random_state=rng) for name, x in scales.items()}
    each = count, *family.equations
    shape, spread = (*each, len(design(case).encoder.terms)), prior.spread(d)
    if prior.local:
        spread = slab_sds(prior.local, np.broadcast_to(spread, shape), prior.slab, rng)
    d["beta"] = prior.shape.rvs(size=shape, random_state=rng) * spread * prior_sds(case)
    if case.wide:
        levels = spread * rng.standard_normal((count, 3))
        d["beta"][:, 0] += levels[:, 0]
        d["contrasts"] = levels[:, 1:] - levels[:, :1]
    if design(case).encoder.curves:
        d |= draw_curves(design(case), each, LARGEST_SD if case.family == "gaussian" else 1, rng)
    if case.groups:
        d |= draw_groups(case, each, rng)
    if case.second:
        sd = d[f"sd({case.second})"] = case.group_scale * np.abs(rng.standard_normal((count, 1)))
        d["second"] = sd * rng.standard_normal((count, inputs(case)[case.second].nunique()))
    if name := case.further_groups:
        sd = d[f"{name}: sd(g)"] = case.group_scale * np.abs(rng.standard_normal((count, 1)))
        d[f"{name}: effect(g)"] = sd * rng.standard_normal((count, LEVELS))
    if family.equations and prior.symmetric:
        for name in d.keys() & {"beta", "curves", "effects"}:
            d[name] = np.einsum("ij,dj...->di...", SYMMETRIC, d[name])
    return d


def draw_groups(case: Case, each: tuple[int, ...], rng: np.random.Generator) -> Draws:
    """The scales, and the "effects" as (*each, level, component)."""
    sd, slope = case.group_scale * np.abs(rng.standard_normal((2, each[0], 1)))
    r, z = rng.uniform(-1, 1, sd.shape), rng.standard_normal((2, *each[1:], each[0], LEVELS))
    effects = np.stack([sd * z[0], slope * (r * z[0] + np.sqrt(1 - r**2) * z[1])], axis=-1)
    d = {"sd(g)": sd, "effects": np.moveaxis(effects, -3, 0)}
    if "x0" in case.groups:
        return d | {"sd(x0 | g)": slope, "cor(Intercept, x0 | g)": r}
    return d | {"effects": d["effects"][..., :1]}


def response(case: Case, table: pd.DataFrame, d: Draws) -> Any:
    """The distribution of y (draw, row)."""
    X, encoder = design(case).X, design(case).encoder
    eta, *further = (d["beta"][..., own] @ X[:, own].T for own in encoder.spans)
    eta += d.get("curves", 0)
    for name, own in zip(encoder.modelled, further, strict=True):
        own += d.get(f"{name}: curves", 0)
        own += d[f"{name}: effect(g)"][:, table["g"]] if name == case.further_groups else 0
        d = d | {name: special.expit(own) if name == "zero" else np.exp(own)}
    if case.wide:
        eta += d["contrasts"] @ np.equal.outer([*"bc"], table["f"].to_numpy())
    if case.groups:
        Z = np.c_[np.ones(len(table)), table["x0"]][:, : d["effects"].shape[-1]]
        eta += np.vecdot(d["effects"][..., table["g"], :], Z)
    if case.second:
        eta += d["second"][:, table[case.second]]
    found = FAMILIES[case.family].distribution(eta, d)
    return found.given if further and isinstance(found, Concentrated) else found


def simulate(case: Case, count: int, rng: np.random.Generator) -> tuple[Draws, np.ndarray]:
    """Draw parameters and responses until `count` tables are of the kind that the case keeps."""
    family, prior, tries = FAMILIES[case.family], PRIORS[case.prior], 2 * count
    while True:
        d = draw_prior(case, tries := 2 * tries, rng)
        y = response(case, inputs(case), d).rvs(random_state=rng)
        keep = (even(2) if prior.balanced and case.family == "logit" else family.keep)(y)
        if "sigma: curves" in d:  # A sigma that spans six digits is refused.
            keep &= np.abs(y).max(axis=1) < 50
        if "curves" in d and case.family == "gaussian":
            keep &= rng.random(tries) < kept_share(d, y.std(axis=1, ddof=1), LARGEST_SD)
        if len(kept := np.flatnonzero(keep)[:count]) == count:
            return {name: values[kept] for name, values in d.items()}, y[kept]


@contextmanager
def subsampling() -> Iterator[None]:
    with (
        patch.multiple("pmlcore.inference.subsampling", LEAST_ROWS=0, ROWS_PER_PARAMETER=0),
        patch("pmlcore.inference.subsampling.MOST_SHARE", np.inf),
        patch.multiple("pmlcore.inference.tall_smooths", LEAST_ROWS=0, ROWS_PER_COLUMN=0),
        patch("pmlcore.inference.poisson_estimator.DRAW_COST", 0.1),
    ):
        yield


@contextmanager
def cheap_moves() -> Iterator[None]:
    anyhow = dict.fromkeys(
        ["LEAST_LEAPS_IF_DIRECT", "LEAST_BORDER", "LEAST_LEVEL", "AMPLE", "AMPLE_WORST"], 0
    )
    with (
        patch.multiple("pmlcore.inference.groups.tuning", SPARE_COST=1, **anyhow),
        patch("pmlcore.inference.sweeps.LEAST_ROW_COST", 0),
        patch("pmlcore.inference.gaussian.blocks.BORDER_COST", -1e9),
    ):
        yield


def fit_case(case: Case, table: pd.DataFrame, seed: int) -> pml.Fit:
    more = " + f" * case.wide
    options = FAMILIES[case.family].options | PRIORS[case.prior].options
    options |= {"method": case.method, "draws": KEPT * THIN, "chains": 1, "threads": 1}
    if case.groups:
        more += f" + ({case.groups} | g)" + f" + (1 | {case.second})" * bool(case.second)
    if case.groups or case.further_groups:
        options["group_prior"] = pml.priors.HalfNormal(case.group_scale)
    if case.further:
        sds = dict(zip(design(case).encoder.terms, prior_sds(case), strict=True))
        options["prior"] = pml.priors.Normal(0, sds)
    if "sigma" in design(case).encoder.modelled:
        del options["scale_prior"]
    text = FAMILIES[case.family].response + formula(case, more, groups=True).removeprefix("y")
    table = table.assign(**FAMILIES[case.family].columns(table["y"].to_numpy()))
    any_factor = patch.multiple("pmlcore.design.columns", WIDE_LEVELS=2, WIDE_CELLS=0)
    with (
        any_factor if case.wide else nullcontext(),
        cheap_moves() if case.cheap else nullcontext(),
        subsampling() if case.subsampled else nullcontext(),
        warnings.catch_warnings(action="ignore", category=pml.FitWarning),  # The run is short.
    ):
        return pml.fit(text, table.loc[table.index.repeat(case.repeats)], seed=seed, **options)


def thinned_draws(case: Case, fit: pml.Fit) -> Draws:
    """In the form that `draw_prior` gives."""
    d = {name: np.c_[x[0, THIN - 1 :: THIN]] for name, x in fit.draws.items()}
    if "cutpoint" in d:
        cutpoints = d.pop("cutpoint")
        d["beta"], d["gap"] = np.c_[-cutpoints[:, 0], d["beta"]], np.diff(cutpoints)
    if case.wide:
        del d["reference"]
        d["beta"], d["contrasts"] = np.hsplit(d["beta"], [-2])
    if "basis" in d:
        first, encoder = len(fit.encoder.terms), fit.encoder
        basis, columns, owners = d.pop("basis"), fit.design.X[:, first:], encoder.owners[first:]
        for owner in {curve.smooth.owner for curve in encoder.curves}:
            d[owner.named("curves")] = basis @ (columns * (owners == owner.position)).T
    if fit.groups:
        posterior = fit.to_arviz()["posterior"].isel(chain=0, draw=slice(THIN - 1, None, THIN))
    if name := case.further_groups:
        d[f"{name}: effect(g)"] = posterior[f"{name}: effect(g)"].values
    if case.groups:
        keys = ["effect(g)", "effect(x0 | g)"][: 1 + ("x0" in case.groups)]
        d["effects"] = np.stack([np.moveaxis(posterior[k].values, 1, -1) for k in keys], axis=-1)
        if case.second:
            d["second"] = posterior[f"effect({case.second})"].values
    return d


def quantities(case: Case, table: pd.DataFrame, d: Draws) -> np.ndarray:
    """Every parameter and the log likelihood, as (draw, quantity)."""
    given, y = response(case, table, d), table["y"].to_numpy()
    log_density = given.logpmf if hasattr(given, "logpmf") else given.logpdf
    parameters = (d[name].reshape(len(d[name]), -1) for name in sorted(d))
    watched = (each[:, :: -(-each.shape[1] // WATCHED)] for each in parameters)
    return np.column_stack([*watched, log_density(y).sum(axis=1)])


def calibrate(case: Case, count: int, rng: np.random.Generator) -> tuple[np.ndarray, str]:
    """The truth's ranks (fit, quantity), spread evenly over (0, 1), and the samplers that ran."""
    (truths, responses), rows, ranks, methods = simulate(case, count, rng), inputs(case), [], set()
    for k, y in enumerate(responses):
        fit = fit_case(case, table := rows.assign(y=y), int(rng.integers(2**31)))
        draws = thinned_draws(case, fit)
        both = {name: np.concatenate([x[[k]], draws[name]]) for name, x in truths.items()}
        truth, *others = quantities(case, table, both)
        ranks.append(np.sum(others < truth, axis=0))
        methods.add(fit.method)
    return (ranks + rng.random(np.shape(ranks))) / (KEPT + 1), " ".join(sorted(methods))


def p_values(ranks: np.ndarray) -> np.ndarray:
    """Exact two-sided tests of each quantity's bias and spread."""
    z, count = stats.norm.ppf(ranks), len(ranks)
    lower = np.r_[stats.norm.cdf(z.sum(0) / np.sqrt(count)), stats.chi2.cdf(np.sum(z**2, 0), count)]
    return np.maximum(2 * np.minimum(lower, 1 - lower), 1e-16)


def investigate(run: Run) -> Findings:
    cases = [*CASES, CONTROL]
    counts = [run.replications(30 if c.terms == TERMS else 10, thorough=1000) for c in cases]
    with ProcessPoolExecutor(run.threads) as pool:
        runs = pool.map(calibrate, cases, counts, run.rng.spawn(len(cases)))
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
    table = {"case": [c.name for c in cases], "sampler": samplers, "fits": counts, "least p": least}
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
