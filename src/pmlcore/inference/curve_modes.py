"""The modes of a smooth's scales. The same rows may suit a slow curve in noise, and a fast one.

Local steps seldom pass between the two, so they are sought on a grid.
"""

from typing import NamedTuple

import numpy as np

from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate, compiled_priors, confined
from pmlcore.inference.scale_proposal import LogDensity
from pmlcore.model.terms.smooth import SmoothTerm

# How far the log density may lie below the best: at a start, at its peak, and once measured there.
WORTH_CLIMBING, WORTH_MEASURING, NEGLIGIBLE = 30.0, 15.0, 7.0
VALLEY = 2.0  # the least dip between two modes
LONGEST_STEP, SHORTEST_STEP, LEAST_GAIN = 0.4, 0.03, 0.01
PATH = np.linspace(0, 1, 12)[:, None]


class ScaleMode(NamedTuple):
    """A state, and the marginal log density of its scales."""

    height: float
    state: np.ndarray


def in_highest_mode(gaussian: ArrowGaussian, hyperprior: bool) -> ArrowGaussian:
    """The approximation with each smooth's scales in their highest mode."""
    for term in gaussian.model.smooths:
        (gaussian, *_), _ = _modes(gaussian, term, hyperprior)
    return gaussian


def curve_modes(gaussian: ArrowGaussian) -> list[ArrowGaussian]:
    """The modes of the smooth that is most evenly torn, each confined to the scales nearest it."""
    found, least = [gaussian], NEGLIGIBLE
    for term in gaussian.model.smooths:
        modes, lead = _modes(gaussian, term)
        if lead < least:
            centres = np.array([mode.centre[term.scales] for mode in modes])
            found, least = confined(modes, term.scales, centres), lead
    return found


def _modes(
    gaussian: ArrowGaussian, term: SmoothTerm, hyperprior: bool = True
) -> tuple[list[ArrowGaussian], float]:
    """An approximation at each of the term's modes that matter, highest first, and its lead.

    An approximation misjudges a far mode, so each is climbed and measured again under its own.
    """
    peaks = _peaks(gaussian, _marginal(gaussian, hyperprior), term)
    if not peaks:
        return [gaussian], np.inf
    modes, heights = [_moved(gaussian, peak.state) for peak in peaks], np.zeros(len(peaks))
    for k, mode in enumerate(modes if len(modes) > 1 else ()):
        peak = _climb(_marginal(mode, hyperprior), mode.centre, term.scales)
        heights[k] = peak.height - _marginal(mode)(mode.centre[None])[0] + mode.log_mass()
    order = np.argsort(-heights)
    gaps = np.append(heights.max() - heights[order], np.inf)
    return [modes[k] for k in order[gaps[:-1] < NEGLIGIBLE]], gaps[1]


def _peaks(gaussian: ArrowGaussian, marginal: LogDensity, term: SmoothTerm) -> list[ScaleMode]:
    """The term's modes under the approximation, or none if it is near the only one."""
    state = gaussian.centre
    grid, noise, free = term.prior.grid, gaussian.blocks[0].noise, term.scales
    starts = np.tile(state, (grid.size // len(free), 1))
    starts[:, free] = grid.reshape(len(starts), -1)
    if noise is not None:
        starts[:, noise] += _newton_steps(marginal, starts, noise)
        free = np.append(free, noise)
    (here,), heights = marginal(state[None]), marginal(starts)
    is_top = _local_maxima(heights.reshape(grid.shape[:-1])).ravel()
    tops = starts[is_top & (heights > max(here, heights.max()) - WORTH_CLIMBING)]
    if len(tops) < 2 and here > heights.max() - VALLEY:
        return []
    climbed = (_climb(marginal, start, free) for start in [state, *tops])
    peaks: list[ScaleMode] = []
    for peak in sorted(climbed, key=lambda peak: -peak.height):
        if all(_rivals(marginal, higher, peak) for higher in peaks):
            peaks.append(peak)
    return peaks


def _marginal(gaussian: ArrowGaussian, hyperprior: bool = True) -> LogDensity:
    """The log density of states' scales, with the coefficients integrated out."""
    priors, scales = compiled_priors(gaussian.model, hyperprior), gaussian.blocks[0].scales
    marginals = gaussian.conditional(priors=priors).marginals
    return lambda states: np.fmax(marginals(states.take(scales, axis=1)), -1e100)


def _newton_steps(marginal: LogDensity, states: np.ndarray, position: int) -> np.ndarray:
    """For each state, the step of a log sd towards its best value given the rest."""
    step = SHORTEST_STEP * (np.arange(states.shape[1]) == position)
    behind, here, ahead = (marginal(states + sign * step) for sign in (-1, 0, 1))
    bend = np.maximum(2 * here - behind - ahead, SHORTEST_STEP**2)
    return np.clip(SHORTEST_STEP * (ahead - behind) / (2 * bend), -1, 1)


def _local_maxima(heights: np.ndarray) -> np.ndarray:
    padded = np.pad(heights, 1, constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3,) * heights.ndim)
    return heights == windows.reshape(*heights.shape, -1).max(axis=-1)


def _climb(marginal: LogDensity, state: np.ndarray, free: np.ndarray) -> ScaleMode:
    """Compass search, whose short steps cross no valley."""
    moves = np.zeros((len(free), len(state)))
    moves[np.arange(len(free)), free] = 1
    moves, step = np.vstack([moves, -moves]), LONGEST_STEP
    peak = ScaleMode(marginal(state[None])[0], state)
    while step > SHORTEST_STEP:
        heights = marginal(tried := peak.state + step * moves)
        if heights.max() > peak.height + LEAST_GAIN:
            peak = ScaleMode(heights.max(), tried[heights.argmax()])
        else:
            step /= 3
    return peak


def _rivals(marginal: LogDensity, higher: ScaleMode, lower: ScaleMode) -> bool:
    """Whether the lower peak may matter, and a valley parts it from the higher."""
    if lower.height < higher.height - WORTH_MEASURING:
        return False
    path = higher.state + PATH * (lower.state - higher.state)
    return bool(marginal(path).min() < lower.height - VALLEY)


def _moved(gaussian: ArrowGaussian, state: np.ndarray) -> ArrowGaussian:
    """The approximation at this state's scales, and the coefficients' means given those."""
    scales, model = state[None, gaussian.blocks[0].scales], gaussian.model
    if not (model.family.quadratic or model.rows.scanned):  # A whole Newton step may overshoot.
        return approximate(model, np.random.default_rng(0), state, gaussian.blocks, redraws=0)
    states, _ = gaussian.states(scales, np.zeros((1, gaussian.size)))
    return ArrowGaussian.around(model, gaussian.blocks, states)
