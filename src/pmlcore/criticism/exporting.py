"""A fit as ArviZ lays it out: its draws and, if asked, each observation's log likelihood."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pmlcore.criticism.exact import require_observed, require_simple_sample
from pmlcore.design import Times
from pmlcore.errors import ModelError
from pmlcore.memory import memory_bytes
from pmlcore.posterior import Posterior
from pmlcore.posterior.saving import posterior_dataset, variable_name
from pmlcore.posterior.training import responses
from pmlcore.prediction.draws import PosteriorDraws, paired_values

if TYPE_CHECKING:
    import xarray as xr

PURPOSE = "the pointwise log likelihood"


def to_arviz(fit: Posterior, log_likelihood: bool) -> xr.DataTree:
    import xarray as xr

    observed = _observed_groups(fit) if log_likelihood else {}
    return xr.DataTree.from_dict({"posterior": _posterior_with_effects(fit), **observed})


def _posterior_with_effects(fit: Posterior) -> xr.Dataset:
    """The draws that have group effects, each of which is named like its sd: "effect(g)"."""
    posterior = posterior_dataset(fit)
    if not fit.groups:
        return posterior
    posterior = posterior.isel(draw=slice(None, None, fit.result.effects_every))
    posterior = posterior.assign_coords(draw=np.arange(paired_values(fit).shape[1]))
    for group, effects in zip(fit.groups, fit.result.effects, strict=True):
        axis = variable_name(f"level({group.term.name})")
        posterior = posterior.assign_coords({axis: list(group.term.levels)})
        width, classes = len(group.term.components), ["equation"] * bool(group.predictors)
        for k, key in enumerate(group.sd_keys[:width]):
            name = variable_name(key.replace("sd(", "effect(", 1))
            own = effects[..., k::width] if classes else effects[..., k]
            posterior[name] = (["chain", "draw", axis, *classes], own)
    return posterior


def _observed_groups(fit: Posterior) -> dict[str, xr.Dataset]:
    """ArviZ has no frequencies, so a row is written out as often as it occurred."""
    import xarray as xr

    require_simple_sample(fit, PURPOSE)
    require_observed(fit, PURPOSE)
    design, (chains, draws, _) = fit.training_rows(PURPOSE), paired_values(fit).shape
    count = fit.rows if design.frequency is None else int(design.frequency.sum())
    if (size := 8 * chains * draws * count) > memory_bytes() / 2:
        raise ModelError(
            f"The log likelihood of {count:,} rows at {chains * draws:,} draws would need "
            f"{size / 1e9:,.0f} GB of memory. Use the fit's own loo(), which works in blocks."
        )
    y = responses(fit, PURPOSE)
    if not (fit.groups or fit.family.has_baseline):
        model = fit.model(PURPOSE)
        points = model.unconstrain(fit.result.values).reshape(-1, model.size)
        logs = model.rows.observed().density().pointwise(points)
    else:
        at, inputs = PosteriorDraws(fit, plug_in=False), fit.kept_columns(design.inputs)
        logs = np.vstack(at.in_pieces(inputs, at.pointwise, y)).T
    logs = logs.reshape(chains, draws, -1)
    if design.frequency is not None:
        logs, y = logs.repeat(counts := design.frequency.astype(int), -1), y.repeat(counts, 0)
    observed = Times.of(y)._asdict() if fit.follow_up else {"y": y}
    rows = {"row": np.arange(count)}
    every = {"chain": np.arange(chains), "draw": np.arange(draws)} | rows
    return {
        "log_likelihood": xr.Dataset({"y": (list(every), logs)}, every),
        "observed_data": xr.Dataset({name: ("row", x) for name, x in observed.items()}, rows),
    }
