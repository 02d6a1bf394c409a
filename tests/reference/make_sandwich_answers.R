# Writes synthetic_errors.csv and sandwich_answers.json. Run it in this folder.
library(sandwich)
set.seed(1)
n <- 360
wander <- function() as.vector(replicate(30, cumsum(rnorm(12))))
d <- data.frame(
  firm = sprintf("f%02d", rep(1:30, each = 12)), day = 1:n, x = runif(n, 1, 9), z = rnorm(n),
  trend = wander(), w = sample(1:3, n, TRUE)
)
d$fanned <- 50 + d$x + d$x * rnorm(n)
d$serial <- d$x + as.vector(filter(rnorm(n), 0.7, "recursive"))
d$panel <- d$trend + wander()
d$count <- rnbinom(n, 1.5, mu = exp(1 + 0.2 * d$x))
d[sapply(d, is.double)] <- signif(d[sapply(d, is.double)], 6)
write.csv(d, "synthetic_errors.csv", row.names = FALSE, quote = FALSE)

answer <- function(fit, v, df) {
  error <- sqrt(diag(v))
  margin <- qt(0.975, df) * error
  lapply(list(
    std_error = error, p_value = 2 * pt(-abs(coef(fit) / error), df),
    ci_low = coef(fit) - margin, ci_high = coef(fit) + margin,
    classical = sqrt(diag(vcov(fit)))
  ), unname)
}
fanned <- lm(fanned ~ x + z, d, weights = w)
serial <- lm(serial ~ x + z, d)
pooled <- lm(panel ~ trend + z, d)
within <- lm(panel ~ trend + z + firm, d)
count <- glm(count ~ x + z, poisson, d, control = list(epsilon = 1e-15))
count <- update(count, start = coef(count))
jsonlite::write_json(list(
  fanned = answer(fanned, vcovHC(fanned, "HC3"), n - 3),
  serial = answer(serial, NeweyWest(serial, 17, prewhite = FALSE, adjust = TRUE), n - 3),
  pooled = answer(pooled, vcovCL(pooled, ~firm, type = "HC1"), 29),
  within = answer(within, vcovCL(within, ~firm, type = "HC1"), 29),
  count = answer(count, vcovHC(count, "HC3"), Inf)
), "sandwich_answers.json", digits = 13)
