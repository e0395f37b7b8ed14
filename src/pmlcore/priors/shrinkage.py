"""Scale mixtures of normals, on the slopes of standardized columns."""

import math
from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from scipy import special

from pmlcore.priors.contract import GaussianForm, Geometry, Prior
from pmlcore.priors.scales import HalfCauchy, InverseGamma, ScaleForm, require_positive


class ScaleMixture(Prior):
    """A slope times its column's sd is scale * z, where z ~ N(0, local^2) with its own local scale.

    A `scale` of None is learned. The methods describe z with the local scale integrated out.
    """

    scale: float | None
    # Whether it expects a few large slopes and the rest near zero, which sets its scale's prior.
    sparse: ClassVar[bool] = False

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            if field.name != "scale" or self.scale is not None:
                require_positive(self, field.name)

    def __str__(self: Any) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        arguments = (f"{name}={value:g}" for name, value in given if value is not None)
        return f"{type(self).__name__}({', '.join(arguments)})"

    @property
    def suits_any_family(self) -> bool:
        return self.scale is None

    def form(self, geometry: Geometry) -> GaussianForm:
        raise TypeError(f"{self} needs only the columns' means and sds, not their geometry.")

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
class StudentT(ScaleMixture):
    """Standardized slopes are `scale` times a t with `df` degrees of freedom."""

    df: float = 3.0
    scale: float | None = None
    name = "student_t"

    def local(self) -> ScaleForm:
        return InverseGamma(self.df / 2, self.df / 2).scale_form()

    def log_density(self, z: np.ndarray) -> np.ndarray:
        constant = -special.betaln(self.df / 2, 0.5) - math.log(self.df) / 2
        return constant - (self.df + 1) / 2 * np.log1p(z**2 / self.df)

    def score(self, z: np.ndarray) -> np.ndarray:
        return -(self.df + 1) * z / (self.df + z**2)

    def sample(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return rng.standard_t(self.df, shape)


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
class Horseshoe(ScaleMixture):
    """Local scales are half-Cauchy: a few large effects (Carvalho, Polson and Scott 2010).

    The density of z is exp(w) E1(w) / sqrt(2 pi^3), where w = z^2 / 2.
    """

    scale: float | None = None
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


def _scaled_exp1(w: np.ndarray) -> np.ndarray:
    """exp(w) E1(w), by its continued fraction where the factors would overflow."""
    near, far = np.clip(w, 1e-300, 500), np.maximum(w, 500)
    fraction = 1 / (far + 1 - 1 / (far + 3 - 4 / (far + 5)))
    return np.where(w < 500, np.exp(near) * special.exp1(near), fraction)
