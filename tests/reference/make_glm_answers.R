# Writes synthetic_families.csv and glm_answers.json. Run it in this folder.
library(sandwich); library(splines); library(mgcv); library(glmnet)
set.seed(1)
n <- 400
xs <- c(0, 0.4, 1, 1.5, 2.2, 3, 3.5, 4.5, 5, 6, 7.5, 9)
d <- data.frame(
  x = round(rnorm(n), 3), z = round(runif(n, 1, 9), 3), u = sample(xs, n, TRUE),
  g = factor(sample(c("a", "b", "c"), n, TRUE)), shop = factor(sprintf("s%02d", rep(1:40, 10))),
  year = rep(1:8, each = 50), t = sample(1:6, n, TRUE), w = sample(1:4, n, TRUE),
  trials = sample(4:30, n, TRUE)
)
d$twice <- 2 * d$x
eta <- with(d, 0.2 + 0.5 * x - 0.1 * z + 0.6 * sin(u) + c(0, 0.4, -0.3)[g] + rnorm(8, 0, 0.2)[year])
d$flag <- rbinom(n, 1, plogis(eta))
d$wins <- rbinom(n, d$trials, plogis(eta))
d$count <- rpois(n, d$t * exp(eta))
d$amount <- signif(rgamma(n, 2, 2 / (d$t * exp(eta))), 5)
write.csv(d, "synthetic_families.csv", row.names = FALSE, quote = FALSE)

targets <- list(
  flag = list("flag", binomial()), share = list("I(wins/trials)", binomial()),
  count = list("count", poisson()), amount = list("amount", Gamma("log"))
)
sides <- c(
  "x + z + g", "x * g + log(z)", "0 + g + x", "x + g + offset(log(t))", "ns(z, 3) + x", "1",
  "0 + x + offset(log(t))", "x + twice + z", "x + shop"
)
# glm stops on the deviance, and takes its weights from the step before the last. So it goes on.
converged <- function(formula, family) {
  fit <- glm(formula, family, d, weights = weight)
  for (again in 1:25) {
    fit <- glm(formula, family, d, weights = weight, start = replace(coef(fit), is.na(coef(fit)), 0))
  }
  fit
}
errors <- function(v) unname(sqrt(diag(v)))
plain <- list()
for (name in names(targets)) for (side in sides) for (weighted in c(FALSE, TRUE)) {
  if (name == "share" && !weighted) next
  weights <- if (name == "share") "trials" else if (weighted) "w"
  d$weight <- if (weighted) d[[weights]] else 1
  formula <- paste(targets[[name]][[1]], "~", side)
  family <- targets[[name]][[2]]
  fit <- converged(as.formula(formula), family)
  shown <- suppressWarnings(predict(fit, d[1:4, ], se.fit = TRUE))
  answer <- list(
    formula = formula, family = tolower(family$family), weights = weights,
    estimate = unname(coef(summary(fit))[, 1]), p_value = unname(coef(summary(fit))[, 4]),
    errors = list(classical = errors(vcov(fit, complete = FALSE))),
    figures = c(deviance(fit), fit$null.deviance, AIC(fit), BIC(fit), summary(fit)$dispersion),
    link = unname(shown$fit), link_error = unname(shown$se.fit), mean = unname(fitted(fit)[1:4]),
    leverage = unname(hatvalues(fit)[1:4]), cooks = unname(cooks.distance(fit)[1:4])
  )
  if (side != "x + shop") {
    for (kind in 0:3) answer$errors[[paste0("hc", kind)]] <- errors(vcovHC(fit, paste0("HC", kind)))
    answer$errors$cluster <- errors(vcovCL(fit, d$shop))
    answer$errors$hac <- errors(NeweyWest(fit, lag = 5, prewhite = FALSE, adjust = TRUE))
  }
  if (side %in% sides[c(1, 2, 4)]) {
    answer$wald_chi_square <- car::Anova(fit, test.statistic = "Wald")$Chisq
    ratio <- car::Anova(fit, test.statistic = if (name == "amount") "F" else "LR")
    answer$term_p <- as.numeric(na.omit(ratio[[ncol(ratio)]]))
    null <- converged(as.formula(paste(targets[[name]][[1]], "~ 1", if (side == sides[4]) "+ offset(log(t))")), family)
    overall <- anova(null, fit, test = if (name == "amount") "F" else "Chisq")
    answer$overall_p <- overall[2, ncol(overall)]
  }
  plain[[length(plain) + 1]] <- answer
}

glmnet.control(epsnr = 1e-15, mxitnr = 1000)
shrunk <- list()
X <- model.matrix(~ x + z + u + g, d)[, -1]
for (name in c("flag", "count", "amount")) for (ratio in c(0, 0.5, 1)) {
  fit <- glmnet(
    X, d[[name]], targets[[name]][[2]], weights = d$w, offset = log(d$t), alpha = ratio,
    lambda = c(1, 0.3, 0.1, 0.04), thresh = 1e-20, maxit = 1e7
  )
  shrunk[[length(shrunk) + 1]] <- list(
    target = name, family = tolower(targets[[name]][[2]]$family), l1_ratio = ratio,
    estimate = as.numeric(coef(fit)[, 4])
  )
}

# The basis and penalty that docs/smooths.md defines. mgcv chooses the strength itself.
hats <- outer(d$u, xs, "==") + 0
gaps <- diff(xs)
bends <- diff(diff(diag(length(xs))) / gaps) * 2 / (1 / head(gaps, -1) + 1 / tail(gaps, -1))
centred <- qr.Q(qr(colMeans(hats)), complete = TRUE)[, -1]
d$U <- hats %*% centred
smooth <- lapply(c("flag", "count", "amount"), function(name) {
  fit <- gam(
    as.formula(paste(name, "~ x + U + offset(log(t))")), targets[[name]][[2]], d,
    paraPen = list(U = list(crossprod(bends %*% centred))), method = "REML"
  )
  shown <- predict(fit, d[1:12, ], se.fit = TRUE)
  list(
    target = name, family = tolower(targets[[name]][[2]]$family), edf = sum(fit$edf[-(1:2)]),
    link = as.numeric(shown$fit), link_error = as.numeric(shown$se.fit), deviance = deviance(fit)
  )
})
writeLines(jsonlite::toJSON(list(plain = plain, shrunk = shrunk, smooth = smooth), digits = I(12), null = "null"), "glm_answers.json")
