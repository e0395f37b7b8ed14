"""The mode and its curvature, by damped Newton steps."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg.lapack import dposv

from pmlcore import progress
from pmlcore.errors import ConvergenceError
from pmlcore.inference.calibration.sandwich import expected_expansion
from pmlcore.inference.conflict import best_start
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.restricted import restricted_expansion
from pmlcore.inference.unbounded import (
    Unbounded,
    check_limits,
    falls_beyond,
    flat_part,
    least_sigma,
    parameter_limits,
    raise_unbounded,
)
from pmlcore.model import Expansion, Model

MAX_STEPS = 300
# The squared distance to the mode, in posterior sds: for an estimate, and for a sampler's start.
PRECISE, ROUGH = 1e-15, 1e-2
LONGEST_LOG_STEP = 2.0
PLATEAU = 1e-8  # the least gain that is followed across level ground
LEVEL = 0.01  # a fall in the log likelihood that counts as none
PROBE = 0.01  # in sds: a step that descends measurably from any summit
SAMPLE_STEP = 16  # A tall table's search starts on one block of rows in so many,
LEAST_SAMPLE, SAMPLE_PER_PARAMETER = 2000, 100  # if that leaves these rows.
CORRECTIONS = 6  # Newton steps, each of which must gain at most half as much as the last
SAMPLE_NOISE = 100  # in a sum of cubes, as a relative variance for one row for each parameter
UNSETTLED = (
    "The search for the mode did not settle. The model may have more parameters than the data "
    'can determine: use fewer terms, or a tighter prior with method="auto".'
)


class Mode(NamedTuple):
    point: np.ndarray
    expansion: Expansion

    def laplace(self) -> DenseGaussian:
        try:
            return DenseGaussian.from_precision(self.point, self.expansion.curvature)
        except np.linalg.LinAlgError:
            raise ConvergenceError(UNSETTLED) from None


Expand = Callable[[Model, np.ndarray], Expansion]


def _own(model: Model, point: np.ndarray) -> Expansion:
    return model.expansion(point)


_ROUGH_MODES: WeakKeyDictionary[Model, Mode] = WeakKeyDictionary()


def rough_mode(model: Model) -> Mode:
    """A mode that is near enough for a sampler's start. It is found once for each model."""
    if model not in _ROUGH_MODES:
        _ROUGH_MODES[model] = find_mode(model, ROUGH, expand=restricted_expansion)
    return _ROUGH_MODES[model]


def starting_at(model: Model, mode: Mode) -> Model:
    """The model that starts at a mode of its own, which is then its `rough_mode`."""
    started = replace(model, start=mode.point)
    _ROUGH_MODES[started] = mode
    return started


def find_mode(
    model: Model, tolerance: float = PRECISE, start: np.ndarray | None = None, expand: Expand = _own
) -> Mode:
    """Maximize the log posterior, or what `expand` makes of it, or else raise `Unbounded`.

    A kink is rounded off, and then sharpened tenfold at a time, as in an interior-point method.
    """
    progress.stage("Finding the mode")
    if start is None and (guess := from_sample(model)):
        start = guess.mode.point
    point = starting_point(model) if start is None else start
    if not (loss := model.family.working):
        return _newton(model, point, tolerance, not model.flat, expand)
    for width in np.geomspace(1, tolerance**0.5, 1 + round(-np.log10(tolerance) / 2)):
        rounded = replace(model.likelihood, kernel=loss.rounded(width))
        point = _newton(model.on(rounded), point, 1e-3 * width, bounded=True).point
        kink = width * np.exp(point[model.index.sigma]) / loss.gain
        if kink < least_sigma(model):
            break  # A sharper one would lie within the rounding of y.
    return Mode(point, expected_expansion(model, point))


class Guess(NamedTuple):
    """A `mode` that is off by about the squared distance `error`, in posterior sds."""

    mode: Mode
    error: float


def from_sample(model: Model) -> Guess | None:
    """A tall table's mode from a sample of its rows, and one pass over all of them.

    That pass gives the expansion at the sample's mode, and the sample stands only for the rest.
    """
    if not (sample := _sample(model)):
        return None
    try:
        point, own = first = find_mode(sample, ROUGH)
    except (Unbounded, ConvergenceError):  # The table may have a mode all the same.
        return None
    whole = model.expansion(point)
    sample = sample.plus(point, whole.less(own))
    aim = point = point + (step := newton_step(whole)[0])
    gain = whole.gradient @ step
    for _ in range(CORRECTIONS):
        step, concave = newton_step(here := sample.expansion(point))
        if not (concave and here.gradient @ step <= gain / 2):
            break
        if (gain := here.gradient @ step) < ROUGH**2:
            noise = SAMPLE_NOISE * model.size / sample.rows.count
            return Guess(Mode(point, here), noise * (point - aim) @ here.curvature @ (point - aim))
        point = point + step
    return Guess(first, np.inf)


def _sample(model: Model) -> Model | None:
    """A model of far fewer rows, whose mode is a good start. A few far rows may make a second."""
    if model.rows.scanned:
        return model.sampled()
    rows, is_plain = model.likelihood, not (model.family.resistant or model.prior.penalty)
    is_tall = rows.count >= SAMPLE_STEP * max(LEAST_SAMPLE, SAMPLE_PER_PARAMETER * model.size)
    if model in _ROUGH_MODES or not (is_tall and is_plain and model.is_regression):
        return None
    return model.on(rows.thinned(SAMPLE_STEP))


def starting_point(model: Model) -> np.ndarray:
    """A point from which Newton's steps reach the mode that matters, where there may be several.

    One far row gives Jeffreys' prior a spike near a slope of zero, which may be high but has next
    to no mass. So the search starts from the likelihood's maximum, if there is one.
    """
    if not model.prior.penalty:
        return best_start(model)
    flat = model.with_prior(replace(model.prior, penalty=None))
    with suppress(Unbounded, ConvergenceError):
        return find_mode(flat, ROUGH).point
    modes = [_newton(model, model.start, ROUGH, bounded=True)]
    with suppress(ConvergenceError):
        modes.append(_newton(model, vague_mode(flat), ROUGH, bounded=True))
    return max(modes, key=lambda mode: mode.expansion.value).point


def vague_mode(model: Model) -> np.ndarray:
    """The mode under a negligible prior. Under separation, a point just short of level ground."""
    point, here = _newton(model, model.start, ROUGH**2, bounded=True)
    behind = point - np.outer(np.arange(32), newton_step(here)[0])
    return behind[np.flatnonzero(model.log_posterior(behind) > here.value - LEVEL)[-1]]


def _newton(
    model: Model, point: np.ndarray, tolerance: float, bounded: bool, expand: Expand = _own
) -> Mode:
    """Take damped Newton steps. Unless the mode is known to be `bounded`, watch for separation.

    Near a maximum, Newton's steps and their gains vanish together. Under separation the gains
    vanish while the steps do not, and the step is then the direction that separates.
    """
    origin, limits = point, (least_sigma(model), parameter_limits(model))
    here, gain = expand(model, point), np.inf
    for _ in range(MAX_STEPS):
        check_limits(model, point, here, *limits)
        step, concave = newton_step(with_penalty(model, point, here))
        # A longer step could land on a plateau, where no slope leads back.
        step /= max(1, np.abs(step[model.index.parameters]).max(initial=0) / LONGEST_LOG_STEP)
        previous, gain = gain, here.gradient @ step
        settled = concave and (np.abs(step).max() < 1e-4 or bounded)
        # Very precise data can tell apart points that differ only by rounding.
        grain = np.abs(np.diag(here.curvature)) @ (1e-15 * point) ** 2
        # Gains that shrink slowly tell of a plateau, which one far row makes, and not of a summit.
        enough = tolerance if gain < previous / 30 else min(tolerance, PLATEAU)
        if settled and gain < enough + grain:
            break
        if not settled and gain < 1e-12:
            if bounded or gain <= 0 or falls_beyond(model, point, here, PROBE * step / gain**0.5):
                break  # One far outlier in a predictor makes a summit this flat.
            raise_unbounded(model, step)

        rounding = 1e-14 * (abs(here.value) + model.rows.observations)
        for length in 0.5 ** np.arange(50):
            there = expand(model, point + length * step)
            if there.value >= here.value + 1e-4 * length * gain - rounding - grain**0.5:
                break
            # Huge terms can cancel in the value, and leave only the slope to go by.
            if concave and gain < 1e-2 and abs(there.gradient @ step) < gain / 10:
                break
        if settled and length < 1 and (gain < 1e3 * rounding or there.value <= here.value):
            break  # Only rounding is left to climb.
        if not np.isfinite(there.curvature).all():
            _give_up(model, point - origin, here, bounded)
        point, here = point + length * step, there
    else:
        _give_up(model, point - origin, here, bounded)
    # A curvature that comes from differences has a floor of noise, which can pass for a summit.
    drift = None if bounded else flat_part(point - origin, here)
    if drift is not None and not falls_beyond(model, point, here, drift):
        raise_unbounded(model, drift)
    return Mode(point, here)


def _give_up(model: Model, path: np.ndarray, here: Expansion, bounded: bool) -> NoReturn:
    if not bounded and (drift := flat_part(path, here)) is not None:
        raise_unbounded(model, drift)
    raise ConvergenceError(UNSETTLED)


def with_penalty(model: Model, point: np.ndarray, here: Expansion) -> Expansion:
    """Add a penalty's curvature, which an expansion leaves out.

    Steps would overshoot without it.
    """
    if not (penalty := model.prior.penalty):
        return here
    return here._replace(curvature=here.curvature + penalty.curvature(point))


def newton_step(here: Expansion) -> tuple[np.ndarray, bool]:
    """An uphill step, and whether the log posterior is concave here."""
    _, step, failed = dposv(here.curvature, here.gradient)
    if not failed:
        return step, True
    units = np.sqrt(np.maximum(np.abs(np.diag(here.curvature)), 1))  # A tiny sigma makes them huge.
    scales, axes = np.linalg.eigh(here.curvature / np.outer(units, units))
    scales = np.maximum(np.abs(scales), 1e-12 * np.abs(scales).max() + 1e-100)
    return axes @ (here.gradient / units @ axes / scales) / units, False
