"""The models that `calibration` tries, each written out here without pmlcore's help.

A prior that looks at y, as the horseshoe does through the share of events, is fixed by keeping
only tables that show it the same thing. Choosing tables by their data leaves calibration exact.
A smooth's prior in the units of y is met by rejection sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from _calibration_censored import CENSORED, COX
from _calibration_families import FAMILIES as UNCENSORED
from _calibration_families import LINKS, Draws
from scipy import stats

from pmlcore import priors

FAMILIES = UNCENSORED | CENSORED | COX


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
FURTHER_SD = 0.5
NORMAL, VARIANCE = priors.Normal(0, 1), {"sigma": Root(stats.invgamma(3, scale=2))}
CONJUGATE = priors.NormalInverseGamma(0, 1, 3, 2)
ZELLNER = {"prior": priors.ZellnerG(ROWS), "scale_prior": priors.InverseGamma(3, 2)}
LEARNED, HORSESHOE = 2.5 / np.sqrt(2), 1 / np.sqrt(ROWS)
PRIORS = {
    "normal": Prior({"prior": NORMAL}),
    "normal slopes": Prior({"prior": NORMAL}, intercept=False),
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
    further: str = ""  # the formulas of other parameters, whose terms have an sd of `FURTHER_SD`
    further_groups: str = ""  # the parameter whose formula has (1 | g) too
    repeats: int = 1  # The control counts every row this many times, which is wrong.

    @property
    def name(self) -> str:
        parts = [self.family, self.prior * (self.prior != "normal")]
        parts += [self.method * (self.method != "auto"), f"{self.rows} rows" * (self.rows != ROWS)]
        parts += [self.terms * (self.terms != TERMS), "a wide factor" * self.wide]
        parts += [self.groups and f"({self.groups} | g)", self.second and f"(1 | {self.second})"]
        parts += [self.further, self.further_groups and f"(1 | g) in {self.further_groups}"]
        parts += ["cheap moves" * self.cheap, "control" * (self.repeats > 1)]
        parts += ["a far row" * self.far, "subsampled" * self.subsampled]
        return ", ".join(filter(None, parts))


SHRINKAGE = ("ridge", "Laplace", "t", "Cauchy", "horseshoe", "horseshoe without a slab")
LINEAR = ("conjugate", "g", "half-t sigma", "half-Cauchy sigma", "inverse-gamma sigma")
LINEAR += ("horseshoe by sigma", "fixed ridge", "fixed Laplace", "fixed t")
SMOOTH, SURFACE = "x1 + s(x0, k=6)", "s(x0, x1, k=9)"
BY, CYCLE = "s(x0, by=f, k=5)", "x0 + s(x1, period=3, k=5)"
AMOUNTS_AND_SHARES = ("gamma", "lognormal", "beta", "beta-binomial")
SPREAD, ZEROS = "sigma ~ x0", "shape ~ 1; zero ~ x0"
SHAPED = ("zero-inflated negative binomial", "hurdle negative binomial", "hurdle gamma")
SHAPES = {"gamma, entry": "shape ~ x1", "beta, intervals": "precision ~ x1"}
CONTROL = Case("logit", rows=48, repeats=8)
CASES = [
    *(
        Case(family)
        for family in FAMILIES
        if family not in ("rare logit", *SHAPED, *CENSORED, *COX)
    ),
    *(Case("gaussian", prior) for prior in LINEAR),
    Case("gaussian", "conjugate", "exact"),
    Case("probit", rows=120),
    Case("student", rows=120),
    Case("probit", "wide normal"),
    Case("logit", far=True),
    *(Case(family, method="gibbs") for family in ("probit", "logit", "known sd", "lognormal")),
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
    # Formulas for other parameters
    *(Case(family, further=SPREAD) for family in ("gaussian", "tobit", "lognormal")),
    *(Case(family, further=ZEROS) for family in SHAPED),
    # With an intercept df can be near 0 in all rows, and then sigma is past its documented limit.
    Case("student", further="df ~ 0 + x1; sigma ~ x0"),
    *(Case(family, further="shape ~ x1") for family in ("gamma", "negative binomial")),
    *(Case(family, further="precision ~ x1") for family in ("beta", "beta-binomial")),
    Case("hurdle lognormal", rows=48, further="zero ~ x1", groups="1"),
    Case("zero-inflated poisson", groups="1"),
    Case("zero-inflated poisson", "normal", "gibbs", further="zero ~ 1", further_groups="zero"),
    Case("gaussian", rows=24, further=SPREAD, groups="1", further_groups="sigma"),
    Case("gaussian", "normal", "gibbs", 48, further=SPREAD, groups="1", cheap=True),
    Case("gaussian", rows=48, further="sigma ~ s(x0, k=6)"),
    Case("hurdle poisson", rows=48, terms=SMOOTH, further="zero ~ s(x0, k=6)"),
    Case("gaussian", rows=960, further=SPREAD, subsampled=True),
    # Censoring. With fewer rows, Student's density can peak at a sigma of 0.
    *(
        Case(family, rows=48 if "student" in family else ROWS, further=SHAPES.get(family, ""))
        for family in CENSORED
    ),
    *(Case(f"weibull, {kind}", rows=24, groups="1") for kind in ("right", "intervals", "entry")),
    Case("lognormal, entry", method="gibbs", groups="1 + x0"),
    Case("weibull, right", further=SPREAD),
    *(Case(family, rows=960, subsampled=True) for family in ("weibull, right", "lognormal, entry")),
    *(Case(family, "normal slopes") for family in COX),
    *(Case("cox", prior) for prior in ("ridge", "fixed ridge", "fixed Laplace")),
    *(Case(family, "normal slopes", rows=24, groups="1") for family in COX),
    Case("cox, entry", "normal slopes", "gibbs", 24, groups="1 + x0"),
    Case("cox", "normal slopes", "gibbs", 24, groups="1", second="h", cheap=True),
    Case("cox, entry", "normal slopes", rows=48, terms=SMOOTH),
]
