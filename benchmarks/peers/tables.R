# Write the columns that a formula uses, from one of a package's tables, as a CSV file.
# A factor's labels become text that sorts in its order, and a two-level response becomes 0 or 1.

arguments <- as.list(commandArgs(trailingOnly = TRUE))
names(arguments) <- c("package", "name", "model", "path")
invisible(list2env(arguments, environment()))

data(list = name, package = package)
rows <- na.omit(as.data.frame(get(name))[all.vars(as.formula(model))])
if (is.factor(rows[[1]])) rows[[1]] <- as.integer(rows[[1]]) - 1
factors <- !sapply(rows, is.numeric)
rows[factors] <- lapply(rows[factors], function(x) sprintf("level%05d", as.integer(factor(x))))
write.csv(rows, path, row.names = FALSE)
