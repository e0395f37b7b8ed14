"""Scale mixtures of normals, on the slopes of standardized columns."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import special

from pmlcore.errors import ModelError
from pmlcore.priors.contract import WIDTH, GaussianForm, Geometry, Prior
from pmlcore.priors.scales import HalfCauchy, InverseGamma, ScaleForm, require_positive

# A slab is for tails heavier than those of a t with this many degrees of freedom.
SAFE_DF = 3


@dataclass(frozen=True)
class ScaleMixture(Prior):
    """A slope times its column's sd is scale * z, where z ~ N(0, local^2) with its own local scale.

    A `scale` of None is learned. The methods describe z with the local scale integrated out.
    Without `heavy_intercept`, the intercept's prior is normal in every family.
    """

    heavy_intercept: bool = field(default=True, kw_only=True)
    if TYPE_CHECKING:

        @property
        def scale(self) -> float | None: ...

    # Whether it expects a few large slopes and the rest near zero, which sets its scale's prior.
    sparse: ClassVar[bool] = False

    def __post_init__(self: Any) -> None:
        for name, value in vars(self).items():
            switch = name in ("slab", "heavy_intercept") and isinstance(value, bool)
            if not (switch or (name == "scale" and value is None)):
                require_positive(self, name)

    def __str__(self: Any) -> str:
        arguments = (
            f"{name}={value}" if value is False else f"{name}={value:g}"
            for name, value in vars(self).items()
            if value is not None and value is not True
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    @property
    def suits_any_family(self) -> bool:
        return self.scale is None

    @property
    def mixture(self) -> Self:
        return self

    def needs_rows(self, linear: bool) -> bool:
        return True

    def form(self, geometry: Geometry) -> GaussianForm:
        raise TypeError(f"{self} needs only the columns' means and sds, not their geometry.")

    def slab_width(self, unit: float) -> float | None:
        """The slab's scale in a family with this `unit`, or None if there is no slab."""
        return None

    def sample_slopes(
        self, rng: np.random.Generator, scale: np.ndarray, width: float | None
    ) -> np.ndarray:
        """Draw a slope for each global scale, under a slab if that has a `width`."""
        return scale * self.sample(rng, scale.shape)

    @abstractmethod
    def local(self) -> ScaleForm | None:
        """The prior on each local scale, or None if they are all 1."""

    @abstractmethod
    def log_density(self, z: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def score(self, z: np.ndarray) -> np.ndarray:
        """The derivative of `log_density`."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray: ...


class HeavyTailed(ScaleMixture):
    """A mixture whose tail leaves a slope without a posterior mean where the data set no bound.

    A slab of width c (after Piironen and Vehtari 2017) multiplies the density of each slope's
    sd = scale * local by 1 / (1 + sd^2 / c^2). Far beyond c, the tail gains two degrees of freedom.
    `slab` is c, or True for the family's usual width, or False for none.
    """

    slab: float | bool

    def slab_width(self, unit: float) -> float | None:
        return WIDTH * max(unit, self.scale or 0) if self.slab is True else self.slab or None

    def sample_slopes(
        self, rng: np.random.Generator, scale: np.ndarray, width: float | None
    ) -> np.ndarray:
        """Under a slab, by rejection."""
        if width is None:
            return super().sample_slopes(rng, scale, width)
        sd, waiting = np.empty(scale.size), np.arange(scale.size)
        while len(waiting):
            sd[waiting], odds_against = self.propose_sd(rng, scale.flat[waiting], width)
            waiting = waiting[rng.random(len(waiting)) * (1 + odds_against) > 1]
        return rng.normal(0, sd.reshape(scale.shape))

    @abstractmethod
    def propose_sd(
        self, rng: np.random.Generator, scale: np.ndarray, width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Proposals for slopes' sds under a slab, and the odds against keeping each."""


@dataclass(frozen=True)
class Ridge(ScaleMixture):
    """Standardized slopes are N(0, scale^2): many small effects. The scale is learned if None."""

    scale: float | None = None
    name = "ridge"

    def local(self) -> None:
        return None

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -(z**2 + math.log(2 * math.pi)) / 2

    def score(self, z: np.ndarray) -> np.ndarray:
        return -z

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_normal(shape)


@dataclass(frozen=True)
class StudentT(HeavyTailed):
    """Standardized slopes are `scale` times a t with `df` degrees of freedom.

    With `df` below 3 it has a `slab`, as `Horseshoe` does.
    """

    df: float = 3.0
    scale: float | None = None
    slab: float | bool = True
    name = "student_t"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.df >= SAFE_DF and not isinstance(self.slab, bool):
            raise ModelError(f"StudentT has a slab only with df below {SAFE_DF}. Leave `slab` out.")

    def slab_width(self, unit: float) -> float | None:
        return super().slab_width(unit) if self.df < SAFE_DF else None

    def local(self) -> ScaleForm:
        return InverseGamma(self.df / 2, self.df / 2).scale_form()

    def log_density(self, z: np.ndarray) -> np.ndarray:
        constant = -special.betaln(self.df / 2, 0.5) - math.log(self.df) / 2
        return constant - (self.df + 1) / 2 * np.log1p(z**2 / self.df)

    def score(self, z: np.ndarray) -> np.ndarray:
        return -(self.df + 1) * z / (self.df + z**2)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_t(self.df, shape)

    def propose_sd(
        self, rng: np.random.Generator, scale: np.ndarray, width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The slab's factor is at most 1, and at most (width / sd)^2, which adds 2 to `df`."""
        beyond = scale > width
        with np.errstate(divide="ignore", over="ignore"):  # A tiny df really is that wide.
            sd = scale * np.sqrt(self.df / rng.chisquare(self.df + 2 * beyond))
            return sd, np.where(beyond, width / sd, sd / width) ** 2


@dataclass(frozen=True)
class Laplace(ScaleMixture):
    """Standardized slopes b have density exp(-|b| / scale) / (2 scale): the Bayesian lasso.

    Each squared local scale is exponential with mean 2 (Park and Casella 2008).
    """

    scale: float | None = None
    name = "laplace"

    def local(self) -> ScaleForm:
        return ScaleForm(power=2.0, outer=0.5)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return -np.abs(z) - math.log(2)

    def score(self, z: np.ndarray) -> np.ndarray:
        return -np.sign(z)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.laplace(size=shape)


@dataclass(frozen=True)
class Horseshoe(HeavyTailed):
    """Local scales are half-Cauchy: a few large effects (Carvalho, Polson and Scott 2010).

    Beyond the width of its `slab`, a slope's Cauchy tail turns into that of a t with 3 degrees of
    freedom. The width is 2.5 of the family's units unless a number is given. With `slab=False`,
    the density of z is exp(w) E1(w) / sqrt(2 pi^3), where w = z^2 / 2.
    """

    scale: float | None = None
    slab: float | bool = True
    name = "horseshoe"
    sparse = True

    def local(self) -> ScaleForm:
        return HalfCauchy(1).scale_form()

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return np.log(_scaled_exp1(z**2 / 2)) - math.log(2 * math.pi**3) / 2

    def score(self, z: np.ndarray) -> np.ndarray:
        w = np.maximum(z**2 / 2, 1e-300)
        return z * np.where(w < 1e5, 1 - 1 / (w * _scaled_exp1(w)), -1 / (w + 1))

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_cauchy(shape) * rng.standard_normal(shape)

    def propose_sd(
        self, rng: np.random.Generator, scale: np.ndarray, width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sd's density is a product of two half-Cauchys, so the narrower one proposes."""
        sd = np.minimum(scale, width) * np.abs(rng.standard_cauchy(len(scale)))
        return sd, (sd / np.maximum(scale, width)) ** 2


def _scaled_exp1(w: np.ndarray) -> np.ndarray:
    """exp(w) E1(w), by its continued fraction where the factors would overflow."""
    near, far = np.clip(w, 1e-300, 500), np.maximum(w, 500)
    fraction = 1 / (far + 1 - 1 / (far + 3 - 4 / (far + 5)))
    return np.where(w < 500, np.exp(near) * special.exp1(near), fraction)
