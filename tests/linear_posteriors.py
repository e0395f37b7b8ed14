"""Any Gaussian model's posterior, by quadrature over its scales with whole kernel matrices."""

from itertools import product

import numpy as np
from scipy import special, stats
from support import SIGMAS, assert_expectation

NODES = 14
SPLINE_VARIANCE = stats.betaprime(0.25, 1.5, scale=25)  # in the family's units


def half_t(scale):
    return lambda sd: np.log(2) + stats.t.logpdf(sd, 3, 0, scale)


def spline_sd(y):
    return lambda sd: SPLINE_VARIANCE.logpdf(sd**2 / y.var()) + np.log(2 * sd / y.var())


def inverse_gamma_sd(shape, scale):
    return lambda sd: stats.invgamma.logpdf(sd**2, shape, scale=scale) + np.log(2 * sd)


def spline_kernel(x):
    """That of a twice integrated white noise less its line, with a mean variance of 1."""
    lines = np.linalg.qr(np.vander(x, 2)).Q
    rest = np.eye(len(x)) - lines @ lines.T
    kernel = rest @ np.abs(np.subtract.outer(x, x)) ** 3 @ rest
    return kernel / np.mean(np.diag(kernel))


def gram(*columns):
    return sum(np.outer(column, column) for column in columns)


def same(labels):
    return 1.0 * np.equal.outer(*[np.asarray(labels)] * 2)


def least_ess(fit):
    return fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None)


def assert_evidence(fit, expected, error=0.0):
    evidence = fit.log_evidence()
    assert abs(evidence.estimate - expected) < SIGMAS * np.hypot(evidence.se, error)


class LinearPosterior:
    """y ~ N(f, sigma^2) and f ~ N(`centre`, covariance(*scales)). A missing y is only predicted.

    `priors` gives each scale's log density by its name in the `fit`, whose draws only place the
    grid. The first is sigma, unless the `noise` is known. `hidden` gives the logarithms at which to
    try scales that the fit does not report.
    """

    def __init__(self, fit, y, covariance, priors, *, centre=0.0, noise=None, hidden=()):
        axes = [hidden[name] if name in hidden else _axis(fit.draws[name]) for name in priors]
        self.logs = dict(zip(priors, np.array([*product(*axes)]).T, strict=True))
        self.log_priors = {name: priors[name](np.exp(x)) for name, x in self.logs.items()}
        each = (
            _given_scales(np.asarray(y - centre), covariance(*scales), noise or scales[0])
            for scales in product(*map(np.exp, axes))
        )
        heights, means, variances, self.held_out = map(np.array, zip(*each, strict=True))
        heights += sum(self.logs.values()) + sum(self.log_priors.values())
        self.mass = special.softmax(heights)
        self.log_evidence = special.logsumexp(heights) + sum(np.log(a[1] - a[0]) for a in axes)
        ends = (self.mass @ (x == end) for x in self.logs.values() for end in (x.min(), x.max()))
        assert max(ends) < 1e-3, "the grid cuts the posterior off"
        self.mean = centre + self.mass @ means
        self.sd = np.sqrt(self.mass @ (variances + (centre + means - self.mean) ** 2))

    def assert_draws(self, fit, table):
        """The first two moments of the log scales, and of f in every row."""
        for name in self.logs.keys() & fit.draws.keys():
            centre, drawn = self.mass @ self.logs[name], np.log(fit.draws[name])
            assert_expectation(drawn, centre)
            assert_expectation((drawn - centre) ** 2, self.mass @ (self.logs[name] - centre) ** 2)
        predicted, error = fit.predict(table), least_ess(fit) ** -0.5
        assert np.abs((predicted["estimate"] - self.mean) / self.sd).max() < SIGMAS * error
        assert np.abs(predicted["sd"] / self.sd - 1).max() < SIGMAS * error

    def assert_loo(self, fit):
        """The error of importance weights falls as draws^(k - 1), once Pareto k is past 1/2."""
        loo, exact = fit.loo(), -special.logsumexp(-self.held_out, axis=0, b=self.mass[:, None])
        assert not len(loo.unreliable)
        errors = least_ess(fit) ** (loo.pareto_k.clip(0.5, 0.7) - 1)
        assert (abs(loo.pointwise - exact) < SIGMAS * errors).all()
        assert abs(loo.elpd - exact.sum()) < SIGMAS * np.linalg.norm(errors)


def _axis(draws):
    low, high = np.log([draws.min(), draws.max()])
    return np.linspace(low - (high - low) / 6, high + (high - low) / 6, NODES)


def _given_scales(y, covariance, sigma):
    """The log likelihood, f's means and variances, and each row's log density given the others."""
    seen = ~np.isnan(y)
    y, across = y[seen], covariance[seen]
    precision = np.linalg.inv(across[:, seen] + sigma**2 * np.eye(len(y)))
    solved, own = precision @ y, np.diag(precision)
    return (
        (np.linalg.slogdet(precision / (2 * np.pi))[1] - y @ solved) / 2,
        solved @ across,
        np.diag(covariance) - np.sum(across * (precision @ across), axis=0),
        (np.log(own / (2 * np.pi)) - solved**2 / own) / 2,
    )
