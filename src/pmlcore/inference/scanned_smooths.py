"""The Gaussian approximation of a partitioned table's model with smooths."""

from dataclasses import replace

import numpy as np

from pmlcore import progress
from pmlcore.inference.gaussian.arrow import ArrowGaussian, approximate
from pmlcore.inference.proposals import refitted
from pmlcore.model import Model
from pmlcore.model.building import embedded

SCANS = 4


def approximate_by_scans(model: Model, rng: np.random.Generator) -> ArrowGaussian:
    """From the sample's approximation, each scan fits a new one to the last one's draws."""
    gaussian = replace(approximate(_sample_alone(model), rng), model=model)
    progress.stage("Refining the proposals")
    for _ in range(SCANS):
        gaussian = refitted(gaussian, rng)
    return gaussian


def _sample_alone(model: Model) -> Model:
    """The sample, with weights that add up to its effective size (Kish 1965).

    If they added up to the table's size, a smooth would take the sample's noise for a curve.
    """
    assert model.rows.source.partitions is not None
    weights = model.rows.source.partitions.design.weights
    share = np.full(len(weights), weights.sum() / (weights @ weights))
    alone = model.on(model.likelihood.weighted(share))
    return replace(alone, start=embedded(model.regression.start, model), near_mode=False)
