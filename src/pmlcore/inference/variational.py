"""Variational Bayes with a full-covariance Gaussian, checked by importance weights.

Mean-field factors over the latent variables would make the sds too small. This fit keeps every
correlation, and integrates the latent variables out.
"""

import time

import numpy as np

from pmlcore import progress
from pmlcore.diagnostics import Check, efficiency, pareto_smooth
from pmlcore.inference.closed import draws_from
from pmlcore.inference.gaussian.dense import DenseGaussian, cubature, maximize_elbo
from pmlcore.inference.mode import rough_mode
from pmlcore.inference.optimizing import closed_form
from pmlcore.inference.result import Result, Settings
from pmlcore.model import Model

MAX_STEPS = 200
TOLERANCE = 1e-6
# Multiply-adds for one step. Large tables get few cubature points, but are nearly Gaussian.
STEP_COST = 5e8
TRIAL_DRAWS = 4000
# How far reweighting may move a mean, in sds, and an sd, as a share of itself.
MAX_SHIFT, MAX_STRETCH = 0.25, 0.15


def variational(model: Model, settings: Settings) -> Result:
    rng = settings.generator().spawn(1)[0]
    affordable = STEP_COST / (2 * model.size * (model.likelihood.cost + model.size**2))
    z = cubature(model.size, int(np.clip(affordable, 2, 500)), rng)
    fitted = rough_mode(model).laplace()

    progress.stage("Maximizing the ELBO")
    fitted, change, elbo = maximize_elbo(model, fitted, z, TOLERANCE, MAX_STEPS)

    started = time.perf_counter()
    settled = Check("ELBO", change < 1e3 * TOLERANCE, f"its last step had size {change:.1g}")
    weights = _check_weights(model, fitted, rng)
    form = closed_form(model, fitted)
    return Result(
        "vb",
        draws_from(form, model, settings),
        closed_form=form,
        statistics={"elbo": elbo},
        checks=(settled, weights),
        advice='The posterior is not close to a Gaussian. method="auto" samples it exactly.',
        seconds_checking=time.perf_counter() - started,
    )


def _check_weights(model: Model, fitted: DenseGaussian, rng: np.random.Generator) -> Check:
    """Reweight draws towards the posterior (Yao, Vehtari, Simpson and Gelman 2018).

    Pareto k ignores scale, so it counts against the fit only if the weights are uneven too.
    """
    progress.stage("Checking")
    z = rng.standard_normal((TRIAL_DRAWS, model.size))
    log_weights = model.log_posterior(fitted.points(z)) - fitted.log_density(z)
    smoothed, shape = pareto_smooth(log_weights)
    weights, steps = np.exp(smoothed), model.directions(z @ fitted.root.T)
    steps = (steps - steps.mean(axis=0)) / steps.std(axis=0)
    means = weights @ steps
    shift, stretch = np.abs(means).max(), np.abs(np.sqrt(weights @ (steps - means) ** 2) - 1).max()
    reliable = shape <= 0.7 or efficiency(smoothed) > 0.7
    return Check(
        "Importance weights",
        bool(reliable and shift <= MAX_SHIFT and stretch <= MAX_STRETCH),
        f"Pareto k is {shape:.2f}; reweighting moves a mean by up to {shift:.2f} sds, "
        f"and an sd by up to {stretch:.0%}",
    )
