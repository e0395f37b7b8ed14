"""Polynomials on a noisy sine, three cures for overfitting, and curves that need no order."""

import numpy as np
import pandas as pd
from _study import (
    BLUE,
    GREEN,
    INK,
    ORANGE,
    PALE,
    POINTS,
    TRUTH,
    Claim,
    Findings,
    Run,
    Study,
    agrees,
    at_most,
    exceeds,
    log_axis,
    panels,
)
from numpy.polynomial.polynomial import polyval, polyvander
from scipy.special import ndtr

import pmlcore as pml

STUDY = Study(
    title="Curve fitting",
    question="A polynomial of high order passes close to every point. Why does it predict so "
    "badly, and what cures it?",
    mathematics={
        "Data": r"y = \sin \pi x + \varepsilon, \quad \varepsilon \sim N(0, \sigma^2), \quad "
        r"\sigma = 0.3",
        "Ridge": r"\hat\beta = (X^\top X + \lambda I)^{-1} X^\top y",
        "Training error": r"\mathrm{E}\,[\mathrm{MSE}] = \mathrm{bias}^2 + \sigma^2 (n - p) / n"
        r"\quad \mathrm{when}\ \lambda = 0",
        "Prediction": r"p(y \mid x, D) = \int p(y \mid x, \theta) \, p(\theta \mid D) \, d\theta",
        "Gaussian process": r"f \mid y \sim N(K C^{-1} y, \; K - K C^{-1} K), \quad "
        r"C = K + \sigma^2 I, \quad K_{ij} = a^2 e^{-(x_i - x_j)^2 / 2 \ell^2}",
    },
    caption="Above: fits to one sample of 12 points, with the sine dashed. Middle: errors averaged "
    "over samples. No curve can have a test error below the noise, which is dashed. Below: curves "
    "that learn their own smoothness from 50 points, with 95% bands. The exact process has the "
    "amplitude and the length scale that gp(x) found, and a flat prior on its mean.",
)
NOISE, ROWS, HIGH, TUNED = 0.3, 12, 9, 0.01
ORDERS, PENALTIES, SIZES = range(10), 10.0 ** np.arange(-7, 2), [12, 16, 25, 50, 150]
SETTINGS = pd.DataFrame(
    [("order", order, 0, ROWS) for order in ORDERS]
    + [("penalty", HIGH, penalty, ROWS) for penalty in PENALTIES]
    + [("rows", HIGH, 0, rows) for rows in SIZES],
    columns=["varying", "order", "penalty", "rows"],
)
SMOOTH_ROWS = 50
GRID = np.linspace(-1, 1, 201)
SINE = np.sin(np.pi * GRID)


def inputs(rows: int) -> np.ndarray:
    return np.linspace(-1, 1, rows)


def fit(y: np.ndarray, order: int, penalty: float = 0) -> pml.Fit:
    """Ridge regression is the posterior mean when beta ~ N(0, sigma^2 / penalty)."""
    X = polyvander(inputs(len(y)), order)
    if not penalty:
        return pml.fit_arrays(X, y, method="mle", seed=0)
    prior = pml.priors.NormalInverseGamma(0, 1 / penalty, shape=1, scale=NOISE**2)
    return pml.fit_arrays(X, y, method="exact", prior=prior, seed=0)


def curve(fitted: pml.Fit, x: np.ndarray = GRID) -> np.ndarray:
    return polyval(x, fitted.estimate[:-1])


def errors(y: np.ndarray, order: int, penalty: float) -> tuple[float, float]:
    """Mean squared errors on the training rows, and on new ones."""
    fitted = fit(y, order, penalty)
    training = pml.empirical_risk(y, curve(fitted, inputs(len(y))), "squared")
    return training, NOISE**2 + pml.empirical_risk(SINE, curve(fitted), "squared")


def expected_training_error(order: int) -> float:
    X, truth = polyvander(inputs(ROWS), order), np.sin(np.pi * inputs(ROWS))
    bias = truth - X @ np.linalg.lstsq(X, truth)[0]
    return np.mean(bias**2) + NOISE**2 * (ROWS - order - 1) / ROWS


def band(y: np.ndarray) -> pd.DataFrame:
    return fit(y, HIGH, TUNED).predict(polyvander(GRID, HIGH), of="outcome")


def coverage(rng: np.random.Generator) -> float:
    """The share of new outcomes inside the band, for a curve and a noise drawn from the prior."""
    sigma = NOISE / np.sqrt(rng.gamma(1))
    beta = rng.normal(0, sigma / np.sqrt(TUNED), HIGH + 1)
    found, truth = band(rng.normal(polyval(inputs(ROWS), beta), sigma)), polyval(GRID, beta)
    return np.mean(ndtr((found.upper - truth) / sigma) - ndtr((found.lower - truth) / sigma))


def smooth(y: np.ndarray, term: str) -> tuple[pml.Fit, pd.DataFrame]:
    fitted = pml.fit(f"y ~ {term}", {"x": inputs(len(y)), "y": y}, method="reml", seed=0)
    return fitted, fitted.predict({"x": GRID})


def exact_process(y: np.ndarray, fitted: pml.Fit) -> pd.DataFrame:
    """The posterior at a fit's scales, from the rows' whole covariance matrix (kriging)."""
    scales = ["amplitude(gp(x))", "lengthscale(gp(x))", "sigma"]
    (amplitude, length, sigma), x = fitted.summary().estimate[scales], inputs(len(y))
    within, across = (
        amplitude**2 * np.exp(-((np.subtract.outer(at, x) / length) ** 2) / 2) for at in (x, GRID)
    )
    precision = np.linalg.inv(within + sigma**2 * np.eye(len(x)))
    weights = across @ precision
    rest = 1 - weights.sum(axis=1)  # what is left to the unknown mean
    mean = weights @ y + rest * np.sum(precision @ y) / precision.sum()
    sd = np.sqrt(amplitude**2 - np.sum(weights * across, axis=1) + rest**2 / precision.sum())
    ends = {"lower": mean - 1.96 * sd, "upper": mean + 1.96 * sd}
    return pd.DataFrame({"estimate": mean, "sd": sd, **ends})


def smooth_curves(y: np.ndarray) -> dict[str, pd.DataFrame]:
    fitted, process = smooth(y, "gp(x)")
    exact = exact_process(y, fitted)
    return {"Exact Gaussian process": exact, "gp(x)": process, "s(x)": smooth(y, "s(x)")[1]}


def smooth_claims(curves: list[dict[str, pd.DataFrame]], polynomial: np.ndarray) -> list[Claim]:
    """`polynomial` has the log test errors of order 9 on the same samples."""
    pairs = [(each["gp(x)"], each["Exact Gaussian process"]) for each in curves]
    gap = max(np.abs((ours.estimate - exact.estimate) / exact.sd).max() for ours, exact in pairs)
    widths = max(np.abs(ours.sd / exact.sd - 1).max() for ours, exact in pairs)
    misses = [[each[term].estimate - SINE for term in ("gp(x)", "s(x)")] for each in curves]
    test = np.log(NOISE**2 + np.mean(np.square(misses), axis=-1))
    return [
        at_most("gp(x) has the exact Gaussian process's mean", "largest gap in sds", gap, 0.1),
        at_most("gp(x) has the exact process's sd", "largest relative gap", widths, 0.05),
        exceeds("gp(x) and s(x) beat order 9, with nothing to tune", polynomial[:, None], test),
    ]


def investigate(run: Run) -> Findings:
    samples = [
        {n: run.rng.normal(np.sin(np.pi * inputs(n)), NOISE) for n in SIZES}
        for _ in range(run.replications(45))
    ]
    found = [
        [errors(y[s.rows], s.order, s.penalty) for s in SETTINGS.itertuples()] for y in samples
    ]
    training, test = np.moveaxis(found, -1, 0)
    table = SETTINGS.assign(training=training.mean(axis=0), test=test.mean(axis=0))
    covered = [coverage(run.rng) for _ in range(run.replications(200))]
    smoothed = [smooth_curves(y[SMOOTH_ROWS]) for y in samples]

    figure, axes = panels(3, 3)
    y = samples[0][ROWS]
    shown = band(y)
    for order, color in [(1, GREEN), (3, BLUE), (HIGH, ORANGE)]:
        axes[0].plot(GRID, curve(fit(y, order)), color=color, label=f"order {order}")
    axes[1].plot(GRID, curve(fit(y, HIGH, 1)), color=GREEN, label=r"$\lambda = 1$")
    axes[1].plot(GRID, curve(fit(y, HIGH, TUNED)), color=BLUE, label=r"$\lambda = 0.01$")
    axes[1].plot(GRID, curve(fit(y, HIGH)), color=ORANGE, label=r"$\lambda = 0$")
    axes[2].plot(GRID, shown.estimate, label="predictive mean")
    axes[2].fill_between(GRID, shown.lower, shown.upper, color=PALE, lw=0, label="95% band")
    titles = ["Three orders", "Order 9 with a penalty", "Order 9 with a prior"]
    for ax, title in zip(axes[:3], titles, strict=True):
        ax.plot(GRID, SINE, **TRUTH)
        ax.plot(inputs(ROWS), y, "o", color=INK, markerfacecolor="white", ms=4)
        ax.set(title=title, xlabel="$x$", ylabel="$y$", ylim=(-2.1, 2.1), xticks=[-1, 0, 1])
        ax.legend(loc="upper left")
    for ax, (varying, part) in zip(axes[3:6], table.groupby("varying"), strict=True):
        ax.plot(part[varying], np.sqrt(part.test), "o-", color=ORANGE, label="test")
        ax.plot(part[varying], np.sqrt(part.training), "o-", color=BLUE, label="training")
        ax.axhline(NOISE, **TRUTH)
        ax.set(xlabel=varying, ylabel="root mean squared error", ylim=(0, 0.85))
    axes[3].set(title="Error by order", xticks=[0, 3, 6, 9])
    axes[4].set(title="Order 9, by penalty", xscale="log", xlabel=r"penalty $\lambda$")
    axes[5].set(title="Order 9, by sample size")
    log_axis(axes[5].xaxis, [12, 25, 50, 150])
    axes[3].legend()
    for ax, (title, shown) in zip(axes[6:], smoothed[0].items(), strict=True):
        ax.fill_between(GRID, shown.lower, shown.upper, color=PALE, lw=0)
        ax.plot(GRID, shown.estimate)
        ax.plot(GRID, SINE, **TRUTH)
        ax.plot(inputs(SMOOTH_ROWS), samples[0][SMOOTH_ROWS], **POINTS)
        ax.set(title=title, xlabel="$x$", ylabel="$y$", ylim=(-2.1, 2.1), xticks=[-1, 0, 1])

    by_order, by_penalty, by_size = np.split(np.log(test), np.cumsum([10, len(PENALTIES)]), axis=1)
    least_squares, tuned = training[:, ORDERS], by_penalty[:, np.isclose(PENALTIES, TUNED)]
    claims = [
        at_most(
            "Training error never rises with the order",
            "largest rise",
            np.diff(least_squares).max(),
            1e-12,
        ),
        agrees(
            "Training error is what theory expects",
            least_squares.mean(axis=1),
            np.mean([expected_training_error(order) for order in ORDERS]),
        ),
        exceeds(
            "Order 1 underfits and order 9 overfits: order 3 beats both",
            by_order[:, [1, HIGH]],
            by_order[:, [3]],
        ),
        exceeds(
            "A penalty of 0.01 beats one of 10, and none",
            np.column_stack([by_penalty[:, -1], by_order[:, HIGH]]),
            tuned,
        ),
        exceeds("More rows cure overfitting", by_size[:, 0], by_size[:, -1]),
        agrees("Over curves from the prior, the band holds 95% of new outcomes", covered, 0.95),
        *smooth_claims(smoothed, by_size[:, SIZES.index(SMOOTH_ROWS)]),
    ]
    return Findings(table, figure, claims)


if __name__ == "__main__":
    STUDY.main(investigate)
