"""How a fit misses its rows, along which columns, and the model that should do better."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pmlcore.criticism.misfits.counts import CountSearch
from pmlcore.criticism.misfits.numbers import NumberSearch
from pmlcore.criticism.misfits.others import OtherSearch
from pmlcore.criticism.misfits.search import SPREADS, Misfit, Search
from pmlcore.criticism.replicates import Replicates
from pmlcore.families import Gaussian, Student
from pmlcore.families.counts import Count
from pmlcore.posterior import Posterior

__all__ = ["SPREADS", "Misfit", "find_misfit"]


def find_misfit(fit: Posterior, replicates: Replicates, suspected: Collection[str] = ()) -> Misfit:
    """Search a fit for misfits. `suspected` are the faults that the family's cautions found."""
    with np.errstate(all="ignore"):
        misfit = _search(fit, replicates, replicates.differences | dict.fromkeys(suspected, True))
    explained = {"pattern": misfit.mean, "unevenness": misfit.has_remedy, "zeros": misfit.zero}
    return replace(misfit, faults={k: x for k, x in misfit.faults.items() if not explained.get(k)})


def _search(fit: Posterior, replicates: Replicates, faults: dict[str, bool]) -> Misfit:
    family = fit.family.base
    if replicates.rates is not None or replicates.has_classes:
        return Misfit(faults, Search(fit, replicates, faults).pattern)
    is_number = isinstance(family, Gaussian | Student) and family.parameters
    kind = NumberSearch if is_number else CountSearch if isinstance(family, Count) else OtherSearch
    search = kind(fit, replicates, faults)
    misfit = search.misfit()
    if misfit.spread and search.has_heavy_ties:
        return replace(misfit, faults=faults | {"ties": True}, spread=())
    return misfit
