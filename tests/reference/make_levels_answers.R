# Makes a synthetic table with many-level categories, and R's answers for it.
# In this folder: Rscript make_levels_answers.R
suppressMessages({library(car); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))

set.seed(1)
n <- 500
shop <- sample(rep_len(0:69, n)); week <- sample(rep_len(0:39, n)); brand <- sample(rep_len(0:33, n))
name <- function(prefix, code) sprintf("%s%02d", prefix, code)
d <- data.frame(
  x = round(rnorm(n), 3), w = round(rgamma(n, 3), 2) + 0.1, size = round(rlnorm(70), 2)[shop + 1],
  shop = name("s", shop), week = name("w", week), brand = name("b", brand),
  region = name("r", sample(0:69)[shop + 1] %/% 2), island = name("i", week %% 20 + 20 * (shop %% 2)),
  cohort = name("c", shop %% 35), age = name("a", shop %% 35 + week)
)
d$y <- round(d$x + rnorm(70)[shop + 1] + rnorm(40)[week + 1] + rnorm(n), 3)
write.csv(d, "synthetic_levels.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("synthetic_levels.csv")

answers <- function(formula) {
  model <- do.call(lm, list(as.formula(formula), data = d, weights = d$w))
  whole <- !anyNA(coef(model))
  list(
    estimate = unname(coef(model)), std_error = unname(sqrt(diag(vcov(model)))),
    leverage = unname(hatvalues(model))[1:20],
    f = if (whole) head(Anova(model)$`F value`, -1) else list(),
    vif = if (whole) unname(suppressMessages(vif(model))[, 1]) else list()
  )
}
formulas <- c(
  "y ~ week + x + shop + brand", "y ~ week*x + brand", "y ~ size + x + shop",
  "y ~ region + shop + x", "y ~ shop + size + region", "y ~ island + shop", "y ~ cohort + week + age"
)
write_json(sapply(formulas, answers, simplify = FALSE), "levels_answers.json", digits = I(13), na = "null")
