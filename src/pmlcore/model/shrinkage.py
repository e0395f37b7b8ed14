"""A scale mixture in the model's coordinates."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pmlcore._native.densities.density import ScaleDensity
from pmlcore._native.densities.slab import Slab
from pmlcore.families import NullModel
from pmlcore.priors import HalfStudentT, ScalePrior
from pmlcore.priors.contract import WIDTH
from pmlcore.priors.shrinkage import HeavyTailed, ScaleMixture

# The name of a learned scale among a fit's parameters.
SCALE = "slope_scale"
# The number of large slopes that a sparse prior expects, unless that is over half of them.
SIGNALS = 5


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """theta[shrunk] / scale are independent draws from `prior`, under a slab if it has a width.

    With a `scale_prior` the scale is learned: its logarithm is the last of a point, and `scale`
    is only a typical value. If `relative`, that prior is on scale / sigma.
    """

    prior: ScaleMixture
    shrunk: np.ndarray
    scale: float
    scale_prior: ScalePrior | None
    relative: bool = False
    slab_width: float | None = None

    @classmethod
    def of(
        cls, prior: ScaleMixture, shrunk: np.ndarray, null_model: NullModel, rows: int, linear: bool
    ) -> Self:
        """A learned scale is half-t, of the size that gives all the slopes together a weak sd.

        For a sparse prior it is the size that lets a few escape shrinkage (Piironen and Vehtari
        2017). A wider one would take the noise for many small slopes, and leave sigma too small.
        """
        width = prior.slab_width(null_model.unit)
        if prior.scale is not None:
            return cls(prior, shrunk, prior.scale, None, slab_width=width)
        slopes = max(int(shrunk.sum()), 1)
        if not prior.sparse:
            size = WIDTH * null_model.unit / slopes**0.5
            return cls(prior, shrunk, size / 4, HalfStudentT(3, size), slab_width=width)
        signals = min(SIGNALS, slopes / 2)
        ratio = signals / (slopes - signals) / rows**0.5
        size = ratio / null_model.information**0.5
        return cls(prior, shrunk, size, HalfStudentT(3, ratio if linear else size), linear, width)

    def __str__(self) -> str:
        learned = f"; {SCALE}{' / sigma' * self.relative}: {self.scale_prior}"
        slab = f", with a slab of width {self.slab_width:.3g}" if self.slab_width else ""
        return f"{self.prior} on standardized slopes{slab}{learned if self.scale_prior else ''}"

    @cached_property
    def slab(self) -> Slab | None:
        local = self.prior.local()
        return Slab(ScaleDensity(0, *local), self.slab_width) if local and self.slab_width else None

    @property
    def normal(self) -> bool:
        """Whether the slopes are Gaussian given the global scale."""
        return self.prior.local() is None

    def log_scale(self, point: np.ndarray) -> float:
        return point[-1] if self.scale_prior else np.log(self.scale)

    def value(self, point: np.ndarray) -> float:
        """The log density of the slopes and the log scale."""
        z, log_scale, slab = self._standardized(point), self.log_scale(point), self.slab
        densities = slab.marginal(z, np.exp(log_scale))[0] if slab else self.prior.log_density(z)
        value = densities.sum() - len(z) * log_scale
        return value + (self._hyperprior(point)[0] if self.scale_prior else 0)

    def gradient(self, point: np.ndarray) -> np.ndarray:
        z, gradient = self._standardized(point), np.zeros_like(point)
        scale, slab = np.exp(self.log_scale(point)), self.slab
        score, by_scale = slab.marginal(z, scale)[1:] if slab else (self.prior.score(z), 0)
        gradient[np.flatnonzero(self.shrunk)] = score / scale
        if self.scale_prior:
            _, slope = self._hyperprior(point)
            gradient[-1] = slope + np.sum(by_scale) - score @ z - len(z)
            gradient[len(self.shrunk)] -= self.relative * slope
        return gradient

    def sample(self, rng: np.random.Generator, scales: np.ndarray) -> np.ndarray:
        """Draw a row of slopes for each global scale."""
        scale = np.repeat(scales[:, None], self.shrunk.sum(), axis=1)
        if self.slab_width is None:
            return scale * self.prior.sample(rng, scale.shape)
        assert isinstance(self.prior, HeavyTailed)
        return self.prior.sample_under_slab(rng, scale, self.slab_width)

    def _hyperprior(self, point: np.ndarray) -> tuple[float, float]:
        """The log scale's log density, and its derivative."""
        assert self.scale_prior is not None
        density = ScaleDensity(0, *self.scale_prior.scale_form())
        at = np.array([[point[-1] - self.relative * point[len(self.shrunk)]]])
        return density.values(at)[0], density.gradients(at)[0, 0]

    def _standardized(self, point: np.ndarray) -> np.ndarray:
        return point[: len(self.shrunk)][self.shrunk] * np.exp(-self.log_scale(point))
