"""Multiple imputation of predictors that is compatible with the model (Bartlett et al. 2015).

A Gibbs sampler alternates between fitting the model to a completed table, and drawing each gap from
p(x | other predictors) p(response | predictors, parameters). The fits are pooled.
"""

from pmlcore.imputation.chain import completed_design, fit_imputed

__all__ = ["completed_design", "fit_imputed"]
