"""Every build of the kernels that this processor can run gives the same answers."""

import json
import os
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose

from pmlcore._native.cpu import instruction_sets

SCRIPT = """
import json, numpy as np, pmlcore as pml
from pmlcore._native import INSTRUCTION_SET
from pmlcore._native.likelihoods import rows
assert INSTRUCTION_SET in rows.__file__
rng = np.random.default_rng(0)
X = rng.standard_normal((301, 6))
y = X[:, 0] + rng.standard_normal(301)
fits = [pml.fit_arrays(X, y > 0, family=f, method="mle") for f in ("probit", "logit")]
fits += [pml.fit_arrays(X, y, method="mle")]
# The default prior is spherical, so rounding would choose the axes along which draws are made.
fits += [pml.fit_arrays(X, y > 0, prior=pml.priors.Normal(0, 1), seed=1)]
numbers = [x for fit in fits for x in fit.summary()["sd"]]
numbers += [pml.empirical_risk(y, X[:, 0], "squared")]
numbers += [*pml.random.truncated_normal(y, lower=0, rng=1)]
print(json.dumps(numbers))
"""


def answers(name):
    environment = os.environ | {"PMLCORE_ISA": name}
    return json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment))


def test_builds_agree():
    first, *others = instruction_sets()
    if not others:
        pytest.skip("this processor runs one build only")
    expected = answers(first)
    for name in others:
        assert_allclose(answers(name), expected, rtol=1e-7)
