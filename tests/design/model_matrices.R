# Writes model_matrices.json: what R's model.matrix gives for the formulas of test_r_formulas.py.
# Run it in this folder. Each matrix is a list of its rows, in which NA marks a row that R drops.
library(splines)
set.seed(1)
n <- 14
table <- data.frame(
  y = round(rnorm(n), 1), x = round(runif(n, 1, 9), 1), z = round(rnorm(n), 1),
  k = rep_len(c(4, 6, 8, 6, 10), n), f = rep_len(c(TRUE, FALSE), n),
  e = rep_len(c(TRUE, TRUE, FALSE, FALSE, FALSE), n), g = rep_len(c("a", "b", "c"), n),
  m = rep_len(c(2.5, NA, -1, 0, 4), n), u = rep_len(c("p", "q", "q", NA), n),
  stringsAsFactors = TRUE
)
new <- transform(table[c(1, 2, 4, 9), ], x = c(1.2, 3, 6, 9.9))

rights <- c(
  "f * x", "f / x", "f:x", "x + f:x", "0 + f", "0 + x + f + e", "0 + f:e", "f / e", "g / f",
  "0 + g + f", "0 + I(z > 0)", "I(z > 0):x", "I(!f) / x", "0 + I(f)", "I(f * x)", "I(f == TRUE):x",
  "I(z > 0 & x < 5)", "I(!z > 0 | f & g == 'a')", "0 + I(!f * e)", "I(f == F)",
  "x %in% g", "g + x %in% g", "(x + z) %in% g", "x %in% f", "z * x %in% g", "0 + x %in% (f + e)",
  "I(g %in% c('a', 'c'))", "I(!k %in% c(4, 8)):x", "I(u %in% 'p')",
  "factor(k)", "0 + as.factor(k)", "factor(f) * x", "factor(z > 0)",
  "factor(g, levels = c('c', 'a', 'b'))", "factor(k, c(10, 8, 6, 4), c('hi', 'hi', 'mid', 'lo'))",
  "relevel(g, ref = 'b')", "0 + relevel(g, 'c')", "relevel(factor(k), ref = '8')",
  "relevel(factor(k), 2)", "relevel(factor(g, levels = c('c', 'b', 'a')), 'a')",
  "as.numeric(g)", "as.numeric(f):x", "as.numeric(z > 0) + as.numeric(x)", "as.numeric(factor(k))",
  "as.numeric(factor(g, levels = c('c', 'd', 'b', 'a')))", "as.numeric(as.character(factor(k)))",
  "as.numeric(cut(x, c(-1, 0, 5, 10)))", "as.numeric(relevel(g, 'c'))", "poly(as.numeric(g), 2)",
  "C(g, contr.sum)", "C(g, sum) * x", "C(factor(k), contr.helmert)", "C(g, helmert) * f",
  "C(relevel(g, 'c'), 'contr.sum')", "0 + C(g, contr.sum)", "C(g, contr.treatment)",
  "C(factor(f), sum) * C(g, sum)",
  "ns(x)", "ns(x, 2)", "splines::ns(x, df = 4)", "ns(x, knots = c(3, 6))", "ns(x, knots = 5):f",
  "0 + ns(x, 4, intercept = TRUE)", "ns(x, df = 3, Boundary.knots = c(2, 8))",
  "0 + ns(x, 2, intercept = T)", "bs(x, knots = c(3, 6), Boundary.knots = c(0, 10))",
  "poly(x, 2, raw = T)",
  "cut(x, c(0, 3, 6, 10))", "cut(x, breaks = c(-Inf, 3, 6, Inf), right = FALSE)",
  "cut(k, c(4, 6, 10), include.lowest = TRUE)", "cut(k, c(4, 6, 10), right = F, include.lowest = T)",
  "cut(x, c(0, 5, 10), labels = c('lo', 'hi')):z", "cut(x, c(0, 3, 6, 10), labels = FALSE)",
  "cut(z, 3)", "relevel(cut(x, c(0, 5, 10)), '(5,10]')",
  "ifelse(z > 0, x, -1)", "ifelse(z > 0, log(z), 0)", "ifelse(f, 'on', 'off')",
  "ifelse(x < 3, 'lo', ifelse(x < 6, 'mid', 'hi'))", "0 + ifelse(z > 0, f, FALSE)",
  "ifelse(test = g == 'a', no = 0, yes = x)", "ifelse(f, m, 0)", "ifelse(z > 0, x, NA)",
  "pmin(x, 5) + pmax(x - 5, 0, z)", "pmax(m, z)", "pmax(m, z, na.rm = TRUE)",
  "is.na(m) + ifelse(is.na(m), 0, m)", "0 + is.na(u)", "I(!is.na(m) & m > 0)", "I(m > 0 | f) + is.na(m)",
  "is.na(m) + m", "ifelse(is.na(u), 0, u == 'p')",
  "factor(k, labels = c('w', 'x', 'y', 'z'))", "factor(f, labels = c('no', 'yes')):x",
  "factor(g, labels = c('u', 'v', 'u'))", "I(k %in% 5:8)", "cut(x, c(-Inf, 4:5, Inf))",
  "cut(x, seq(0, 10, by = 2.5))", "C(g, contr = contr.sum)", "C(factor(k), contr.treatment(4, base = 3))",
  "log(x, 2) + log(x, base = 10) + log(x, 3)", "sin(2 * pi * x / 12)", "x + offset(log(k)) + offset(z)"
)

json <- function(values) {
  texts <- if (is.factor(values)) sprintf('"%s"', values) else tolower(values)
  paste0("[", paste(ifelse(is.na(values), "null", texts), collapse = ","), "]")
}
frame <- function(t) paste0("{", paste(sprintf('"%s": %s', names(t), sapply(t, json)), collapse = ", "), "}")
rows <- function(terms, t, ...) {
  X <- model.matrix(terms, model.frame(terms, t, na.action = na.pass, ...))
  paste0("[", paste(apply(signif(X, 7), 1, json), collapse = ","), "]")
}
lines <- sapply(rights, function(right) {
  trained <- model.frame(as.formula(paste("~", right)), table, na.action = na.pass)
  terms <- terms(trained)
  # R works these out afresh for new rows, or loses their contrasts.
  afresh <- grepl("factor\\([kg], labels|C\\(|cut\\(z|as.numeric\\(factor\\(k|relevel\\(factor\\(k", right)
  predicted <- if (afresh) "null" else rows(terms, new, xlev = .getXlevels(terms, trained))
  sprintf('"%s": [%s, %s]', right, rows(terms, table), predicted)
})
writeLines(
  sprintf('{"table": %s,\n"new": %s,\n"matrices": {\n%s\n}}', frame(table), frame(new), paste(lines, collapse = ",\n")),
  "model_matrices.json"
)
