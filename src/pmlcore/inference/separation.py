"""Naming separation in a fit whose prior keeps the estimates finite."""

from dataclasses import replace

import numpy as np

from pmlcore.errors import ConvergenceError
from pmlcore.inference.mode import ROUGH, find_mode, rough_mode
from pmlcore.inference.unbounded import Separated, Unbounded
from pmlcore.model import Model

# In a separating direction, the prior supplies more than this share of the precision at the mode.
LEAST_SHARE = 0.005


def separation_cautions(model: Model) -> list[str]:
    """A sentence on the terms that have no maximum likelihood estimate, if there are any."""
    prior = model.prior
    if not (model.family.separable and prior.root.all()) or prior.shrinkage:
        return []
    if model.rows.scanned:  # A sample may be separated where the table is not.
        return []
    try:
        mode = rough_mode(model)
        spread = prior.root[:, None] * mode.laplace().root[model.index.coefficients]
        if np.linalg.norm(spread, 2) ** 2 > LEAST_SHARE:
            # The gaps between cutpoints must be free too, or they would hold the slopes in.
            flat = model.with_prior(replace(prior, root=0 * prior.root, target=0 * prior.target))
            if model.family.cutpoints:
                flat = replace(flat, parameter_prior=replace(model.parameter_prior, others=()))
            find_mode(flat, ROUGH, mode.point)
    except Separated as found:
        return [
            f"{found.cause}. The data put no bound on the size of that effect, so its estimate "
            "rests on the prior."
        ]
    except (Unbounded, ConvergenceError):
        pass
    return []
