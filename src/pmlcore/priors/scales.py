"""Priors on a standard deviation."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from pmlcore.errors import ModelError, shown


class ScaleForm(NamedTuple):
    """The log density of s = log sd, in the one form that kernels know:

    constant + power s - inner e^(-2s) - outer e^(2s) - tail log(1 + e^(2s) / knee)
    """

    constant: float = 0.0
    power: float = 1.0
    inner: float = 0.0
    outer: float = 0.0
    tail: float = 0.0
    knee: float = 1.0

    @property
    def conjugate(self) -> bool:
        """Whether the variance is inverse-gamma, with shape -power / 2 and scale `inner`."""
        return self.outer == 0 and self.tail == 0

    @property
    def growth(self) -> float:
        """The slope of the log density as s grows without bound."""
        return -math.inf if self.outer else self.power - 2 * self.tail

    @property
    def proper(self) -> bool:
        return self.growth < 0 and (self.inner > 0 or self.power > 0)


class ScalePrior(ABC):
    """A prior on a standard deviation."""

    name: ClassVar[str]

    def __post_init__(self: Any) -> None:
        for field in fields(self):
            require_positive(self, field.name)

    def __str__(self: Any) -> str:
        arguments = (f"{field.name}={getattr(self, field.name):.4g}" for field in fields(self))
        return f"{type(self).__name__}({', '.join(arguments)})"

    @abstractmethod
    def scale_form(self) -> ScaleForm: ...

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Draw standard deviations."""
        raise ModelError(f"{self} is improper, so nothing can be drawn from it.")


@dataclass(frozen=True)
class HalfNormal(ScalePrior):
    """The absolute value of N(0, scale^2)."""

    scale: float
    name = "half_normal"

    def scale_form(self) -> ScaleForm:
        constant = 0.5 * math.log(2 / math.pi) - math.log(self.scale)
        return ScaleForm(constant, outer=0.5 / self.scale**2)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.scale * np.abs(rng.standard_normal(size))


@dataclass(frozen=True)
class HalfStudentT(ScalePrior):
    """The absolute value of `scale` times a Student t with `df` degrees of freedom."""

    df: float
    scale: float
    name = "half_student_t"

    def scale_form(self) -> ScaleForm:
        tail, knee = (self.df + 1) / 2, self.df * self.scale**2
        constant = math.lgamma(tail) - math.lgamma(self.df / 2) - math.log(math.pi * knee / 4) / 2
        return ScaleForm(constant, tail=tail, knee=knee)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.scale * np.abs(rng.standard_t(self.df, size))


@dataclass(frozen=True)
class HalfCauchy(ScalePrior):
    """The half Student t with one degree of freedom."""

    scale: float
    name = "half_cauchy"

    def scale_form(self) -> ScaleForm:
        return HalfStudentT(1, self.scale).scale_form()

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return HalfStudentT(1, self.scale).sample(rng, size)


@dataclass(frozen=True)
class BetaPrime(ScalePrior):
    """(sd / scale)^2 is beta prime. With a = 1/2 that is a half-t, and a lesser a favours zero."""

    a: float
    b: float
    scale: float
    name = "beta_prime"

    def scale_form(self) -> ScaleForm:
        log_beta = math.lgamma(self.a) + math.lgamma(self.b) - math.lgamma(self.a + self.b)
        constant = math.log(2) - 2 * self.a * math.log(self.scale) - log_beta
        return ScaleForm(constant, 2 * self.a, tail=self.a + self.b, knee=self.scale**2)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        return self.scale * np.sqrt(rng.gamma(self.a, size=size) / rng.gamma(self.b, size=size))


@dataclass(frozen=True)
class InverseGamma(ScalePrior):
    """On the variance v, with density proportional to v^(-shape - 1) exp(-scale / v)."""

    shape: float
    scale: float
    name = "inverse_gamma"

    def scale_form(self) -> ScaleForm:
        constant = math.log(2) + self.shape * math.log(self.scale) - math.lgamma(self.shape)
        return ScaleForm(constant, power=-2 * self.shape, inner=self.scale)

    def sample(self, rng: np.random.Generator, size: int) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):  # A tiny shape really is that wide.
            return np.sqrt(self.scale / rng.standard_gamma(self.shape, size))


@dataclass(frozen=True)
class LogFlat(ScalePrior):
    """Flat on the logarithm: Jeffreys' prior, which adds nothing to the log likelihood."""

    name = "log_flat"

    def __str__(self) -> str:
        return "flat on its logarithm"

    def scale_form(self) -> ScaleForm:
        return ScaleForm(power=0.0)


def require_positive(prior: object, argument: str) -> None:
    """Refuse an argument that is not one positive, finite number."""
    value = getattr(prior, argument)
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ModelError(
            f"{type(prior).__name__}'s {argument} must be a positive number, not {shown(value)}."
        )
