"""Losses row by row. A row that a loss cannot score gets NaN.

Labels come as numbers: a class's `key` is the number that stands for it.
"""

from libc.math cimport INFINITY, M_LN2, NAN, fabs

from pmlcore._native.learning.risk cimport Block, Kernel
from pmlcore._native.simd cimport BLOCK
from pmlcore._native.special cimport exp, log, log1p


cdef inline double if_finite(double x, double loss) noexcept nogil:
    return loss if fabs(x) < INFINITY else NAN


cdef class Squared(Kernel):
    """scale (y - z)^2."""

    cdef double scale

    def __init__(self, double scale):
        self.scale = scale

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        cdef double r, scale = self.scale
        cdef Py_ssize_t i
        for i in range(b.count):
            r = b.y[i] - b.z[i]
            loss[i] = if_finite(r, scale * r * r)


cdef class Linear(Kernel):
    """`under` for each unit that z is below y, and `over` for each unit above."""

    cdef double under, over

    def __init__(self, double under, double over):
        self.under, self.over = under, over

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        cdef double r, under = self.under, over = self.over
        cdef Py_ssize_t i
        for i in range(b.count):
            r = b.y[i] - b.z[i]
            loss[i] = if_finite(r, (under if r > 0 else over) * fabs(r))


cdef inline double mismatch(double y, double z) noexcept nogil:
    """Compare labels, unless z may be a probability, or two integers may share one double."""
    cdef double wrong = 0.0 if y == z else 1.0
    cdef double rounder = 6755399441055744.0  # 1.5 * 2^52
    return wrong if ((z + rounder) - rounder == z) & (fabs(y) + fabs(z) < 1e15) else NAN


cdef class Mismatches(Kernel):
    """The number of columns in which two rows of labels differ, up to `most`."""

    cdef double most

    def __init__(self, double most):
        self.most = most

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        cdef double wrong, most = self.most
        cdef Py_ssize_t i, k
        for i in range(b.count):
            loss[i] = mismatch(b.y[i], b.z[i])
        for k in range(1, b.columns):
            for i in range(b.count):
                wrong = loss[i] + mismatch(b.y[k * b.stride + i], b.z[k * b.stride + i])
                loss[i] = most if wrong > most else wrong


cdef inline void locate(
    const double* x, Py_ssize_t count, const double[::1] keys, double* position
) noexcept nogil:
    """Find each x among the keys. One that is absent gets -1."""
    cdef Py_ssize_t i, k
    cdef double key
    for i in range(count):
        position[i] = -1
    for k in range(keys.shape[0]):
        key = keys[k]
        for i in range(count):
            position[i] = <double>k if x[i] == key else position[i]


cdef class Costs(Kernel):
    """table[class, action]."""

    cdef const double[:, :] table
    cdef const double[::1] classes, actions

    def __init__(self, table, classes, actions):
        self.table, self.classes, self.actions = table, classes, actions
        self.has_gains = table.min() < 0

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        cdef double row[BLOCK]
        cdef double column[BLOCK]
        cdef Py_ssize_t i
        locate(b.y, b.count, self.classes, row)
        locate(b.z, b.count, self.actions, column)
        for i in range(b.count):
            loss[i] = NAN if min(row[i], column[i]) < 0 else self.table[<int>row[i], <int>column[i]]


cdef inline double surprise(double p) noexcept nogil:
    """-log p for any p from 0 to 1, subnormal ones included."""
    cdef double two64 = 18446744073709551616.0
    cdef bint tiny = p < 1e-300
    cdef double value = (64 * M_LN2 if tiny else 0) - log(p * two64 if tiny else p)
    return INFINITY if p == 0 else value


cdef inline double if_probability(double p, double loss) noexcept nogil:
    return loss if (p >= 0) & (p <= 1) else NAN


cdef class Binary(Kernel):
    """A loss of one number that speaks for the event against the other class."""

    cdef double other, event

    def __init__(self, keys):
        self.other, self.event = keys

    cdef void given(self, const double* sign, const Block* b, double* loss) noexcept nogil:
        pass

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        cdef double sign[BLOCK]
        cdef double other = self.other, event = self.event
        cdef Py_ssize_t i
        for i in range(b.count):
            sign[i] = 1 if b.y[i] == event else -1
        self.given(sign, b, loss)
        for i in range(b.count):
            loss[i] = loss[i] if (b.y[i] == event) | (b.y[i] == other) else NAN


cdef class BinaryLog(Binary):
    """-log z for the event, else -log(1 - z) with the rounding of 1 - z put back."""

    cdef void given(self, const double* sign, const Block* b, double* loss) noexcept nogil:
        cdef double p, rounding
        cdef Py_ssize_t i
        for i in range(b.count):
            p = b.z[i] if sign[i] > 0 else 1 - b.z[i]
            rounding = 0 if sign[i] > 0 else b.z[i] - (1 - p)
            loss[i] = if_probability(b.z[i], surprise(p) + rounding)


cdef class BinaryBrier(Binary):
    """(1 - z)^2 for the event, else z^2."""

    cdef void given(self, const double* sign, const Block* b, double* loss) noexcept nogil:
        cdef double miss
        cdef Py_ssize_t i
        for i in range(b.count):
            miss = 1 - b.z[i] if sign[i] > 0 else b.z[i]
            loss[i] = if_probability(b.z[i], miss * miss)


cdef class Hinge(Binary):
    """max(0, 1 - sign z)."""

    cdef void given(self, const double* sign, const Block* b, double* loss) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(b.count):
            loss[i] = if_finite(b.z[i], max(0.0, 1 - sign[i] * b.z[i]))


cdef class Logistic(Binary):
    """log(1 + exp(-sign z))."""

    cdef void given(self, const double* sign, const Block* b, double* loss) noexcept nogil:
        cdef double z
        cdef Py_ssize_t i
        for i in range(b.count):
            z = b.z[i]
            loss[i] = if_finite(z, max(0.0, -sign[i] * z) + log1p(exp(-fabs(z))))


cdef class Multiclass(Kernel):
    """A loss of a column of probabilities for each key. A row sums to 1 within `slack`."""

    cdef const double[::1] keys
    cdef double slack

    def __init__(self, keys, double slack):
        self.keys, self.slack = keys, slack

    cdef void given(self, const double* truth, const Block* b, double* loss) noexcept nogil:
        pass

    cdef void fill(self, const Block* b, double* loss) noexcept nogil:
        cdef double truth[BLOCK]
        cdef double excess[BLOCK]
        cdef double p, slack = self.slack
        cdef Py_ssize_t i, k
        locate(b.y, b.count, self.keys, truth)
        self.given(truth, b, loss)
        for i in range(b.count):
            excess[i] = -1
        for k in range(b.columns):
            for i in range(b.count):
                p = b.z[k * b.stride + i]
                excess[i] += if_probability(p, p)
        for i in range(b.count):
            loss[i] = loss[i] if (truth[i] >= 0) & (fabs(excess[i]) <= slack) else NAN


cdef class MulticlassLog(Multiclass):
    """-log of the true class's probability."""

    cdef void given(self, const double* truth, const Block* b, double* loss) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(b.count):
            loss[i] = b.z[max(<int>truth[i], 0) * b.stride + i]
        for i in range(b.count):
            loss[i] = surprise(loss[i])


cdef class MulticlassBrier(Multiclass):
    """The squared distance from the true class's indicator, halved for two classes."""

    cdef void given(self, const double* truth, const Block* b, double* loss) noexcept nogil:
        cdef double miss, scale = 0.5 if b.columns == 2 else 1
        cdef Py_ssize_t i, k
        for i in range(b.count):
            loss[i] = 0
        for k in range(b.columns):
            for i in range(b.count):
                miss = b.z[k * b.stride + i] - (1.0 if truth[i] == <double>k else 0.0)
                loss[i] += scale * miss * miss
