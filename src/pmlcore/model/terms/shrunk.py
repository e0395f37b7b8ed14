"""The unpenalized term under a shrinkage prior: a scale mixture on standardized slopes."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from pmlcore._native.densities import terms as compiled
from pmlcore._native.densities.density import Callback, Density, ScaleDensity
from pmlcore._native.densities.slab import Slab
from pmlcore.families import Family, NullModel
from pmlcore.model.index import Index
from pmlcore.model.layout import Parameter
from pmlcore.model.terms.contract import Term
from pmlcore.model.terms.fixed import Fixed
from pmlcore.model.terms.intercept import HeavyIntercept
from pmlcore.priors import HalfStudentT, ScalePrior
from pmlcore.priors.contract import ALL_BUT_FLAT, WIDTH
from pmlcore.priors.shrinkage import ScaleMixture

# The name of a learned scale among a fit's parameters.
SCALE = "slope_scale"
# The number of large slopes that a sparse prior expects, unless that is over half of them.
SIGNALS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalScales(Fixed):
    """theta[shrunk] / scale are independent draws from `mixture`, under a slab if it has a width.

    With a `scale_prior` the scale is learned, and `scale` is only a typical value, as the slopes'
    `root` is. If `relative`, that prior is on scale / sigma. An `intercept` takes the place of the
    other coefficients' normal prior. The columns are not orthogonal.
    """

    mixture: ScaleMixture
    shrunk: np.ndarray
    scale: float
    scale_prior: ScalePrior | None
    relative: bool
    slab_width: float | None
    intercept: HeavyIntercept | None

    @classmethod
    def of(
        cls,
        mixture: ScaleMixture,
        shrunk: np.ndarray,
        mean: np.ndarray,
        family: Family,
        null_model: NullModel,
        rows: int,
    ) -> Self:
        scale, scale_prior = _global_scale(mixture, int(shrunk.sum()), null_model, rows, family)
        relative = bool(scale_prior) and mixture.sparse and family.linear
        width, wide = mixture.slab_width(null_model.unit), WIDTH * null_model.unit
        description = f"{mixture} on standardized slopes"
        description += f", with a slab of width {width:.3g}" if width else ""
        description += f"; {SCALE}{' / sigma' * relative}: {scale_prior}" if scale_prior else ""
        heavy = mixture.heavy_intercept and family.separable and (scale_prior or mixture.local())
        level = ALL_BUT_FLAT if family.has_baseline else wide  # It must not hold the slopes back.
        root = 1 / np.where(shrunk, scale, wide if heavy else level)
        return cls(
            *(root, root * mean, np.log(root).sum(), description),
            mixture=mixture,
            shrunk=shrunk,
            scale=scale,
            scale_prior=scale_prior,
            relative=relative,
            slab_width=width,
            intercept=HeavyIntercept(level) if heavy and not shrunk.all() else None,
        )

    @property
    def shrinkage(self) -> Self:
        return self

    @property
    def normal(self) -> bool:
        """Whether the slopes are Gaussian given the global scale."""
        return self.mixture.local() is None

    @property
    def hierarchical(self) -> bool:
        return bool(self.scale_prior) or not self.normal

    @property
    def scales(self) -> tuple[Parameter, ...]:
        return (Parameter(SCALE, {}, positive=True),) if self.scale_prior else ()

    @cached_property
    def slab(self) -> Slab | None:
        local = self.mixture.local()
        return Slab(ScaleDensity(0, *local), self.slab_width) if local and self.slab_width else None

    def joined(self, other: Fixed) -> Self:
        """Append coefficients that keep their normal prior. The intercept's is then normal too."""
        shrunk = np.pad(self.shrunk, (0, len(other.root)))
        return replace(Fixed.joined(self, other), shrunk=shrunk, intercept=None)

    def barely_shrunk(self) -> Fixed:
        """A normal prior that leaves large slopes alone, if their scale is learned."""
        root = np.full_like(self.root, self.root.min()) if self.scale_prior else self.root
        return Fixed(root, root * self.mean, np.log(root).sum(), self.description)

    def log_scales(self, term: Term, points: np.ndarray) -> np.ndarray:
        if self.scale_prior:
            return points[..., term.scales[0]]
        return np.full(points.shape[:-1], np.log(self.scale))

    def start(self, term: Term, spread: float) -> np.ndarray:
        return np.log([self.scale] * len(self.scales))

    def gaussian(self, term: Term, index: Index, hyperprior: bool = True) -> compiled.LocalScales:
        return self.given(term, index, 1.0, hyperprior)

    def given(
        self, term: Term, index: Index, local: np.ndarray | float, hyperprior: bool = True
    ) -> compiled.LocalScales:
        """The compiled density, which starts with these local scales for the slopes."""
        learned = self.scale_prior if hyperprior else None
        return compiled.LocalScales(
            term.coefficients,
            term.scales,
            centre=self.mean,
            local=np.where(self.shrunk, local, 1 / self.root),
            shrunk=self.shrunk.astype(np.uint8),
            log_scale=np.log(self.scale),
            scale_prior=ScaleDensity(0, *learned.scale_form()) if learned else None,
            unit=index.sigma if self.relative else None,
            slab=self.slab,
        )

    def density(self, term: Term, index: Index) -> Density:
        if not self.hierarchical:
            return Fixed.gaussian(self, term, index)
        value, gradient = partial(self._value, term, index), partial(self._gradient, term, index)
        return self._intercept_density(term, index) + Callback(value, gradient, index.point.stop)

    def top_density(self, term: Term, index: Index, points: np.ndarray) -> np.ndarray:
        """The top level's log prior. It leaves the slopes out if their scale is learned."""
        top = self._intercept_density if self.scale_prior else self.density
        return top(term, index).values(points)

    def sample(
        self, term: Term, index: Index, points: np.ndarray, rng: np.random.Generator
    ) -> None:
        super().sample(term, index, points, rng)
        count, at = len(points), term.coefficients.ravel()
        if self.scale_prior:
            unit = points[:, index.sigma] if self.relative else 0
            points[:, term.scales[0]] = unit + np.log(self.scale_prior.sample(rng, count))
        scale = np.exp(self.log_scales(term, points))[:, None].repeat(self.shrunk.sum(), axis=1)
        points[:, at[self.shrunk]] = self.mixture.sample_slopes(rng, scale, self.slab_width)
        if self.intercept:
            gaps = self.intercept.sample(rng, (count, np.sum(~self.shrunk)))
            points[:, at[~self.shrunk]] = self.mean[~self.shrunk] + gaps

    def _intercept_density(self, term: Term, index: Index) -> Density:
        others = ~self.shrunk
        at, root, centre = term.coefficients.ravel()[others], self.root[others], self.mean[others]
        if not (intercept := self.intercept):
            normal = Fixed(root, root * centre, np.log(root).sum(), "")
            return normal.gaussian(replace(term, coefficients=at), index)

        def gradient(point: np.ndarray) -> np.ndarray:
            return np.bincount(at, intercept.gradient(point[at] - centre), len(point))

        return Callback(lambda point: intercept.value(point[at] - centre), gradient, at.max() + 1)

    def _value(self, term: Term, index: Index, point: np.ndarray) -> float:
        """The log density of the slopes and the log scale."""
        log_scale, slab = float(self.log_scales(term, point)), self.slab
        z = point[term.coefficients.ravel()[self.shrunk]] * np.exp(-log_scale)
        densities = slab.marginal(z, np.exp(log_scale))[0] if slab else self.mixture.log_density(z)
        value = densities.sum() - len(z) * log_scale
        return value + (self._hyperprior(term, index, point)[0] if self.scale_prior else 0)

    def _gradient(self, term: Term, index: Index, point: np.ndarray) -> np.ndarray:
        at, scale = term.coefficients.ravel()[self.shrunk], np.exp(self.log_scales(term, point))
        z, gradient, slab = point[at] / scale, np.zeros_like(point), self.slab
        score, by_scale = slab.marginal(z, scale)[1:] if slab else (self.mixture.score(z), 0)
        gradient[at] = score / scale
        if self.scale_prior:
            _, rise = self._hyperprior(term, index, point)
            gradient[term.scales] = rise + np.sum(by_scale) - score @ z - len(z)
            if self.relative:
                gradient[index.sigma] -= rise
        return gradient

    def _hyperprior(self, term: Term, index: Index, point: np.ndarray) -> tuple[float, float]:
        """The log scale's log density, and its derivative."""
        assert self.scale_prior is not None
        density = ScaleDensity(0, *self.scale_prior.scale_form())
        at = point[None, term.scales] - (point[index.sigma] if self.relative else 0)
        return density.values(at)[0], density.gradients(at)[0, 0]


def _global_scale(
    mixture: ScaleMixture, slopes: int, null_model: NullModel, rows: int, family: Family
) -> tuple[float, ScalePrior | None]:
    """A learned scale is half-t, of the size that gives all the slopes together a weak sd.

    For a sparse prior it is the size that lets a few escape shrinkage (Piironen and Vehtari
    2017). A wider one would take the noise for many small slopes, and leave sigma too small.
    """
    if mixture.scale is not None:
        return mixture.scale, None
    slopes = max(slopes, 1)
    if not mixture.sparse:
        size = WIDTH * null_model.unit / slopes**0.5
        return size / 4, HalfStudentT(3, size)
    signals = min(SIGNALS, slopes / 2)
    ratio = signals / (slopes - signals) / rows**0.5
    size = ratio / null_model.information**0.5
    return size, HalfStudentT(3, ratio if family.linear else size)
