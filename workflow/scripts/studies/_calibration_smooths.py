"""The priors of the smooths that `calibration` tries.

A spline has a given `k`, so its basis and penalties depend on the inputs alone, and are taken from
pmlcore. A Gaussian process is drawn from its true kernel, so the series that stands for it in a fit
is on trial too.
"""

from typing import NamedTuple

import numpy as np
from _calibration_families import Draws
from scipy import stats

from pmlcore.design import Design
from pmlcore.design.smooths import Curve
from pmlcore.formula.transforms import PenalizedSpline


class Spread(NamedTuple):
    """A prior under which (sd / scale)^2 is beta prime. `scale` is in the family's units."""

    a: float
    b: float
    scale: float

    def draw(self, count: int, unit: float, rng: np.random.Generator) -> np.ndarray:
        return unit * self.scale * np.sqrt(stats.betaprime(self.a, self.b).rvs((count, 1), rng))

    def tail(self, sd: np.ndarray) -> np.ndarray:
        """The density, less a power of sd."""
        return (1 + (sd / self.scale) ** 2) ** -(self.a + self.b)


SPLINE_SD, AMPLITUDE = Spread(0.25, 1.5, 5), Spread(0.5, 1.5, 2.5 * 3**0.5)  # the second a half-t
UNITS = {"sigma": 0.5, "zero": 1.0}
KERNELS = {
    "squared_exponential": lambda r: np.exp(-(r**2) / 2),
    "matern32": lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}


def draw_curves(
    design: Design, shape: tuple[int, ...], unit: float, rng: np.random.Generator
) -> Draws:
    """The scales, and the "curves" or "sigma: curves" that they add up to, as (*shape, row)."""
    found = {}
    for curve in design.encoder.curves:
        draw = _spline if isinstance(curve.basis, PenalizedSpline) else _process
        named, parameter = curve.smooth.owner.named, curve.smooth.owner.parameter
        scales, heights = draw(design, curve, shape, UNITS.get(parameter, unit), rng)
        found |= {named(name): x for name, x in scales.items()}
        found[named("curves")] = found.get(named("curves"), 0) + heights
    return found


def kept_share(d: Draws, units: np.ndarray, largest: float) -> np.ndarray:
    """The chance of keeping each table, which turns the prior in the `largest` unit into its own.

    It is the ratio of the two densities, times a function of y that keeps it below 1.
    """
    share = 1.0 * (units <= largest)
    for name, sd in d.items():
        for start, prior in ("sd(s(", SPLINE_SD), ("amplitude(", AMPLITUDE):
            if name.startswith(start):
                share *= prior.tail(sd[:, 0] / units) / prior.tail(sd[:, 0] / largest)
    return share


def _spline(
    design: Design, curve: Curve, shape: tuple[int, ...], unit: float, rng: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    sds = {name: SPLINE_SD.draw(shape[0], unit, rng) for name in _by_input("sd", curve)}
    precisions = np.hstack([*sds.values()]) ** -2 @ curve.basis.roughness
    z = rng.standard_normal((*shape[1:], *precisions.shape))
    return sds, np.moveaxis(z / np.sqrt(precisions) @ design.X[:, curve.columns].T, -2, 0)


def _process(
    design: Design, curve: Curve, shape: tuple[int, ...], unit: float, rng: np.random.Generator
) -> tuple[Draws, np.ndarray]:
    x, amplitude = design.smooth_inputs(curve), AMPLITUDE.draw(shape[0], unit, rng)
    lengths = rng.lognormal(np.log(0.2 * np.ptp(x, axis=0)), 1, (shape[0], x.shape[1]))
    distances = np.sqrt((x[:, None] - x) ** 2 @ lengths.T**-2).T
    roots = np.linalg.cholesky(KERNELS[curve.basis.kernel](distances) + 1e-10 * np.eye(len(x)))
    scales = dict(zip(_by_input("lengthscale", curve), lengths.T[..., None], strict=True))
    heights = amplitude * np.matvec(roots, rng.standard_normal((*shape, len(x))))
    return scales | {f"amplitude({curve.name})": amplitude}, heights


def _by_input(scale: str, curve: Curve) -> list[str]:
    inputs = curve.smooth.inputs
    return [f"{scale}({curve.name}{f': {each}' * (len(inputs) > 1)})" for each in inputs]
