# Point estimates by lme4, glmmTMB, mgcv, pscl and survival, each with its fast settings.
# The file holds the table. It is replaced by the least CPU time of the fits, and then each row's
# linear predictor, with and without the group effects.

arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("peer", "package", "model", "family", "path", "runs")
invisible(list2env(arguments, environment()))
suppressMessages(library(package, character.only = TRUE))

rows <- read.csv(path, stringsAsFactors = TRUE)
formulas <- strsplit(model, "; zero ")[[1]]
zero <- as.formula(c(formulas[-1], "~ 0")[1])
two_parts <- as.formula(sub("; zero ~", " |", model))
# Cubic regression splines are the quickest of mgcv's bases to set up. Its default of 10
# functions is too coarse to agree with pmlcore, which starts with 20.
model <- as.formula(gsub("\\bs\\((\\w+)\\)", "s(\\1, bs = 'cr', k = 20)", formulas[1]))
family <- switch(family,
  gaussian = gaussian(), logit = binomial(), poisson = poisson(),
  zero_inflated_negative_binomial = "nbinom2"
)

by_lme4 <- function() {
  fast <- list(optimizer = "nloptwrap", calc.derivs = FALSE)
  if (family$family == "gaussian") {
    lmer(model, rows, control = do.call(lmerControl, fast))
  } else {
    glmer(model, rows, family, control = do.call(glmerControl, fast))
  }
}

fit <- switch(peer,
  "lme4" = by_lme4,
  "glmmTMB" = function() glmmTMB(model, rows, family, ziformula = zero, se = FALSE),
  "pscl" = function() zeroinfl(two_parts, rows, dist = "negbin"),
  "coxph" = function() coxph(model, rows),
  "survreg" = function() survreg(model, rows),
  "mgcv bam" = function() bam(model, family, rows, discrete = TRUE),
  "mgcv gam" = function() gam(model, family, rows, method = "REML")
)

seconds <- Inf
for (run in seq_len(as.integer(runs))) {
  taken <- system.time(fitted <- suppressMessages(fit()))
  seconds <- min(seconds, taken[["user.self"]] + taken[["sys.self"]])
}

own <- switch(peer,
  "pscl" = log(predict(fitted, type = "count")),
  "coxph" = predict(fitted, reference = "zero"),
  "survreg" = predict(fitted, type = "lp"),
  predict(fitted)
)
typical <- if (package %in% c("lme4", "glmmTMB")) predict(fitted, re.form = NA) else own
writeBin(c(seconds, as.vector(own), as.vector(typical)), path)
