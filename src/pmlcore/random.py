"""Random variates that NumPy lacks, with its broadcasting and its generators."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pmlcore._native.variates.polya_gamma import fill as fill_polya_gamma
from pmlcore._native.variates.truncated import fill as fill_truncated_normal
from pmlcore.errors import DataError, shown

__all__ = ["polya_gamma", "truncated_normal"]

Floats = NDArray[np.float64]
Size = int | Sequence[int] | None

# Draws per call of a kernel. Python answers Ctrl-C between calls.
PIECE = 2**17


def truncated_normal(
    mean: ArrayLike,
    sd: ArrayLike = 1.0,
    lower: ArrayLike = -np.inf,
    upper: ArrayLike = np.inf,
    *,
    size: Size = None,
    rng: Any = None,
) -> float | Floats:
    """Draw from Normal(mean, sd^2), given that the draw lies between `lower` and `upper`.

    The bounds are on the scale of the draws, not in standard deviations. The method is the inverse
    CDF, or exponential rejection (Robert 1995) for an interval that is very narrow or more than 8
    standard deviations out, so the draws are exact to rounding for any bounds.

    The arguments broadcast together, and to `size` if it is given. Scalars give a float. `rng` is
    a Generator, a seed, or anything else that `numpy.random.default_rng` takes.
    """
    mean, sd = _finite("mean", mean), _positive("sd", sd)
    lower, upper = _numbers("lower", lower), _numbers("upper", upper)
    shape = _shape(size, mean=mean, sd=sd, lower=lower, upper=upper)
    _require(lower < upper, "lower must be below upper", lower=lower, upper=upper)
    return _draw(fill_truncated_normal, (mean, sd, lower, upper), shape, size, rng)


def polya_gamma(
    b: ArrayLike, z: ArrayLike, *, size: Size = None, rng: Any = None
) -> float | Floats:
    """Draw from PG(b, z), whose mean is b tanh(z / 2) / (2 z) (Polson, Scott and Windle 2013).

    PG(b, z) is the sum over k = 1, 2, ... of Gamma(b) / (2 pi^2 (k - 1/2)^2 + z^2 / 2), for any
    real b > 0. The draws are exact to rounding if b <= 32 or |z| >= log(b / log 2). Otherwise one
    gamma stands for the terms after the 16th, so that the time does not grow with b: the mean and
    the variance stay exact, and the skewness is off by less than 1e-7.

    The arguments broadcast together, and to `size` if it is given. Scalars give a float. `rng` is
    a Generator, a seed, or anything else that `numpy.random.default_rng` takes.
    """
    b, z = _positive("b", b), _finite("z", z)
    return _draw(fill_polya_gamma, (b, z), _shape(size, b=b, z=z), size, rng)


def _draw(
    fill: Callable[..., None],
    parameters: Sequence[Floats],
    shape: tuple[int, ...],
    size: Size,
    rng: Any,
) -> float | Floats:
    """Fill an array in C order, so that the draws do not depend on the parameters' layout."""
    try:
        generator = np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"rng must be a NumPy Generator, a whole number from 0 up, or None, not {shown(rng)}."
        ) from error
    draws = np.empty(shape)
    columns = [np.broadcast_to(values, shape).reshape(-1) for values in parameters]
    columns.append(draws.reshape(-1))
    for first in range(0, draws.size, PIECE):
        fill(generator, *(column[first : first + PIECE] for column in columns))
    return draws.item() if size is None and not shape else draws


def _shape(size: Size, **parameters: Floats) -> tuple[int, ...]:
    """The shape of the draws: `size`, or else that of the parameters broadcast together."""
    shapes = {name: values.shape for name, values in parameters.items() if values.ndim}
    given = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
    try:
        common = np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise DataError(f"The arguments do not broadcast together: {given}.") from None
    if size is None:
        return common
    try:
        shape = np.broadcast_shapes(size)
    except (TypeError, ValueError):
        raise DataError(f"size must be a count or a tuple of counts, not {shown(size)}.") from None
    try:
        return np.broadcast_to(np.broadcast_to(0, common), shape).shape
    except ValueError:
        raise DataError(f"The arguments do not broadcast to size {shape}: {given}.") from None


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.require(np.asarray(values, dtype=np.float64), requirements="A")
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{name} must be a real number or an array of them ({error}).") from None


def _finite(name: str, values: ArrayLike) -> Floats:
    numbers = _numbers(name, values)
    _require(np.isfinite(numbers), f"{name} must be finite", **{name: numbers})
    return numbers


def _positive(name: str, values: ArrayLike) -> Floats:
    numbers = _finite(name, values)
    _require(numbers > 0, f"{name} must be positive", **{name: numbers})
    return numbers


def _require(holds: NDArray[np.bool_], rule: str, **parameters: Floats) -> None:
    """Name the first place where a rule is broken, and the values there."""
    if holds.all():
        return
    index = np.unravel_index(holds.argmin(), holds.shape)
    found = " and ".join(
        f"{name} is {np.broadcast_to(values, holds.shape)[index]}"
        for name, values in parameters.items()
    )
    place = f" at index {', '.join(map(str, index))}" if index else ""
    raise DataError(f"{rule}, but {found}{place}.")
