"""Keep outliers from setting the scales of a family that exists to resist them.

A quantile's estimate depends only on which side of it a row lies. So a far response can be pulled
in towards the fit, which changes the loss near the estimate by no more than a constant.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from pmlcore.families.statistics import Moments, less_offset
from pmlcore.model.factor import Factor
from pmlcore.model.observations import Observations
from pmlcore.model.pilot import FAR, Pilot
from pmlcore.model.redundancy import Redundancy
from pmlcore.model.row_blocks import RowBlocks

# Outliers may raise the priors' unit, and the mean loss, by these factors before anything is done.
UNIT_SLACK, LOSS_SLACK = 2.0, 1.25
MAX_ROUNDS = 40


def resist_outliers(block: Observations, multilevel: bool) -> Observations:
    """The block with a family that knows the response's spread without its outliers.

    A working likelihood gets the pulled-in response too, since its posterior is as wide as the
    mean loss is large. But if `multilevel`, a far row may belong to a far group or to a peak,
    so that is left to
    the sampler.
    """
    family, counts = block.family, block.counts
    if (
        not (resistant := family.resistant)
        or 2 * block.X.shape[1] > len(block.X)
        or not any(block.X[:, j].any() for j in range(block.X.shape[1]))
    ):
        return block
    y = less_offset(block.y, None if block.offset is None else np.atleast_2d(block.offset.T)[0])
    pilot = Pilot(_whitened(block), y)
    eta = pilot.rough_quantile(resistant.level)
    reach = FAR * pilot.spreads(y - eta)
    pulled = np.clip(y, eta - reach, eta + reach)
    family = resistant.narrowed(UNIT_SLACK * Moments.of(pulled, counts).sd or np.inf)
    if multilevel or not (loss := family.working):
        return replace(block, family=family)
    if loss.mean_loss(y - eta, counts) <= LOSS_SLACK * loss.mean_loss(pulled - eta, counts):
        return replace(block, family=family)
    pulled, eta = pull_in(pilot, eta, lambda y: replace(pilot, y=y).quantile(loss.level), FAR)
    gain = loss.mean_loss(y - eta, counts) / loss.mean_loss(pulled - eta, counts)
    y = pulled if block.offset is None else pulled + block.offset
    return replace(block, family=loss.with_gain(gain), y=y)


def pull_in(
    pilot: Pilot, eta: np.ndarray, fit: Callable[[np.ndarray], np.ndarray], far: float
) -> tuple[np.ndarray, np.ndarray]:
    """The responses, none over `far` spreads from their own fit, and that fit. `eta` is a guess.

    A pulled row that the fit then comes near was no outlier, and is let out tenfold at a time.
    """
    y, slack = pilot.y, np.ones(len(eta))
    for _ in range(MAX_ROUNDS):
        if settled := slack.max() == 1:
            centre, reach = eta, far * pilot.spreads(y - eta)
        pulled = np.clip(y, centre - slack * reach, centre + slack * reach)
        eta = fit(pulled)
        caught = (pulled != y) & (np.sign(y - pulled) * (pulled - eta) < slack * reach / 4)
        if settled and not caught.any():
            return pulled, eta
        slack = np.where(caught, 10 * slack, slack if caught.any() else 1)
    return y, fit(y)


def _whitened(block: Observations) -> RowBlocks:
    """The rows, with orthonormal columns in place of the design's."""
    factor = Factor.of(block.X, None, block.counts)
    redundancy = Redundancy.find(factor.root, factor.rows)
    root = factor.select(redundancy.kept).root
    basis = redundancy.expand(solve_triangular(root, np.eye(len(root))))
    return replace(block, offset=None).row_blocks(block.family.base.kernel(), basis, threads=1)
