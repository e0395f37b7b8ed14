"""The compiled half of a family's predictions."""

import numpy as np


cdef class Mean:
    """An expected response, or several `outputs`, given the linear predictors and parameters.

    A subclass overrides `block`. It changes no state, so threads share it.
    """

    def __cinit__(self):
        self.predictors = self.outputs = 1

    cdef void block(self, DrawBlock draws) noexcept nogil:
        """Write the outputs of up to CHUNK draws."""

    cdef void fill(self, DrawBlock draws) noexcept nogil:
        """Like `block`, for any number."""
        cdef Py_ssize_t left = draws.count
        while left > 0:
            draws.count = min(left, <Py_ssize_t> CHUNK)
            self.block(draws)
            draws.eta, draws.out = draws.eta + CHUNK, draws.out + CHUNK
            draws.parameters, left = draws.parameters + CHUNK, left - CHUNK

    def __call__(self, eta, parameters=()):
        """An array (output, ...). `eta` is (linear predictor, ...), or (...) if there is one.

        The parameters broadcast against it.
        """
        stacked, own = np.shape(eta)[:self.predictors > 1], np.shape(eta)[self.predictors > 1:]
        shape = np.broadcast_shapes(own, *map(np.shape, parameters))
        result = np.empty((self.outputs, *shape))
        if not result.size:
            return result
        eta = eta if own == shape else np.broadcast_to(eta, stacked + shape)
        # Parameters that vary only by draw serve row after row.
        last = shape[len(shape) - 1:]
        by_draw = last >= (16,) and all([np.ndim(x) < 2 for x in parameters])
        columns = np.empty((self.parameters + 1, *(last if by_draw else shape)))
        for k in range(self.parameters):
            columns[k] = parameters[k]
        cdef const double[::1] flat = np.ascontiguousarray(eta, dtype=float).reshape(-1)
        cdef double[::1] given = columns.reshape(-1), out = result.reshape(-1)
        cdef Py_ssize_t row
        cdef DrawBlock draws
        draws.stride, draws.parameters = result[0].size, &given[0]
        draws.count = draws.length = columns[0].size
        with nogil:
            for row in range(draws.stride // draws.count):
                draws.eta, draws.out = &flat[row * draws.count], &out[row * draws.count]
                self.fill(draws)
        return result


cdef class Identity(Mean):
    """The linear predictors themselves."""

    def __init__(self, Py_ssize_t predictors=1):
        self.predictors = self.outputs = predictors

    cdef void block(self, DrawBlock draws) noexcept nogil:
        cdef Py_ssize_t i, k
        for k in range(self.outputs):
            for i in range(k * draws.stride, k * draws.stride + draws.count):
                draws.out[i] = draws.eta[i]
