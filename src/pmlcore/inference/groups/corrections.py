"""Corrections that bring a Gaussian approximation's marginals to the true posterior's.

The approximation keeps each row's curvature fixed while the scales and the border move. Over many
levels that small error adds up, so it is measured at draws from the posterior.
"""

from dataclasses import replace

import numpy as np

from pmlcore import progress
from pmlcore._native.samplers.scales import ScaleMoves
from pmlcore._native.samplers.transport import Transport
from pmlcore.inference.gaussian.arrow import ArrowGaussian

MOST_STATES = 16


def corrected(
    gaussian: ArrowGaussian,
    states: np.ndarray,
    steps: np.ndarray,
    rng: np.random.Generator,
    borders: bool,
) -> ArrowGaussian:
    """Correct the scales' marginals, by differences of these `steps`, and perhaps the `borders`."""
    parts, point, posterior = [], states[0].copy(), gaussian.model.density()
    states = states[:: -(-len(states) // MOST_STATES)]
    for k, part in enumerate(gaussian.parts):
        own, remainders, pulls = steps[part.block.scales], [], []
        probe = Transport(ScaleMoves(gaussian.conditional(k, point), rng, own), posterior)
        for point[:] in states:
            pulls.append(probe.border_pull() if borders else 0.0)
            remainders.append(probe.remainders(own))
            progress.advance(len(remainders) / len(states))
        behind, ahead = np.transpose(remainders, (1, 0, 2))
        with np.errstate(all="ignore"):  # What is not finite counts as no correction.
            slopes = np.stack([(ahead - behind) / (2 * own), (ahead + behind) / own**2], axis=1)
        tilt = _typical(slopes)
        tilt += part.tilt
        tilt[1] = tilt[1].clip(0)  # The marginal is no narrower for being so given z.
        linear = part.linear.copy()
        linear[len(part.block.parent) :] += _typical(np.array(pulls))
        parts.append(replace(part, tilt=tilt, linear=linear))
    return replace(gaussian, parts=parts)


def _typical(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.median(values, axis=0), posinf=0, neginf=0)
