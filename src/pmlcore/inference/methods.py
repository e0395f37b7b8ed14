"""The methods by name, and which of them can serve a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pmlcore.errors import ModelError, listing, shown, suggestion
from pmlcore.families import WorkingLikelihood
from pmlcore.inference.auto import auto
from pmlcore.inference.bootstrap import bootstrap
from pmlcore.inference.closed import exact, exact_obstacle
from pmlcore.inference.em import em, em_obstacle
from pmlcore.inference.gibbs import gibbs, gibbs_obstacle
from pmlcore.inference.groups import sample_groups
from pmlcore.inference.optimizing import maximum_likelihood, mode_obstacle, posterior_mode
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.variational import variational
from pmlcore.model import Model
from pmlcore.model.groups import GroupedModel


@dataclass(frozen=True)
class Method:
    """`obstacle` says why the method cannot serve a model, or None if it can."""

    run: Callable[[Model, Settings], Result]
    obstacle: Callable[[Model], str | None] = lambda model: None
    uses_prior: bool = True
    # Whether it claims the exact posterior, so that a failed check is an error by default.
    exact: bool = False
    with_groups: Callable[[GroupedModel, Settings], Result] | None = None
    # On a partitioned table: whether it can work from a linear model's summary, and from scans.
    summarized: bool = True
    scanning: bool = False
    # Whether it needs a family that is Gaussian, at least given some latent variables.
    latent: bool = False


def _gaussian_obstacle(model: Model) -> str | None:
    """For methods that put one Gaussian on the whole posterior."""
    if model.prior.hierarchical:
        return "the prior's unknown scales make the posterior far from Gaussian"
    return mode_obstacle(model)


METHODS = {
    "auto": Method(auto, exact=True, with_groups=sample_groups, scanning=True),
    "gibbs": Method(
        gibbs,
        gibbs_obstacle,
        exact=True,
        with_groups=partial(sample_groups, sweeps_only=True),
        latent=True,
    ),
    "exact": Method(exact, exact_obstacle, exact=True, latent=True),
    "mle": Method(maximum_likelihood, uses_prior=False, scanning=True),
    "map": Method(posterior_mode, _gaussian_obstacle, scanning=True),
    "em": Method(em, em_obstacle, latent=True),
    "vb": Method(variational, _gaussian_obstacle),
    "bootstrap": Method(bootstrap, mode_obstacle, uses_prior=False, summarized=False),
}


def find_method(name: str) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        synonyms = dict.fromkeys(("mcmc", "nuts", "hmc", "bayes", "sampling"), "auto")
        synonyms |= {"ols": "mle", "glm": "mle", "vi": "vb", "advi": "vb", "variational": "vb"}
        raise ModelError(f"There is no method {shown(name)}. {suggestion(name, METHODS, synonyms)}")
    return METHODS[name]


def require_partitioned_method(name: str, linear: bool) -> None:
    """Refuse a method that would scan a partitioned table thousands of times."""
    able = [other for other, m in METHODS.items() if (m.summarized if linear else m.scanning)]
    if name not in able:
        model = "a model" if linear else "a family other than gaussian"
        raise ModelError(
            f"method={name!r} cannot fit {model} to a partitioned table, since it needs the rows "
            f"in memory. These can: {listing(map(repr, able), most=len(able))}."
        )


def infer(model: Model | GroupedModel, name: str, settings: Settings) -> Result:
    """Run a method. Its checks are in the result, and the caller decides what a failure means."""
    method, fixed = find_method(name), model.fixed if isinstance(model, GroupedModel) else model
    if isinstance(fixed.family, WorkingLikelihood):
        fixed.family.require_rows(fixed.rows, 1 if fixed.prior.shrinkage else len(fixed.prior.root))
    if isinstance(model, GroupedModel):
        if not method.with_groups:
            able = (repr(other) for other, m in METHODS.items() if m.with_groups)
            raise ModelError(
                f"method={shown(name)} is not offered with group effects, which it would have to "
                f"integrate out. These can: {listing(able)}."
            )
        return method.with_groups(model, settings)
    if reason := method.obstacle(model):
        spare_rows = model.rows > len(model.layout.terms)
        able = (
            repr(other)
            for other, m in METHODS.items()
            if not m.obstacle(model) and (m.uses_prior or spare_rows)
        )
        raise ModelError(
            f"method={name!r} cannot serve this model, because {reason}. "
            f"These can: {listing(able, most=len(METHODS))}."
        )
    if method.run is not maximum_likelihood:
        model.require_proper_sigma()
    return method.run(model, settings)
