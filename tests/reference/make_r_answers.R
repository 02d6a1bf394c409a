# Makes a synthetic table and R's answers for it, so that the tests need no R.
# On Debian: apt-get install r-base-core r-cran-{car,sandwich,lmtest,pls,jsonlite}
# Then, in this folder: Rscript make_r_answers.R
suppressMessages({library(car); library(sandwich); library(lmtest); library(pls); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))

set.seed(1)
n <- 240
d <- data.frame(
  a = round(rnorm(n, 10, 2), 3), b = round(runif(n, -1, 3), 3), pos = round(rlnorm(n), 3) + 0.05,
  g = sample(c("north", "east", "west"), n, TRUE), h = sample(c("yes", "no"), n, TRUE),
  k = sample(c(2, 10, 33), n, TRUE), shop = sprintf("s%02d", sample(rep(1:40, 6))),
  w = round(rgamma(n, 3), 2) + 0.1, noise1 = round(rnorm(n), 3), noise2 = round(rnorm(n), 3)
)
d$near_a <- round(d$a + rnorm(n, 0, 0.5), 3)
d$twice_b <- 2 * d$b
errors <- as.numeric(arima.sim(list(ar = 0.4), n)) * (1 + d$pos / 3)
d$y <- round(30 + d$a - 2 * d$b + d$b^2 + 3 * (d$g == "west") + d$b * (d$h == "yes") + errors, 3)
d$w[c(5, 77, 200)] <- 0
write.csv(d, "synthetic.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("synthetic.csv")

gappy <- d
for (name in c("a", "b", "g", "y")) gappy[sample(n, 7), name] <- NA
write.csv(gappy, "synthetic_gaps.csv", row.names = FALSE, quote = FALSE)

# Fitline's spelling of a formula, in R's.
in_r <- function(formula) {
  formula <- gsub("poly\\(([^,]+), ([0-9]+)\\)", "poly(\\1, \\2, raw = TRUE)", formula)
  formula <- gsub('C\\((\\w+), ("\\w+")\\)', "relevel(factor(\\1), \\2)", formula)
  as.formula(gsub("C\\(", "factor(", formula))
}

# Rows of weight zero go first: sandwich would count them.
fit <- function(formula, data, weighted) {
  if (weighted) data <- data[data$w > 0, ]
  do.call(lm, list(in_r(formula), data = data, weights = if (weighted) data$w))
}

filled <- function(data, weighted) {
  data <- data[!is.na(data$y) & (!weighted | data$w > 0), ]
  for (name in c("a", "b")) data[is.na(data[[name]]), name] <- median(data[[name]], na.rm = TRUE)
  data$g[is.na(data$g)] <- "zz missing"
  data
}

errors_of <- function(model, covariance = vcov(model)) {
  errors <- rep(NA_real_, length(coef(model)))
  errors[!is.na(coef(model))] <- na.omit(sqrt(diag(covariance)))
  I(errors)
}

formulas <- c(
  "y ~ a", "y ~ 1", "y ~ a + b + g", "y ~ a * h", "y ~ g * h", "y ~ a:g", "y ~ g:h", "y ~ g + g:b",
  "y ~ b * g * h", "y ~ (a + b + h)^2", "y ~ (a + g):(b + h)", "y ~ a * b * pos - a:b:pos",
  "y ~ a + b - 1", "y ~ 0 + g + h + a", "y ~ 0 + a:g + h", "y ~ h:a + a", "y ~ poly(b, 3) + g",
  "y ~ poly(b, 2) * h", "log(y) ~ log(pos) + sqrt(a) + exp(b) + log1p(pos)",
  "sqrt(y) ~ I(a/pos) + I(b^2) + I((a - 10)^3) + I(-b * 2 + pos^0.5)", "y ~ C(k) * b",
  'y ~ C(g, "west") + a', "y ~ b + twice_b + a", "y ~ a + shop + h", "y ~ 0 + shop + b",
  "y ~ a * b + shop:h"
)
grid <- list()
for (formula in formulas) for (weighted in c(FALSE, TRUE)) for (gaps in c("none", "drop", "fill")) {
  data <- switch(gaps, none = d, drop = gappy, fill = filled(gappy, weighted))
  model <- fit(formula, data, weighted)
  grid[[length(grid) + 1]] <- list(
    formula = formula, weighted = weighted, gaps = gaps, n = nobs(model), aic = AIC(model),
    r2 = summary(model)$r.squared, estimate = I(unname(coef(model))), std_error = errors_of(model)
  )
}

# lmtest's versions ignore or misread weights, so these regress on the rows times sqrt(w).
auxiliary_tests <- function(model) {
  root <- sqrt(if (is.null(weights(model))) rep(1, nobs(model)) else weights(model))
  x <- model.matrix(model) * root
  e <- resid(model) * root
  centred <- e - mean(e)
  moment <- function(k) mean(centred^k) / mean(centred^2)^(k / 2)
  powers <- cbind(fitted(model)^2, fitted(model)^3) * root
  spread <- lm(e^2 ~ x)
  bp <- length(e) * summary(spread)$r.squared
  reset <- anova(lm(e ~ 0 + x), lm(e ~ 0 + x + powers))
  if (is.null(weights(model))) {
    stopifnot(all.equal(reset$F[2], unname(resettest(model)$statistic)))
    if (attr(terms(model), "intercept")) stopifnot(all.equal(bp, unname(bptest(model)$statistic)))
  }
  list(
    durbin_watson = sum(diff(e)^2) / sum(e^2), quantiles = unname(quantile(e)), mae = mean(abs(e)),
    jarque_bera = length(e) / 6 * (moment(3)^2 + (moment(4) - 3)^2 / 4),
    breusch_pagan = c(bp, pchisq(bp, spread$rank - 1, lower.tail = FALSE)),
    reset = c(reset$F[2], reset$`Pr(>F)`[2])
  )
}

new_rows <- d[c(1, 2, 3, 50), ]
new_rows$a <- new_rows$a + 1
covariance_answers <- function(model, covariance, df) {
  slopes <- setdiff(names(coef(model)), "(Intercept)")
  b <- coef(model)[slopes]
  x <- model.matrix(delete.response(terms(model)), new_rows, xlev = model$xlevels)
  full_rank <- qr(covariance)$rank == ncol(covariance)
  tests <- if (full_rank) head(Anova(model, type = 2, vcov. = covariance), -1)
  list(
    std_error = errors_of(model, covariance), p_value = unname(coeftest(model, covariance, df)[, 4]),
    ci_low = unname(coefci(model, level = 0.9, vcov. = covariance, df = df)[, 1]),
    f = if (full_rank) drop(b %*% solve(covariance[slopes, slopes], b)) / length(b),
    anova_f = if (full_rank) I(tests$F),
    margin = unname(qt(0.95, df) * sqrt(rowSums((x %*% covariance) * x)))
  )
}

details <- list()
for (formula in c("y ~ a + near_a + b + g", "y ~ b * g + a * h", "y ~ a + shop + h", "y ~ 0 + a + b")) {
  for (weighted in c(FALSE, TRUE)) {
    model <- fit(formula, d, weighted)
    s <- summary(model)
    df <- df.residual(model)
    shops <- d$shop[!weighted | d$w > 0]
    covariances <- list(
      classical = vcov(model), hc0 = vcovHC(model, "HC0"), hc1 = vcovHC(model, "HC1"),
      hc2 = vcovHC(model, "HC2"), hc3 = vcovHC(model, "HC3"),
      hac = NeweyWest(model, lag = 5, prewhite = FALSE, adjust = TRUE)
    )
    answers <- lapply(covariances, function(v) covariance_answers(model, v, df))
    if (!grepl("shop", formula)) {
      answers$cluster <- covariance_answers(model, vcovCL(model, shops, "HC1"), 39)
    }
    inflation <- if (attr(terms(model), "intercept")) suppressMessages(vif(model))
    weights <- if (weighted) new_rows$w else 1
    details[[length(details) + 1]] <- list(
      formula = formula, weighted = weighted, rse = s$sigma, adj_r2 = s$adj.r.squared,
      log_likelihood = as.numeric(logLik(model)), bic = BIC(model), covariances = answers,
      vif = if (!is.null(inflation)) unname(inflation[, 1]),
      anova_ss = head(Anova(model, type = 2)$`Sum Sq`, -1), tests = auxiliary_tests(model),
      leverage = unname(hatvalues(model)), studentized = unname(rstudent(model)),
      cooks = unname(cooks.distance(model)),
      prediction = unname(predict(model, new_rows, interval = "prediction", weights = weights))
    )
  }
}

searches <- list()
for (formula in c(
  "y ~ a + near_a + b + pos + g + h + noise1 + noise2", "y ~ (a + b + g + h + noise1)^2",
  "y ~ b + twice_b + shop + noise1 * h + poly(pos, 2)"
)) for (weighted in c(FALSE, TRUE)) for (method in c("aic", "bic")) {
  model <- fit(formula, d, weighted)
  penalty <- if (method == "aic") 2 else log(nobs(model))
  chosen <- step(model, scope = formula(model), direction = "both", k = penalty, trace = 0)
  searches[[length(searches) + 1]] <- list(
    formula = formula, weighted = weighted, method = method, aic = AIC(chosen),
    terms = I(attr(terms(chosen), "term.labels"))
  )
}

components <- list()
for (solver in c("pcr", "pls")) for (scaled in c(FALSE, TRUE)) for (count in c(1, 3, 5)) {
  method <- if (solver == "pcr") pcr else plsr
  model <- method(y ~ a + near_a + b + pos + noise1 + noise2, count, data = d, scale = scaled)
  components[[length(components) + 1]] <- list(
    solver = solver, standardize = scaled, n_components = count,
    explained = I(unname(explvar(model)) / 100), predictions = c(predict(model, new_rows, count))
  )
}

nested <- anova(fit("y ~ a + g", d, TRUE), fit("y ~ a + g + noise1 + h", d, TRUE))
sections <- list(grid = grid, details = details, searches = searches, components = components)
as_json <- function(value) toJSON(value, auto_unbox = TRUE, digits = I(13), na = "null", null = "null")
lines <- sapply(names(sections), function(name) {
  sprintf('"%s": [\n%s\n]', name, paste(sapply(sections[[name]], as_json), collapse = ",\n"))
})
rest <- sprintf('"nested": %s,\n"version": "%s"', as_json(c(nested$F[2], nested$`Pr(>F)`[2])), R.version.string)
writeLines(sprintf("{\n%s\n}", paste(c(lines, rest), collapse = ",\n")), "r_answers.json")

# The functions of formulas. They have a table and answers of their own.
library(splines)
set.seed(2)
n <- 150
f <- data.frame(
  x = round(runif(n, 0.1, 10), 2), z = round(rnorm(n), 3), tied = pmin(rpois(n, 4), 9),
  rain = pmax(0, round(rnorm(n, 1, 2), 1)), g = sample(c("a", "b", "c"), n, TRUE),
  k = sample(c(2, 10, 33), n, TRUE), flag = sample(c(TRUE, FALSE), n, TRUE),
  d = format(as.POSIXct("1968-11-01", "UTC") + 1800 * sample(70000, n), "%Y-%m-%d %H:%M")
)
f$x[1:3] <- c(5, 10, 2.5)
f$y <- round(20 + 3 * sin(f$x) + f$z + 2 * (f$g == "b") + rnorm(n), 3)
write.csv(f, "synthetic_formulas.csv", row.names = FALSE, quote = FALSE)
f <- read.csv("synthetic_formulas.csv")
f$d <- as.POSIXct(f$d, "UTC")
# Beyond the training range, on both sides, for all that does not refuse it.
f_new <- transform(f[1:4, ], z = c(-9, 9, 0, 1), tied = c(-2, 14, 3, 4.5))

year <- function(d) as.POSIXlt(d)$year + 1900
month_number <- function(d) as.POSIXlt(d)$mon + 1
weekday_number <- function(d) as.numeric(format(d, "%u"))
hour_number <- function(d) as.POSIXlt(d)$hour
quarter <- function(d) factor(quarters(d))
month <- function(d) factor(month_number(d), 1:12, month.abb)
weekday <- function(d) factor(weekday_number(d))
hour <- function(d) factor(hour_number(d))

# Fitline's formula, then R's if it differs, then any weights.
function_cases <- list(
  "y ~ I(x > 5) + z", 'y ~ I(g == "a" & x <= 2.5) + I(g != "b" | !(z < 0))', "y ~ z:I(x >= 5)",
  "y ~ 0 + I(x > 5) + g", "y ~ g * I(x > 5)", "y ~ x + I((x - 5) * (x > 5)) + (z > 0)",
  "y ~ I(!flag) + I(flag == TRUE & k != 10)", 'y ~ I(g %in% c("a", "c")) + I(k %in% c(2, 33))',
  "y ~ I(!x > 5 | z < 0 & k == 2)", 'I(g == "b") ~ y + z', "y > 21 ~ z",
  'y ~ I(d >= "1970-06-01") + I("1969-03-04 12:30" > d)',
  "y ~ year(d) + month(d)", "y ~ quarter(d) * z + weekday(d)", "y ~ hour(d)",
  "y ~ factor(year(d)) + z", 'y ~ relevel(month(d), ref = "Jul")',
  c(
    'y ~ sin(2*pi*hour(d)/24) + I(weekday(d) >= "Sat") + I(month(d))',
    "y ~ sin(2*pi*hour_number(d)/24) + I(weekday_number(d) >= 6) + I(month_number(d))"
  ),
  "y ~ log10(x) + abs(z) + sin(x) + cos(pi * z)", "log2(y) ~ log2(x)", "1/y ~ x + g",
  "scale(y) ~ scale(x) * scale(z)", "y ~ scale(log(x), scale = FALSE) + I(scale(z)^2)",
  "y ~ scale(scale(z)^2):g", "y ~ factor(k) + factor(x > 5)", 'y ~ relevel(factor(k), ref = "33")',
  c('y ~ relevel(g, ref = "b") * z', 'y ~ relevel(factor(g), ref = "b") * z'),
  "y ~ cut(x, c(0, 5, 10)) * z", "y ~ cut(z, breaks = c(-Inf, -0.5, 0, 1, Inf))",
  "y ~ cut(x, c(0, 2.5, 5, 10), right = FALSE, include.lowest = TRUE)",
  "y ~ cut(rain, c(0, 1, 20), include.lowest = TRUE)", "y ~ cut(x, c(-5, 0, 5, 10, 15))",
  "y ~ g/z", "y ~ g/factor(k)/z", "y ~ (x + g)/z", "y ~ g/(x + z)", "y ~ x * g/z",
  "y ~ ns(z, 1)", "y ~ ns(z, 2)", "y ~ ns(z, 3)", "y ~ ns(z, 4) + g", "y ~ ns(z, df = 12)",
  "y ~ ns(z, 3) * g", "y ~ ns(log(x), 3):ns(z, 2)", "y ~ 0 + ns(z, 4)", "y ~ ns(tied, 7)",
  "y ~ ns(scale(z), 3)", "y ~ ns(z, knots = c(0.5, -1))",
  "y ~ ns(z, knots = 0, Boundary.knots = c(-1, 1.5))",
  "y ~ x + offset(z)", "log(y) ~ g + offset(log(x)) + offset(z/10)", "y ~ offset(2 * z)",
  c("y ~ x + ns(z, 3)", "y ~ x + ns(z, 3)", "1/x^2"),
  c("y ~ z + offset(x)", "y ~ z + offset(x)", "k/(1 + abs(z))")
)
function_answers <- lapply(function_cases, function(case) {
  weights <- if (length(case) == 3) case[3]
  weights_of <- function(rows) if (is.null(weights)) rep(1, nrow(rows)) else eval(str2lang(weights), rows)
  model <- do.call(lm, list(as.formula(case[min(2, length(case))]), f, weights = weights_of(f)))
  # R² is of the target less its offset, which older releases of R leave in the fitted values.
  net <- model
  if (!is.null(model$offset)) {
    net$fitted.values <- model$fitted.values - model$offset
    net$offset <- NULL
  }
  # predict() would scale new rows by their own moments where scale() is inside another call.
  replays <- !grepl("[(]scale", case[1])
  rows <- if (replays) f_new else f
  predicted <- predict(model, rows, interval = "prediction", weights = weights_of(rows))
  list(
    formula = case[1], weights = weights, estimate = I(unname(coef(model))),
    std_error = errors_of(model), r2 = summary(net)$r.squared, aic = AIC(model),
    on_new_rows = replays, prediction = unname(predicted[1:4, ])
  )
})
writeLines(sprintf("[\n%s\n]", paste(sapply(function_answers, as_json), collapse = ",\n")), "r_formula_answers.json")
