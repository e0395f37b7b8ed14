"""A regression fit as what `storage` writes, and back."""

from __future__ import annotations

import re
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import numpy as np

from pmlcore.design import Encoder
from pmlcore.design.histograms import Histograms
from pmlcore.design.joint import Joint
from pmlcore.diagnostics import Check
from pmlcore.families.baseline import Baseline
from pmlcore.inference import ClosedForm, Result
from pmlcore.model import Layout, Redundancy
from pmlcore.posterior.follow_up import FollowUp
from pmlcore.posterior.profile import Profile
from pmlcore.posterior.provenance import Provenance
from pmlcore.posterior.record import Posterior
from pmlcore.posterior.specification import Specification
from pmlcore.posterior.storage import Stored

if TYPE_CHECKING:
    import xarray as xr

KIND = "regression"


def posterior_dataset(fit: Posterior) -> xr.Dataset:
    """The draws, with labels in coordinates: a term's name may hold anything, a variable's not."""
    import xarray as xr

    chains, draws = fit.result.values.shape[:2]
    coordinates: dict[str, Any] = {"chain": np.arange(chains), "draw": np.arange(draws)}
    variables = {}
    for parameter in fit.layout.parameters:
        axes = ["chain", "draw", *parameter.axes]
        variables[variable_name(parameter.key)] = (axes, fit.draws[parameter.key])
        coordinates |= {axis: list(labels) for axis, labels in parameter.axes.items()}
    return xr.Dataset(variables, coordinates, {"inference_library": "pmlcore"})


def variable_name(key: str) -> str:
    """A name that NetCDF allows. A group's key holds the user's text, as in "sd(I(a / b) | g)"."""
    return re.sub(r"[/%\x00-\x1f]", lambda found: quote(found[0], safe=""), key)


def to_stored(fit: Posterior, statistics: dict[str, float]) -> Stored:
    """`statistics` are saved with the result's own."""
    result = fit.result
    state = {
        "specification": fit.specification.to_plain(),
        "encoder": fit.encoder.to_dict(),
        "layout": fit.layout.to_plain(),
        "provenance": asdict(fit.provenance),
        "rows": fit.rows,
        "dropped": fit.dropped,
        "prior_description": fit.prior_description,
        "log_likelihood": fit.log_likelihood,
        "timings": fit.timings,
        "ranges": fit.ranges,
        "method": result.method,
        "statistics": result.statistics | statistics,
        "checks": [asdict(check) for check in result.checks],
        "advice": result.advice,
    }
    parts = {
        "redundancy": vars(fit.redundancy),
        "diagnostics": result.diagnostics,
        "closed_form": vars(result.closed_form) if result.closed_form else {},
        "optimum": {} if result.estimate is None else {"estimate": result.estimate},
    }
    if fit.follow_up:
        state["follow_up"] = asdict(fit.follow_up)
    light = fit.without_rows()
    if profile := light.saved_profile:
        parts["profile"] = {name: x for name, x in vars(profile).items() if name != "values"}
        state["values"] = profile.values
    if histograms := light.saved_histograms:
        state["histograms"] = histograms.to_plain()
    if joint := light.saved_joint:
        state["margins"], parts["joint"] = joint.to_plain()
    if baseline := light.saved_baseline:
        parts["baseline"] = {name: x for name, x in vars(baseline).items() if name != "seed"}
    if fit.groups:
        state["effects_every"] = result.effects_every
        parts["effects"] = {str(k): x.transpose(2, 3, 0, 1) for k, x in enumerate(result.effects)}
        parts["roots"] = {str(k): root for k, root in enumerate(result.roots)}
    arrays = {
        f"{part}.{name}": np.asarray(array)
        for part, members in parts.items()
        for name, array in members.items()
    }
    return Stored(KIND, state, arrays, posterior_dataset(fit))


def fields_from_stored(stored: Stored) -> dict[str, Any]:
    """The arguments that make the `Posterior` again."""
    state = stored.state

    def part(prefix: str) -> dict[str, Any]:
        own = (name for name in stored.arrays if name.startswith(f"{prefix}."))
        return {name.removeprefix(f"{prefix}."): stored.arrays[name][()] for name in own}

    layout, closed_form = Layout.from_plain(state["layout"]), part("closed_form")
    draws = {p.key: stored.posterior[variable_name(p.key)] for p in layout.parameters}
    result = Result(
        state["method"],
        layout.join(draws),
        estimate=part("optimum").get("estimate"),
        closed_form=ClosedForm(**closed_form) if closed_form else None,
        diagnostics=part("diagnostics"),
        statistics=state["statistics"],
        checks=tuple(Check(**check) for check in state["checks"]),
        advice=state["advice"],
    )
    encoder, effects = Encoder.from_dict(state["encoder"]), []
    for k, term in enumerate(encoder.groups):
        kept = result.values[:, :: state["effects_every"]].shape[:2]
        shape = (len(term.levels), -1, *kept)
        effects.append(part("effects")[str(k)].reshape(shape).transpose(2, 3, 0, 1))
    if effects:
        roots = tuple(part("roots")[str(k)] for k in range(len(effects)))
        result = replace(
            result, effects=tuple(effects), effects_every=state["effects_every"], roots=roots
        )
    plain = ("rows", "dropped", "prior_description", "log_likelihood", "timings", "ranges")
    specification = Specification.from_plain(state["specification"], encoder)
    is_joint = encoder.parsed and encoder.parsed.filled
    baseline, seed = part("baseline"), specification.settings.seed
    return {
        "specification": specification,
        "saved_baseline": Baseline(**baseline, seed=seed) if baseline else None,
        "saved_profile": Profile(**part("profile"), values=state["values"])
        if "values" in state
        else None,
        "saved_joint": Joint.from_plain(state["margins"], part("joint")) if is_joint else None,
        "saved_histograms": Histograms.from_plain(state.get("histograms")),
        "follow_up": FollowUp(**state["follow_up"]) if "follow_up" in state else None,
        "encoder": encoder,
        "layout": layout,
        "redundancy": Redundancy(**part("redundancy")),
        "result": result,
        "saved_provenance": Provenance(**state["provenance"]),
        **{name: state[name] for name in plain},
    }
