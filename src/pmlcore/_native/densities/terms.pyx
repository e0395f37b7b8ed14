"""The priors of terms: coefficients that are Gaussian given the term's own scales."""

import numpy as np

from libc.math cimport M_PI, exp as scalar_exp, log as scalar_log, sqrt
from numpy.random cimport bitgen_t

from pmlcore._native.algebra.arrow cimport BlockArrow
from pmlcore._native.densities.density cimport Density
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.simd cimport total
from pmlcore._native.special cimport exp, log

cdef double LEAST_SHARE = 1e-18  # of a Gaussian process's variance, for one frequency


cdef class TermPrior(Density):
    """The log density of a term's coefficients and of its `scales`, which are positions.

    The gradient is in the coefficients only. `width` is about the scales' sd given the
    coefficients. `places` gives each position its row in a matrix.
    """

    def __init__(self, scales, Density hyperprior, width):
        self.scales, self.hyperprior, self.width = np.array(scales, np.intp), hyperprior, width

    def confine(self, Density region):
        """Add a log indicator to the scales' prior."""
        self.hyperprior = self.hyperprior + region

    cdef double prepare(self, const double* point) noexcept nogil:
        """Find the precision, and return all of the log density but its quadratic form."""
        return 0

    cdef double add_precision(
        self, BlockArrow matrix, const Py_ssize_t* places, double* shift
    ) noexcept nogil:
        """Add the precision, and its product with the mean. Return the quadratic form at zero."""
        return 0

    cdef double trace(self, BlockArrow covariance, const Py_ssize_t* places) noexcept nogil:
        """The trace of the precision times a covariance."""
        return 0

    cdef double given_coefficients(self, const double* point) noexcept nogil:
        """The value, where only the scales have moved since it was last taken."""
        return self.value(point)

    cdef double update_centred(self, bitgen_t* rng, double* point) noexcept nogil:
        """Update the scales given the coefficients. Return the log density's gain."""
        cdef double before = self.value(point), current = before
        cdef Py_ssize_t k
        self.point = point
        for k in range(self.scales.shape[0]):
            self.moving = self.scales[k]
            slice_step(
                rng, centred_height, <void*> self, point[self.moving], &current, 3 * self.width
            )
        return current - before

    def traces(self, const double[:, ::1] points, BlockArrow covariance, Py_ssize_t[::1] places):
        result = np.empty(points.shape[0])
        cdef Py_ssize_t m
        for m in range(points.shape[0]):
            self.prepare(&points[m, 0])
            result[m] = self.trace(covariance, &places[0])
        return result


cdef double centred_height(void* term, double x) noexcept nogil:
    (<TermPrior> term).point[(<TermPrior> term).moving] = x
    return (<TermPrior> term).given_coefficients((<TermPrior> term).point)


cdef class Diagonal(TermPrior):
    """root[j] * point[positions[j]] ~ N(target[j], 1) independently, as `prepare` sets them."""

    def __init__(self, positions, scales, hyperprior):
        self.positions = np.array(positions, np.intp).ravel()
        self.root, self.target = np.zeros((2, len(self.positions)))
        super().__init__(scales, hyperprior, 1 / sqrt(len(self.positions) + 1))

    cdef double normalizer(self) noexcept nogil:
        cdef double result = -self.root.shape[0] * scalar_log(2 * M_PI) / 2
        cdef Py_ssize_t j
        for j in range(self.root.shape[0]):
            result += log(self.root[j])
        return result

    cdef double value(self, const double* point) noexcept nogil:
        cdef double squares = 0, result = self.prepare(point)
        cdef Py_ssize_t j
        for j in range(self.root.shape[0]):
            squares += (self.root[j] * point[self.positions[j]] - self.target[j]) ** 2
        return result - squares / 2

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        cdef Py_ssize_t j, at
        self.prepare(point)
        for j in range(self.root.shape[0]):
            at = self.positions[j]
            gradient[at] -= self.root[j] * (self.root[j] * point[at] - self.target[j])

    cdef double add_precision(
        self, BlockArrow matrix, const Py_ssize_t* places, double* shift
    ) noexcept nogil:
        cdef double squares = 0
        cdef Py_ssize_t j, place
        for j in range(self.root.shape[0]):
            place = places[self.positions[j]]
            matrix.entry(place, place)[0] += self.root[j] ** 2
            shift[place] += self.root[j] * self.target[j]
            squares += self.target[j] ** 2
        return -squares / 2

    cdef double trace(self, BlockArrow covariance, const Py_ssize_t* places) noexcept nogil:
        cdef double result = 0
        cdef Py_ssize_t j, place
        for j in range(self.root.shape[0]):
            place = places[self.positions[j]]
            result += self.root[j] ** 2 * covariance.entry(place, place)[0]
        return result

    def roots(self, const double[:, ::1] points):
        """The inverse sds, as (point, coefficient)."""
        result = np.empty((points.shape[0], self.root.shape[0]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t m
        for m in range(points.shape[0]):
            self.prepare(&points[m, 0])
            out[m] = self.root
        return result


cdef class Normal(Diagonal):
    """A known root and target, with a flat prior where the root is 0, and a known `constant`.

    If `sigma` is the position of a log sd, the prior's sds are in units of that one.
    """

    cdef const double[::1] given_root, given_target
    cdef double constant
    cdef Py_ssize_t sigma, proper

    def __init__(self, positions, root, target, double constant, sigma=None):
        super().__init__(positions, (), Density())
        self.given_root, self.given_target, self.constant = root, target, constant
        self.root, self.target = np.array(root), np.array(target)
        self.sigma, self.proper = -1 if sigma is None else sigma, np.count_nonzero(root)

    cdef double prepare(self, const double* point) noexcept nogil:
        if self.sigma < 0:
            return self.constant
        cdef double inverse = scalar_exp(-point[self.sigma])
        cdef Py_ssize_t j
        for j in range(self.root.shape[0]):
            self.root[j] = inverse * self.given_root[j]
            self.target[j] = inverse * self.given_target[j]
        return self.constant - self.proper * point[self.sigma]

    cdef void add_gradient(self, const double* point, double* gradient) noexcept nogil:
        Diagonal.add_gradient(self, point, gradient)
        if self.sigma >= 0:
            gradient[self.sigma] += 2 * (self.prepare(point) - self.value(point)) - self.proper


cdef class Roughness(Diagonal):
    """A spline's prior: coefficient j has the precision sum_k penalties[k, j] / sd[k]^2."""

    cdef const double[:, ::1] penalties

    def __init__(self, positions, scales, hyperprior, penalties):
        super().__init__(positions, scales, hyperprior)
        self.penalties = penalties

    cdef double prepare(self, const double* point) noexcept nogil:
        cdef double precision
        cdef Py_ssize_t j, k
        self.root[:] = 0
        for k in range(self.penalties.shape[0]):
            precision = scalar_exp(-2 * point[self.scales[k]])
            for j in range(self.root.shape[0]):
                self.root[j] += precision * self.penalties[k, j]
        for j in range(self.root.shape[0]):
            self.root[j] = sqrt(self.root[j])
        return self.normalizer() + self.hyperprior.value(point)


cdef class Spectrum(Diagonal):
    """A Gaussian process's prior: the amplitude's square is shared out by the spectral density.

    The scales are the log amplitude and each input's log length scale. `frequencies` is (input,
    coefficient), and repeats for each of several `curves`. The kernel is Matern's with this
    `smoothness`, or the squared exponential if that is infinite.
    """

    cdef const double[:, ::1] frequencies
    cdef double smoothness, curves

    def __init__(self, positions, scales, hyperprior, frequencies, smoothness, curves):
        super().__init__(positions, scales, hyperprior)
        self.frequencies, self.smoothness, self.curves = frequencies, smoothness, curves

    cdef double prepare(self, const double* point) noexcept nogil:
        cdef Py_ssize_t j, k, size = self.root.shape[0], inputs = self.frequencies.shape[0]
        cdef double length, nu = self.smoothness
        cdef double* work = &self.root[0]
        self.root[:] = 0
        for k in range(inputs):
            length = scalar_exp(point[self.scales[1 + k]])
            for j in range(size):
                work[j] += (length * self.frequencies[k, j]) ** 2 / 2
        if nu < 1e300:
            for j in range(size):
                work[j] = (nu + inputs / 2.0) * log(1 + work[j] / nu)
        for j in range(size):
            work[j] = exp(-work[j]) + LEAST_SHARE
        cdef double mass = total(work, size) / self.curves * scalar_exp(-2 * point[self.scales[0]])
        for j in range(size):
            work[j] = sqrt(mass / work[j])
        return self.normalizer() + self.hyperprior.value(point)


cdef class LocalScales(Diagonal):
    """Coefficient j is N(centre[j], local[j]^2), or if `shrunk`, N(centre[j], (scale local[j])^2).

    It is conditional on `local`, which a sampler changes in place. The global scale is the one
    in `scales`, or else the known `log_scale`. Its prior is in units of the sd whose logarithm is
    at the position `unit`, unless that is None. A `slab` thins the local scales' tail, which makes
    their prior depend on the global scale.
    """

    def __init__(
        self, positions, scales, *, centre, local, shrunk, log_scale, scale_prior, unit, slab
    ):
        super().__init__(positions, scales, Density())
        self.centre, self.local, self.shrunk, self.slab = centre, local, shrunk, slab
        self.known_log_scale, self.scale_prior = log_scale, scale_prior
        self.unit, self.slopes = -1 if unit is None else unit, np.count_nonzero(shrunk)

    @property
    def arrays(self):
        return np.asarray(self.local), np.asarray(self.shrunk)

    cdef double log_scale(self, const double* point) noexcept nogil:
        return point[self.scales[0]] if self.scales.shape[0] else self.known_log_scale

    cdef double global_density(self, double log_scale, const double* point) noexcept nogil:
        """The global scale's log prior, with the constants that normalize the local scales'."""
        cdef double log_unit = 0 if self.unit < 0 else point[self.unit]
        cdef double log_mass = 0 if self.slab is None else self.slab.log_mass(scalar_exp(log_scale))
        return self.scale_prior.at(log_scale - log_unit) - self.slopes * log_mass

    cdef double scale_density(self, double log_scale, const double* point) noexcept nogil:
        """The global scale's log prior, given the local scales."""
        if self.scale_prior is None:
            return 0
        if self.slab is None:
            return self.global_density(log_scale, point)
        return self.global_density(log_scale, point) + self.slab.log_factors(
            scalar_exp(log_scale), self.local, self.shrunk
        )

    cdef double prepare(self, const double* point) noexcept nogil:
        cdef double log_scale = self.log_scale(point), scale = scalar_exp(log_scale)
        cdef Py_ssize_t j
        for j in range(self.root.shape[0]):
            self.root[j] = 1 / (self.local[j] * (scale if self.shrunk[j] else 1))
            self.target[j] = self.root[j] * self.centre[j]
        return self.normalizer() + self.scale_density(log_scale, point)
