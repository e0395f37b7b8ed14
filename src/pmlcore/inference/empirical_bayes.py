"""Ridge at the scale that maximizes the evidence (MacKay 1992)."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from pmlcore.diagnostics import Check
from pmlcore.inference.closed import draws_from
from pmlcore.inference.gaussian.dense import DenseGaussian
from pmlcore.inference.marginal import LaplaceMarginal, Peak
from pmlcore.inference.marginal_mode import Search
from pmlcore.inference.optimizing import closed_form
from pmlcore.inference.result import Result, Settings
from pmlcore.model import Model
from pmlcore.model.index import positions

NOISELESS = 4.0  # a fall of log sigma that only an interpolating fit makes
COLLAPSED = 0.05  # an effective number of slopes that counts as none


def maximize_evidence(model: Model, settings: Settings) -> Result:
    """Search from the best scale on a grid. No step lowers the evidence.

    The family's parameters maximize it too, and the coefficients' sds take all as known. Those
    other than sigma keep their priors, without which df and shape could run off to infinity.
    """
    reduced, basis = _in_span_of_rows(model)
    reduced = replace(reduced, parameter_prior=replace(model.parameter_prior, sigma=None))
    marginal, index = LaplaceMarginal(reduced, reduced.terms, hyperprior=False), reduced.index
    steps = np.outer(np.arange(-4, 7), np.isin(np.arange(index.size), reduced.unpenalized.scales))
    best = max(map(marginal.peak, reduced.start + steps), key=lambda peak: peak.value)
    search = Search(marginal, marginal, best.state)
    mode = search.run()
    state, checks = mode.peak.state, [mode.check]
    if model.linear and state[index.sigma] < reduced.start[index.sigma] - NOISELESS:
        checks.append(Check("Noise", False, "the evidence is greatest with no noise at all"))
    inside = marginal.covariance_root(mode.peak, positions(index.dense))
    # Outside the span of the rows, the slopes keep their prior.
    (scale,) = np.exp(state[index.scales])
    root = basis @ (inside - scale * np.eye(len(inside))) @ basis.T + scale * np.eye(len(basis))
    variances, axes = np.linalg.eigh(mode.covariance)
    root = block_diag(root, axes * np.sqrt(np.minimum(variances, 1)))
    point = np.append(basis @ state[index.dense], state[marginal.outer])
    form = closed_form(model, DenseGaussian(point, root))
    return Result(
        "em",
        draws_from(form, model, settings),
        estimate=model.layout.constrain(form.location),
        closed_form=form,
        statistics={
            "trace": [float(x) for x in (best.value, *search.trace)],
            "cautions": _cautions(reduced, mode.peak, inside),
        },
        checks=tuple(checks),
        advice='method="auto" averages over the scale instead.',
    )


def _in_span_of_rows(model: Model) -> tuple[Model, np.ndarray]:
    """The model in coordinates w, where theta = basis @ w. The data say nothing about the rest."""
    prior, rows = model.prior.shrinkage, model.likelihood
    shrunk = prior.shrunk[: rows.x.shape[1]]
    if rows.count >= np.count_nonzero(shrunk) or rows.owners:
        return model, np.eye(model.coefficients)
    span = np.zeros((len(shrunk), rows.count))
    span[shrunk] = np.linalg.qr(np.hstack(list(rows.x))[shrunk, : rows.count]).Q
    own = np.hstack([np.eye(len(shrunk))[:, ~shrunk], span])
    basis = np.kron(np.eye(rows.kernel.predictors), own)
    shrunk = basis[prior.shrunk].any(axis=0)
    root = np.where(shrunk, 1 / prior.scale, prior.root @ basis)
    prior = replace(prior, root=root, target=root * (prior.mean @ basis), shrunk=shrunk)
    reduced = model.on(replace(rows, x=own.T @ rows.x)).with_prior(prior)
    reduced.start[reduced.index.dense] = prior.mean
    return reduced, basis


def _cautions(model: Model, peak: Peak, root: np.ndarray) -> list[str]:
    """Count the slopes that the data determine, which is MacKay's gamma."""
    variances = np.vecdot(root, root)[model.prior.shrinkage.shrunk]
    if (
        not len(variances)
        or np.sum(1 - variances * np.exp(-2 * peak.state[model.index.scales])) > COLLAPSED
    ):
        return []
    return [
        "The evidence is greatest with every slope at zero. Their intervals take that scale as "
        'known, so they are far too narrow. method="auto" averages over the scale instead.'
    ]
