"""What cross-validation must know of a Cox model's strata, each of which has its own baseline."""

import numpy as np
import pandas as pd

from pmlcore.errors import DataError
from pmlcore.posterior.baseline import are_sparse
from pmlcore.selection.folds import Deal

EVENTS_PER_STRATUM = 4  # With fewer, a held-out row would be scored on next to no baseline.


def are_matched(strata: np.ndarray, events: float) -> bool:
    return are_sparse(strata.max() + 1, events, EVENTS_PER_STRATUM)


def lie_within(strata: np.ndarray, groups: np.ndarray | None) -> bool:
    """Whether each stratum is held out whole."""
    return groups is not None and bool((pd.Series(groups).groupby(strata).nunique() == 1).all())


def joined(strata: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The smallest sets of rows that divide neither a stratum nor a group."""
    from scipy.sparse import coo_array, csgraph

    if groups is None:
        return strata
    nodes = strata.max() + 1 + groups
    links = coo_array((np.ones(len(strata)), (strata, nodes)), shape=(nodes.max() + 1,) * 2)
    return pd.factorize(csgraph.connected_components(links, directed=False)[1][strata])[0]


def require_trained(strata: np.ndarray, dealt: Deal) -> None:
    """A held-out row can be scored only if its stratum has training rows."""
    for fold in np.unique(dealt.fold):
        if np.isin(strata[dealt.row[dealt.fold == fold]], strata[dealt.training(fold) > 0]).any():
            return
    raise DataError(
        f"Each of the {strata.max() + 1:,} strata is held out whole, which leaves no training rows "
        'for its baseline hazard. Use a group term such as (1 | g), or loss="concordance", which '
        "pairs rows within strata and needs no baseline."
    )
