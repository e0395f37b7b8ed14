"""Work that runs without the GIL, and that another thread can watch and cancel."""

import numpy as np

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef bitgen_t* bits_of(generator) except NULL:
    """The C face of a NumPy Generator, which the caller must keep alive."""
    return <bitgen_t*> PyCapsule_GetPointer(generator.bit_generator.capsule, "BitGenerator")


cdef double[::1] workspace(Py_ssize_t size):
    return aligned_zeros(size)


def aligned_zeros(Py_ssize_t size):
    """Return zeros that start on a cache line, so that no vector load straddles two."""
    padded = np.zeros(size + 8)
    start = -padded.ctypes.data % 64 // 8
    return padded[start:start + size]


cdef class Task:
    """A kernel counts its steps in `done`, and looks at `cancelled` between blocks of rows."""

    @property
    def stopped(self):
        return bool(self.cancelled)

    def cancel(self):
        self.cancelled = True


cdef class Chain(Task):
    """A Markov chain that owns its generator. A sampler says what one `step` does to `state`."""

    def __init__(self, start, generator):
        self.state = np.array(start, dtype=float)
        self.generator = generator
        self.rng = bits_of(generator)

    cdef void step(self) noexcept nogil:
        pass

    @property
    def position(self):
        """A copy of the current state."""
        return np.array(self.state)

    def run(self, Py_ssize_t draws, Py_ssize_t thin=1):
        """Take `draws * thin` steps, and return every `thin`-th state."""
        kept = np.empty((draws, self.state.shape[0]))
        cdef double[:, ::1] out = kept
        cdef Py_ssize_t i, j
        with nogil:
            for i in range(draws * thin):
                if self.cancelled:
                    break
                self.step()
                self.done += 1
                if (i + 1) % thin == 0:
                    for j in range(out.shape[1]):
                        out[i // thin, j] = self.state[j]
        return kept
