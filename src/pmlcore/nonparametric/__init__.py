"""What censored times say without a model: survival curves, their test, and scores of forecasts."""

from pmlcore.nonparametric.curve import SurvivalCurve
from pmlcore.nonparametric.horizons import horizon
from pmlcore.nonparametric.kaplan_meier import LogRank, log_rank, survival_curve
from pmlcore.nonparametric.scores import Pairs, censoring_weights, concordance, concordant_pairs

__all__ = [
    "LogRank",
    "Pairs",
    "SurvivalCurve",
    "censoring_weights",
    "concordance",
    "concordant_pairs",
    "horizon",
    "log_rank",
    "survival_curve",
]
