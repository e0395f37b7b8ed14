"""R's spellings have R's meanings. model_matrices.R wrote the figures, with R 4.2."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pmlcore.design import Encoder, build_design

FROM_R = json.loads(Path(__file__).with_name("model_matrices.json").read_text())
TABLE, NEW = pd.DataFrame(FROM_R["table"]), pd.DataFrame(FROM_R["new"])


def assert_same_rows(X, complete, from_r):
    expected = np.array(from_r, dtype=float)
    np.testing.assert_array_equal(complete, ~np.isnan(expected).any(axis=1))
    np.testing.assert_allclose(X, expected[complete], rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("right", FROM_R["matrices"])
def test_the_design_is_rs_model_matrix(right):
    trained, predicted = FROM_R["matrices"][right]
    design = build_design(f"y ~ {right}", TABLE)
    assert_same_rows(design.X, design.kept, trained)

    saved = Encoder.from_dict(json.loads(json.dumps(design.encoder.to_dict(), allow_nan=False)))
    assert saved == design.encoder
    for row in (1, 3):
        alone = saved.encode(TABLE.iloc[[row]])
        assert_same_rows(alone.X, alone.complete, [trained[row]])
    if predicted:
        rows = saved.encode(NEW)
        assert_same_rows(rows.X, rows.complete, predicted)
