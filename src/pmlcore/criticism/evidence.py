"""The log marginal likelihood of a fit's model."""

from contextlib import suppress

from pmlcore.criticism.exact import (
    model_and_prior,
    once_per_fit,
    posterior_draws,
    posterior_result,
    require_full_likelihood,
    require_observed,
    require_simple_sample,
)
from pmlcore.errors import ModelError, PmlError
from pmlcore.inference import Result
from pmlcore.inference.closed import conjugate_posterior, exact_obstacle
from pmlcore.inference.evidence import MAX_ERROR, UNKNOWN, Evidence, integrate
from pmlcore.parallel import serial_blas
from pmlcore.posterior import Posterior
from pmlcore.posterior.record import own_stream


@once_per_fit
def log_evidence(fit: Posterior) -> Evidence:
    require_simple_sample(fit, "the evidence")
    if known := _reported(fit.result):
        return known  # A loaded fit then needs no rows.
    require_observed(fit, "the evidence")
    require_full_likelihood(fit, "the evidence", "Compare by loo() or pml.cross_validate.")
    with serial_blas():
        model = model_and_prior(fit, "the evidence", "compare by `aic` or `bic`")
        model.require_proper("the evidence")
        if not exact_obstacle(model):
            return Evidence(conjugate_posterior(model)[1], 0.0)
        if model.rows.scanned:
            evidence = _reported(posterior_result(fit, model)) or UNKNOWN
        else:
            evidence = integrate(model, posterior_draws(fit, model), own_stream(fit, "evidence"))
    if not evidence.reliable:
        (chains, draws, _), size = posterior_result(fit, model).values.shape, model.index.size
        raise ModelError(
            f"The log evidence cannot be estimated to within {MAX_ERROR} from {chains * draws:,} "
            f"draws of {size:,} parameters. Ask for more `draws`, or compare models by loo() or "
            "pml.cross_validate."
        )
    return evidence


def evidence_to_save(fit: Posterior) -> dict[str, float]:
    """A partitioned fit cannot be given its rows back, so it keeps what needs no further scan."""
    if fit.kept_model and not fit.kept_model.rows.scanned:
        with suppress(PmlError):
            evidence = log_evidence(fit)
            return {"log_evidence": evidence.estimate, "log_evidence_se": evidence.se}
    return {}


def _reported(result: Result) -> Evidence | None:
    """The evidence that a method gave with its result: for a closed form or a partitioned table."""
    known = result.statistics.get("log_evidence")
    return None if known is None else Evidence(known, result.statistics.get("log_evidence_se", 0.0))
