"""Metropolis-Hastings with many independent proposals at once (Tjelmeland 2004; Calderhead 2014).

Pool a chain's state with new proposals. If the state is a draw from the posterior, then so is any
pick from the pool in proportion to the importance weights. Systematic resampling makes all picks
at once, and repeats states far less than accepting or rejecting one proposal at a time does.
"""

import numpy as np

WARM_UP = 20  # the proposals in a chain's first pool, from which only its state is kept


def resample(log_weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Lay the weights round a circle, and pick at even steps from a random place. NaN weighs 0."""
    log_weights = np.fmax(log_weights, -np.inf)
    if not np.isfinite(largest := log_weights.max()):
        return np.full(count, log_weights.argmax())
    ends = np.cumsum(np.exp(log_weights - largest))
    places = (rng.random() + np.arange(count) / count) % 1
    return np.searchsorted(ends / ends[-1], places, side="right")


def walk(
    log_weights: np.ndarray, draws: int, rng: np.random.Generator, first: int = WARM_UP
) -> np.ndarray:
    """Where a chain stands at each draw. It starts at a pick from the `first` so many weights."""
    start = resample(log_weights[:first], 1, rng)
    pool = np.append(start, np.arange(first, len(log_weights)))
    return pool[resample(log_weights[pool], draws, rng)]
