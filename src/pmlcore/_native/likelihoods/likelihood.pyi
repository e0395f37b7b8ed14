class Likelihood:
    predictors: int
    parameters: int
    has_latent_form: bool
