"""Choosing the number of a mixture's components by the density of rows that it has not seen."""

import numpy as np
import pandas as pd
from _study import INK, SERIES, TRUTH, Findings, Run, Study, at_most, exceeds, panels
from matplotlib.axes import Axes

import pmlcore as pml
from pmlcore.mixtures import Mixture

STUDY = Study(
    title="Clustering",
    question="Without labels there is no error to count. What tells how many clusters there are?",
    mathematics={
        "Mixture": r"q(x) = \sum_k \pi_k \, N(x \mid \mu_k, \Sigma_k)",
        "Held-out score": r"\mathrm{E}_p\,[\log q(x)] = -H(p) - \mathrm{KL}(p \,\|\, q)",
    },
    caption="240 rows from three Gaussians. Ellipses lie two standard deviations from each mean. "
    "Extra components chase accidents of the sample, which new rows do not repeat.",
)
MEANS = np.array([[-3, 0], [2.5, 2.5], [2, -3]])
ROOTS = np.array([[[0.7, 0], [0.5, 1.3]], [[1.2, 0], [-0.4, 0.6]], [[1.0, 0], [0.3, 0.7]]])
ROWS, TRUE, TRIED = 240, 3, range(1, 8)


def sample(rng: np.random.Generator, rows: int) -> np.ndarray:
    k = rng.choice(TRUE, rows, p=[0.4, 0.35, 0.25])
    return MEANS[k] + (ROOTS[k] @ rng.normal(size=(rows, 2, 1)))[..., 0]


def draw(ax: Axes, rows: np.ndarray, mixture: Mixture) -> None:
    colors = np.array([*SERIES, INK])
    ax.scatter(*rows.T, 7, colors[mixture.predict(rows)["estimate"]], alpha=0.6, linewidths=0)
    angle = np.linspace(0, 2 * np.pi, 80)
    circle = 2 * np.array([np.cos(angle), np.sin(angle)])
    for mean, covariance, color in zip(
        np.asarray(mixture.means), np.asarray(mixture.covariances), colors, strict=False
    ):
        ax.plot(*(mean[:, None] + np.linalg.cholesky(covariance) @ circle), color=color, lw=1.2)
    ax.set(title=f"{mixture.components} components", xlabel="$x_0$", ylabel="$x_1$")


def investigate(run: Run) -> Findings:
    options, scores = {"covariance": "full", "starts": 3, "threads": 1}, []
    for _ in range(run.replications(24)):
        rows, new = sample(run.rng, ROWS), sample(run.rng, 2000)
        fits = {k: pml.fit_mixture(rows, k, seed=run.seed(), **options) for k in TRIED}
        scores.append([(f.log_likelihood / ROWS, f.log_density(new).mean()) for f in fits.values()])
    training, held_out = (pd.DataFrame(s, columns=TRIED) for s in np.moveaxis(scores, -1, 0))
    chosen = [
        pml.fit_mixture(sample(run.rng, ROWS), range(1, 6), seed=run.seed(), **options).components
        for _ in range(run.replications(3))
    ]
    table = pd.DataFrame({"training": training.mean(), "held out": held_out.mean()})

    figure, (right, many, scored) = panels(1, 3, 2.9)
    draw(right, rows, fits[TRUE])
    draw(many, rows, fits[TRIED[-1]])
    scored.plot(table, "o-", label=table.columns)
    scored.axvline(TRUE, **TRUTH)
    scored.set(title="Only new rows can tell", xlabel="components", ylabel="log density a row")
    scored.set(xticks=TRIED, ylim=table["held out"][TRUE] + np.array([-0.45, 0.25]))
    scored.legend(loc="lower right")

    claims = [
        exceeds(
            "Held-out density prefers three components to fewer",
            held_out[[TRUE]].to_numpy(),
            held_out[[1, 2]].to_numpy(),
        ),
        exceeds(
            "It prefers three to more", held_out[TRUE], held_out.loc[:, TRUE + 1 :].mean(axis=1)
        ),
        at_most("Its mean peaks at three", "gap", abs(table["held out"].idxmax() - TRUE), 0),
        exceeds("Training density prefers seven to three", training[TRIED[-1]], training[TRUE]),
        at_most(
            "Given a range, fit_mixture chooses three",
            "gap of the median choice",
            abs(np.median(chosen) - TRUE),
            0,
        ),
    ]
    return Findings(table.rename_axis("components").reset_index(), figure, claims)


if __name__ == "__main__":
    STUDY.main(investigate)
