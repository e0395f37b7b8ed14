"""The other families against NumPyro, each on a response drawn from the family itself."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit

from benchmarks.measuring import Row
from benchmarks.peers import Length
from benchmarks.racing import SIGMA_PRIOR, Case, race
from benchmarks.workloads import Recipe, frame, predictors
from pmlcore.families import Gaussian, Ordinal, Quantile, Tobit

CUTPOINTS = [-0.8, 0.3, 1.4]
TENFOLD = ("gamma", "lognormal", "beta", "beta-binomial", "tweedie")


def aids_for(model: str, y: np.ndarray, trials: np.ndarray) -> dict[str, np.ndarray]:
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


def cases(quick: bool) -> Iterator[Case]:
    rng = np.random.default_rng(1)
    X, eta = predictors(Recipe(10_000, 20, 0.3, strength=0.7), rng, quick)
    sd, trials = rng.uniform(0.5, 2, len(X)), rng.integers(1, 20, len(X))
    utilities = rng.gumbel([0 * eta, eta, X[:, 0] / 2 - eta / 2])

    def case(model: str, y: np.ndarray, family: Any, **options: Any) -> Case:
        beside = {"sd": sd} if model == "known sd" else {}
        beside |= {"trials": trials} if "trials" in options else {}
        data, options = frame(X, y).assign(**beside), {"family": family, **options}
        target, aids = 10 if model in TENFOLD else 5, aids_for(model, y, trials)
        peers = ["NumPyro dense"]
        return Case(model, model, data, options, peers, Length(400, 250), target, aids=aids)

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


def measure(quick: bool) -> Iterator[Row]:
    return (race(case, quick) for case in cases(quick))
