"""Hamiltonian and slice transitions around a Gaussian approximation of the posterior."""

from libc.math cimport ceil, cos, exp, sin
from libc.string cimport memcpy
from numpy.random.c_distributions cimport random_standard_uniform

from pmlcore._native.densities.density cimport Density
from pmlcore._native.simd cimport add_multiple, dot
from pmlcore._native.samplers.slicing cimport slice_step
from pmlcore._native.task cimport Chain, workspace
from pmlcore._native.variates.normal cimport fill_normal


cdef class Whitened(Density):
    """A density of the point mean + root z, as one of z. An `upper` root is triangular."""

    cdef Density density
    cdef const double[::1] mean
    cdef const double[:, ::1] root
    cdef double[::1] point, gradient
    cdef bint upper

    def __init__(self, Density density, mean, root, upper=True):
        self.density, self.mean, self.root, self.upper = density, mean, root, upper
        self.point, self.gradient = workspace(len(mean)), workspace(len(mean))

    cdef const double* place(self, const double* z) noexcept nogil:
        cdef Py_ssize_t j, k, size = self.mean.shape[0]
        for j in range(size):
            k = j * self.upper
            self.point[j] = self.mean[j] + dot(&self.root[j, k], z + k, size - k)
        return &self.point[0]

    cdef double value(self, const double* z) noexcept nogil:
        return self.density.value(self.place(z))

    cdef void add_gradient(self, const double* z, double* gradient) noexcept nogil:
        cdef Py_ssize_t j, k, size = self.mean.shape[0]
        self.gradient[:] = 0
        self.density.add_gradient(self.place(z), &self.gradient[0])
        for j in range(size):
            k = j * self.upper
            add_multiple(gradient + k, self.gradient[j], &self.root[j, k], size - k)


cdef class SplitHamiltonian(Chain):
    """Split HMC (Shahbaba, Lan, Johnson and Neal 2014), for a density of z that is near N(0, I).

    The motion under N(0, I) is an exact rotation, and the rest of the log density gives kicks.
    A path lasts about `duration`, in steps of at most `step_size`. For another centred Gaussian,
    a subclass changes the velocity, its energy and the kick.
    """

    def __init__(self, z, generator, Density density, prepared=True):
        """Unless it is `prepared`, the owner sets `kick` and `log_density` before each path."""
        super().__init__(z, generator)
        self.density, self.size = density, len(z)
        self.kick, self.trial_kick = workspace(self.size), workspace(self.size)
        self.trial, self.momentum = workspace(self.size), workspace(self.size)
        if prepared:
            self.find_kick(&self.state[0], &self.kick[0])
            self.log_density = density.value(&self.state[0])

    cdef void draw_velocity(self, double* velocity) noexcept nogil:
        fill_normal(self.rng, velocity, self.size)

    cdef double kinetic_energy(self, const double* velocity) noexcept nogil:
        return 0.5 * dot(velocity, velocity, self.size)

    cdef void find_kick(self, const double* z, double* kick) noexcept nogil:
        """Write the gradient of log density + |z|^2 / 2."""
        memcpy(kick, z, self.size * sizeof(double))
        self.density.add_gradient(z, kick)

    cdef void step(self) noexcept nogil:
        cdef double* z = &self.trial[0]
        cdef double* p = &self.momentum[0]
        cdef double* kick = &self.trial_kick[0]
        cdef Py_ssize_t _step, j, size = self.size
        # Jitter breaks resonances, and the shorter steps get a chain off a steep wall.
        cdef double duration = self.duration * (0.7 + 0.6 * random_standard_uniform(self.rng))
        cdef double limit = self.step_size * (0.3 if self.done % 16 == 15 else 1)
        cdef Py_ssize_t steps = <Py_ssize_t> ceil(duration / limit)
        cdef double angle = duration / steps, cosine = cos(angle), sine = sin(angle)

        for j in range(size):
            z[j], kick[j] = self.state[j], self.kick[j]
        self.draw_velocity(p)
        cdef double start = self.log_density - self.kinetic_energy(p)
        for _step in range(steps):
            if self.cancelled:
                return
            add_multiple(p, angle / 2, kick, size)
            for j in range(size):
                z[j], p[j] = cosine * z[j] + sine * p[j], cosine * p[j] - sine * z[j]
            self.find_kick(z, kick)
            add_multiple(p, angle / 2, kick, size)

        cdef double log_density = self.density.value(z)
        cdef double log_ratio = log_density - self.kinetic_energy(p) - start
        if not log_ratio > -1000:
            self.divergences += 1
            return
        cdef double acceptance = exp(min(log_ratio, 0))
        self.accepted += acceptance
        if random_standard_uniform(self.rng) < acceptance:
            self.log_density = log_density
            for j in range(size):
                self.state[j], self.kick[j] = z[j], kick[j]


cdef class CoordinateSlices(Chain):
    """A slice step (Neal 2003) along each coordinate of z in turn. It needs no smoothness."""

    cdef Density density
    cdef Py_ssize_t moving
    cdef double log_density

    def __init__(self, z, generator, Density density):
        super().__init__(z, generator)
        self.density, self.log_density = density, density.value(&self.state[0])

    cdef void step(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.state.shape[0]):
            if self.cancelled:
                return
            self.moving = j
            self.state[j] = slice_step(
                self.rng, slice_height, <void*> self, self.state[j], &self.log_density, 3
            )


cdef double slice_height(void* context, double value) noexcept nogil:
    (<CoordinateSlices> context).state[(<CoordinateSlices> context).moving] = value
    return (<CoordinateSlices> context).density.value(&(<CoordinateSlices> context).state[0])
