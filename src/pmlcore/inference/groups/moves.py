"""Which moves a sweep takes beside its Hamiltonian paths."""

import numpy as np

from pmlcore._native.samplers.moves import Jump, Move, Redraw, Rescale
from pmlcore.families import Student
from pmlcore.inference.groups.modes import has_torn_levels
from pmlcore.inference.groups.surrogate import responses
from pmlcore.model.groups import GroupedModel

# For levels of so many rows, the sds, in the family's units, past which many of them have all their
# rows at one end of the response.
SIZES, WIDE = (3, 8), (2.0, 3.3)
RARELY = 0.2  # the share of sweeps that try jumps, where no level is seen to need them


def extra_moves(model: GroupedModel, state: np.ndarray) -> list[Move]:
    """For one chain, given a state that is typical of the posterior."""
    family, size, rows = model.fixed.family, model.state_size, model.likelihood()
    moves: list[Move] = []
    for term, prior in zip(model.terms, model.effect_priors(), strict=True):
        shared = rows, prior, term.grouping.codes.astype(np.int32), size
        wide = np.interp(model.fixed.rows / term.levels, SIZES, WIDE)
        if isinstance(family, Student):
            Z, noise = term.grouping.Z @ term.standardize, len(model.fixed.prior.root)
            rate = 1.0 if has_torn_levels(model, state) else RARELY
            moves.append(Jump(*shared, responses(model), Z, noise, rate))
        elif family.separable and term.spread(state) > wide * model.unit:
            moves.append(Redraw(*shared))
    return [*moves, _rescale(model)] if moves and family.scores else moves


def _rescale(model: GroupedModel) -> Rescale:
    """Classes fix the signs of linear predictors far better than their common scale."""
    fixed, coefficients = model.fixed, len(model.fixed.prior.root)
    origin = np.zeros(model.state_size)
    origin[:coefficients] = fixed.coordinates.locate(np.zeros(coefficients))
    linear = np.r_[:coefficients, fixed.size : model.terms[0].hyper]
    sds = (term.log_sds for term in model.terms)
    logarithmic = np.concatenate([np.arange(coefficients, fixed.size), *sds])
    return Rescale(model.density(), linear, logarithmic, origin, 5 / model.rows.count**0.5)
