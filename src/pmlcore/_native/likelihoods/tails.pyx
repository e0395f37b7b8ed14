"""The base of the likelihoods that can be censored."""

from libc.string cimport memcpy

from pmlcore._native.likelihoods.likelihood cimport (
    MOST_DECLARED, Likelihood, RowBlock, scores_of, varies,
)
from pmlcore._native.simd cimport BLOCK, total as add_all

cdef double STEP = 1e-4  # in a parameter's logarithm


cdef class Continuous(Likelihood):
    """A density that has tails. A subclass overrides `tails` and `tail_derivatives`.

    A row's `side` is 1 for the chance of a response above y, -1 for that of one below it, and 0
    for the density at y. One loop serves all three, since they share most of their work.
    """

    cdef void tails(self, RowBlock rows, const double* side, double* value) noexcept nogil:
        """As `values`, with the logarithm of the tail in the rows that have a side."""

    cdef double tail_total(self, RowBlock rows, const double* side) noexcept nogil:
        cdef double value[BLOCK]
        self.tails(rows, side, value)
        return add_all(value, rows.count)

    cdef void tail_derivatives(
        self, RowBlock rows, const double* side, double* score, double* curvature
    ) noexcept nogil:
        """As `derivatives`, of the `tails`."""

    cdef void lesser_sides(self, RowBlock rows, double* side) noexcept nogil:
        """Write the side of each y that faces away from the centre."""
        cdef Py_ssize_t i
        for i in range(rows.count):
            side[i] = 1 if rows.y[i] > rows.eta[i] else -1

    cdef void difference(
        self, RowBlock rows, const double* side, Py_ssize_t k, double* score
    ) noexcept nogil:
        """Write the scores of the declared parameter k in the rows that have a side."""
        cdef double eta[(1 + MOST_DECLARED) * BLOCK]
        cdef double parameter[MOST_DECLARED]
        cdef double ends[2][BLOCK]
        cdef double* column = scores_of(self, score, k)
        cdef double step
        cdef Py_ssize_t end, i, place = self.places[k]
        cdef RowBlock moved = rows
        moved.eta, moved.parameter = eta, parameter
        for i in range(self.predictors):
            memcpy(eta + i * BLOCK, rows.eta + i * BLOCK, rows.count * sizeof(double))
        for i in range(1 + self.parameters - self.predictors):
            parameter[i] = rows.parameter[i]
        for end in range(2):
            step = STEP if end else -STEP
            if varies(self, k):
                for i in range(place * BLOCK, place * BLOCK + rows.count):
                    eta[i] = rows.eta[i] + step
            else:
                parameter[place - self.predictors] = rows.parameter[place - self.predictors] + step
            self.tails(moved, side, ends[end])
        for i in range(rows.count):
            column[i] = (ends[1][i] - ends[0][i]) / (2 * STEP) if side[i] != 0 else column[i]
