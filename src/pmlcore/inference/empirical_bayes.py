"""Ridge at the scale that maximizes the evidence (MacKay 1992)."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from pmlcore import progress
from pmlcore.diagnostics import Check
from pmlcore.inference.approximation import Approximation
from pmlcore.inference.closed import draws_from
from pmlcore.inference.mode import newton_step
from pmlcore.inference.result import ClosedForm, Result, Settings
from pmlcore.model import Expansion, Model
from pmlcore.model.prior import ModelPrior

# How far the logarithms of the distributional parameters, and of the scale, may move from their starts.
EXTRAS_REACH, SCALE_REACH = 8.0, 16.0
NOISELESS = 4.0  # a fall of log sigma that only an interpolating fit makes
COLLAPSED = 0.05  # an effective number of slopes that counts as none
STEP = 1e-4  # of differences in those logarithms
TOLERANCE = 1e-2  # the largest slope of the log evidence that still counts as level


class Evidence:
    """p(y | distributional parameters, scale) by Laplace's approximation, which is exact if linear.

    The slopes are confined to the span of the rows, since the data say nothing about the rest.
    """

    def __init__(self, model: Model) -> None:
        prior, rows = model.prior, model.likelihood
        assert prior.shrinkage is not None
        shrunk = prior.shrinkage.shrunk[: rows.x.shape[1]]
        basis = np.eye(len(shrunk))
        if rows.count < np.count_nonzero(shrunk):
            span = np.zeros((len(shrunk), rows.count))
            span[shrunk] = np.linalg.qr(np.hstack(list(rows.x))[shrunk, : rows.count]).Q
            basis = np.hstack([basis[:, ~shrunk], span])
            rows = replace(rows, x=basis.T @ rows.x)
        self.basis = np.kron(np.eye(rows.kernel.predictors), basis)
        self.shrunk = self.basis[prior.shrinkage.shrunk].any(axis=0)
        self.root, self.mean = prior.root @ self.basis, prior.mean @ self.basis
        self.model, self.theta = replace(model, likelihood=rows), self.mean

    def __call__(self, logs: np.ndarray) -> float:
        value, _, curvature = self.peak(logs)
        # Without their priors, df and shape could run off to infinity.
        priors = self.model.prior.parameter_priors
        for log, (median, sd) in zip(logs[-1 - len(priors) : -1], priors, strict=True):
            value -= ((log - np.log(median)) / sd) ** 2 / 2
        return value - np.linalg.slogdet(curvature / (2 * np.pi))[1] / 2

    def peak(self, logs: np.ndarray) -> Expansion:
        """Move `theta` to its mode by damped Newton steps, and expand the log joint there."""
        root = np.where(self.shrunk, np.exp(-logs[-1]), self.root)
        prior = ModelPrior(root, root * self.mean, np.log(root).sum(), "")
        given = replace(self.model, prior=prior, start=np.append(self.theta, logs[:-1]))
        size, point, gain = len(root), given.start, np.inf
        for _ in range(100):
            value, gradient, curvature = given.expansion(point)
            here = Expansion(value, gradient[:size], curvature[:size, :size])
            if gain < 1e-10:
                break
            step, _ = newton_step(here)
            gain = here.gradient @ step
            trials = point + np.outer(0.5 ** np.arange(30), np.append(step, 0 * logs[:-1]))
            point = trials[given.log_posterior(trials).argmax() if gain > 1e-3 else 0]
        self.theta = point[:size]
        return here


def maximize_evidence(model: Model, settings: Settings) -> Result:
    """Climb by quasi-Newton steps from the best scale on a grid. No step lowers the evidence.

    The family's parameters maximize it too, and the coefficients' sds take all as known.
    """
    from scipy.optimize import minimize

    progress.stage("Maximizing the evidence")
    evidence, start = Evidence(model), model.start[len(model.prior.root) :]
    grid = start + np.outer(np.arange(-4, 7), np.eye(len(start))[-1])
    heights = [evidence(logs) for logs in grid]
    trace = [float(max(heights))]
    reach = np.append(np.full(len(start) - 1, EXTRAS_REACH), SCALE_REACH)
    found = minimize(
        lambda logs: (-evidence(logs), -_slope(evidence, logs)),
        grid[np.argmax(heights)],
        jac=True,
        method="L-BFGS-B",
        bounds=np.column_stack([start - reach, start + reach]),
        callback=lambda intermediate_result: trace.append(-float(intermediate_result.fun)),
        options={"ftol": 1e-14, "gtol": 1e-6, "maxiter": 200, "maxls": 10},
    )
    steepest = np.abs(found.jac).max()
    level = bool(steepest < TOLERANCE * np.sqrt(model.rows))
    checks = [Check("Optimum", level, f"the log evidence has a slope of {steepest:.1g} there")]
    if model.linear and found.x[0] < start[0] - NOISELESS:
        checks.append(Check("Noise", False, "the evidence is greatest with no noise at all"))
    form = _closed_form(model, evidence, found.x)
    return Result(
        "em",
        draws_from(form, model, settings),
        estimate=model.layout.constrain(form.location),
        closed_form=form,
        statistics={"trace": trace, "cautions": _cautions(evidence, found.x)},
        checks=tuple(checks),
        advice='method="auto" averages over the scale instead.',
    )


def _cautions(evidence: Evidence, logs: np.ndarray) -> list[str]:
    """Count the slopes that the data determine, which is MacKay's gamma."""
    variances = np.diag(np.linalg.inv(evidence.peak(logs).curvature))[evidence.shrunk]
    if not len(variances) or np.sum(1 - variances * np.exp(-2 * logs[-1])) > COLLAPSED:
        return []
    return [
        "The evidence is greatest with every slope at zero. Their intervals take that scale as "
        'known, so they are far too narrow. method="auto" averages over the scale instead.'
    ]


def _slope(evidence: Evidence, logs: np.ndarray) -> np.ndarray:
    steps = STEP * np.eye(len(logs))
    return np.array([evidence(logs + step) - evidence(logs - step) for step in steps]) / (2 * STEP)


def _closed_form(model: Model, evidence: Evidence, logs: np.ndarray) -> ClosedForm:
    """Where the evidence is flat, as it is near a scale of zero, a logarithm's sd stops at 1."""
    steps = 0.01 * np.eye(len(logs))
    bend = np.array([_slope(evidence, logs - s) - _slope(evidence, logs + s) for s in steps]) / 0.02
    precisions, axes = np.linalg.eigh((bend + bend.T) / 2)

    curvature, basis, scale = evidence.peak(logs).curvature, evidence.basis, np.exp(logs[-1])
    inside = Approximation.from_precision(evidence.theta, curvature).root
    # Outside the span of the rows, the slopes keep their prior.
    root = basis @ (inside - scale * np.eye(len(inside))) @ basis.T + scale * np.eye(len(basis))
    root = block_diag(root, axes / np.sqrt(np.maximum(precisions, 1)))
    return Approximation(np.append(basis @ evidence.theta, logs), root).closed_form(model)
