"""What a first fit tells a smooth about whether its basis is fine enough."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.special import chdtrc

MOST_BINS, MOST_STRIPS = 4096, 24  # along the input that is tested, and along a surface's other
OVERLAP = 0.7  # The first octave starts at this share of the basis's highest frequency.
HIGHEST = 0.2  # The last starts below so many waves to a bin.
# The chance of a false alarm in an octave. Past so many waves it falls by a power of their number,
# since finer detail is rarer.
FALSE_ALARM, COMMON_WAVES, DECAY = 3e-3, 10, 2.5


@dataclass(frozen=True, eq=False)
class Resolution:
    """The fit of one smooth, which has several curves if it is `by` a factor.

    Attributes:
        shares: how much of each penalized column's coefficient the data determine, from 0 to 1.
        scores: the log likelihood's derivative in each curve's height, as (curve, row).
        lengths: the quartiles of any length scales, as (lower or upper, input).
    """

    shares: np.ndarray
    scores: np.ndarray
    lengths: np.ndarray

    def has_pattern(self, x: np.ndarray, along: int, functions: int) -> bool:
        """Whether the scores have waves `along` one column of x, too short for so many functions.

        Their power in each octave is set against a chi-square with the mean and the variance that
        independent scores of the same sizes would give. A checkerboard cancels along either input,
        so a surface's scores are first multiplied by each wave in the other.
        """
        bins, cells = _bins(x[:, along], MOST_BINS)
        strips, strip = _bins(x[:, 1 - along], MOST_STRIPS) if x.shape[1] > 1 else (1, 0)
        sums = np.array([np.bincount(strip * bins + cells, s, strips * bins) for s in self.scores])
        sums = dct(sums.reshape(-1, strips, bins), axis=1).reshape(-1, bins)
        sums = sums[sums.any(axis=1)]
        power, unevenness = np.abs(np.fft.rfft([sums, sums**2])) ** 2
        waves, lowest = np.arange(bins // 2 + 1), OVERLAP * functions / 2
        while lowest < HIGHEST * bins:
            octave = (lowest <= waves) & (waves < 2 * lowest)
            # How many pairs of the octave's waves are so far apart.
            pairs = np.maximum(octave.sum() - waves, 0) * np.where(waves > 0, 2, 1)
            means = octave.sum() * np.sqrt(unevenness[:, 0])
            freedom = 2 * means**2 / (unevenness @ pairs)
            chances = chdtrc(freedom, freedom * (power @ octave) / means)
            alarm = FALSE_ALARM / max(lowest / COMMON_WAVES, 1) ** DECAY
            if (chances * len(chances) < alarm).any():
                return True
            lowest *= 2**0.5
        return False


def _bins(x: np.ndarray, most: int) -> tuple[int, np.ndarray]:
    """How many bins share out the distinct values evenly, in order, and each row's bin."""
    values, ranks = np.unique(x, return_inverse=True)
    count = min(len(values), most)
    return count, ranks * count // len(values)
