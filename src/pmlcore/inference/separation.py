"""Naming separation in a fit whose prior keeps the estimates finite."""

from dataclasses import replace

import numpy as np

from pmlcore.errors import ConvergenceError
from pmlcore.inference.mode import ROUGH, find_mode
from pmlcore.inference.unbounded import Separated, Unbounded
from pmlcore.model import Model, ScannedModel

# In a separating direction, the prior supplies more than this share of the precision at the mode.
LEAST_SHARE = 0.005


def separation_cautions(model: Model) -> list[str]:
    """A sentence on the terms that have no maximum likelihood estimate, if there are any."""
    prior, size = model.prior, len(model.prior.root)
    if not (model.family.separable and prior.root.all()) or prior.shrinkage:
        return []
    if isinstance(model, ScannedModel):  # A sample may be separated where the table is not.
        return []
    try:
        mode = find_mode(model, ROUGH)
        spread = prior.root[:, None] * mode.laplace().root[:size]
        if np.linalg.norm(spread, 2) ** 2 > LEAST_SHARE:
            # The gaps between cutpoints must be free too, or they would hold the slopes in.
            parameters = () if model.family.cutpoints else prior.parameter_priors
            flat = replace(
                prior, root=np.zeros(size), target=np.zeros(size), parameter_priors=parameters
            )
            find_mode(replace(model, prior=flat), ROUGH, mode.point)
    except Separated as found:
        return [
            f"{found.cause}. The data put no bound on the size of that effect, so its estimate "
            "rests on the prior."
        ]
    except (Unbounded, ConvergenceError):
        pass
    return []
