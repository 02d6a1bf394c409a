# Makes synthetic_panel.csv and fixest_answers.json, with fixest 0.14 and sandwich.
# Run it from this folder: Rscript make_fixest_answers.R
library(fixest)
library(sandwich)
library(jsonlite)
setFixest_notes(FALSE)
set.seed(7)

# An unbalanced panel with singletons. `region` holds whole firms. `plant` is linked to all of
# them, and `branch` only to those of one of three disconnected sets.
d <- expand.grid(year = 2001:2010, number = 1:70)
d <- d[runif(nrow(d)) < runif(70, 0.05, 0.95)[d$number], ]
n <- nrow(d)
d$firm <- sprintf("f%02d", d$number)
d$region <- d$number %% 12
d$plant <- sample(40, n, TRUE, prob = (1:40)^1.5)
d$branch <- 10 * (d$number %% 3) + sample(6, n, TRUE)
d$g <- sample(c("a", "b", "c"), n, TRUE)
d$size <- round(exp(rnorm(70)), 3)[d$number]
d$x1 <- round(rnorm(n) + d$size + (d$year - 2005) / 4, 3)
d$x2 <- round(exp(rnorm(n) / 2 + d$plant / 40), 3)
d$w <- round(runif(n, 0.2, 5), 2)
noise <- rnorm(n) * (1 + d$x2 / 3) + rnorm(70)[d$number] * d$x1 / 3 + rnorm(10)[d$year - 2000] * d$x2 / 3
effects <- 3 * rnorm(70)[d$number] + sin(d$year) + d$plant / 20 + cos(d$branch)
d$y <- round(20 + 1.5 * d$x1 - 2 * log(d$x2) + (d$g == "b") + effects + noise, 3)
d$number <- NULL
rownames(d) <- NULL
write.csv(d, "synthetic_panel.csv", row.names = FALSE, quote = FALSE)

fit <- function(formula, rows, weighted) {
  feols(as.formula(formula), rows, weights = if (weighted) ~w, fixef.tol = 1e-11, fixef.iter = 1e5)
}
table_of <- function(model, ...) {
  table <- suppressWarnings(coeftable(model, ...))
  list(std_error = unname(table[, 2]), p_value = unname(table[, 4]))
}
clusters <- list("firm", "region", "plant", c("firm", "year"), c("region", "plant"))
clustered <- function(model) {
  lapply(clusters, function(by) c(list(cluster = by), table_of(model, cluster = by)))
}

absorbed <- list()
for (factors in c("firm", "year + firm", "firm + branch", "firm + region", "firm + year + plant",
                  "firm + year + branch", "firm + region^year", "plant + branch + year + firm")) {
  for (weighted in c(FALSE, TRUE)) {
    formula <- paste("y ~ x1 + log(x2) + g |", factors)
    model <- fit(formula, d, weighted)
    kept <- d[obs(model), ]
    # The exact count of the effects, which is that of a model with a column for each.
    dummies <- paste0("factor(paste(", gsub("^", ",", strsplit(factors, " + ", fixed = TRUE)[[1]], fixed = TRUE), "))")
    plain <- lm(reformulate(c("x1 + log(x2) + g", dummies), "y"), kept, weights = if (weighted) w)
    # fixest finds it for two factors. For more, its own count can be off by one or two.
    counted <- attr(vcov(model, "iid", ssc = ssc(K.exact = TRUE), attr = TRUE), "df.K")
    stopifnot(counted == plain$rank || length(dummies) > 2)
    exactly <- function(model, vcov, df = plain$df.residual) {
      errors <- unname(se(model, vcov = vcov, ssc = ssc(K.exact = TRUE)))
      errors <- errors * sqrt((nobs(model) - counted) / plain$df.residual)
      list(std_error = errors, p_value = 2 * pt(-abs(unname(coef(model)) / errors), df))
    }
    kept$t <- seq_len(nrow(kept))
    series <- fit(formula, kept, weighted)
    absorbed[[length(absorbed) + 1]] <- list(
      formula = formula, weighted = weighted, n = nobs(model), df_resid = plain$df.residual,
      estimate = unname(coef(model)), r2 = unname(r2(model, "r2")), within_r2 = unname(r2(model, "wr2")),
      adj_r2 = summary(plain)$adj.r.squared, aic = AIC(plain),
      classical = exactly(model, "iid"),
      hc0 = table_of(model, vcov = "hetero", ssc = ssc(K.adj = FALSE))["std_error"],
      hc1 = exactly(model, "hetero"),
      hac = exactly(series, NW(3) ~ t),
      panel_hac = exactly(model, NW(2) ~ firm + year, df = 9),
      clustered = clustered(model)
    )
  }
}

ordinary <- list()
for (formula in c("y ~ x1 + log(x2) + g", "y ~ x1 + factor(year)")) {
  for (weighted in c(FALSE, TRUE)) {
    model <- fit(formula, d, weighted)
    plain <- lm(as.formula(formula), d, weights = if (weighted) w)
    bare <- lapply(clusters, function(by) {
      sqrt(unname(diag(vcovCL(plain, d[by], type = "HC0", cadjust = FALSE, multi0 = FALSE, fix = TRUE))))
    })
    ordinary[[length(ordinary) + 1]] <- list(
      formula = formula, weighted = weighted, clustered = clustered(model), sandwich_uncorrected = bare
    )
  }
}
write_json(list(absorbed = absorbed, ordinary = ordinary), "fixest_answers.json", digits = I(12), auto_unbox = TRUE)
