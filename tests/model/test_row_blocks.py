"""Sums over pieces of the rows."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pmlcore.families import Poisson
from pmlcore.model import row_blocks
from pmlcore.parallel import sum_threads


@pytest.mark.parametrize("threads", [1, 2])
def test_a_sum_holds_few_of_its_pieces_at_once(monkeypatch, threads):
    monkeypatch.setattr(row_blocks, "LARGEST_PIECE", 1)
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 0.1, (100 * row_blocks.BLOCK_ROWS, 100)), rng.poisson(1, 12_800)
    rows = row_blocks.RowBlocks.pack(
        Poisson().kernel(), X, Poisson().columns(y, None), threads=threads
    )
    points = rng.normal(0, 0.1, (200, 100))
    tracemalloc.start()
    found = rows.gradients(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(found, (y - np.exp(points @ X.T)) @ X, atol=1e-9)
    assert peak < 50 * points.nbytes  # There are 100 pieces.


def test_terms_are_added_in_their_order():
    words = [f"{k} " for k in range(500)]
    assert sum_threads(str, words, 4) == "".join(words)
