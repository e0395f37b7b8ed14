"""The modes that a far group gives the posterior under heavy-tailed errors.

In one the group's rows are outliers. In another its effect is large, and so is its term's sd.
Sweeps seldom pass between them, and no one Gaussian approximation serves both.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate, confined
from pmlcore.model import Model

FAR = 5.0  # in sigmas
# A mode is dropped if Laplace's approximation puts its log mass this far below the largest, and as
# much again for every hundred effects, since the approximation's error grows with them.
NEGLIGIBLE = 10.0
ROUNDS = 20  # of slice steps, over which a mode's sds are averaged


def has_torn_levels(model: Model, state: np.ndarray) -> bool:
    """Whether some level has so many rows far off that its effect may have a second mode."""
    return bool(model.groups) and not _far_levels(model, state, share=0.3).empty


def find_modes(first: ArrowGaussian, rng: np.random.Generator) -> list[ArrowGaussian]:
    """The modes that matter, heaviest first, each with a model confined to the sds nearest it."""
    model = first.model
    if not model.groups:
        return [first]
    starts = [*_as_effects(model, first.centre), *_as_outliers(model, first.centre)]
    if not starts:
        return [first]
    found = [first, *(approximate(model, rng, start, first.blocks) for start in starts)]
    found = list({tuple(_far_levels(model, mode.centre).index): mode for mode in found}.values())
    masses = np.array([mode.log_mass() for mode in found])
    least = masses.max() - NEGLIGIBLE * (1 + (model.index.size - model.size) / 100)

    positions = np.concatenate([term.log_sds for term in model.groups])
    # A smaller gap between log sds is within reach of the sweeps' own jumps.
    gaps = np.concatenate(
        [np.full(term.basis.width, 2 / term.basis.levels**0.5) for term in model.groups]
    )
    modes: list[ArrowGaussian] = []
    centres = np.empty((0, len(positions)))
    for mode in (found[k] for k in np.argsort(-masses) if masses[k] >= least):
        state = _typical_state(mode, positions, rng)
        if (np.abs(centres - state[positions]) > gaps).any(axis=1).all():
            modes.append(replace(mode, centre=state))
            centres = np.vstack([centres, state[positions]])
    apart = np.ptp(centres, axis=0) > gaps
    return confined(modes, positions[apart], centres[:, apart].copy())


def _as_effects(model: Model, state: np.ndarray) -> Iterator[np.ndarray]:
    """Starts whose sigma and sds reach the far levels: the farthest in each power of ten."""
    far, noise = _far_levels(model, state), model.index.sigma
    for distance in far.groupby(np.log10(far.to_numpy() / FAR) // 1).max():
        start = state.copy()
        start[noise] += np.log(distance)
        for term in model.groups:
            start[term.log_sds] = np.maximum(
                state[term.log_sds], start[noise] - np.log(term.basis.sizes)
            )
        yield start


def _as_outliers(model: Model, state: np.ndarray) -> Iterator[np.ndarray]:
    """A start without the effects that lie far from the rest of their term, if there are any."""
    start, sigma = state.copy(), np.exp(state[model.index.sigma])
    for term in model.groups:
        gaps = state[term.coefficients] - np.median(state[term.coefficients], axis=0)
        sds = np.maximum(1.5 * np.median(np.abs(gaps), axis=0), 0.1 * sigma / term.basis.sizes)
        far = np.abs(gaps) > FAR * np.maximum(sds, sigma / term.basis.sizes)
        start[term.coefficients] -= far * gaps
        start[term.log_sds] = np.where(far.any(axis=0), np.log(sds), state[term.log_sds])
    if (start != state).any():
        yield start


def _typical_state(
    mode: ArrowGaussian, positions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The centre, with the sds at `positions` at their means under the Gaussian approximation."""
    moved, state, sds = mode.centre, mode.centre.copy(), np.zeros(len(positions))
    for _ in range(ROUNDS):
        moved = mode.settled(moved, rng, 1)
        sds += np.exp(moved[positions]) / ROUNDS
    state[positions] = np.log(sds)
    return state


def _far_levels(model: Model, state: np.ndarray, share: float = 0.5) -> pd.Series:
    """In sigmas, how far off the levels are that have over this share of their rows far off."""
    residuals = model.likelihood.first_response() - model.linear_predictor(state)
    sizes = pd.Series(np.abs(residuals) / np.exp(state[model.index.sigma]))
    by_level = [sizes.groupby(term.basis.codes) for term in model.groups]
    ranked = [rows.quantile(1 - share, interpolation="lower") for rows in by_level]
    distances = pd.concat(ranked, keys=range(len(ranked)))
    return distances[distances > FAR]
