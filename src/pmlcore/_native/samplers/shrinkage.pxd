from libc.math cimport exp, log, sqrt

from pmlcore._native.densities.density cimport ScaleDensity
from pmlcore._native.algebra.shrinkage_regression cimport Regression
from pmlcore._native.densities.terms cimport LocalScales
from pmlcore._native.task cimport Chain


# Random walks, each with a width of its own. Distributional parameter k has the width EXTRA + k.
cdef enum:
    COLLAPSED, CENTRED, STRETCH, PATH, EXTRA


# A fresh local scale is log-logistic about `signal` with probability `share`, and else about 1.
cdef struct Guide:
    double signal, share


# `log_ratio` is the prior's part of the acceptance ratio.
cdef struct Proposal:
    double local, log_local, log_ratio
    bint afresh


cdef class MixtureChain(Chain):
    cdef Regression regression
    cdef LocalScales prior
    cdef ScaleDensity local_prior
    cdef double[::1] beta, local, log_local, u, e, widths
    cdef const unsigned char[::1] shrunk
    cdef double log_scale, intercept_df, intercept_scale
    cdef bint learns_scale
    cdef Py_ssize_t size
    cdef public double tuning

    cdef double scale_density(self, double log_scale) noexcept nogil
    cdef void tune(self, Py_ssize_t move, double acceptance) noexcept nogil
    cdef double walk(self, Py_ssize_t move) noexcept nogil
    cdef bint accepts(self, Py_ssize_t move, double log_ratio) noexcept nogil
    cdef Proposal propose_local(self, Py_ssize_t j, double scale, Guide guide) noexcept nogil
    cdef void set_local(self, Py_ssize_t j, Proposal proposal) noexcept nogil
    cdef void update_centred(self) noexcept nogil
    cdef void update_intercept_sd(self) noexcept nogil
    cdef void draw_normals(self) noexcept nogil
    cdef void load(self) noexcept nogil
    cdef void publish(self) noexcept nogil


cdef inline double log_marginal(double sd, double curvature, double pull) noexcept nogil:
    """The log integral of N(b; 0, sd^2) exp(-(curvature b - pull)^2 / (2 curvature)) over b."""
    cdef double spread = 1 + curvature * sd * sd
    return -0.5 * (log(spread) + pull * pull / (curvature * spread))


cdef inline Guide guide_for(double scale, double curvature, double pull) noexcept nogil:
    """Roughly the horseshoe's conditional: the local scale that fits the slope, and its odds."""
    cdef double z2 = 1 + pull * pull / curvature
    cdef Guide guide
    guide.signal = sqrt(1 + z2 / (curvature * scale * scale))
    guide.share = 0.95 / (1 + 2 * guide.signal * sqrt(z2) * exp(-0.5 * z2))
    return guide


cdef inline double guided_density(double local, Guide guide) noexcept nogil:
    """The proposal density of a fresh local scale's logarithm."""
    cdef double signal = guide.share * guide.signal / (guide.signal + local) ** 2
    return local * (signal + (1 - guide.share) / (1 + local) ** 2)
