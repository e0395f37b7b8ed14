"""The wrapper that censors and truncates any continuous likelihood, row by row.

y has the other likelihood's columns, and then each row's side: 1 if the response lies above that
value, -1 if below, and else 0. Unless there are `only_sides`, these follow:

- the row's kind, a sum of the flags below;
- the logarithm of an INTERVAL's width, which times the geometric mean of the densities at its ends
  is its chance if it is narrow;
- the other likelihood's columns at an INTERVAL's upper end, where the first value is its lower;
- and those at the entry of a row that ENTERED late, which is seen only if it lies above that.

An EMPTY row says nothing. A block pays only for the kinds that it holds.
"""

from pmlcore._native.likelihoods.likelihood cimport MOST_DECLARED, Likelihood, RowBlock
from pmlcore._native.likelihoods.tails cimport Continuous
from pmlcore._native.simd cimport BLOCK, total as add_all
from pmlcore._native.special cimport complement, exp, log

cdef enum:
    IS_INTERVAL = 1
    HAS_ENTERED = 2
    IS_EMPTY = 4

INTERVAL, ENTERED, EMPTY = IS_INTERVAL, HAS_ENTERED, IS_EMPTY

# An interval that holds a smaller share of its tail is narrow. Either formula then has nine digits.
cdef double NARROW = 1e-4
# The least log chance of reaching the entry that is divided out. Further out, the quotient of two
# tails would be rounding, which could pass for a good fit.
cdef double LEAST_REACHED = -1e9


cdef struct Derivatives:
    double score[(1 + MOST_DECLARED) * BLOCK]
    double curvature[BLOCK]


# An interval's chance is the tail from its near end, less that from its far end.
cdef struct Ends:
    double side[BLOCK]  # at the first value: an interval's tails, or another row's own side
    double upper_side[BLOCK]  # the same for an interval, and else 0
    double lower[BLOCK]  # the log tails
    double upper[BLOCK]
    double gap[BLOCK]  # the far one less the near one
    bint any_narrow


cdef class Censored(Likelihood):
    cdef Continuous inner
    cdef Py_ssize_t sides, kinds, widths, uppers, entries  # where these start in y
    cdef Py_ssize_t scores
    cdef bint only_sides

    def __init__(self, Continuous inner, Py_ssize_t columns, bint only_sides=False):
        self.inner, self.only_sides = inner, only_sides
        self.parameters, self.scores = inner.parameters, 1 + inner.parameters
        self.sides, self.kinds, self.widths, self.uppers = [(columns + k) * BLOCK for k in range(4)]
        self.entries = self.uppers + columns * BLOCK

    cdef void follow(self, Likelihood outer):
        Likelihood.follow(self, outer)
        self.inner.follow(outer)

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        cdef int kinds = self.kinds_in(rows)
        cdef Py_ssize_t i
        if kinds & IS_INTERVAL:
            self.interval_values(rows, value)
        else:
            self.inner.tails(rows, rows.y + self.sides, value)
        if kinds & HAS_ENTERED:
            self.divide_values(rows, value)
        for i in range(rows.count if kinds & IS_EMPTY else 0):
            value[i] = 0 if has(rows.y[self.kinds + i], IS_EMPTY) else value[i]

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double value[BLOCK]
        if not self.kinds_in(rows):
            return self.inner.tail_total(rows, rows.y + self.sides)
        self.values(rows, value)
        return add_all(value, rows.count)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        cdef int kinds = self.kinds_in(rows)
        cdef Py_ssize_t i, k
        if kinds & IS_INTERVAL:
            self.interval_derivatives(rows, score, curvature)
        else:
            self.inner.tail_derivatives(rows, rows.y + self.sides, score, curvature)
        if kinds & HAS_ENTERED:
            self.divide_derivatives(rows, score, curvature)
        for i in range(rows.count if kinds & IS_EMPTY else 0):
            if has(rows.y[self.kinds + i], IS_EMPTY):
                curvature[i] = 0
                for k in range(self.scores):
                    score[k * BLOCK + i] = 0

    cdef int kinds_in(self, RowBlock rows) noexcept nogil:
        """The flags that any of the rows has."""
        cdef int kinds = 0
        cdef Py_ssize_t i
        for i in range(0 if self.only_sides else rows.count):
            kinds |= <int> rows.y[self.kinds + i]
        return kinds

    cdef void read_ends(self, RowBlock rows, Ends* ends) noexcept nogil:
        """An interval takes the tails that face away from the centre, which keep their digits."""
        cdef const double* kind = rows.y + self.kinds
        cdef const double* side = rows.y + self.sides
        cdef int narrow = 0
        cdef Py_ssize_t i
        self.inner.lesser_sides(rows, ends.upper_side)
        for i in range(rows.count):
            ends.upper_side[i] *= has(kind[i], IS_INTERVAL)
            ends.side[i] = ends.upper_side[i] + side[i]
        self.inner.tails(rows, ends.side, ends.lower)
        self.inner.tails(at(rows, self.uppers), ends.upper_side, ends.upper)
        for i in range(rows.count):
            ends.gap[i] = ends.upper_side[i] * (ends.upper[i] - ends.lower[i])
            ends.gap[i] = ends.gap[i] if ends.upper_side[i] != 0 else -1e300
            narrow |= ends.gap[i] > -NARROW
        ends.any_narrow = narrow

    cdef void interval_values(self, RowBlock rows, double* value) noexcept nogil:
        cdef Ends ends
        cdef double near
        cdef Py_ssize_t i
        self.read_ends(rows, &ends)
        for i in range(rows.count):
            near = ends.upper[i] if ends.upper_side[i] < 0 else ends.lower[i]
            value[i] = near + log(complement(ends.gap[i]))
        if ends.any_narrow:
            self.inner.values(rows, ends.lower)
            self.inner.values(at(rows, self.uppers), ends.upper)
            for i in range(rows.count):
                if ends.gap[i] > -NARROW:
                    value[i] = rows.y[self.widths + i] + 0.5 * (ends.lower[i] + ends.upper[i])

    cdef void interval_derivatives(
        self, RowBlock rows, double* score, double* curvature
    ) noexcept nogil:
        """A score is the near tail's, plus far / (near - far) times its excess over the far's."""
        cdef Ends ends
        cdef Derivatives lower, upper
        cdef double odds[BLOCK]
        cdef double step
        cdef Py_ssize_t i, j, k
        self.read_ends(rows, &ends)
        self.inner.tail_derivatives(rows, ends.side, lower.score, lower.curvature)
        self.inner.tail_derivatives(
            at(rows, self.uppers), ends.upper_side, upper.score, upper.curvature
        )
        for i in range(rows.count):
            odds[i] = exp(ends.gap[i]) / complement(ends.gap[i])
        for k in range(self.scores):
            extrapolate(
                &ends, odds, lower.score + k * BLOCK, upper.score + k * BLOCK, rows.count,
                score + k * BLOCK,
            )
        extrapolate(&ends, odds, lower.curvature, upper.curvature, rows.count, curvature)
        for i in range(rows.count):
            step = lower.score[i] - upper.score[i]
            curvature[i] += odds[i] * step * (1 + odds[i]) * step if odds[i] > 0 else 0
        if ends.any_narrow:
            self.inner.derivatives(rows, lower.score, lower.curvature)
            self.inner.derivatives(at(rows, self.uppers), upper.score, upper.curvature)
            for i in range(rows.count):
                if ends.gap[i] > -NARROW:
                    curvature[i] = 0.5 * (lower.curvature[i] + upper.curvature[i])
                    for k in range(self.scores):
                        j = k * BLOCK + i
                        score[j] = 0.5 * (lower.score[j] + upper.score[j])

    cdef void read_entries(self, RowBlock rows, double* side, double* reached) noexcept nogil:
        """The log chance of reaching the entry, in the rows that this gives a `side` of 1."""
        cdef Py_ssize_t i
        for i in range(rows.count):
            side[i] = has(rows.y[self.kinds + i], HAS_ENTERED)
        self.inner.tails(at(rows, self.entries), side, reached)

    cdef void divide_values(self, RowBlock rows, double* value) noexcept nogil:
        cdef double side[BLOCK]
        cdef double reached[BLOCK]
        cdef Py_ssize_t i
        self.read_entries(rows, side, reached)
        for i in range(rows.count):
            value[i] -= max(reached[i], LEAST_REACHED) if side[i] != 0 else 0

    cdef void divide_derivatives(
        self, RowBlock rows, double* score, double* curvature
    ) noexcept nogil:
        cdef Derivatives entry
        cdef double side[BLOCK]
        cdef double reached[BLOCK]
        cdef Py_ssize_t i, k
        self.read_entries(rows, side, reached)
        self.inner.tail_derivatives(at(rows, self.entries), side, entry.score, entry.curvature)
        for i in range(rows.count):
            side[i] = side[i] if reached[i] > LEAST_REACHED else 0
            curvature[i] -= entry.curvature[i] if side[i] != 0 else 0
        for k in range(self.scores):
            for i in range(rows.count):
                score[k * BLOCK + i] -= entry.score[k * BLOCK + i] if side[i] != 0 else 0


cdef inline bint has(double kind, int flag) noexcept nogil:
    return (<int> kind & flag) != 0


cdef inline RowBlock at(RowBlock rows, Py_ssize_t start) noexcept nogil:
    """The rows with the columns from `start` on as their response."""
    rows.y += start
    return rows


cdef inline void extrapolate(
    const Ends* ends, const double* odds, const double* lower, const double* upper,
    Py_ssize_t count, double* out,
) noexcept nogil:
    """near + odds (near - far), where the far end may be infinite if the odds are 0."""
    cdef double near, far
    cdef Py_ssize_t i
    for i in range(count):
        near = upper[i] if ends.upper_side[i] < 0 else lower[i]
        far = lower[i] if ends.upper_side[i] < 0 else upper[i]
        out[i] = near + (odds[i] * (near - far) if odds[i] > 0 else 0)
