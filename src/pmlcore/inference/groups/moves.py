"""Which moves a sweep takes beside its Hamiltonian paths."""

import numpy as np

from pmlcore._native.densities.density import Density
from pmlcore._native.samplers.moves import Jump, Move, Redraw, Rescale
from pmlcore.inference.gaussian.arrow import ArrowGaussian, Priors
from pmlcore.inference.groups.modes import has_torn_levels
from pmlcore.model import Model
from pmlcore.model.level_blocks import ByLevel
from pmlcore.model.terms.group import GroupTerm, group_spread

# For levels of so many rows, the sds, in the family's units, past which many of them have all their
# rows at one end of the response.
SIZES, WIDE = (3, 8), (2.0, 3.3)
ROOMY, MOST_SLIDES = 2.0, 6  # The first is an sd of z, over the largest that chance would give.
RARELY = 0.2  # the share of sweeps that try jumps, where no level is seen to need them


def extra_moves(model: Model, state: np.ndarray, priors: Priors, rearrange: ByLevel) -> list[Move]:
    """One chain's further moves, chosen at a state that is typical of the posterior."""
    family, rows, moves = model.family, model.likelihood, list[Move]()
    for term in () if family.linear_predictors or rows.coupled else model.groups:
        wide = np.interp(model.rows.observations / term.basis.levels, SIZES, WIDE)
        if family.heavy_tailed and model.index.sigma is not None:
            rate = 1.0 if has_torn_levels(model, state) else RARELY
            shared = rearrange(rows, term.basis).compiled(), priors[term], len(state)
            moves.append(Jump(*shared, rows.density(), term.basis, model.index.sigma, rate))
        elif _is_separable(model, term) and group_spread(term, state) > wide * model.unit(term):
            moves.append(Redraw(rearrange(rows, term.basis).compiled(), priors[term], len(state)))
    # Where the classes are separated, a learned scale has its prior's tail, which paths miss.
    if family.scores and (moves or len(model.unpenalized.scales) or model.smooths):
        moves.append(_rescale(model, model.density(list(priors.values()))))
    return moves


def roomy_directions(gaussian: ArrowGaussian, states: np.ndarray) -> np.ndarray:
    """The directions, each an sd long, in which states spread far wider than the approximation.

    The curvature at a wall hides the room beside it, which paths then cross only by diffusion.
    """
    z, members = gaussian.scores(states)[0], gaussian.blocks[0].members
    z = np.nan_to_num(z - z.mean(axis=0), posinf=0, neginf=0)
    weights, sizes, _ = np.linalg.svd(z, full_matrices=False)
    count = min(np.sum(sizes > ROOMY * np.sqrt(z.shape).sum()), MOST_SLIDES)
    directions = np.zeros((count, states.shape[1]))
    directions[:, members] = weights[:, :count].T @ states[:, members] / len(states) ** 0.5
    return directions


def _is_separable(model: Model, term: GroupTerm) -> bool:
    parameter = model.predictors[term.owner.position].parameter
    return bool(parameter.boundaries) if parameter else model.family.base.separable


def _rescale(model: Model, posterior: Density) -> Rescale:
    """Classes fix the signs of linear predictors far better than their common scale."""
    index, origin = model.index, np.zeros(model.index.size)
    origin[index.coefficients] = model.coordinates.unconstrain(np.zeros(model.coefficients))
    linear = np.r_[index.coefficients, index.effects]
    log_sds = model.unpenalized.scales, *(term.log_sds for term in model.terms)
    logarithmic = np.r_[index.parameters, *log_sds]
    return Rescale(posterior, linear, logarithmic, origin, 5 / model.likelihood.count**0.5)
