"""Smooth terms: dense columns whose coefficients are independent, with variances set by scales."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pmlcore._native.densities import terms as compiled
from pmlcore._native.densities.density import Density
from pmlcore.design import Design
from pmlcore.design.smooths import Curve
from pmlcore.formula.transforms import FourierProcess, PenalizedSpline, SmoothBasis
from pmlcore.model.index import Index
from pmlcore.model.layout import Parameter
from pmlcore.model.terms.contract import Dense, Term, TermPrior
from pmlcore.model.terms.fixed import Fixed
from pmlcore.priors import HalfStudentT, ScalePrior
from pmlcore.priors.contract import WIDTH
from pmlcore.priors.scales import BetaPrime

PROBES = 4  # rows at which a curve's convergence is checked
# A length scale's prior is log-normal, with this share of the input's range for its median.
LENGTH_SHARE, LENGTH_SD = 0.2, 1.0
# The grids of scales: a spline's sds, and a process's length scales for one input and for two.
GRID_SDS, GRID_LENGTHS = 12, (8, 4)
GRID_AMPLITUDES = np.geomspace(0.02, 0.32, 5)  # in widths


@dataclass(frozen=True, eq=False)
class Diagonal(TermPrior):
    """The prior of one curve: coefficient j is N(0, v_j(scales)), independently of the others.

    `spread` is the prior of each sd among the scales, under which an sd of `width` is a large one.
    `size` is the root mean square of the number that multiplies the curve in s(x, by=z), or else 1.
    """

    curve: Curve
    spread: ScalePrior
    width: float
    size: float
    description: str

    @classmethod
    @abstractmethod
    def of(cls, curve: Curve, width: float, size: float) -> Self:
        """The default prior."""

    @property
    @abstractmethod
    def grid(self) -> np.ndarray:
        """Scales from a slow curve's to the basis's fastest, as (*the grid's axes, scale)."""

    @property
    def sd_prior(self) -> ScalePrior:
        return self.spread

    @abstractmethod
    def gaussian(self, term: Term, index: Index, hyperprior: bool = True) -> compiled.Diagonal: ...

    def start(self, term: Term, spread: float) -> np.ndarray:
        return super().start(term, spread / self.size)

    def sample(
        self, term: Term, index: Index, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        for position in term.log_sds:
            points[:, position] = np.log(self.spread.sample(rng, len(points)))
        roots = self.gaussian(term, index).roots(points)
        points[:, term.coefficients.ravel()] = rng.standard_normal(roots.shape) / roots

    def _by_input(self, scale: str) -> tuple[Parameter, ...]:
        name, inputs = self.curve.name, self.curve.smooth.inputs
        labels = [name] if len(inputs) == 1 else [f"{name}: {each}" for each in inputs]
        return tuple(self._scale(f"{scale}({label})") for label in labels)

    def _scale(self, name: str) -> Parameter:
        return Parameter(self.curve.smooth.owner.named(name), {}, positive=True)


@dataclass(frozen=True, eq=False)
class Roughness(Diagonal):
    """A spline's prior. An input's sd is how far the curve is expected to lie from a line in it."""

    basis: PenalizedSpline

    @classmethod
    def of(cls, curve: Curve, width: float, size: float) -> Self:
        """The sd has a half-t's tail, and more mass near zero, so that a line stays a line."""
        assert isinstance(curve.basis, PenalizedSpline)
        spread = BetaPrime(0.25, 1.5, 2 * width)
        return cls(curve, spread, width, size, f"smooths' sds: {spread}", curve.basis)

    @cached_property
    def scales(self) -> tuple[Parameter, ...]:
        scales = zip(self._by_input("sd"), self.basis.roughness, strict=True)
        return tuple(scale for scale, penalties in scales if penalties.any())

    @property
    def sd_count(self) -> int:
        return len(self.scales)

    @property
    def grid(self) -> np.ndarray:
        """At its end, even the roughest column's coefficient is free to be large."""
        roughest = self.basis.roughness.max(axis=1)
        roots = np.sqrt(roughest[roughest > 0])
        return np.log(self.width * np.geomspace(0.01, 0.1 * roots, GRID_SDS))

    def gaussian(self, term: Term, index: Index, hyperprior: bool = True) -> compiled.Diagonal:
        penalties = self.basis.roughness[self.basis.roughness.any(axis=1)]
        penalties = np.ascontiguousarray(np.tile(penalties, len(term.coefficients)))
        density = self.sd_density(term) if hyperprior else Density()
        return compiled.Roughness(term.coefficients, term.scales, density, penalties)


@dataclass(frozen=True, eq=False)
class Spectrum(Diagonal):
    """A Gaussian process's prior, with an amplitude and a length scale for each input."""

    basis: FourierProcess

    @classmethod
    def of(cls, curve: Curve, width: float, size: float) -> Self:
        assert isinstance(curve.basis, FourierProcess)
        spread = HalfStudentT(3, width)
        lengths = f"length scales: log-normal about {LENGTH_SHARE:g} of the range"
        return cls(curve, spread, width, size, f"amplitudes: {spread}; {lengths}", curve.basis)

    @cached_property
    def scales(self) -> tuple[Parameter, ...]:
        return self._scale(f"amplitude({self.curve.name})"), *self._by_input("lengthscale")

    @property
    def sd_count(self) -> int:
        return 1

    @property
    def grid(self) -> np.ndarray:
        shortest = 2 / np.abs(self.basis.frequencies).max(axis=1)
        lengths = np.geomspace(shortest, self.basis.ranges / 2, GRID_LENGTHS[len(shortest) - 1])
        axes = np.meshgrid(self.width * GRID_AMPLITUDES, *lengths.T, indexing="ij")
        return np.log(np.stack(axes, axis=-1))

    def gaussian(self, term: Term, index: Index, hyperprior: bool = True) -> compiled.Diagonal:
        curves, density = len(term.coefficients), Density()
        if hyperprior:
            density = self.sd_density(term) + self._length_density(term, index)
        frequencies = np.ascontiguousarray(np.tile(self.basis.frequencies, curves))
        return compiled.Spectrum(
            term.coefficients, term.scales, density, frequencies, self.basis.smoothness, curves
        )

    def top_density(self, term: Term, index: Index, points: np.ndarray) -> np.ndarray:
        lengths = self._length_density(term, index).values(points)
        return super().top_density(term, index, points) + lengths

    def start(self, term: Term, spread: float) -> np.ndarray:
        return np.append(np.log(spread / self.size), self._log_medians)

    def sample(
        self, term: Term, index: Index, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        shape = len(points), len(self._log_medians)
        points[:, term.scales[self.sd_count :]] = rng.normal(self._log_medians, LENGTH_SD, shape)
        super().sample(term, index, points, rng)

    @property
    def _log_medians(self) -> np.ndarray:
        return np.log(LENGTH_SHARE * self.basis.ranges)

    def _length_density(self, term: Term, index: Index) -> Density:
        root = np.full(len(self._log_medians), 1 / LENGTH_SD)
        normal = Fixed(root, root * self._log_medians, np.log(root).sum(), "")
        return normal.gaussian(Term("", term.basis, normal, term.scales[self.sd_count :]), index)


SmoothTerm = Term[Dense, Diagonal]
CURVE_PRIORS: dict[type[SmoothBasis], type[Diagonal]] = {
    PenalizedSpline: Roughness,
    FourierProcess: Spectrum,
}


def smooth_terms(design: Design, columns: np.ndarray, units: Sequence[float]) -> list[SmoothTerm]:
    """A term for each curve. `columns` are the penalized columns, in the rows at hand."""
    terms, start = [], 0
    for curve in design.encoder.curves:
        own = columns[:, start : (start := start + len(curve.columns))]
        rows = np.flatnonzero(by := design.by_values(curve))
        probes = own[rows[np.linspace(0, len(rows) - 1, min(PROBES, len(rows))).astype(int)]]
        size = 1.0 if curve.level is not None else _root_mean_square(by)
        prior = _prior(curve, units[(owner := curve.smooth.owner).position], size)
        terms.append(Term(curve.title, Dense(own.shape[1], probes), prior, owner=owner))
    return terms


def _prior(curve: Curve, unit: float, size: float) -> Diagonal:
    prior = CURVE_PRIORS[type(curve.basis)].of(curve, WIDTH * unit / size, size)
    return replace(prior, description=curve.smooth.owner.named(prior.description))


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2))) or 1.0
