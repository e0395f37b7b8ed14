"""The other families against NumPyro, each on a response drawn from the family itself."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from benchmarks.measuring import Row
from benchmarks.peers import Length
from benchmarks.racing import SIGMA_PRIOR, Case, race
from benchmarks.workloads import Recipe, arrays, frame, predictors
from pmlcore.families import Gaussian, Ordinal, Quantile, Tobit

CUTPOINTS = [-0.8, 0.3, 1.4]
TENFOLD = ("gamma", "lognormal", "beta", "beta-binomial", "tweedie")
WITH_ZEROS = ("zero-inflated", "hurdle")
ZERO = 0.3  # the chance of a structural zero, or of one at a hurdle


def aids_for(model: str, y: np.ndarray, trials: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """What the peers' densities need of the response alone, so that they compute it once."""
    match model:
        case "negative binomial" | "ordinal logit" | "ordinal probit":
            return {"tally": np.bincount(y).astype(float)}
        case "beta-binomial":
            return {"tally": np.bincount(trials).astype(float)}
        case "lognormal":
            return {"log_y": np.log(y)}
        case "gamma":
            return {"log_y": np.log(y), "usual": np.array([3 * stats.gamma.fit(y, floc=0)[0]])}
        case "beta":
            precision = y.mean() * (1 - y.mean()) / y.var() - 1
            return {"logs": np.log([y, 1 - y]).T, "usual": np.array([3 * precision])}
        case "tweedie":
            prior = np.log(y.var(ddof=1) / y.mean() ** 1.5), np.hypot(3, np.log(y.mean()) / 2)
            return {"log_amounts": np.log(y[y > 0]), "prior": np.array(prior)}
    return {}


def split_at_zero(model: str, data: pd.DataFrame) -> dict[str, np.ndarray]:
    """The rows above zero and their aids, so that the peers spend no needless work on the zeros.

    Under a hurdle they are only counted. Under inflation their predictors follow the others'.
    """
    (kind, inner), rows = model.split(maxsplit=1), arrays(data)
    X, y, above = rows["X"], rows["y"], rows["y"] > 0
    kept = np.flatnonzero(above) if kind == "hurdle" else np.argsort(~above, stable=True)
    split = {"X": X[kept], "y": y[above], "zeros": np.array([np.sum(~above)], float)}
    return split | aids_for(inner, y[kept])


def cases(quick: bool) -> Iterator[Case]:
    rng = np.random.default_rng(1)
    X, eta = predictors(Recipe(10_000, 20, 0.3, strength=0.7), rng, quick)
    sd, trials = rng.uniform(0.5, 2, len(X)), rng.integers(1, 20, len(X))
    utilities = rng.gumbel([0 * eta, eta, X[:, 0] / 2 - eta / 2])

    def case(model: str, y: np.ndarray, family: Any, **options: Any) -> Case:
        beside = {"sd": sd} if model == "known sd" else {}
        beside |= {"trials": trials} if "trials" in options else {}
        data, options = frame(X, y).assign(**beside), {"family": family, **options}
        has_zeros = model.startswith(WITH_ZEROS)
        aids = split_at_zero(model, data) if has_zeros else aids_for(model, y, trials)
        target = 10 if has_zeros or model in TENFOLD else 5
        peers = ["NumPyro dense"]
        return Case(model, model, data, options, peers, Length(400, 250), target, aids=aids)

    def with_zeros(model: str, y: np.ndarray, **options: Any) -> Case:
        family = model.replace("-", "_").replace(" ", "_")
        return case(model, y * (rng.random(len(y)) > ZERO), family, **options)

    yield case("student", eta + rng.standard_t(4, len(X)), "student", scale_prior=SIGMA_PRIOR)
    yield case("tobit", rng.normal(eta).clip(0), Tobit(lower=0), scale_prior=SIGMA_PRIOR)
    # With Laplace noise, the correction of the intervals leaves the posterior nearly as it is.
    yield case("quantile", rng.laplace(eta), Quantile(0.5), scale_prior=SIGMA_PRIOR)
    yield case("known sd", rng.normal(eta, sd), Gaussian(known_sd="sd"))
    yield case("poisson", rng.poisson(np.exp(eta)), "poisson")
    counts = rng.negative_binomial(2, expit(np.log(2) - eta))
    yield case("negative binomial", counts, "negative_binomial")
    yield case("binomial", rng.binomial(trials, expit(eta)), "logit", trials="trials")
    yield case("cloglog", rng.poisson(np.exp(eta)).clip(max=1), "cloglog")
    for link, noisy in (("logit", rng.logistic), ("probit", rng.normal)):
        ratings = np.digitize(noisy(eta), CUTPOINTS)
        yield case(f"ordinal {link}", ratings, Ordinal(link=link))
    yield case("multinomial", utilities.argmax(axis=0), "multinomial")
    yield case("gamma", rng.gamma(2, np.exp(eta) / 2), "gamma")
    yield case("lognormal", rng.lognormal(eta), "lognormal", scale_prior=SIGMA_PRIOR)
    shares = rng.beta(8 * expit(eta), 8 * expit(-eta))
    yield case("beta", shares, "beta")
    yield case("beta-binomial", rng.binomial(trials, shares), "beta_binomial", trials="trials")
    # The dispersion is 2 and the power 1.5, so that about a third of the rows are zero.
    yield case("tweedie", rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)), "tweedie")
    for name, count in (
        ("poisson", stats.poisson(np.exp(eta))),
        ("negative binomial", stats.nbinom(2, expit(np.log(2) - eta))),
    ):
        yield with_zeros(f"zero-inflated {name}", count.rvs(random_state=rng))
        yield with_zeros(f"hurdle {name}", count.ppf(rng.uniform(count.pmf(0), 1)).astype(int))
    yield with_zeros("hurdle gamma", rng.gamma(2, np.exp(eta) / 2))
    yield with_zeros("hurdle lognormal", rng.lognormal(eta), scale_prior=SIGMA_PRIOR)


def measure(quick: bool) -> Iterator[Row]:
    return (race(case, quick) for case in cases(quick))
