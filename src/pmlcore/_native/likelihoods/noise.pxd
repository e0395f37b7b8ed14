# What the likelihoods of noise around eta share. Their first parameter is log sigma.

from pmlcore._native.likelihoods.likelihood cimport (
    Likelihood, RowBlock, read_parameter, repeat_first,
)
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp


cdef struct Noise:
    double log_sigma[BLOCK]
    double inverse[BLOCK]  # 1 / sigma
    double z[BLOCK]  # (y - eta) / sigma


cdef inline void read_noise(Likelihood own, RowBlock rows, Noise* noise) noexcept nogil:
    cdef Py_ssize_t i, distinct = read_parameter(own, rows, 0, noise.log_sigma)
    for i in range(distinct):
        noise.inverse[i] = exp(min(-noise.log_sigma[i], 700.0))
    repeat_first(noise.inverse, distinct, rows.count)
    for i in range(rows.count):
        noise.z[i] = (rows.y[i] - rows.eta[i]) * noise.inverse[i]
