"""Running sums of weights by rank, in a Fenwick tree."""

import numpy as np


cdef inline double below(const double* tree, Py_ssize_t rank) noexcept nogil:
    cdef double total = 0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


def weight_below(
    const Py_ssize_t[::1] ranks,
    const double[::1] weights,
    const Py_ssize_t[::1] counts,
    const Py_ssize_t[::1] own,
):
    """For each query, the weight of the first `counts` rows that rank below its `own` rank.

    A row of equal rank counts half. Ranks are from 0 up, and `counts` never fall.
    """
    cdef Py_ssize_t size = 1 + max(np.max(ranks, initial=0), np.max(own, initial=0))
    cdef double[::1] tree = np.zeros(size + 1), tied = np.zeros(size), found = np.empty(len(own))
    cdef Py_ssize_t query, node, row = 0
    with nogil:
        for query in range(own.shape[0]):
            while row < counts[query]:
                tied[ranks[row]] += weights[row]
                node = ranks[row] + 1
                while node <= size:
                    tree[node] += weights[row]
                    node += node & -node
                row += 1
            found[query] = below(&tree[0], own[query]) + tied[own[query]] / 2
    return np.asarray(found)
