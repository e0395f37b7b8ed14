from pmlcore._native.densities.density cimport Density
from pmlcore._native.task cimport Chain


cdef class SplitHamiltonian(Chain):
    cdef Density density
    cdef double[::1] kick, trial, trial_kick, momentum
    cdef double log_density
    cdef Py_ssize_t size
    cdef public double step_size, duration, accepted
    cdef public Py_ssize_t divergences

    cdef void draw_velocity(self, double* velocity) noexcept nogil
    cdef double kinetic_energy(self, const double* velocity) noexcept nogil
    cdef void find_kick(self, const double* z, double* kick) noexcept nogil
