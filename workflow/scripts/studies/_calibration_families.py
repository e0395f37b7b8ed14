"""The families that `calibration` tries, each written out here without pmlcore's help."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special, stats

from pmlcore import families, priors

Draws = dict[str, Any]
TRIALS, ERROR = 4, 0.7
GAP = 2 * np.log(2)  # between the logits of 1/3 and 2/3
WIDER_MEDIAN, WIDER_SD, WIDEST_SD = 10, 3, 3.5
WIDER = stats.lognorm(WIDER_SD, scale=WIDER_MEDIAN)


class Censored:
    """max(0, a normal)."""

    def __init__(self, mean: np.ndarray, sd: np.ndarray) -> None:
        self.latent = stats.norm(mean, sd)

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        return np.maximum(self.latent.rvs(random_state=random_state), 0)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return np.where(y > 0, self.latent.logpdf(y), self.latent.logcdf(0))


class Categorical:
    """Classes 0, 1, 2, with their probabilities along the last axis."""

    def __init__(self, probabilities: np.ndarray) -> None:
        self.p = probabilities

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        return (random_state.random((*self.p.shape[:-1], 1)) > self.p.cumsum(-1)).sum(-1)

    def logpmf(self, y: np.ndarray) -> np.ndarray:
        return np.log(self.p[:, np.arange(len(y)), y])


class Concentrated:
    """A distribution whose shape or precision has a prior of sd 2.5 about a `median` that y sets.

    The parameter comes from `WIDER`. A table is kept in proportion to the ratio of the two priors,
    and is otherwise made of NaN.
    """

    def __init__(self, given: Any, parameter: np.ndarray, median: Callable) -> None:
        self.given, self.log, self.median = given, np.log(parameter[:, 0]), median
        self.logpdf = given.logpdf

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        y, variance = self.given.rvs(random_state=random_state), 1 / (2.5**-2 - WIDER_SD**-2)
        with np.errstate(all="ignore"):
            peak = variance * (np.log(self.median(y)) / 2.5**2 - np.log(WIDER_MEDIAN) / WIDER_SD**2)
        kept = random_state.random(len(y)) < np.exp(-((self.log - peak) ** 2) / (2 * variance))
        return np.where(kept[:, None], y, np.nan)


def gamma(eta: np.ndarray, d: Draws) -> Concentrated:
    def median(y: np.ndarray) -> np.ndarray:
        gap = np.log(y.mean(axis=1)) - np.log(y).mean(axis=1)
        return (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (4 * gap)

    return Concentrated(stats.gamma(d["shape"], 0, np.exp(eta) / d["shape"]), d["shape"], median)


def beta_shapes(eta: np.ndarray, d: Draws) -> tuple[np.ndarray, np.ndarray]:
    return d["precision"] * special.expit(eta), d["precision"] * special.expit(-eta)


def beta(eta: np.ndarray, d: Draws) -> Concentrated:
    def median(y: np.ndarray) -> np.ndarray:
        slope, logits = y.mean(axis=1) * (1 - y.mean(axis=1)), special.logit(y).var(axis=1, ddof=1)
        return 3 * np.maximum(slope / y.var(axis=1) - 1, 1 / (slope * logits))

    return Concentrated(stats.beta(*beta_shapes(eta, d)), d["precision"], median)


class CompoundPoisson:
    """Tweedie's distribution. Its dispersion is drawn wider, and kept as in `Concentrated`."""

    def __init__(self, eta: np.ndarray, d: Draws) -> None:
        a, b, self.log = d["power"] - 1, 2 - d["power"], np.log(d["dispersion"][:, 0])
        self.count, self.shape = np.exp(b * eta) / (d["dispersion"] * b), b / a
        self.scale = d["dispersion"] * a * np.exp(a * eta)

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        counts = random_state.poisson(self.count)
        y = random_state.gamma(counts * self.shape, self.scale)
        with np.errstate(all="ignore"):
            mean = y.mean(axis=1)
            median, sd = y.var(axis=1, ddof=1) / mean**1.5, np.hypot(3, np.log(mean) / 2)
            precision = sd**-2 - WIDEST_SD**-2
            peak = np.log(median) / sd**2 / precision
            kept = random_state.random(len(y)) < np.exp(-precision * (self.log - peak) ** 2 / 2)
        kept &= (precision > 0) & np.all((y > 1e-100) == (counts > 0), axis=1)
        return np.where((kept & (np.count_nonzero(y, axis=1) > 1))[:, None], y, np.nan)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """By the terms near the peak, of which every few stand for all if it is wide."""
        amount, shape = np.where(y > 0, y, 1), self.shape
        peak = self.count * (amount / (self.count * self.scale * shape)) ** (shape / (1 + shape))
        stride = np.ceil(np.sqrt(peak / (1 + shape)) / 4)
        j = np.maximum(np.rint(peak) - 40 * stride, 1) + np.arange(80)[:, None, None] * stride
        terms = stats.poisson.logpmf(j, self.count)
        terms += stats.gamma.logpdf(amount, j * shape, scale=self.scale)
        return np.where(y > 0, special.logsumexp(terms, axis=0) + np.log(stride), -self.count)


class WithZeros:
    """0 with the chance `zero`, and else a value of `given`, which a `hurdle` cuts off at 0."""

    def __init__(self, given: Any, zero: np.ndarray, hurdle: bool) -> None:
        self.given, self.zero, self.cut = given, zero, given.cdf(0) * hurdle

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        u, v = random_state.random((2, *np.shape(self.given.mean())))
        return np.where(v < self.zero, 0, self.given.ppf(self.cut + (1 - self.cut) * u))

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        given, is_count = self.given, hasattr(self.given.dist, "pmf")
        above = (given.logpmf if is_count else given.logpdf)(np.where(y > 0, y, 1))
        zeros = self.zero + (1 - self.zero) * (given.cdf(0) - self.cut)
        return np.log(np.where(y > 0, (1 - self.zero) / (1 - self.cut), zeros)) + above * (y > 0)


class LogitNormal:
    """A chance whose logit has an sd of 2."""

    def __init__(self, median: float) -> None:
        self.centre = special.logit(median)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return special.expit(random_state.normal(self.centre, 2, size))


class Power:
    """Between 1 and 2, and standard normal on the logit's scale."""

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return 1 + special.expit(random_state.standard_normal(size))


def ordered(cdf: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray, Draws], Categorical]:
    def distribution(eta: np.ndarray, d: Draws) -> Categorical:
        below = cdf(np.stack([-eta, d["gap"] - eta], axis=-1))
        return Categorical(np.diff(below, prepend=0, append=1))

    return distribution


def against_first(eta: np.ndarray, _: Draws) -> Categorical:
    return Categorical(special.softmax(np.insert(eta, 0, 0, axis=1), axis=1).swapaxes(1, 2))


def rate(eta: np.ndarray) -> np.ndarray:
    """It is capped only in tables that are not kept."""
    return np.exp(np.minimum(eta, 20))


def both_values(y: np.ndarray) -> np.ndarray:
    return np.ptp(y, axis=1) > 0


def within(low: float, high: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda y: np.all((low < y) & (y < high), axis=1)


def even_classes(count: int) -> Callable[[np.ndarray], np.ndarray]:
    return lambda y: np.all([count * (y == k).sum(1) == y.shape[1] for k in range(count)], axis=0)


@dataclass(frozen=True)
class Family:
    """`distribution` is that of y given eta (draw, row) and the `parameters`, each (draw, 1)."""

    options: dict[str, Any]
    distribution: Callable[[np.ndarray, Draws], Any]
    parameters: dict[str, Any] = field(default_factory=dict)
    keep: Callable[[np.ndarray], np.ndarray] = both_values
    equations: tuple[int, ...] = ()
    response: str = "y"  # the formula's left side, and the columns that it needs beside y
    columns: Callable[[np.ndarray], dict[str, np.ndarray]] = lambda _: {}


LINKS = {"probit": special.ndtr, "logit": special.expit, "cloglog": stats.gumbel_l.cdf}
SIGMA, SCALED = {"sigma": stats.halfnorm()}, {"scale_prior": priors.HalfNormal(1)}


def binomial(link: str, trials: int) -> Family:
    options = {"family": link} | ({"trials": "trials"} if trials > 1 else {})
    return Family(options, lambda eta, _: stats.binom(trials, LINKS[link](eta)))


def ordinal(link: str, gap: float) -> Family:
    parameters = {"gap": stats.lognorm(1.5, scale=gap)}
    return Family(
        {"family": families.Ordinal(link)}, ordered(LINKS[link]), parameters, even_classes(3)
    )


def negative_binomial(eta: np.ndarray, d: Draws) -> Any:
    return stats.nbinom(d["shape"], 1 / (1 + rate(eta) / d["shape"]))


def with_zeros(name: str, given: Callable[[np.ndarray, Draws], Any], **options: Any) -> Family:
    """Tables that are half zeros all give `zero` one prior. A `shape` needs a formula."""
    hurdle = name.startswith("hurdle")
    return Family(
        {"family": name, **options},
        lambda eta, d: WithZeros(given(eta, d), d["zero"], hurdle),
        {"zero": LogitNormal(0.5 if hurdle else 0.25)} | (SIGMA if options else {}),
        lambda y: (2 * np.count_nonzero(y, axis=1) == y.shape[1]) & (y.max(axis=1) < 1e4),
    )


FAMILIES = {
    "gaussian": Family(
        {"family": "gaussian", **SCALED}, lambda eta, d: stats.norm(eta, d["sigma"]), SIGMA
    ),
    "known sd": Family(
        {"family": families.Gaussian(known_sd="error")}, lambda eta, _: stats.norm(eta, ERROR)
    ),
    "student": Family(
        {"family": "student", **SCALED},
        lambda eta, d: stats.t(d["df"], eta, d["sigma"]),
        SIGMA | {"df": stats.lognorm(1, scale=10)},
    ),
    "tobit": Family(
        {"family": families.Tobit(lower=0), **SCALED},
        lambda eta, d: Censored(eta, d["sigma"]),
        SIGMA,
        keep=lambda y: (y > 0).sum(axis=1) > 4,
    ),
    "gamma": Family({"family": "gamma"}, gamma, {"shape": WIDER}, within(1e-30, np.inf)),
    "lognormal": Family(
        {"family": "lognormal", **SCALED},
        lambda eta, d: stats.lognorm(d["sigma"], 0, np.exp(eta)),
        SIGMA,
    ),
    "weibull": Family(
        {"family": "weibull", **SCALED},
        lambda eta, d: stats.weibull_min(1 / d["sigma"], 0, np.exp(eta)),
        SIGMA,
    ),
    "tweedie": Family(
        {"family": "tweedie"},
        CompoundPoisson,
        {"dispersion": stats.lognorm(WIDEST_SD), "power": Power()},
    ),
    "beta": Family({"family": "beta"}, beta, {"precision": WIDER}, within(1e-30, 1 - 1e-12)),
    "beta-binomial": Family(
        {"family": "beta_binomial", "trials": "trials"},
        lambda eta, d: stats.betabinom(TRIALS, *beta_shapes(eta, d)),
        {"precision": stats.lognorm(2 + np.log(TRIALS) / 8, scale=4 * TRIALS**0.5)},
    ),
    **{link: binomial(link, 1) for link in LINKS},
    **{f"{link} with trials": binomial(link, TRIALS) for link in LINKS},
    "rare logit": Family(
        {"family": "logit"},
        lambda eta, _: stats.binom(1, special.expit(eta)),
        keep=lambda y: both_values(y) & (y.mean(axis=1) < 0.03),
    ),
    "poisson": Family(
        {"family": "poisson"},
        lambda eta, _: stats.poisson(rate(eta)),
        keep=lambda y: both_values(y) & (y.max(axis=1) < 1e4),
    ),
    "negative binomial": Family(
        {"family": "negative_binomial"},
        negative_binomial,
        {"shape": stats.lognorm(2, scale=2)},
        keep=lambda y: both_values(y) & (y.mean(axis=1) <= 1),
    ),
    "zero-inflated poisson": with_zeros(
        "zero_inflated_poisson", lambda eta, _: stats.poisson(rate(eta))
    ),
    "zero-inflated negative binomial": with_zeros(
        "zero_inflated_negative_binomial", negative_binomial
    ),
    "hurdle poisson": with_zeros("hurdle_poisson", lambda eta, _: stats.poisson(rate(eta))),
    "hurdle negative binomial": with_zeros("hurdle_negative_binomial", negative_binomial),
    "hurdle gamma": with_zeros("hurdle_gamma", lambda eta, d: gamma(eta, d).given),
    "hurdle lognormal": with_zeros(
        "hurdle_lognormal", lambda eta, d: stats.lognorm(d["sigma"], 0, np.exp(eta)), **SCALED
    ),
    "ordinal logit": ordinal("logit", GAP),
    "ordinal probit": ordinal("probit", 2 * special.ndtri(2 / 3)),
    "multinomial": Family(
        {"family": "multinomial"},
        against_first,
        keep=lambda y: np.all([(y == k).any(axis=1) for k in range(3)], axis=0),
        equations=(2,),
    ),
}
