"""Real samples: how often 95% intervals cover when rows are not a simple random sample."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from _study import (
    BLUE,
    GREEN,
    MARGIN,
    ORANGE,
    TRUTH,
    Findings,
    Run,
    Study,
    at_least,
    at_most,
    exceeds,
    panels,
)
from scipy.special import expit

import pmlcore as pml

STUDY = Study(
    title="Real samples",
    question="Real samples favour some people, come in clusters and have gaps. Do 95% intervals "
    "still hold the population's coefficients 95 times in 100?",
    mathematics={
        "Weighted estimate": r"\sum_i w_i \, s_i(\hat\beta) = 0, \quad w_i = 1 \,/\, \pi_i",
        "Its variance": r"H^{-1} J \, H^{-1}, \quad J = \frac{m}{m - 1} \sum_{g=1}^{m} "
        r"(S_g - \bar S)(S_g - \bar S)^T",
    },
    caption="The plain fit takes the rows for a simple random sample, and drops those with gaps. "
    "The others are told how they were drawn, or impute the gaps, which depend on the response. "
    "Under method=\"mle\" a survey's errors are those of R's svyglm, which with 15 clusters "
    "cover about 92 times in 100. Bars hold 95% of the Monte Carlo error.",
)
LEVEL, CLUSTERS = 0.95, 15
FITS = {"plain": ORANGE, "default": BLUE, "mle": GREEN}


class Case(NamedTuple):
    """A way to `draw` a table, the `options` that tell a fit of it, and the true coefficients."""

    draw: Callable[[np.random.Generator], pd.DataFrame]
    formula: str
    options: dict[str, Any]
    truth: dict[str, float]
    replications: int = 200


def informative(rng: np.random.Generator) -> pd.DataFrame:
    """People whose response is large for their x are the likeliest to enter."""
    x, noise = rng.standard_normal((2, 1500))
    chance = 0.1 + 0.5 * expit(noise * (1 + x))
    people = pd.DataFrame({"x": x, "y": 1 + 0.5 * x + noise, "w": 1 / chance})
    return people[rng.random(len(x)) < chance]


def stratified(rng: np.random.Generator) -> pd.DataFrame:
    """Cases are oversampled threefold where x is positive, in a region that is the stratum."""
    x, region = rng.standard_normal(3000), rng.integers(4, size=3000)
    y = rng.logistic(size=len(x)) < -1 + 0.5 * x
    chance = (0.08 + 0.02 * region) * np.where(y & (x > 0), 3, 1)
    people = pd.DataFrame({"x": x, "y": y, "w": 1 / chance, "region": region})
    return people[rng.random(len(x)) < chance]


def clustered(rng: np.random.Generator) -> pd.DataFrame:
    """Schools of 10 to 50 pupils differ in level and in slope, and every other one is treated."""
    school = np.repeat(np.arange(CLUSTERS), rng.integers(10, 51, CLUSTERS))
    level, slope, typical_x = rng.standard_normal((3, CLUSTERS))[:, school]
    x, treated = rng.normal(typical_x / 2), school % 2
    y = rng.normal(0.6 * level + (0.5 + 0.3 * slope) * x + 0.3 * treated)
    return pd.DataFrame({"x": x, "treated": treated, "y": y, "school": school})


def curved_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    """A number with a square and an interaction, and a factor, go missing where y is high."""
    z, noise = rng.standard_normal((2, 1000))
    x, kind = (
        rng.normal(z / 2, 0.8),
        (np.outer(z, [0, 1, -1]) + rng.gumbel(size=(1000, 3))).argmax(1),
    )
    y = 0.5 * x + 0.2 * x**2 + 0.3 * x * z + 0.5 * kind + noise
    people = pd.DataFrame({"x": x, "kind": np.array([*"abc"])[kind]})
    return people.mask(rng.random(people.shape) < 0.4 * expit(3 * (y[:, None] - 1))).assign(
        y=y, z=z
    )


def binary_with_gaps(rng: np.random.Generator) -> pd.DataFrame:
    """x goes missing in cases with a high z, and in controls with a low one."""
    z = rng.standard_normal(1000)
    y = rng.logistic(x := rng.normal(z / 2)) > 0
    seen = rng.random(len(x)) > expit(2 * z * np.where(y, 1, -1) - 2)
    return pd.DataFrame({"x": np.where(seen, x, np.nan), "z": z, "y": y})


IMPUTE = {"missing": "impute"}
CASES = {
    "informative sampling": Case(
        informative, "y ~ x", {"weights": "w"}, {"Intercept": 1, "x": 0.5}
    ),
    "oversampled cases": Case(
        stratified, "y ~ x", {"weights": "w", "strata": "region"}, {"Intercept": -1, "x": 0.5}
    ),
    f"{CLUSTERS} clusters": Case(
        clustered, "y ~ x + treated", {"cluster": "school"}, {"x": 0.5, "treated": 0.3}
    ),
    "gaps in curves": Case(
        curved_with_gaps,
        "y ~ x * z + I(x * x) + kind",
        IMPUTE,
        {"Intercept": 0, "I(x * x)": 0.2, "x:z": 0.3, "kind[T.c]": 1},
        replications=16,
    ),
    "gaps in a logit": Case(
        binary_with_gaps, "y ~ x + z", IMPUTE, {"x": 1, "z": 0}, replications=16
    ),
}


def trials(run: Run, case: Case) -> pd.DataFrame:
    """A row for each table, fit and coefficient."""
    told = {"plain": {}, "default": case.options, "mle": case.options | {"method": "mle"}}
    terms, truth, records = list(case.truth), np.array([*case.truth.values()]), []
    for _ in range(run.replications(case.replications)):
        table = case.draw(run.rng)
        for name, options in told.items():
            fit = pml.fit(case.formula, table, seed=run.seed(), threads=1, **options)
            estimate, _, lower, upper = fit.summary(LEVEL).loc[terms].to_numpy().T[:4]
            found = (lower < truth) & (truth < upper), estimate - truth, upper - lower
            records += [(term, name, *rest) for term, *rest in zip(terms, *found, strict=True)]
    return pd.DataFrame(records, columns=["coefficient", "fit", "coverage", "bias", "width"])


def investigate(run: Run) -> Findings:
    found = pd.concat({name: trials(run, case) for name, case in CASES.items()}, names=["sample"])
    by_fit = found.groupby(["sample", "coefficient", "fit"], sort=False)
    table, counts = by_fit.mean(), by_fit.size()
    errors = np.sqrt(table["coverage"] * (1 - table["coverage"]) / counts)

    figure, axes = panels(2, 3)
    spare = axes.pop()
    claims = []
    for axis, (name, case) in zip(axes, CASES.items(), strict=True):
        coverage, error = (
            x[name].unstack().loc[[*case.truth]] for x in (table["coverage"], errors)
        )
        for shift, (fit, color) in enumerate(FITS.items(), -1):
            places = np.arange(len(coverage)) + shift / 5
            axis.errorbar(places, coverage[fit], 1.96 * error[fit], fmt="o", color=color, label=fit)
        axis.axhline(LEVEL, **TRUTH)
        axis.set_xticks(range(len(coverage)), coverage.index)
        axis.set(title=name.capitalize(), xlim=(-0.6, len(coverage) - 0.4), ylim=(-0.03, 1.03))
        least = LEVEL - MARGIN * np.sqrt(LEVEL * (1 - LEVEL) / counts[name].min())
        # Dropping rows biases some coefficients only.
        bound, pick = ("least", np.min) if case.options is IMPUTE else ("most", np.max)
        claims += [
            at_least(f"With {name}, intervals cover", "least", coverage["default"].min(), least),
            at_most(f"With {name}, the plain fit's do not", bound, pick(coverage["plain"]), least),
        ]
        if "weights" in case.options:
            claims += [at_least(f"With {name}, svyglm's do", "least", coverage["mle"].min(), least)]
        if "cluster" in case.options:
            width = found.loc[name].groupby("fit")["width"].get_group
            claims += [
                exceeds(f"With {name}, svyglm's are narrower", width("default"), width("mle"))
            ]
    axes[0].set(ylabel="share of intervals that cover")
    spare.set_axis_off()
    spare.legend(*axes[0].get_legend_handles_labels(), loc="center")
    return Findings(table.reset_index(), figure, claims)


if __name__ == "__main__":
    STUDY.main(investigate)
