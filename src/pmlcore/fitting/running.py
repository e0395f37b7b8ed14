"""From a design and a specification to a fit: build the model, run the method, keep the result."""

import time
from dataclasses import replace
from functools import partial

from pmlcore import progress as progress_bar
from pmlcore.criticism.cautions import family_cautions
from pmlcore.design import Design
from pmlcore.design.partitioned import PartitionedDesign
from pmlcore.errors import listing
from pmlcore.fitted import Fit
from pmlcore.imputation import fit_imputed
from pmlcore.inference import infer
from pmlcore.inference.methods import find_method, require_served
from pmlcore.inference.resolution import try_bases
from pmlcore.inference.separation import separation_cautions
from pmlcore.inference.tall_smooths import Sketch, is_tall
from pmlcore.model import Model
from pmlcore.parallel import serial_blas
from pmlcore.posterior import Specification
from pmlcore.posterior.follow_up import FollowUp
from pmlcore.posterior.groups import by_level
from pmlcore.posterior.provenance import Provenance
from pmlcore.posterior.summary import point_estimate
from pmlcore.prediction.novelty import curved_ranges

MOST_REFINEMENTS = 6  # of the smooths' bases


def fit_rows(design: Design, specification: Specification, seconds_designing: float) -> Fit:
    """One fit, or with gaps to impute, the pooled fits to many completed tables."""
    if not (design.encoder.missing == "impute" and design.encoder.gaps):
        return fit_design(design, specification, seconds_designing)

    def refine(design: Design, specification: Specification) -> tuple[Design, list[str]]:
        design, *_, cautions = _with_fine_bases(design, specification)
        return design, cautions

    each = partial(fit_design, seconds_designing=seconds_designing, refine=False)
    return fit_imputed(design, specification, each, refine)


def fit_design(
    design: Design, specification: Specification, seconds_designing: float = 0, refine: bool = True
) -> Fit:
    """Build the model and run the method, whatever the checks then say."""
    started = time.perf_counter()
    specification.settings.require_room(design.matrix.shape[1] + 1)
    with serial_blas():
        design, specification, model, coarse = _with_fine_bases(design, specification, refine)
        result = infer(model, specification.method, specification.settings)
        separation = separation_cautions(model.regression)
        if not separation and (wider := specification.widened_by_draws(model, result)):
            specification, model = wider, wider.model(design)
            result = infer(model, specification.method, specification.settings)
        result = by_level(result) if design.groups else result
        log_likelihood = result.statistics.get("log_likelihood")
        if log_likelihood is None:
            progress_bar.stage("Scoring the estimate")
            estimate = point_estimate(result, model.layout)
            log_likelihood = model.reported_log_likelihood(model.unconstrain(estimate))

    uses_prior = specification.uses_prior
    fitted = Fit(
        specification=specification,
        encoder=design.encoder,
        layout=model.layout,
        redundancy=model.redundancy,
        result=result,
        rows=design.rows,
        dropped=design.dropped,
        prior_description=model.describe_prior() if uses_prior else model.prior.description,
        log_likelihood=float(log_likelihood),
        timings={
            "design": seconds_designing,
            "inference": time.perf_counter() - started - result.seconds_checking,
            "checks": result.seconds_checking,
        },
        ranges=curved_ranges(design),
        design=design,
        follow_up=FollowUp.of(design, specification.family) if design.encoder.has_times else None,
    )
    if isinstance(design, PartitionedDesign):
        provenance = Provenance.of(design)
        fitted = replace(fitted.without_rows(), saved_provenance=provenance, kept_model=model)
    with serial_blas():
        misfits = family_cautions(fitted, design)
    if cautions := [*separation, *coarse, *(caution.text for caution in misfits)]:
        found = {
            "cautions": fitted.cautions + cautions,
            "suspicions": {fault: text for text, fault in misfits if fault},
        }
        result = replace(result, statistics=result.statistics | found)
    return replace(fitted, result=result)


def _with_fine_bases(
    design: Design, specification: Specification, refine: bool = True
) -> tuple[Design, Specification, Model, list[str]]:
    """The model, with each smooth's basis refined until it resolves the curve, and any caution."""
    specification, model = specification.widened(design)
    if not (model.smooths and refine):
        return design, specification, model, []
    require_served(model, specification.method)
    hyperprior = find_method(specification.method).uses_prior
    for left in reversed(range(MOST_REFINEMENTS + 1)):
        model, finer, coarse = try_bases(model, design, hyperprior)
        if not (finer and left):
            break
        design = design.with_bases(finer)
        sketch = Sketch.of(model, design.encoder.width) if is_tall(model) else None
        model = specification.model(design)
        model = sketch.started(model) if sketch else model
    caution = (
        f"The rows have finer detail than {listing([*coarse, *finer])} can follow with its largest "
        "default basis. Transform the input to spread the detail out, or use s() with a large k."
    )
    return design, specification, model, [caution] if coarse or finer else []
