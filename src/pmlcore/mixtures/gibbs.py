"""The posterior around EM's optimum, by Gibbs sampling, with the components relabelled to match."""

from typing import Any

import numpy as np

from pmlcore import progress
from pmlcore._native.algebra.matrix import BLOCK_ROWS
from pmlcore._native.learning.mixture import MixtureGibbs
from pmlcore.diagnostics import Check, diagnose_chains
from pmlcore.inference import Settings
from pmlcore.inference.chains import run_chains
from pmlcore.inference.sampling import mixing_checks
from pmlcore.mixtures.em import Problem
from pmlcore.mixtures.gaussians import Gaussians
from pmlcore.mixtures.parameters import Parameters

WARM_UP = 300
# Of the weights' Dirichlet prior. At 1, a component that overlaps another would often empty.
CONCENTRATION = 4.0
# The rows that a mean's prior is worth.
STRENGTH = 0.25
# The most multiply-adds that a longer run may take. They are counted so that seeds repeat.
EFFORT = 1e11


def sample_posterior(
    problem: Problem, optimum: Gaussians, parameters: Parameters, settings: Settings
) -> tuple[Gaussians, tuple[Check, ...]]:
    """The draws and their checks. Unless `draws` is set, longer runs follow until one passes."""
    count, columns = optimum.means.shape
    settings.require_room(count * (1 + columns + columns**2))
    options = prior_of(problem, optimum)
    options |= {"x": problem.panels, "rows": len(problem.Z)}
    options |= problem.structure._asdict()
    chains = [
        MixtureGibbs(_start(optimum, len(problem.Z), rng), rng, **options)
        for rng in settings.generator().spawn(settings.chains)
    ]
    progress.stage("Warming up")
    run_chains(chains, 1, WARM_UP, problem.threads)

    draws, thin = settings.shape[1], 1
    cost = settings.chains * draws * (len(problem.Z) + BLOCK_ROWS) * problem.cost(count)
    while True:
        progress.stage(f"Sampling (gibbs, {draws * thin:,} steps a chain)")
        states = run_chains(chains, draws, thin, problem.threads)
        weights, means, roots = np.split(states, [count, count * (columns + 1)], axis=-1)
        factors = np.linalg.inv(roots.reshape(*weights.shape, columns, columns))
        found = Gaussians(weights, means.reshape(*weights.shape, columns), factors @ factors.mT)
        found = relabel(found, optimum)
        diagnostics = diagnose_chains(parameters.values(found), problem.threads)
        checks = tuple(mixing_checks(diagnostics, parameters.names))
        thin *= 4
        if all(c.passed for c in checks) or settings.draws or thin > max(4, EFFORT / cost):
            return found, checks


def prior_of(problem: Problem, optimum: Gaussians) -> dict[str, Any]:
    """A weak conjugate prior, on the scale of the components and not of the table.

    A precision's prior mean is the mean of EM's, so a wide component cannot widen a narrow one.
    Where the floor held a component up, its prior adds the same scatter. A mean's prior is centred
    on EM's: one wide enough to cover every cluster would favour leaving components empty.
    """
    rows, columns = problem.Z.shape
    free = problem.unfloored(optimum.means, problem.expect(optimum)[1])
    counts = rows * (np.ones_like(free.weights) if problem.structure.shared else free.weights)
    lift = counts[:, None, None] * (problem.floored(free).covariances - free.covariances)
    df = 2 + (1 if problem.structure.diagonal else columns)
    return {
        "scales": df * np.linalg.inv(np.mean(optimum.roots.mT @ optimum.roots, axis=0)) + lift,
        "df": df,
        "centres": optimum.means,
        "strength": STRENGTH,
        "concentration": CONCENTRATION,
    }


def relabel(draws: Gaussians, pivot: Gaussians) -> Gaussians:
    """Permute each draw's components to have the least KL divergence from the pivot's."""
    from scipy.optimize import linear_sum_assignment

    count = len(pivot.weights)
    # What depends on one component alone is the same for every permutation, and is left out.
    costs = np.empty((*draws.weights.shape, count))
    for k, root in enumerate(pivot.roots):
        distances = np.square((draws.means - pivot.means[k]) @ root.T).sum(axis=-1)
        traces = np.tensordot(draws.covariances, root.T @ root)
        height = np.log(pivot.weights[k]) + np.log(root.diagonal()).sum()
        costs[..., k] = draws.weights * ((distances + traces) / 2 - height)
    orders = [linear_sum_assignment(cost.T)[1] for cost in costs.reshape(-1, count, count)]
    chain, draw = np.ogrid[: len(costs), : costs.shape[1]]
    order = np.reshape(orders, draws.weights.shape)
    return draws.each(lambda array: array[chain[..., None], draw[..., None], order])


def _start(optimum: Gaussians, rows: int, rng: np.random.Generator) -> np.ndarray:
    """The optimum, with its means moved by about three standard errors."""
    noise = optimum.draw(np.arange(len(optimum.weights)), rng) - optimum.means
    means = optimum.means + 3 * noise / np.sqrt(9 + rows * optimum.weights[:, None])
    return np.concatenate([optimum.weights, means.ravel(), optimum.roots.ravel()])
