# Multiple imputation by mice at its defaults, with the fits to the completed tables and their pooling.
# The file holds the table. It is replaced by the CPU time, the estimates and their standard errors.

arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("model", "family", "path", "count")
invisible(list2env(arguments, environment()))
suppressMessages(library(mice))

rows <- read.csv(path, stringsAsFactors = TRUE, na.strings = "")
pooled <- function(rows, count) {
  imputed <- mice(rows, m = count, seed = 1, printFlag = FALSE)
  fits <- if (family == "gaussian") {
    with(imputed, lm(as.formula(model)))
  } else {
    with(imputed, glm(as.formula(model), binomial()))
  }
  summary(pool(fits))
}

invisible(pooled(rows[seq(1, nrow(rows), length.out = 200), ], 2))  # It loads the packages that mice calls.
taken <- system.time(found <- pooled(rows, as.integer(count)))
writeBin(c(taken[["user.self"]] + taken[["sys.self"]], found$estimate, found$std.error), path)
