# mgcv's additive model: a smooth of each number, a factor for the rest. It searches for nothing.
# Arguments: a CSV file whose first column is the target, and how many of its rows to train on.
# Prints the fit's CPU seconds, then a prediction for each of the other rows.
suppressMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1], stringsAsFactors = TRUE)
training <- seq_len(as.integer(arguments[2]))
term <- function(name) {
  values <- rows[training, name]
  distinct <- length(unique(values))
  if (is.factor(values) && nlevels(values) > 10) return(sprintf("s(%s, bs = 're')", name))
  if (is.factor(values) || distinct < 4) return(name)
  sprintf("s(%s, bs = 'cr', k = %d)", name, min(10, distinct, length(training) %/% ncol(rows)))
}
formula <- reformulate(sapply(names(rows)[-1], term), names(rows)[1])
took <- system.time(
  model <- bam(formula, data = rows[training, ], discrete = TRUE, drop.unused.levels = FALSE)
)
cat(took[["user.self"]] + took[["sys.self"]], predict(model, rows[-training, ]), sep = "\n")
