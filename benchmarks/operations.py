"""The public operations after a fit, in a range of families, against the time of the fit itself.

`python -m benchmarks.operations` prints every timing, and its options narrow them down.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from io import StringIO
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import pmlcore as pml
from benchmarks.measuring import Row
from benchmarks.workloads import Recipe, frame, predictors
from pmlcore.cli.predict import predict as predict_command
from pmlcore.families import Gaussian, Ordinal, Tobit
from pmlcore.sklearn import BayesianClassifier, BayesianRegressor

SIZES, COLUMNS = (1000, 10_000, 100_000), 8
# A factor's levels, which are fewer if they would have under 20 rows each, and its term.
SHAPES = {"few levels": (4, "f"), "many levels": (200, "f"), "many groups": (2000, "(1 | f)")}
# An operation may take so many fits or, if that is more, so many seconds for 10,000 rows.
FITS, SECONDS = 5, 0.6
PATIENCE = 1.0  # seconds. What takes longer is not tried on ten times the rows.
SHOWN = 8

# Each family's response, given the linear predictor and a generator, and its options.
FAMILIES: dict[str, tuple[Callable[..., np.ndarray], dict[str, Any]]] = {
    "gaussian": (lambda eta, rng: rng.normal(eta), {}),
    "known sd": (lambda eta, rng: rng.normal(eta), {"family": Gaussian(known_sd="sd")}),
    "student": (lambda eta, rng: eta + rng.standard_t(4, len(eta)), {}),
    "tobit": (lambda eta, rng: rng.normal(eta).clip(0), {"family": Tobit(lower=0)}),
    "quantile": (lambda eta, rng: rng.laplace(eta), {}),
    "logit": (lambda eta, rng: 1 * (rng.logistic(eta) > 0), {}),
    "probit": (lambda eta, rng: 1 * (rng.normal(eta) > 0), {}),
    "cloglog": (lambda eta, rng: rng.poisson(np.exp(eta)).clip(max=1), {}),
    "binomial": (lambda eta, rng: rng.binomial(30, expit(eta)), {"family": "logit", "trials": "n"}),
    "poisson": (lambda eta, rng: rng.poisson(np.exp(eta)), {}),
    "large counts": (lambda eta, rng: rng.poisson(1000 * np.exp(eta)), {"family": "poisson"}),
    "negative_binomial": (lambda eta, rng: rng.negative_binomial(2, expit(-4 - eta)), {}),
    "ordinal": (
        lambda eta, rng: np.digitize(rng.logistic(eta), [-1.5, -0.5, 0.5, 1.5]),
        {"family": Ordinal()},
    ),
    "multinomial": (lambda eta, rng: rng.gumbel(np.outer(eta, range(-2, 3)) / 2).argmax(1), {}),
}


class Timing(NamedTuple):
    operation: str
    family: str
    shape: str
    rows: int
    seconds: float
    fit: float

    @property
    def allowed(self) -> float:
        return max(FITS * self.fit, SECONDS * max(1, self.rows / 10_000))

    @property
    def work(self) -> str:
        return f"{self.operation}: {self.family}, {self.shape}, {self.rows:,} rows"


def table(family: str, shape: str, rows: int) -> pd.DataFrame:
    """The commonest level has about three times as many rows as the rarest."""
    rng = np.random.default_rng(1)
    X, eta = predictors(Recipe(rows, COLUMNS, 0.0, strength=0.7), rng, quick=False)
    shares = np.linspace(3, 1, levels := min(SHAPES[shape][0], rows // 20))
    codes = rng.choice(levels, rows, p=shares / shares.sum())
    y = FAMILIES[family][0](eta + rng.normal(0, 0.4, levels)[codes], rng)
    return frame(X, y).assign(f=np.char.mod("f%04d", codes), sd=1.0, n=30)


def operations(fit: pml.Fit, data: pd.DataFrame, folder: Path) -> dict[str, Callable[[], object]]:
    """A fit remembers some answers, and a copy of it does not."""

    def ask(name: str, *arguments: Any, **options: Any) -> Callable[[], object]:
        return lambda: getattr(replace(fit), name)(*arguments, **options)

    saved, rows, family = folder / "fit.nc", folder / "rows.csv", fit.family
    fit.save(saved)
    data.round(4).to_csv(rows, index=False)
    loss = "zero_one" if family.scores else pml.losses.Pinball(0.5)
    plain = "summary", "group_effects", "effects", "loo", "log_evidence", "sensitivity"
    found = {
        name: ask(name) for name in (*plain, "residuals", "r2", "prior_predictive", "to_arviz")
    } | {
        "print": ask("__str__"),
        **{f"predict {of}": ask("predict", data, of) for of in ("mean", "outcome", "link")},
        "predict_proba": ask("predict_proba", data),
        "explain": ask("explain", data),
        "log_density": ask("log_density", data),
        "decide": ask("decide", data, loss),
        "predictive check": ask("plot", "predictive"),
        "report": ask("report", folder / "report.html"),
        "save": ask("save", folder / "copy.nc"),
        "load": partial(pml.load, saved),
        "pmlcore predict": partial(predict_command, saved, rows, folder / "predictions.csv"),
        "two folds": partial(pml.cross_validate, fit, data, loss=loss, folds=2, seed=1),
    }
    if fit.groups:
        return found | {"predict population": ask("predict", data, groups="population")}
    options = fit.options | {"method": "bootstrap", "prior": None}
    found["bootstrap"] = partial(pml.fit, fit.formula, data, **options)
    if family.roles or fit.options.get("trials") or family.cutpoints:
        return found
    X, settings = np.asarray(fit.design.X)[:, 1:], {"random_state": 1, "n_jobs": 1}
    link = "logit" if len(family.scores) > 2 else family.name
    estimator = (
        BayesianClassifier(link=link, **settings)
        if family.scores
        else BayesianRegressor(family=family, **settings)
    )
    return found | {
        "estimator fit": partial(estimator.fit, X, data["y"]),
        "estimator predict": lambda: hasattr(estimator, "fit_") and estimator.predict(X),
    }


def seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
        started, result = time.process_time(), work()
    return time.process_time() - started, result


def timings(family: str, shape: str, sizes: Sequence[int], only: Sequence[str]) -> Iterator[Timing]:
    """An operation that the family refuses is passed over."""
    formula = " + ".join([*(f"x{j + 1}" for j in range(COLUMNS)), SHAPES[shape][1]])
    options, slow = {"family": family, "seed": 1, "threads": 1} | FAMILIES[family][1], set()
    for rows in sizes:
        data = table(family, shape, rows)
        fitting, fit = seconds(partial(pml.fit, f"y ~ {formula}", data, **options))
        with TemporaryDirectory() as folder:
            for name, work in operations(fit, data, Path(folder)).items():
                if name in slow or (only and not name.startswith(tuple(only))):
                    continue
                with suppress(pml.ModelError):
                    taken, _ = seconds(work)
                    slow |= {name} if taken > PATIENCE else set()
                    yield Timing(name, family, shape, rows, taken, fitting)
        if fitting > PATIENCE:
            return


def survey(
    families: Sequence[str], shapes: Sequence[str], sizes: Sequence[int], only: Sequence[str] = ()
) -> Iterator[Timing]:
    list(timings("logit", "few levels", [200], only))  # Libraries are imported on first use.
    for family, shape in product(families, shapes):
        yield from timings(family, shape, sizes, only)


def measure(quick: bool) -> Iterator[Row]:
    """The worst case of each of the worst operations."""
    scope = (["tobit"], ["few levels"], [300]) if quick else ([*FAMILIES], [*SHAPES], SIZES)
    worst: dict[str, Timing] = {}
    for timing in sorted(survey(*scope), key=lambda each: each.allowed / each.seconds):
        worst.setdefault(timing.operation, timing)
    for timing in [*worst.values()][:SHOWN]:
        limit = "five fits" if timing.allowed == FITS * timing.fit else "a fixed allowance"
        yield Row(timing.work, 1e3 * timing.seconds, 1e3 * timing.allowed, limit, "ms", 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.operations", description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=[*FAMILIES])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=[*SHAPES])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--only", nargs="+", default=(), help="the starts of operations' names")
    for each in survey(**vars(parser.parse_args())):
        verdict = "  missed" * (each.seconds > each.allowed)
        print(f"{each.seconds:8.3f} s {each.seconds / each.fit:7.2f} fits  {each.work}{verdict}")
