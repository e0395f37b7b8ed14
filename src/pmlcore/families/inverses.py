"""Inverse distribution functions of the gamma, beta and t families, fast enough for rows x draws.

SciPy's take microseconds each. Where there are many draws they are instead interpolated, on a log
or logit scale, to within 0.0005 in u. The lattice is fixed, so no row affects another's answer.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from pmlcore._native.prediction import links
from pmlcore._native.prediction.quantiles import count_up, interpolate

MANY_DRAWS = 100
FEW = 40  # successes or failures, up to which their probabilities are added up
MOST_TERMS = 100  # likewise, for a tail
STEP, SCORE_STEP, LARGEST_SCORE = 1 / 4, 1 / 8, 5
UNIFORMS = special.ndtr(np.arange(-LARGEST_SCORE, LARGEST_SCORE + SCORE_STEP, SCORE_STEP))
TINY = np.finfo(float).tiny
SMALL = 1e-100  # Below it, a distribution function is a power of its argument.
LARGE = 1e6
GUMBEL_VARIANCE = np.pi**2 / 6  # A logistic variable is the difference of two Gumbel ones.
EXPONENTIAL, LOGISTIC = links.Exponential(), links.Logistic()


@dataclass(frozen=True)
class Lattice:
    """A smooth function(u, x, y), tabulated where it is needed within these spans of x and y."""

    function: Callable[..., np.ndarray]
    spans: tuple[tuple[float, float], tuple[float, float]]

    def __call__(self, u: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        shape = np.broadcast_shapes(*map(np.shape, (u, x, y)))
        if len(shape) > 2 or shape[-1:] < (MANY_DRAWS,) or 0 in shape:
            return self.function(u, x, y)
        first, second = map(_nodes, (x, y), self.spans)
        scores = (special.ndtri(u) + LARGEST_SCORE) / SCORE_STEP
        places = np.atleast_2d(x / STEP - first.start), y / STEP - second.start, scores
        found = interpolate(_table(self, first, second), *np.broadcast_arrays(*places))
        if (beyond := np.isnan(found := found.reshape(shape))).any():
            found[beyond] = self.function(*(v[beyond] for v in np.broadcast_arrays(u, x, y)))
        return found


def _nodes(values: np.ndarray, span: tuple[float, float]) -> range:
    ends = np.fmin(np.fmax([np.min(values), np.max(values)], span[0]), span[1])
    low, high = np.floor(ends / STEP).astype(int)
    return range(low - 1, high + 3)


@lru_cache(4)
def _table(lattice: Lattice, first: range, second: range) -> np.ndarray:
    return np.array([[_line(lattice.function, i, j) for j in second] for i in first])


@lru_cache(2**14)
def _line(function: Callable[..., np.ndarray], i: int, j: int) -> np.ndarray:
    return function(UNIFORMS, STEP * i, STEP * j)


def beta_shapes(eta: np.ndarray, precision: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The a and b of Beta(a, b), whose mean has the logit eta."""
    a, b = (np.maximum(precision * LOGISTIC(logit)[0], TINY) for logit in (eta, -eta))
    return a, b


def _log_gamma_quantile(u: np.ndarray, log_shape: np.ndarray, _: np.ndarray) -> np.ndarray:
    x = special.gammaincinv(shape := np.exp(log_shape), u)
    with np.errstate(divide="ignore"):
        tail = (np.log(u) + special.gammaln(shape + 1)) / shape - log_shape
        return np.where(x < SMALL, tail, np.log(x / shape))


def _logit_beta_quantile(u: np.ndarray, eta: np.ndarray, log_precision: np.ndarray) -> np.ndarray:
    """With two `LARGE` shapes, where SciPy crawls, it is Cornish and Fisher's expansion."""
    (a, b), z = beta_shapes(eta, np.exp(log_precision)), special.ndtri(u)
    large = np.minimum(a, b) > LARGE
    exact = _logit_of_inverse(u, np.where(large, 1, a), np.where(large, 1, b))
    a, b = np.maximum(a, LARGE), np.maximum(b, LARGE)
    expansion = eta + z * np.sqrt(1 / a + 1 / b) + (z**2 + 2) / 6 * (1 / b - 1 / a)
    return np.where(large, expansion, exact)


def _logit_of_inverse(u: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Above 1/2 it is found from the other end, where its digits are."""
    high = u > special.betainc(a, b, 0.5)
    u, a, b = np.where(high, 1 - u, u), np.where(high, b, a), np.where(high, a, b)
    x = special.betaincinv(a, b, u)
    with np.errstate(divide="ignore", over="ignore"):
        tail = (np.log(u) + np.log(a) + special.betaln(a, b)) / a
    return np.where(high, -1, 1) * np.where(x > SMALL, special.logit(x), tail)


def _arcsinh_student_quantile(u: np.ndarray, log_df: np.ndarray, _: np.ndarray) -> np.ndarray:
    return np.arcsinh(special.stdtrit(np.exp(log_df), u))


_STUDENT = Lattice(_arcsinh_student_quantile, ((-1, 20), (0, 0)))
_GAMMA = Lattice(_log_gamma_quantile, ((-5, 40), (0, 0)))
_BETA = Lattice(_logit_beta_quantile, ((-20, 20), (-3, 40)))


def student_quantile(u: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Exact, unless the degrees of freedom vary by row."""
    if np.ndim(df) < 2:
        return special.stdtrit(df, u)
    return np.sinh(_STUDENT(u, np.log(df), np.zeros(())))


def gamma_quantile(u: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The quantile function of a gamma whose mean is 1."""
    return EXPONENTIAL(_GAMMA(u, np.log(shape), np.zeros(())))[0]


def beta_quantile(u: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> np.ndarray:
    return LOGISTIC(_BETA(u, eta, np.log(precision)))[0]


def beta_binomial_quantile(
    u: np.ndarray, eta: np.ndarray, precision: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """Exact within `FEW` of either end. Further in, it is right to within 0.0005 in u."""
    a, b = beta_shapes(eta, precision)
    if np.all(trials <= 2 * FEW):
        return _from_an_end(a > b, u, a, b, trials)
    found = _like_a_beta(u, eta, precision, trials)
    near = np.minimum(found, trials - found) <= FEW
    cells = np.broadcast_arrays(2 * found > trials, u, a, b, trials)
    found[near] = _from_an_end(*(values[near] for values in cells))
    return found


def beta_binomial_tails(
    k: np.ndarray, eta: np.ndarray, precision: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """P(y <= k) and P(y > k), for whole numbers k from -1 up."""
    k, n, a, b = np.broadcast_arrays(k, trials, *beta_shapes(eta, precision))
    top = 2 * k >= n  # The failures are counted there.
    k, a, b = np.where(top, n - k - 1, k), np.where(top, b, a), np.where(top, a, b)
    found, few = np.zeros(k.shape), k < MOST_TERMS
    found[few] = _added_up(k[few], n[few], a[few], b[few])
    found[~few] = _chance_below(a[~few], b[~few], k[~few] + 1, (n - k)[~few])
    rest = np.maximum(1 - found, np.finfo(float).eps)
    return np.where(top, [rest, found], [found, rest])


def _added_up(k: np.ndarray, n: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    total, logs = np.zeros(len(k)), special.betaln(a, b + n) - special.betaln(a, b)
    for j in range(int(k.max(initial=-1)) + 1):
        total += np.exp(logs) * (j <= k)
        left = np.maximum(n - j, 1)
        logs += np.log(left * (a + j) / ((j + 1) * (b + (left - 1)))) * (j < k)
    return total


def _chance_below(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """P(Beta(a, b) < Beta(c, d)), by quadrature over the logit of the narrower."""
    swap = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = np.where(swap, [d, c, b, a], [a, b, c, d])[..., None]
    nodes, weights = special.roots_hermitenorm(10)
    logits = np.log(c / d) + nodes * np.sqrt(1 / c + 1 / d)
    logs = c * special.log_expit(logits) + d * special.log_expit(-logits) + nodes**2 / 2
    shares = special.softmax(logs + np.log(weights), axis=-1)
    return np.vecdot(shares, special.betainc(a, b, special.expit(logits)))


def _like_a_beta(
    u: np.ndarray, eta: np.ndarray, precision: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """Round a stretched beta that has the count's first three moments."""
    n, mean = np.maximum(trials, 2), LOGISTIC(eta)[0]
    sd = np.sqrt(n * (n + precision) / (1 + precision))  # over sqrt(mean * (1 - mean))
    skew = np.minimum((precision + 2 * n) / ((precision + 2) * sd), 1)  # in like units
    root = (1 + np.sqrt(1 - skew**2)) / skew
    share = beta_quantile(u, eta, np.maximum(root**2 - 1, 1e-20))
    return np.asarray(np.rint(n * mean + sd * root * (share - mean)).clip(0, trials))


def _from_an_end(
    top: np.ndarray, u: np.ndarray, a: np.ndarray, b: np.ndarray, trials: np.ndarray
) -> np.ndarray:
    """Count the failures where `top`, and otherwise the successes."""
    cells = np.broadcast_arrays(
        np.where(top, 1 - u, u), np.where(top, b, a), np.where(top, a, b), trials
    )
    u, a, b, n = (np.ascontiguousarray(values, dtype=float).ravel() for values in cells)
    counts = count_up(u, a, b, n, 2 * FEW).reshape(cells[0].shape)
    return np.where(top, trials - counts, counts)
