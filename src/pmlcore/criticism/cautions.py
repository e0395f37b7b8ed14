"""A family's own tests of the training rows at the estimate, such as for overdispersion."""

from functools import partial

import numpy as np

from pmlcore.design import Design
from pmlcore.families import Family
from pmlcore.families.contract import Caution, FittedRows, Parameters
from pmlcore.families.statistics import Statistics
from pmlcore.model.observations import Observations
from pmlcore.posterior import Posterior
from pmlcore.posterior.groups import MEAN, GroupDraws, effective_count


def family_cautions(fit: Posterior, design: Design) -> list[Caution]:
    family = fit.family
    if design.survey:  # The family's own tests take the rows for independent.
        return [*map(Caution, design.survey.cautions())]
    if not family.has_cautions:
        return []
    kept, parameters = fit.unpack(fit.centre)
    beta = fit.redundancy.expand(np.atleast_2d(kept).T)
    diagnostics = design.total(partial(_diagnostics, family, beta, parameters, fit.groups))
    bends = sum(fit.edf[curve.title] - curve.lines for curve in fit.encoder.curves)
    count = len(fit.layout.design_terms) + round(bends + effective_count(fit.groups, fit.draws))
    names = [term.removesuffix("[linear]") for term in fit.encoder.terms]
    return family.cautions(diagnostics, count, names)


def _diagnostics(
    family: Family,
    beta: np.ndarray,
    parameters: Parameters,
    groups: tuple[GroupDraws, ...],
    design: Design,
) -> Statistics:
    block = Observations.of(design, family)
    eta = design.matrix @ beta
    if block.offset is not None:
        offsets = block.offset.reshape(len(eta), -1)
        eta[:, : offsets.shape[1]] += offsets
    for group, rows in zip(groups, design.groups, strict=True):
        eta[:, rows.owner.position] += group.known(rows, np.array([MEAN]))[:, 0]
    frequency = np.ones(len(eta)) if block.frequency is None else block.frequency
    eta = eta.T if family.modelled else eta[:, 0]
    return family.diagnostics(FittedRows(block.X, block.y, eta, parameters, frequency))
