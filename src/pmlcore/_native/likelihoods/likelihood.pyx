"""The compiled half of the family contract."""

from pmlcore._native.simd cimport BLOCK, total as add_all


cdef class Likelihood:
    """One row's log likelihood, given its linear predictors and the family's parameters.

    A family overrides `values` and `derivatives`. It may override `total` to be faster, and
    `augment` if it has a latent form. It holds no rows and changes no state, so threads share it.

    One that takes its parameters from `read_parameter`, and writes to `scores_of` them, serves
    both as it is and when `modelling` gives some of them linear predictors.
    """

    def __cinit__(self):
        self.predictors = 1
        for k in range(MOST_DECLARED):
            self.places[k] = 1 + k

    def modelling(self, chosen):
        """Itself, with further linear predictors in place of the parameters at these positions."""
        others = [k for k in range(self.parameters) if k not in chosen]
        for place, k in enumerate([*chosen, *others]):
            self.places[k] = 1 + place
        self.predictors, self.parameters = 1 + len(chosen), len(others)
        self.follow(self)
        return self

    cdef void follow(self, Likelihood outer):
        """Find the parameters where `outer` has them. A wrapper passes this on to what it wraps."""
        self.predictors, self.places = outer.predictors, outer.places

    cdef void values(self, RowBlock rows, double* value) noexcept nogil:
        """Write each row's log likelihood, with all its constants."""

    cdef double total(self, RowBlock rows) noexcept nogil:
        cdef double value[BLOCK]
        self.values(rows, value)
        return add_all(value, rows.count)

    cdef void derivatives(self, RowBlock rows, double* score, double* curvature) noexcept nogil:
        """Write each row's first derivatives, and minus its second in the first predictor.

        `score` has a column for each linear predictor, then one for each distributional parameter.
        """

    cdef void augment(
        self, RowBlock rows, bitgen_t* rng, double* weight, double* shift
    ) noexcept nogil:
        """Draw latent variables that make each likelihood exp(shift eta - weight eta^2 / 2)."""
