# Writes synthetic_outliers.csv and lmrob_answers.json. Run from this folder, with robustbase and
# jsonlite installed: Rscript make_lmrob_answers.R
library(robustbase)

set.seed(7)
n <- 3000
d <- data.frame(a = rnorm(n), b = runif(n, 1, 9), g = sample(c("p", "q", "r", "s"), n, TRUE))
d$w <- round(runif(n, 0.2, 4), 1)
signal <- 2 + d$a - 0.5 * d$b + (d$g == "q") * (2 + d$a)
noise <- rnorm(n)
wrong <- seq_len(n) %% 10 %in% c(1, 4, 8)
d$clean <- signal + noise
d$heavy <- signal + rt(n, 2)
d$skewed <- signal + rexp(n) * d$b / 3
d$shifted <- d$clean + 25 * wrong
d$far <- d$a + 12 * (seq_len(n) %% 5 == 0)
d[-3] <- round(d[-3], 2)
write.csv(d, "synthetic_outliers.csv", row.names = FALSE, quote = FALSE)

cases <- list()
sides <- c("a + b", "far + b + g", "a * g + log(b)", "0 + a + b + I(b^2)", "1")
for (rows in c(40, 300, n)) for (target in c("clean", "heavy", "skewed", "shifted"))
  for (side in sides) for (weighted in c(FALSE, TRUE)) {
    formula <- paste(target, "~", side)
    part <- d[seq_len(rows), ]
    part$prior <- if (weighted) part$w else 1
    fits <- lapply(1:5, function(seed) {
      set.seed(seed)
      control <- lmrob.control(k.max = 2000, max.it = 500, fast.s.large.n = Inf)
      tryCatch(
        lmrob(as.formula(formula), part, weights = prior, control = control),
        warning = function(w) NULL
      )
    })
    # A case counts only if lmrob gives one answer, without a warning, whatever its seed.
    if (any(sapply(fits, is.null))) next
    fit <- fits[[1]]
    errors <- sqrt(diag(vcov(fit)))
    gaps <- sapply(fits, function(one) c(coef(one) - coef(fit), sqrt(diag(vcov(one))) - errors))
    if (max(abs(gaps) / errors) > 1e-3) next
    cases[[length(cases) + 1]] <- list(
      formula = formula, rows = rows, weighted = weighted,
      estimates = I(unname(coef(fit))), errors = I(unname(errors)), scale = fit$scale,
      r2 = summary(fit)$r.squared, set_aside = sum(fit$rweights == 0)
    )
  }
lines <- sapply(cases, jsonlite::toJSON, auto_unbox = TRUE, digits = I(8))
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "lmrob_answers.json")
