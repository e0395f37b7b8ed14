"""The models that `calibration` tries, each written out here without pmlcore's help.

A prior that looks at y, as the horseshoe does through the share of events, is fixed by keeping
only tables that show it the same thing. Choosing tables by their data leaves calibration exact.
A smooth's prior in the units of y is met by rejection sampling.
"""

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
        inside = np.all((y > 1e-30) & (y < self.given.support()[1] - 1e-12), axis=1)
        with np.errstate(all="ignore"):
            peak = variance * (np.log(self.median(y)) / 2.5**2 - np.log(WIDER_MEDIAN) / WIDER_SD**2)
        kept = random_state.random(len(y)) < np.exp(-((self.log - peak) ** 2) / (2 * variance))
        return np.where((inside & kept)[:, None], y, np.nan)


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
    "gamma": Family({"family": "gamma"}, gamma, {"shape": WIDER}),
    "lognormal": Family(
        {"family": "lognormal", **SCALED},
        lambda eta, d: stats.lognorm(d["sigma"], 0, np.exp(eta)),
        SIGMA,
    ),
    "tweedie": Family(
        {"family": "tweedie"},
        CompoundPoisson,
        {"dispersion": stats.lognorm(WIDEST_SD), "power": Power()},
    ),
    "beta": Family({"family": "beta"}, beta, {"precision": WIDER}),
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
        lambda eta, d: stats.nbinom(d["shape"], 1 / (1 + rate(eta) / d["shape"])),
        {"shape": stats.lognorm(2, scale=2)},
        keep=lambda y: both_values(y) & (y.mean(axis=1) <= 1),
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


class Root:
    """The square root of a variance."""

    def __init__(self, variance: Any) -> None:
        self.variance = variance

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return np.sqrt(self.variance.rvs(size=size, random_state=random_state))


class Folded:
    """The absolute value of a half-t's parent, with 3 degrees of freedom."""

    def __init__(self, scale: float) -> None:
        self.scale = scale

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return self.scale * np.abs(random_state.standard_t(3, size))


def slab_sds(local: Any, scale: np.ndarray, width: float, rng: np.random.Generator) -> np.ndarray:
    """scale * local, drawn again until it is kept with probability 1 / (1 + (sd / width)^2)."""
    sd = np.full(scale.shape, np.nan)
    while (waiting := np.isnan(sd)).any():
        tried = scale[waiting] * local.rvs(size=(waiting.sum(),), random_state=rng)
        kept = rng.random(len(tried)) * (1 + (tried / width) ** 2) < 1
        sd[waiting] = np.where(kept, tried, np.nan)
    return sd


@dataclass(frozen=True)
class Prior:
    """Each coefficient is `shape` times `spread`, which may depend on the other parameters."""

    options: dict[str, Any]
    spread: Callable[[Draws], Any] = lambda _: 1.0
    shape: Any = field(default_factory=stats.norm)
    scales: dict[str, Any] = field(default_factory=dict)
    intercept: bool = True
    balanced: bool = False  # whether it looks at the share of events
    local: Any = None  # that of a further scale for each coefficient
    slab: float = np.inf
    symmetric: bool = False  # whether it treats all pairs of classes alike, as every term then does


def shrunk(prior: Any, shape: Any, scale: float, per_sigma: bool = False, **local: Any) -> Prior:
    """`slope_scale` is half-t, in sigmas if `per_sigma`. The two columns have sd 1."""

    def spread(d: Draws) -> np.ndarray:
        d["slope_scale"] = d["slope_scale"] * (d["sigma"] if per_sigma else 1)
        return d["slope_scale"]

    scales = {"slope_scale": Folded(scale)}
    return Prior({"prior": prior}, spread, shape, scales, False, True, **local)


def horseshoe(slab: float | bool, width: float, scale: float, per_sigma: bool = False) -> Prior:
    prior = priors.Horseshoe(slab=slab)
    return shrunk(prior, stats.norm(), scale, per_sigma, local=stats.halfcauchy(), slab=width)


def given(prior: Any, shape: Any) -> Prior:
    return Prior({"prior": prior}, lambda _: 0.5, shape, intercept=False, symmetric=True)


ROWS, TERMS = 12, "x0 + x1"
NORMAL, VARIANCE = priors.Normal(0, 1), {"sigma": Root(stats.invgamma(3, scale=2))}
CONJUGATE = priors.NormalInverseGamma(0, 1, 3, 2)
ZELLNER = {"prior": priors.ZellnerG(ROWS), "scale_prior": priors.InverseGamma(3, 2)}
LEARNED, HORSESHOE = 2.5 / np.sqrt(2), 1 / np.sqrt(ROWS)
PRIORS = {
    "normal": Prior({"prior": NORMAL}),
    "wide normal": Prior({"prior": priors.Normal(0, 5)}, lambda _: 5.0),
    "default": Prior({"prior": priors.Default(adaptive=False)}, lambda _: 2.5, balanced=True),
    "conjugate": Prior(
        {"prior": CONJUGATE, "scale_prior": None}, lambda d: d["sigma"], scales=VARIANCE
    ),
    "g": Prior(ZELLNER, lambda d: d["sigma"], scales=VARIANCE, intercept=False),
    "half-t sigma": Prior(
        {"prior": NORMAL, "scale_prior": priors.HalfStudentT(3, 1)}, scales={"sigma": Folded(1)}
    ),
    "half-Cauchy sigma": Prior(
        {"prior": NORMAL, "scale_prior": priors.HalfCauchy(1)}, scales={"sigma": stats.halfcauchy()}
    ),
    "inverse-gamma sigma": Prior(ZELLNER | {"prior": NORMAL}, scales=VARIANCE),
    "ridge": shrunk(priors.Ridge(), stats.norm(), LEARNED),
    "Laplace": shrunk(priors.Laplace(), stats.laplace(), LEARNED),
    "t": shrunk(priors.StudentT(3), stats.t(3), LEARNED),
    "Cauchy": shrunk(
        priors.StudentT(1), stats.norm(), LEARNED, local=Root(stats.invgamma(0.5, 0, 0.5)), slab=2.5
    ),
    "horseshoe": horseshoe(True, 2.5, 2 * HORSESHOE),
    "horseshoe without a slab": horseshoe(False, np.inf, 2 * HORSESHOE),
    "horseshoe by sigma": horseshoe(0.5, 0.5, HORSESHOE, per_sigma=True),
    "fixed ridge": given(priors.Ridge(0.5), stats.norm()),
    "fixed Laplace": given(priors.Laplace(0.5), stats.laplace()),
    "fixed t": given(priors.StudentT(3, 0.5), stats.t(3)),
}


@dataclass(frozen=True)
class Case:
    family: str
    prior: str = "normal"
    method: str = "auto"
    rows: int = ROWS
    terms: str = TERMS
    wide: bool = False  # whether it has the factor f, with an index in place of columns
    groups: str = ""  # "1" or "1 + x0"
    second: str = ""  # another term's groups: "h" is crossed with g, and "outer" encloses it
    cheap: bool = False  # whether the sweeps take the moves that they take on a large table
    group_scale: float = 1  # of the half-normal prior on their sds
    far: bool = False  # whether one row's x0 is so far out that it walls the posterior in
    # Whether the rows are subsampled, however few they are and however often each is then drawn.
    subsampled: bool = False
    repeats: int = 1  # The control counts every row this many times, which is wrong.

    @property
    def name(self) -> str:
        parts = [self.family, self.prior * (self.prior != "normal")]
        parts += [self.method * (self.method != "auto"), f"{self.rows} rows" * (self.rows != ROWS)]
        parts += [self.terms * (self.terms != TERMS), "a wide factor" * self.wide]
        parts += [self.groups and f"({self.groups} | g)", self.second and f"(1 | {self.second})"]
        parts += ["cheap moves" * self.cheap, "control" * (self.repeats > 1)]
        parts += ["a far row" * self.far, "subsampled" * self.subsampled]
        return ", ".join(filter(None, parts))


SHRINKAGE = ("ridge", "Laplace", "t", "Cauchy", "horseshoe", "horseshoe without a slab")
LINEAR = ("conjugate", "g", "half-t sigma", "half-Cauchy sigma", "inverse-gamma sigma")
LINEAR += ("horseshoe by sigma", "fixed ridge", "fixed Laplace", "fixed t")
SMOOTH, SURFACE = "x1 + s(x0, k=6)", "s(x0, x1, k=9)"
BY, CYCLE = "s(x0, by=f, k=5)", "x0 + s(x1, period=3, k=5)"
AMOUNTS_AND_SHARES = ("gamma", "lognormal", "beta", "beta-binomial")
CONTROL = Case("logit", rows=48, repeats=8)
CASES = [
    *(Case(family) for family in FAMILIES if family != "rare logit"),
    *(Case("gaussian", prior) for prior in LINEAR),
    Case("gaussian", "conjugate", "exact"),
    Case("probit", rows=120),
    Case("student", rows=120),
    Case("probit", "wide normal"),
    Case("logit", far=True),
    *(Case(family, method="gibbs") for family in ("probit", "logit", "known sd")),
    *(Case("logit", prior, method) for prior in SHRINKAGE for method in ("auto", "gibbs")),
    Case("gaussian", groups="1"),
    Case("logit", method="gibbs", groups="1 + x0"),
    Case("logit", rows=200, groups="1"),
    Case("poisson", groups="1"),
    Case("tweedie", groups="1"),
    *(Case(family, groups="1") for family in AMOUNTS_AND_SHARES),
    Case("student", method="gibbs", groups="1 + x0"),
    Case("ordinal logit", method="gibbs", groups="1", group_scale=5),
    # Leaps of the scales, steps by level, and a block for each crossed term
    *(Case("gaussian", groups="1 + x0", second=other, cheap=True) for other in ("h", "outer")),
    *(
        Case("logit", "normal", "gibbs", 24, groups="1", second=other, cheap=True)
        for other in ("h", "outer")
    ),
    Case("poisson", method="gibbs", groups="1 + x0", cheap=True),
    Case("negative binomial", method="gibbs", groups="1", second="h", cheap=True),
    Case("multinomial", method="gibbs", groups="1", cheap=True),
    Case("logit", "default", "gibbs", rows=24, wide=True, cheap=True),
    # Subsampling: where the remainders are large, and with rows that are evaluated exactly.
    *(Case(family, rows=48, subsampled=True) for family in (*LINKS, "poisson", "multinomial")),
    *(Case(f"ordinal {link}", rows=24, subsampled=True) for link in ("logit", "probit")),
    *(Case(family, rows=240, subsampled=True) for family in ("tobit", "negative binomial")),
    *(Case(family, rows=960, subsampled=True) for family in AMOUNTS_AND_SHARES),
    Case("student", rows=2400, subsampled=True),
    Case("cloglog with trials", rows=24, subsampled=True),
    Case("rare logit", "wide normal", rows=1200, subsampled=True),
    Case("logit", "wide normal", rows=480, terms="x0 + rare", subsampled=True),
    Case("poisson", rows=480, terms="x0 + skewed", subsampled=True),
    Case("logit", rows=480, terms=SMOOTH, subsampled=True),
    Case("logit", rows=480, terms=CYCLE, subsampled=True),
    # Smooths. The sweeps slice one or two scales singly, and more along ellipses.
    *(Case("gaussian", method=method, terms=SMOOTH) for method in ("auto", "gibbs")),
    Case("gaussian", rows=24, terms=SURFACE),
    Case("gaussian", method="gibbs", rows=24, terms=BY),
    Case("poisson", terms=CYCLE),
    Case("logit with trials", rows=48, terms=SMOOTH),
    Case("gaussian", rows=120, terms="x1 + gp(x0)"),
    Case("logit with trials", method="gibbs", terms="x1 + gp(x0, kernel='matern52')"),
    # Terms together
    Case("gaussian", terms=SMOOTH, groups="1"),
    Case("poisson", method="gibbs", terms=SURFACE, groups="1"),
    Case("multinomial", groups="1"),
    Case("multinomial", "fixed ridge", "gibbs", groups="1 + x0"),
    Case("multinomial", "fixed ridge", terms=SMOOTH),
    *(Case("logit", prior, groups="1") for prior in ("ridge", "horseshoe")),
    Case("gaussian", "horseshoe by sigma", groups="1"),
    Case("gaussian", "fixed Laplace", terms=SMOOTH),
    Case("gaussian", "conjugate", groups="1"),
    Case("gaussian", "g", "gibbs", groups="1"),
    Case("logit", "default", rows=24, wide=True),
    Case("logit", "default", "gibbs", rows=24, wide=True, groups="1"),
    *(Case(family, terms=SMOOTH) for family in ("ordinal logit", "negative binomial")),
    Case("gaussian", "conjugate", terms=SMOOTH),
    Case("logit", "t", terms=SMOOTH),
]
