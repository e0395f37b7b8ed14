from numpy.random cimport bitgen_t
from numpy.random.c_distributions cimport random_standard_exponential, random_standard_uniform

ctypedef double (*Height)(void* context, double x) noexcept nogil


cdef inline double slice_step(
    bitgen_t* rng, Height height, void* context, double x, double* current, double width
) noexcept nogil:
    """One step of slice sampling (Neal 2003) from x, whose log density `current` is kept up.

    The last evaluation is at the point that is returned.
    """
    cdef double level = current[0] - random_standard_exponential(rng)
    cdef double trial, left = x - width * random_standard_uniform(rng), right = left + width
    cdef int _attempt, leftward = <int> (200 * random_standard_uniform(rng))
    cdef int rightward = 199 - leftward
    while leftward > 0 and height(context, left) > level:
        left, leftward = left - width, leftward - 1
    while rightward > 0 and height(context, right) > level:
        right, rightward = right + width, rightward - 1
    for _attempt in range(100):
        trial = left + (right - left) * random_standard_uniform(rng)
        current[0] = height(context, trial)
        if current[0] >= level:
            return trial
        left, right = (trial, right) if trial < x else (left, trial)
    current[0] = height(context, x)
    return x
