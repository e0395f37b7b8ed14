"""pmlcore's posteriors in JAX, up to constants, written in the forms that run fastest.

Coefficients are N(0, 5^2) and sigma^2 is inverse-gamma(1, 1). Positive parameters are logarithms.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import sigmoid
from jax.scipy.special import erfc, gammaln, logit, ndtri

Data = dict[str, Array]


class Posterior(NamedTuple):
    size: int
    log_density: Callable[[Array, Data], Array]
    reported: Callable[[np.ndarray], np.ndarray]  # the parameters that are compared, from draws


def on_device(data: dict[str, np.ndarray]) -> Data:
    """X is transposed: XLA's products run faster along its long side."""
    return {name: jnp.array(np.ascontiguousarray(values.T)) for name, values in data.items()}


def normal(x: Array, mean: Array | float, sd: Array | float) -> Array:
    return -jnp.sum(((x - mean) / sd) ** 2) / 2


def log_phi(z: Array) -> Array:
    """Several times as fast as `log_ndtr`, and accurate as far out as these chains go."""
    return jnp.log(erfc(-z / np.sqrt(2)) / 2)


def scaled(rows: Array, log_sigma: Array, count: Array | int) -> Array:
    """Add sigma's prior, and its Jacobian for `count` rows, to standardized log densities."""
    return rows.sum() - (count + 2) * log_sigma - jnp.exp(-2 * log_sigma)


def binomial(eta: Array, y: Array, trials: Array | int = 1) -> Array:
    return jnp.sum(y * eta - trials * jnp.log(1 + jnp.exp(eta)))


def cloglog(eta: Array, y: Array) -> Array:
    rate = jnp.exp(eta)
    return jnp.where(y, jnp.log(-jnp.expm1(-rate)), -rate).sum()


def poisson(eta: Array, y: Array) -> Array:
    return jnp.sum(y * eta - jnp.exp(eta))


def gaussian(eta: Array, log_sigma: Array, y: Array) -> Array:
    return scaled(normal(y, eta, jnp.exp(log_sigma)), log_sigma, len(y))


def lognormal(eta: Array, log_sigma: Array, y: Array, log_y: Array) -> Array:
    return gaussian(eta, log_sigma, log_y)


def student(eta: Array, log_sigma: Array, log_df: Array, y: Array) -> Array:
    z, df = (y - eta) * jnp.exp(-log_sigma), jnp.exp(log_df)
    constant = len(y) * (gammaln((df + 1) / 2) - gammaln(df / 2) - log_df / 2)
    rows = -(df + 1) / 2 * jnp.log(1 + z**2 / df)
    return scaled(rows, log_sigma, len(y)) + constant + normal(log_df, np.log(10), 1)


def tobit(eta: Array, log_sigma: Array, y: Array) -> Array:
    """Censored below at 0."""
    z = (y - eta) * jnp.exp(-log_sigma)
    rows = jnp.where(y > 0, -(z**2) / 2, log_phi(jnp.where(y > 0, 0, z)))
    return scaled(rows, log_sigma, jnp.sum(y > 0))


def median(eta: Array, log_sigma: Array, y: Array) -> Array:
    return scaled(-jnp.abs(y - eta) * jnp.exp(-log_sigma) / 2, log_sigma, len(y))


def negative_binomial(eta: Array, log_shape: Array, y: Array, tally: Array) -> Array:
    """`tally` counts the rows with each value of y, so that few gamma functions are needed."""
    shape, values = jnp.exp(log_shape), jnp.arange(len(tally))
    gammas = tally @ (gammaln(values + shape) - gammaln(shape))
    size = jnp.maximum(jnp.average(values, weights=tally), 1)
    prior = normal(log_shape, jnp.log(2 * size**0.5), 2 + jnp.log(size) / 8)
    return binomial(eta - log_shape, y, y + shape) + gammas + prior


def gamma(eta: Array, log_shape: Array, y: Array, log_y: Array, usual: Array) -> Array:
    """`usual` is the median of the shape's prior."""
    shape = jnp.exp(log_shape)
    constant = len(y) * (shape * log_shape - gammaln(shape))
    rows = shape * jnp.sum(log_y - eta - y * jnp.exp(-eta))
    return rows + constant + normal(log_shape, jnp.log(usual), 2.5)


def log_gamma(x: Array) -> Array:
    """By Stirling's series at x + 6, to nine digits, since `gammaln` and its gradient are slow."""
    up, ends = x + 6, x * (x + 5)
    series = (1 / 12 - (1 / 360 - 1 / 1260 / up**2) / up**2) / up
    return (up - 0.5) * jnp.log(up) - up + series - jnp.log(ends * (ends + 4) * (ends + 6))


def beta(eta: Array, log_precision: Array, y: Array, logs: Array, usual: Array) -> Array:
    """`logs` are those of y and of 1 - y, and `usual` is the median of the precision's prior."""
    precision = jnp.exp(log_precision)
    b = precision - (a := precision * sigmoid(eta))
    rows = jnp.sum(a * logs[0] + b * logs[1] - log_gamma(a) - log_gamma(b))
    return rows + len(y) * gammaln(precision) + normal(log_precision, jnp.log(usual), 2.5)


def beta_binomial(eta: Array, log_precision: Array, y: Array, trials: Array, tally: Array) -> Array:
    """`tally` counts the rows with each number of trials."""
    precision, size = jnp.exp(log_precision), trials.mean()
    b = precision - (a := precision * sigmoid(eta))
    rows = log_gamma(a + y) - log_gamma(a) + log_gamma(b + trials - y) - log_gamma(b)
    wholes = tally @ (gammaln(jnp.arange(len(tally)) + precision) - gammaln(precision))
    prior = normal(log_precision, jnp.log(4 * size**0.5), 2 + jnp.log(size) / 8)
    return rows.sum() - wholes + prior


def tweedie(
    eta: Array, log_dispersion: Array, odds: Array, y: Array, log_amounts: Array, prior: Array
) -> Array:
    """The series is a polynomial, summed only where y > 0. These rows need no more terms."""
    a, b, shape, j = sigmoid(odds), sigmoid(-odds), jnp.exp(-odds), jnp.arange(1, 25)
    log_z = shape * (log_amounts - log_dispersion - jnp.log(a)) - log_dispersion - jnp.log(b)
    coefficients = jnp.exp(-gammaln(j + 1) - gammaln(j * shape))
    series = log_z + jnp.log(jnp.polyval(coefficients[::-1], jnp.exp(log_z), unroll=len(j)))
    rows = jnp.sum(jnp.exp(b * eta) / b + y * jnp.exp(-a * eta) / a) * jnp.exp(-log_dispersion)
    return series.sum() - rows + normal(log_dispersion, prior[0], prior[1]) + normal(odds, 0, 1)


def ordinal(cdf: Callable, link: Callable) -> Callable[..., Array]:
    """The intercept is minus the first cutpoint."""

    def log_density(eta: Array, *log_gaps: Array, y: Array, tally: Array) -> Array:
        logs = jnp.array(log_gaps)
        cuts = jnp.concatenate([jnp.array([-30.0, 0]), jnp.exp(logs).cumsum(), jnp.array([30.0])])
        usual = jnp.diff(link(tally.cumsum()[:-1] / len(y)))
        rows = jnp.log(cdf(cuts[y + 1] - eta) - cdf(cuts[y] - eta))
        return rows.sum() + normal(logs, jnp.log(usual), 1.5)

    return log_density


def negative_binomial_hazard(eta: Array, log_shape: Array) -> Array:
    """A count's hazard is -log P(y = 0). Poisson's is exp(eta)."""
    return jnp.exp(log_shape) * jnp.log(1 + jnp.exp(eta - log_shape))


def inflated(count: Callable[..., Array], hazard: Callable[..., Array]) -> Callable[..., Array]:
    """`y` has only the rows above zero, which come first. The last parameter is logit(zero)."""

    def log_density(eta: Array, *logs: Array, y: Array, zeros: Array, **aids: Array) -> Array:
        (*own, odds), (above, at_zero) = logs, jnp.split(eta, [len(y)])
        either = jnp.log(jnp.exp(odds) + jnp.exp(-hazard(at_zero, *own)))
        rows = count(above, *own, y=y, **aids) + either.sum() + binomial(odds, 0, len(eta))
        return rows + normal(odds, logit(zeros[0] / len(eta) / 2), 2)

    return log_density


def hurdle(
    inner: Callable[..., Array], hazard: Callable[..., Array] | None = None
) -> Callable[..., Array]:
    """The rows are those above zero, and `zeros` counts the rest. A `hazard` truncates a count."""

    def log_density(eta: Array, *logs: Array, zeros: Array, **columns: Array) -> Array:
        (*own, odds), total = logs, len(eta) + zeros[0]
        cut = jnp.log(1 - jnp.exp(-hazard(eta, *own))).sum() if hazard else 0
        rows = inner(eta, *own, **columns) - cut + binomial(odds, zeros[0], total)
        return rows + normal(odds, logit(zeros[0] / total), 2)

    return log_density


# The number of parameters besides the coefficients, and the log likelihood with their priors.
REGRESSIONS: dict[str, tuple[int, Callable[..., Array]]] = {
    "probit": (0, lambda eta, y: log_phi((2 * y - 1) * eta).sum()),
    "logit": (0, binomial),
    "binomial": (0, binomial),
    "cloglog": (0, cloglog),
    "poisson": (0, poisson),
    "known sd": (0, lambda eta, y, sd: normal(y, eta, sd)),
    "gaussian": (1, gaussian),
    "student": (2, student),
    "tobit": (1, tobit),
    "quantile": (1, median),
    "negative binomial": (1, negative_binomial),
    "gamma": (1, gamma),
    "lognormal": (1, lognormal),
    "beta": (1, beta),
    "beta-binomial": (1, beta_binomial),
    "tweedie": (2, tweedie),
    "zero-inflated poisson": (1, inflated(poisson, jnp.exp)),
    "zero-inflated negative binomial": (2, inflated(negative_binomial, negative_binomial_hazard)),
    "hurdle poisson": (1, hurdle(poisson, jnp.exp)),
    "hurdle negative binomial": (2, hurdle(negative_binomial, negative_binomial_hazard)),
    "hurdle gamma": (2, hurdle(gamma)),
    "hurdle lognormal": (2, hurdle(lognormal)),
    "ordinal logit": (2, ordinal(sigmoid, logit)),
    "ordinal probit": (2, ordinal(lambda z: erfc(-z / np.sqrt(2)) / 2, ndtri)),
}


def regression(model: str, terms: int) -> Posterior:
    extras, likelihood = REGRESSIONS[model]

    def log_density(point: Array, data: Data) -> Array:
        beta, columns = point[:terms], {name: data[name] for name in data if name != "X"}
        return likelihood(beta @ data["X"], *point[terms:], **columns) + normal(beta, 0, 5)

    first = int(model.startswith("ordinal"))
    return Posterior(terms + extras, log_density, lambda draws: draws[..., first:terms])


def multinomial(terms: int) -> Posterior:
    """Three classes."""

    def log_density(point: Array, data: Data) -> Array:
        second, third = (beta @ data["X"] for beta in point.reshape(2, terms))
        chosen = (data["y"] == 1) * second + (data["y"] == 2) * third
        return jnp.sum(chosen - jnp.log(1 + jnp.exp(second) + jnp.exp(third))) + normal(point, 0, 5)

    return Posterior(2 * terms, log_density, lambda draws: draws)


def grouped(terms: int, levels: list[int]) -> Posterior:
    """The effects are centred, which suits groups as large as these. Their sds are half-normal."""
    ends = np.cumsum([terms, 2, levels[0]])

    def log_density(point: Array, data: Data) -> Array:
        beta, log_sds, first, second = jnp.split(point, ends)
        sds, eta = jnp.exp(log_sds), beta @ data["X"] + first[data["g1"]] + second[data["g2"]]
        effects = normal(first, 0, sds[0]) + normal(second, 0, sds[1])
        scales = normal(sds, 0, 1) + (1 - jnp.array(levels)) @ log_sds
        return binomial(eta, data["y"]) + normal(beta, 0, 5) + effects + scales

    def reported(draws: np.ndarray) -> np.ndarray:
        return np.dstack([draws[..., :terms], np.exp(draws[..., terms : terms + 2])])

    return Posterior(terms + 2 + sum(levels), log_density, reported)


def horseshoe(terms: int) -> Posterior:
    """Non-centred, on standardized columns: (intercept, z, local scales, global scale, sigma)."""

    def coefficients(point: Array) -> Array:
        scales = jnp.exp(point[..., terms:-2] + point[..., -2:-1])
        return jnp.concatenate([point[..., :1], point[..., 1:terms] * scales], axis=-1)

    def log_density(point: Array, data: Data) -> Array:
        y, local, (log_scale, log_sigma) = data["y"], point[terms:-2], point[-2:]
        weak, slopes = 2.5 * y.std(), terms - 1
        # The global scale's prior expects five slopes to escape shrinkage, as pmlcore's does.
        relative = log_scale - log_sigma - np.log(5 / (slopes - 5) / np.sqrt(len(y)))
        half_t = relative - 2 * jnp.log1p(jnp.exp(2 * relative) / 3)
        half_cauchy = jnp.sum(local - jnp.log1p(jnp.exp(2 * local)))
        normals = normal(point[0], y.mean(), weak) + normal(point[1:terms], 0, 1)
        likelihood = gaussian(coefficients(point) @ data["X"], log_sigma, y)
        return likelihood + normals + half_cauchy + half_t

    return Posterior(2 * terms + 1, log_density, lambda draws: np.array(coefficients(draws)))


def posterior(model: str, data: dict[str, np.ndarray]) -> Posterior:
    terms = data["X"].shape[1]
    if model == "grouped":
        return grouped(terms, [int(data[name].max()) + 1 for name in ("g1", "g2")])
    special = {"multinomial": multinomial, "horseshoe": horseshoe}
    return special[model](terms) if model in special else regression(model, terms)
