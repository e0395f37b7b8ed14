"""Student errors where the posterior is far from Gaussian: Gibbs sweeps, which need no mode.

With few rows for each coefficient the joint density peaks at sigma = 0, on a spike that has next to
no mass. And a level whose few rows disagree has a mode at each of them.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import cycle

import numpy as np
from scipy.sparse import csr_array

from pmlcore._native.samplers.student import StudentGibbs
from pmlcore.errors import ConvergenceError
from pmlcore.inference.chains import GibbsChains
from pmlcore.inference.draws import Draws
from pmlcore.inference.mode import ROUGH, Mode, find_mode, rough_mode
from pmlcore.inference.sampling import VARIATE_COST
from pmlcore.inference.unbounded import (
    ROWS_FOR_A_MODE,
    Unbounded,
    least_sigma,
    vanishing_sigma,
)
from pmlcore.model import Model
from pmlcore.model.pilot import Pilot

HIGH_LEVERAGE = 0.02
NEGLIGIBLE = 6.0  # how far a mode may fall short of the heaviest in log mass, and still count
OUTLIER = 3.0  # in sigmas

STUDENT_ADVICE = (
    "The rows may split into groups that each have a fit of their own. Look for far values among "
    "the predictors, merge rare levels, or drop terms."
)


def has_student_sweeps(model: Model) -> bool:
    return model.family.heavy_tailed and not model.prior.shrinkage


def student_modes(model: Model) -> list[Mode]:
    """The modes that hold some of the mass by Laplace's approximation, if the rows suffice.

    A search from the model without predictors follows rows of high leverage, though they may be
    outliers. So a second one starts from the fit to the other rows.
    """
    if model.rows.observations < ROWS_FOR_A_MODE * model.index.dense.stop:
        return []
    rows, modes = model.likelihood, []
    squares = np.maximum(np.diag(rows.gram()), 1e-300)  # The columns are orthogonal.
    leverages = np.einsum("bji,bji,j->bi", rows.x, rows.x, 1 / squares).ravel()[: rows.count]
    with suppress(Unbounded, ConvergenceError):
        modes.append(first := rough_mode(model))
        if leverages.max() > 3 * leverages.mean() and leverages.max() > HIGH_LEVERAGE:
            inner = model.reweighted(np.where(leverages > np.quantile(leverages, 0.75), 1e-12, 1))
            second = find_mode(model, ROUGH, find_mode(inner, ROUGH).point)
            if np.linalg.norm(first.laplace().whiten(second.point)) > 1:
                modes.append(second)
        masses = [mode.expansion.value + mode.laplace().log_determinant for mode in modes]
        return [m for m, mass in zip(modes, masses, strict=True) if mass > max(masses) - NEGLIGIBLE]
    return modes[:1]


def median_start(model: Model) -> np.ndarray:
    """A point at the median regression, with sigma at its usual residual."""
    pilot = Pilot.of(model.likelihood)
    eta = pilot.rough_quantile(0.5)
    return np.append(pilot.coefficients(eta), np.log([pilot.usual(pilot.y - eta), 4]))


def has_rivals(model: Model, mode: Mode) -> bool:
    """Whether outliers all but outvote the other rows of a level, which gives it another mode."""
    rows, sigma = model.likelihood, np.exp(mode.point[model.index.sigma])
    residuals = rows.response() - rows.linear_predictor(mode.point[model.index.dense])
    far = np.abs(residuals) > OUTLIER * sigma
    counts = ((np.bincount(cells.codes, far), np.bincount(cells.codes)) for cells in model.cells)
    return any(((outliers > 0) & (2 * outliers + 1 >= sizes)).any() for outliers, sizes in counts)


class StudentChains(GibbsChains):
    def draw(self, draws: int, thin: int) -> Draws:
        drawn = super().draw(draws, thin)
        if drawn.points[..., self.model.index.sigma].min() < _floor(self.model):
            raise vanishing_sigma()
        return drawn


def _floor(model: Model) -> float:
    """A log sigma that is no more than rounding."""
    return np.log(max(100 * least_sigma(model), 1e-150))


def student_sweeps(
    model: Model, modes: list[Mode], generators: list[np.random.Generator]
) -> StudentChains:
    """Gibbs chains that start from the `modes` in turn, so the checks fail if they cannot cross."""
    rows, prior = model.likelihood, model.prior
    X = rows.dense()
    inverse = np.linalg.pinv(replace(rows, weights=None).gram(), hermitian=True)
    starts = [mode.point for mode in modes] or [median_start(model)]

    members = _members(model)
    sums = members @ X
    directions = sums @ inverse
    spanned = np.isclose(np.vecdot(directions, sums), members.sum(axis=1), rtol=1e-9)
    members = members[spanned]
    chains = [
        StudentGibbs(
            start + np.append(np.zeros(model.index.dense.stop), rng.uniform(-1, 1, 2)),
            rng,
            rows=rows.density(),
            root=prior.root,
            target=prior.target,
            parameters_prior=model.parameter_prior.density(model.index),
            directions=directions[spanned],
            starts=members.indptr.astype(np.intp),
            members=members.indices.astype(np.intp),
            floor=_floor(model),
        )
        for start, rng in zip(cycle(starts), generators)
    ]
    cost = rows.count * (3 * VARIATE_COST + model.size**2) + model.size**3
    return StudentChains(model, chains, cost)


def _members(model: Model) -> csr_array:
    """A row for each cell that has several rows, with a 1 for each of them."""
    count = model.likelihood.count
    sizes = np.cumsum([0, *(int(cells.codes.max()) + 1 for cells in model.cells)])
    codes = [cells.codes + first for cells, first in zip(model.cells, sizes, strict=False)]
    places = np.array(codes, dtype=int).ravel(), np.tile(np.arange(count), len(codes))
    members = csr_array((np.ones(len(places[0])), places), (sizes[-1], count))
    return members[members.sum(axis=1) > 1]
