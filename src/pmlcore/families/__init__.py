"""How a response depends on its linear predictor. A family is one file here, and one kernel."""

from pmlcore.families.amounts import Gamma, Lognormal
from pmlcore.families.beta import Beta
from pmlcore.families.beta_binomial import BetaBinomial
from pmlcore.families.binary import Logit, Probit
from pmlcore.families.cloglog import Cloglog
from pmlcore.families.contract import Family, NullModel
from pmlcore.families.cox import Cox
from pmlcore.families.gaussian import Gaussian
from pmlcore.families.multinomial import Multinomial
from pmlcore.families.negative_binomial import NegativeBinomial
from pmlcore.families.ordinal import Ordinal
from pmlcore.families.poisson import Poisson
from pmlcore.families.quantile import Quantile
from pmlcore.families.student import Student
from pmlcore.families.tobit import Tobit
from pmlcore.families.tweedie import Tweedie
from pmlcore.families.weibull import Weibull
from pmlcore.families.zeros import (
    HurdleGamma,
    HurdleLognormal,
    HurdleNegativeBinomial,
    HurdlePoisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from pmlcore.registry import Registry

__all__ = [
    "Beta",
    "BetaBinomial",
    "Cloglog",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "HurdleGamma",
    "HurdleLognormal",
    "HurdleNegativeBinomial",
    "HurdlePoisson",
    "Logit",
    "Lognormal",
    "Multinomial",
    "NegativeBinomial",
    "NullModel",
    "Ordinal",
    "Poisson",
    "Probit",
    "Quantile",
    "Student",
    "Tobit",
    "Tweedie",
    "Weibull",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]

FAMILIES: Registry[Family] = Registry(
    "family",
    Gaussian,
    Student,
    Tobit,
    Quantile,
    Gamma,
    Lognormal,
    Weibull,
    Tweedie,
    Beta,
    Probit,
    Logit,
    Cloglog,
    BetaBinomial,
    Poisson,
    NegativeBinomial,
    ZeroInflatedPoisson,
    ZeroInflatedNegativeBinomial,
    HurdlePoisson,
    HurdleNegativeBinomial,
    HurdleGamma,
    HurdleLognormal,
    Ordinal,
    Multinomial,
    Cox,
    aliases={"binomial": "logit", "bernoulli": "logit", "normal": "gaussian"},
    synonyms={
        **dict.fromkeys(("logistic", "binary"), "logit"),
        **dict.fromkeys(("linear", "ols", "lm"), "gaussian"),
        **dict.fromkeys(("t", "student_t", "robust"), "student"),
        **dict.fromkeys(("nb", "negbin", "nbinom", "nbinom2", "negbinomial"), "negative_binomial"),
        **dict.fromkeys(("ordered", "cumulative", "polr", "ologit"), "ordinal"),
        **dict.fromkeys(("categorical", "softmax", "mlogit"), "multinomial"),
        "quasipoisson": "negative_binomial",
        **dict.fromkeys(("coxph", "survival", "proportional_hazards"), "cox"),
        "betareg": "beta",
        "zip": "zero_inflated_poisson",
        **dict.fromkeys(("zinb", "zero_inflated_negbinomial"), "zero_inflated_negative_binomial"),
        "hurdle_negbinomial": "hurdle_negative_binomial",
        **dict.fromkeys(("zero_inflated_gamma", "zigamma"), "hurdle_gamma"),
        **dict.fromkeys(("zero_inflated_lognormal", "zilognormal"), "hurdle_lognormal"),
        "censored": "tobit",
    },
)
