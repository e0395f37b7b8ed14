"""The methods by name, and which of them can serve a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pmlcore.errors import ModelError, listing, shown, suggestion
from pmlcore.inference.auto import auto
from pmlcore.inference.bootstrap import bootstrap
from pmlcore.inference.calibration.stage import calibrated, require_calibrable
from pmlcore.inference.closed import exact, exact_obstacle, require_proper_sigma
from pmlcore.inference.em import em, em_obstacle
from pmlcore.inference.gibbs import gibbs, gibbs_obstacle
from pmlcore.inference.groups.identification import require_identified
from pmlcore.inference.marginal_estimates import marginal_estimate, marginal_obstacle
from pmlcore.inference.optimizing import maximum_likelihood, mode_obstacle, posterior_mode
from pmlcore.inference.result import Result, Settings
from pmlcore.inference.separation import require_bounded_levels, require_informed
from pmlcore.inference.variational import variational
from pmlcore.model import Model

Run = Callable[[Model, Settings], Result]


@dataclass(frozen=True)
class Method:
    """An algorithm and its abilities.

    `obstacle` says why it cannot serve a model, or gives None.
    """

    run: Run
    obstacle: Callable[[Model], str | None] = lambda model: None
    uses_prior: bool = True
    # Whether it claims the exact posterior, so that a failed check is an error by default.
    exact: bool = False
    # Whether a wide factor can do without its columns.
    indexed: bool = False
    # On a partitioned table: whether it can work from a linear model's summary, and from scans.
    summarized: bool = True
    scanning: bool = False
    # Whether it needs a family that is Gaussian, at least given some latent variables.
    latent: bool = False


def _optimum(name: str, of_regression: Run) -> Run:
    """A model's smooths and group effects are integrated out."""

    def run(model: Model, settings: Settings) -> Result:
        return (partial(marginal_estimate, name) if model.multilevel else of_regression)(
            model, settings
        )

    return run


def _mle_obstacle(model: Model) -> str | None:
    return marginal_obstacle(model) if model.multilevel else None


def _reml_obstacle(model: Model) -> str | None:
    return marginal_obstacle(model) or mode_obstacle(model)


def _map_obstacle(model: Model) -> str | None:
    if model.prior.hierarchical:
        return "the prior's unknown scales make the posterior far from Gaussian"
    return _mle_obstacle(model) or mode_obstacle(model)


def _vb_obstacle(model: Model) -> str | None:
    if model.multilevel:
        return "one Gaussian cannot follow coefficients whose spread is itself unknown"
    return _map_obstacle(model)


def _bootstrap_obstacle(model: Model) -> str | None:
    if model.multilevel:
        return "reweighted rows are noisier than real ones, which the terms' sds would take up"
    return mode_obstacle(model)


METHODS = {
    "auto": Method(auto, exact=True, indexed=True, scanning=True),
    "gibbs": Method(gibbs, gibbs_obstacle, exact=True, indexed=True, latent=True),
    "exact": Method(exact, exact_obstacle, exact=True, latent=True),
    "mle": Method(
        _optimum("mle", maximum_likelihood),
        _mle_obstacle,
        uses_prior=False,
        indexed=True,
        scanning=True,
    ),
    "reml": Method(
        partial(marginal_estimate, "reml"),
        _reml_obstacle,
        uses_prior=False,
        indexed=True,
        scanning=True,
    ),
    "map": Method(_optimum("map", posterior_mode), _map_obstacle, indexed=True, scanning=True),
    "em": Method(em, em_obstacle, latent=True),
    "vb": Method(variational, _vb_obstacle),
    "bootstrap": Method(
        bootstrap, _bootstrap_obstacle, uses_prior=False, indexed=True, summarized=False
    ),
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


def infer(model: Model, name: str, settings: Settings) -> Result:
    """Run a method. Its checks are in the result, and the caller decides what a failure means."""
    require_served(model, name)
    return calibrated(model, find_method(name).run(model, settings), settings)


def require_served(model: Model, name: str) -> None:
    """Refuse a model that the method cannot fit, or that the rows cannot determine."""
    rows, regression = model.rows.observations, model.regression
    if loss := model.family.working:
        loss.require_rows(rows, 1 if model.prior.shrinkage else regression.coefficients)
    require_calibrable(model)
    if reason := find_method(name).obstacle(model):
        spare_rows = rows > len(model.layout.terms)
        able = (
            repr(other)
            for other, m in METHODS.items()
            if not m.obstacle(model) and (m.uses_prior or spare_rows)
        )
        raise ModelError(
            f"method={name!r} cannot serve this model, because {reason}. "
            f"These can: {listing(able, most=len(METHODS))}."
        )
    if name != "mle" or model.multilevel:
        require_proper_sigma(regression)
    if model.smooths and find_method(name).uses_prior:
        _require_noise(model)
    if model.groups:
        require_identified(model)
    require_informed(regression)
    require_bounded_levels(model)


def _require_noise(model: Model) -> None:
    """Smooths that can pass through every row leave the likelihood level as sigma goes to zero."""
    prior, columns = model.parameter_prior.sigma, model.index.dense.stop
    form = prior and prior.scale_form()
    if form and form.power <= 0 and not form.inner and columns >= model.rows.observations:
        raise ModelError(
            f"The smooths' {columns:,} columns can fit all the rows exactly, so under the prior "
            f"{prior} sigma's posterior is improper. Use the default prior, or a smaller k."
        )
