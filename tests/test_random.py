import _thread
import ctypes
import threading
import tracemalloc

import mpmath as mp
import numpy as np
import pytest
from scipy import LowLevelCallable, special, stats

from pmlcore._native.variates import polya_gamma as native_polya_gamma
from pmlcore._native.variates import truncated as native_truncated
from pmlcore.errors import PmlError
from pmlcore.random import polya_gamma, truncated_normal

INF, NAN = np.inf, np.nan
DRAWS = 50_001


def assert_uniform(u):
    """Kolmogorov and Smirnov's test at the level 1e-5, and a count of each far tail."""
    assert stats.ks_1samp(u, lambda x: x, method="asymp").pvalue > 1e-5
    fewest, most = stats.binom.interval(1 - 1e-5, u.size, 1e-3)
    assert fewest <= np.sum(u < 1e-3) <= most
    assert fewest <= np.sum(u > 1 - 1e-3) <= most


def assert_mean(values, expected):
    assert abs(values.mean() - float(expected)) < 4.5 * values.std() / np.sqrt(values.size)


def truncated_cdf(z, start, stop):
    """The CDF of a standard normal between two bounds, or its complement for a negative pair."""
    sign = np.where(start > -stop, 1, -1)
    near, far = np.maximum(start, -stop), np.maximum(stop, -start)
    log_tail = special.log_ndtr(-near)
    return np.expm1(special.log_ndtr(-sign * z) - log_tail) / np.expm1(
        special.log_ndtr(-far) - log_tail
    )


def polya_gamma_cdf(x, b, z):
    """The alternating sum of inverse Gaussian CDFs (Polson, Scott and Windle 2013)."""
    root, c = np.sqrt(4 * x), abs(z) / 2
    total = 0
    for n in range(30):
        a = 2 * n + b
        log_weight = b * np.logaddexp(c, -c) + np.log(special.binom(n + b - 1, n))
        total += (-1) ** n * (
            np.exp(log_weight - a * c + special.log_ndtr(c * root - a / root))
            + np.exp(log_weight + a * c + special.log_ndtr(-c * root - a / root))
        )
    return total


def log_laplace(t, b, z):
    """log E exp(-t PG(b, z))."""
    return b * (mp.log(mp.cosh(z / 2)) - mp.log(mp.cosh(mp.sqrt(z * z / 4 + t / 2)))).real


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("start", "stop"),
    [
        *[(start, INF) for start in (-INF, -1e20, -3, 0, 1, 7.99, 8.01, 40, 1e3)],
        *[(-1, 2), (-0.3, 0.3), (2, 3), (7.9, 7.92), (9, 9.1), (40, 41), (-50, 60)],
        *[(0, 0.009), (-0.004, 0.005), (7, 7.009), (0, 0.011)],
    ],
)
def test_truncated_normal_has_the_right_distribution(start, stop, side):
    start, stop = sorted([side * start, side * stop])
    lower, upper = 3 + 2 * start, 3 + 2 * stop
    x = truncated_normal(3, 2, lower, upper, size=DRAWS, rng=1)
    assert lower <= x.min() <= x.max() <= upper
    assert_uniform(truncated_cdf((x - 3) / 2, start, stop))


def test_each_row_has_its_own_truncated_normal():
    rng = np.random.default_rng(2)
    mean, sd = rng.normal(0, 6, 300_001), rng.uniform(0.5, 2, 300_001)
    lower, upper = np.array([(0, INF), (-INF, 0), (-1, 2), (1, 1.001)])[rng.choice(4, sd.size)].T
    x = truncated_normal(mean, sd, lower, upper, rng=rng)
    assert_uniform(truncated_cdf(*((values - mean) / sd for values in (x, lower, upper))))


def test_mean_beyond_forty_standard_deviations():
    assert_mean(truncated_normal(0, lower=40, size=DRAWS, rng=3), 40.024969)


@pytest.mark.parametrize("distance", [1e6, 1e12, 1e200])
def test_the_farthest_tails_are_exponential(distance):
    assert_uniform(np.exp(-distance * truncated_normal(-distance, lower=0, size=DRAWS, rng=4)))
    assert_uniform(np.exp(distance * truncated_normal(distance, upper=0, size=DRAWS, rng=5)))


@pytest.mark.parametrize(("mean", "lower"), [(0, -5e-10), (0, 0), (0, 3), (0, -40), (1e4, 1)])
def test_a_sliver_is_filled_evenly(mean, lower):
    upper = lower + 1e-9
    x = truncated_normal(mean, 1, lower, upper, size=DRAWS, rng=6)
    assert lower <= x.min() <= x.max() <= upper
    assert_uniform((x - lower) / (upper - lower))


def test_extreme_parameters_give_draws_inside_the_bounds():
    sizes = np.array([5e-324, 1e-300, 1e-9, 1, 1 + 2e-16, 1e6, 1e6 + 1e-9, 1e300])
    points = np.r_[-sizes, 0, sizes]
    grid = np.array(np.meshgrid(points, sizes, np.r_[-INF, points], np.r_[points, INF]))
    mean, sd, lower, upper = grid[:, grid[2] < grid[3]]
    x = truncated_normal(mean, sd, lower, upper, rng=7)
    assert np.all(np.isfinite(x) & (lower <= x) & (x <= upper))


@pytest.mark.parametrize(
    ("b", "z"),
    [
        *[(1, z) for z in (0, 1, -2.07, 2.09, 5, 200, 1e4)],
        *[(0.01, 0), (0.5, 0), (0.9, 3), (2.5, 0), (3, -4), (40, 4.2), (40, 200)],
    ],
)
def test_polya_gamma_has_the_right_distribution(b, z):
    assert_uniform(polya_gamma_cdf(polya_gamma(b, z, size=20_001, rng=8), b, z))


def test_each_row_has_its_own_polya_gamma():
    rng = np.random.default_rng(9)
    b, z = rng.choice([0.3, 1, 2, 3.5], DRAWS), rng.normal(0, 3, DRAWS)
    assert_uniform(polya_gamma_cdf(polya_gamma(b, z, rng=rng), b, z))


@pytest.mark.parametrize(
    ("b", "z", "size"),
    [
        *[(1, z, 2_000_000) for z in (0, 2.07, 2.09)],
        *[(1, 200, DRAWS), (2.5, 0, DRAWS), (0.01, 1, DRAWS), (32, 1, DRAWS)],
        *[(32.5, z, DRAWS) for z in (0, 0.019, 0.021, 3.8, 3.9)],
        *[(b, z, DRAWS) for b in (1e4, 1e6) for z in (0, 9, 14.3, 200, 1e4)],
    ],
)
def test_polya_gamma_moments_and_laplace_transform(b, z, size):
    x = polya_gamma(b, z, size=size, rng=10)
    with mp.workdps(40):
        b, z = mp.mpf(b), mp.mpf(z)
        mean, variance, third = (
            float(mp.diff(lambda t: log_laplace(-t, b, z), 0, order)) for order in (1, 2, 3)
        )
        t = 1 / np.sqrt(variance)
        laplace = mp.exp(t * mean + log_laplace(t, b, z))
    x -= mean
    assert_mean(x, 0)
    assert_mean(x * x, variance)
    assert_mean(x * x * x, third)
    assert_mean(np.exp(-t * x), laplace)


def test_polya_gamma_survives_extreme_parameters():
    b = np.array([5e-324, 1e-300, 1e-9, 1, 33, 1e18, 1e300, 1.7e308])[:, None]
    z = np.array([0, 5e-324, 1e-160, 1, 40, 800, 1e160, np.finfo(float).max])
    x = polya_gamma(b, z, size=(20, 8, 8), rng=11)
    assert np.all(np.isfinite(x) & (x >= 0))
    certain = (b >= 1e18) | (b >= 1) & (z >= 1e160)
    z = np.maximum(z, 1e-9)
    mean = b / 2 * np.tanh(z / 2) / z
    np.testing.assert_allclose(x[:, certain] / mean[certain], 1, rtol=1e-7)


def fill_in_place(module, name, values):
    """Call a C function that the Gibbs sweeps use, block by block as they do."""
    exported = LowLevelCallable(module.__pyx_capi__[name])
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(
        exported.function, exported.signature.encode()
    )
    fill = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_ssize_t)(address)
    bits, out = np.random.PCG64(12), values.copy()
    for block in np.split(out, range(128, out.size, 128)):
        fill(bits.ctypes.bit_generator, block.ctypes.data, block.ctypes.data, block.size)
    return out


def test_the_sweeps_draws_are_right_and_a_wild_row_spoils_no_other():
    eta = np.random.default_rng(13).normal(0, 6, DRAWS)
    eta[::50] = np.resize([NAN, INF, -INF], eta[::50].size)
    tame = np.isfinite(eta)
    latent = fill_in_place(native_truncated, "fill_positive_normal", eta)
    omega = fill_in_place(native_polya_gamma, "fill_polya_gamma", eta)
    assert np.isnan([latent[np.isnan(eta)], omega[np.isnan(eta)]]).all()
    assert_uniform(truncated_cdf(latent[tame] - eta[tame], -eta[tame], INF))
    assert_uniform(polya_gamma_cdf(omega[tame], 1, eta[tame]))


def positive_normal(mean, **options):
    return truncated_normal(mean, lower=0, **options)


def unit_polya_gamma(z, **options):
    return polya_gamma(1, z, **options)


@pytest.mark.parametrize("sampler", [positive_normal, unit_polya_gamma])
class TestConventions:
    def test_scalars_give_a_float(self, sampler):
        assert type(sampler(1)) is float

    @pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (127,), (129,), (2, 3, 50)])
    def test_shape_comes_from_size_or_from_the_arguments(self, sampler, shape):
        x = sampler(1, size=shape, rng=0)
        assert x.shape == shape
        assert np.all(x > 0)
        assert np.unique(x).size == x.size
        np.testing.assert_array_equal(sampler(np.ones(shape), rng=0), x)

    def test_layout_and_type_do_not_matter(self, sampler):
        values = np.tile(np.arange(-10.0, 11), (30, 1))
        frozen = values.copy()
        frozen.flags.writeable = False
        expected = sampler(values, rng=0)
        np.testing.assert_array_equal(values, frozen)
        for same in (
            frozen,
            values[0],
            values.tolist(),
            np.asfortranarray(values),
            np.repeat(values, 2, axis=1)[:, ::2],
            values[::-1, ::-1].copy()[::-1, ::-1],
            *(values.astype(dtype) for dtype in ("f4", "i4", ">f8")),
        ):
            np.testing.assert_array_equal(sampler(same, size=values.shape, rng=0), expected)

    def test_a_seed_repeats_and_a_generator_moves_on(self, sampler):
        rng = np.random.default_rng(5)
        first, second = sampler(0, size=9, rng=rng), sampler(0, size=9, rng=rng)
        np.testing.assert_array_equal(sampler(0, size=9, rng=5), first)
        assert not np.isin(second, first).any()

    def test_a_32_bit_generator_serves_too(self, sampler):
        x, y = (
            sampler(1, size=DRAWS, rng=bits(0)) for bits in (np.random.MT19937, np.random.PCG64)
        )
        assert stats.ks_2samp(x, y).pvalue > 1e-5

    def test_scalars_are_not_copied_to_full_size(self, sampler):
        tracemalloc.start()
        x = sampler(1, size=(500, 600))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.1 * x.nbytes


def test_ctrl_c_stops_a_long_call_early():
    rng = np.random.default_rng(0)
    untouched = rng.bit_generator.state

    def interrupt_once_drawing():
        while rng.bit_generator.state == untouched:
            pass
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_drawing, daemon=True).start()
    with pytest.raises(KeyboardInterrupt) as stopped:
        polya_gamma(32, 1, size=10**7, rng=rng)
    (loop,) = (entry for entry in stopped.traceback if entry.name == "_draw")
    assert loop.locals["first"] < 5 * 10**6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: truncated_normal(0, 1, 1, 1), "lower is 1.0 and upper is 1.0"),
        (lambda: truncated_normal(0, 1, [0, 3], 2), "lower is 3.0 and upper is 2.0 at index 1"),
        (lambda: truncated_normal(0, lower=INF), "lower must be below upper"),
        (lambda: truncated_normal(0, upper=NAN), "upper is nan"),
        (lambda: truncated_normal([[0, NAN]]), "mean is nan at index 0, 1"),
        (lambda: truncated_normal(INF), "mean must be finite"),
        (lambda: truncated_normal(0, 0), "sd must be positive"),
        (lambda: truncated_normal(0, INF), "sd must be finite"),
        (lambda: truncated_normal("a"), "mean must be a real number"),
        (lambda: truncated_normal(np.array([1j])), "mean must be a real number"),
        (lambda: truncated_normal([0, 1], [1, 2, 3]), r"sd has shape \(3,\)"),
        (lambda: truncated_normal([0, 1], size=1), r"to size \(1,\)"),
        (lambda: truncated_normal(0, size=-1), "size must be"),
        (lambda: truncated_normal(0, size=2.5), "size must be"),
        (lambda: truncated_normal(0, rng="seed"), "rng must be"),
        (lambda: polya_gamma(0, 1), "b must be positive"),
        (lambda: polya_gamma([1, -1], 1), "b is -1.0 at index 1"),
        (lambda: polya_gamma(INF, 1), "b must be finite"),
        (lambda: polya_gamma(1, NAN), "z must be finite"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(PmlError, match=message):
        call()
