"""Priors on the coefficients, and on standard deviations."""

from pmlcore.priors.contract import Prior
from pmlcore.priors.default import Default
from pmlcore.priors.gaussian import Normal, NormalInverseGamma, ZellnerG
from pmlcore.priors.reference import Flat, Jeffreys
from pmlcore.priors.scales import HalfCauchy, HalfNormal, HalfStudentT, InverseGamma, ScalePrior
from pmlcore.priors.shrinkage import Horseshoe, Laplace, Ridge, StudentT
from pmlcore.registry import Registry

__all__ = [
    "Default",
    "Flat",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "InverseGamma",
    "Jeffreys",
    "Laplace",
    "Normal",
    "NormalInverseGamma",
    "Prior",
    "Ridge",
    "ScalePrior",
    "StudentT",
    "ZellnerG",
]

PRIORS: Registry[Prior] = Registry(
    "prior on coefficients",
    *(Default, Normal, Flat, Jeffreys, NormalInverseGamma, ZellnerG),
    *(Ridge, StudentT, Laplace, Horseshoe),
    synonyms={"gaussian": "normal", "lasso": "laplace", "t": "student_t", "uniform": "flat"},
)
SCALE_PRIORS: Registry[ScalePrior] = Registry(
    "prior on a standard deviation", HalfNormal, HalfStudentT, HalfCauchy, InverseGamma, Flat
)
