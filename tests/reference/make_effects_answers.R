# Makes a synthetic table, and what emmeans and car say of it, so that the tests need no R.
# On Debian: apt-get install r-base-core r-cran-{emmeans,car,sandwich,jsonlite}
# Then, in this folder: Rscript make_effects_answers.R
suppressMessages({library(emmeans); library(car); library(sandwich); library(splines); library(jsonlite)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
emm_options(msg.interaction = FALSE, msg.nesting = FALSE)

set.seed(1)
n <- 200
d <- data.frame(
  a = round(rnorm(n, 10, 2), 3), b = round(runif(n, -1, 3), 3), pos = round(rlnorm(n), 3) + 0.5,
  g = sample(c("north", "east", "west", "south"), n, TRUE, 1:4), h = sample(c("yes", "no"), n, TRUE),
  k = sample(c(2, 10, 33), n, TRUE), two = rbinom(n, 1, 0.3), flag = runif(n) < 0.7,
  shop = sprintf("s%02d", sample(rep(1:40, 5))), w = round(rgamma(n, 3), 2) + 0.1
)
d$gappy <- ifelse(d$g == "east", "no", d$h)
signal <- with(d, a / 4 - b + b^2 / 2 + log(pos) + (g == "west") + b * (h == "yes") + two)
d$y <- round(10 + signal + rnorm(n) * (1 + d$pos / 5), 3)
d$won <- rbinom(n, 1, plogis((signal - 3.5) / 2))
d$count <- rpois(n, d$pos * exp(signal / 6))
write.csv(d, "synthetic_effects.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("synthetic_effects.csv")

fitted_as <- function(fit) {
  formula <- gsub("poly\\(([^,]+), ([0-9]+)\\)", "poly(\\1, \\2, raw = TRUE)", fit$formula)
  given <- list(as.formula(gsub("C\\(", "factor(", formula)), data = quote(d))
  if (!is.null(fit$weights)) given$weights <- d$w
  if (is.null(fit$family)) return(do.call("lm", given))
  family <- switch(fit$family, binomial = binomial(), poisson = poisson(), gamma = Gamma("log"))
  given <- c(given, list(family = family, control = list(epsilon = 1e-15, maxit = 100)))
  # glm's covariance is that of its last step but one, so it starts again from its answer.
  suppressWarnings(do.call("glm", c(given, list(start = coef(do.call("glm", given))))))
}
covariance <- function(model, fit) {
  if (!is.null(fit$cluster)) return(vcovCL(model, cluster = d$shop, type = "HC1"))
  if (is.null(fit$covariance)) vcov(model, complete = FALSE) else vcovHC(model, toupper(fit$covariance))
}
freedom <- function(model, fit) {
  if (isTRUE(fit$family %in% c("binomial", "poisson"))) Inf else if (is.null(fit$cluster)) df.residual(model) else 39
}

# Rows of estimate, error, p, low and high. qtukey stops at 1e-4, so its root is found again.
rows_of <- function(grid, n_means = 2, ...) {
  s <- summary(grid, infer = TRUE, ...)
  at <- which(names(s) == "SE")
  rows <- unname(cbind(s[[at - 1]], s$SE, s$p.value, s[[at + 2]], s[[at + 3]]))
  if (n_means > 2) {
    df <- na.omit(s$df)[1]
    q <- uniroot(function(q) ptukey(q, n_means, df) - 0.95, c(1, 10), tol = 1e-13)$root
    ends <- function(margin) rows[, 1] + outer(margin, c(-1, 1))
    rows[, 4:5] <- if (is.null(list(...)$type)) ends(q / sqrt(2) * s$SE) else {
      rows[, 1] * exp(outer(q / sqrt(2) * s$SE / rows[, 1], c(-1, 1)))
    }
  }
  rows
}

# emtrends takes one forward difference. Five points leave an error of about 1e-12.
STEP <- 1e-3
AROUND <- c(-2, -1, 1, 2) * STEP
STENCIL <- c(1, -8, 8, -1) / (12 * STEP)

on_the_grid <- function(fit, ask) {
  model <- fitted_as(fit)
  x <- ask$variable
  at <- if (is.null(ask$at)) list() else ask$at
  means <- function(at) {
    by <- rev(setdiff(c(ask$by, names(at)), x))
    grid <- ref_grid(
      model, at = at, data = d, nesting = NULL, vcov. = covariance(model, fit), df = freedom(model, fit)
    )
    # emmeans 1.8.4 holds an offset at its own mean, whatever `at` says of its column.
    if (!is.null(grid@grid$.offset.)) grid@grid$.offset. <- log(grid@grid$pos)
    suppressMessages(emmeans(grid, x, by = if (length(by)) by))
  }
  back <- !is.null(fit$family) && is.null(ask$scale) || identical(ask$scale, "original")
  has_ratio <- !is.null(fit$family) || startsWith(fit$formula, "log(")
  if (is.numeric(d[[x]]) && x != "k") {
    points <- if (is.null(at[[x]])) mean(d[[x]]) else at[[x]]
    slopes <- function(turn, ...) do.call(rbind, lapply(points, function(point) {
      at[[x]] <- point + AROUND
      rows_of(contrast(turn(means(at)), list(slope = STENCIL), ratios = TRUE), ...)
    }))
    answer <- list(slopes = slopes(if (back) regrid else identity))
    if (has_ratio) {
      logs <- slopes(identity)
      answer$ratios <- cbind(exp(logs[, 1]), exp(logs[, 1]) * logs[, 2], logs[, 3], exp(logs[, 4:5, drop = FALSE]))
    }
    return(answer)
  }
  grid <- means(at)
  k <- length(levels(grid)[[x]])
  # Each later level less each earlier, with the earlier varying slowest.
  pairs <- t(combn(k, 2))
  order_of <- function(rows) {
    place <- choose(pairs[, 2] - 1, 2) + pairs[, 1]
    rows[c(outer(place, seq(0, nrow(rows) - 1, nrow(pairs)), "+")), , drop = FALSE]
  }
  answer <- list(
    means = rows_of(grid, type = if (back) "response" else "link"),
    contrasts = order_of(rows_of(contrast(if (back) regrid(grid) else grid, "revpairwise"), k))
  )
  if (has_ratio) answer$ratios <- order_of(rows_of(contrast(grid, "revpairwise"), k, type = "response"))
  answer
}

# The mean over rows of a prediction or its slope. A complex step gives its exact gradient.
over_the_rows <- function(fit, ask) {
  model <- fitted_as(fit)
  x <- ask$variable
  inverse <- if (identical(fit$family, "binomial")) function(e) 1 / (1 + exp(-e))
    else if (!is.null(fit$family) || !is.null(ask$scale)) exp else identity
  mean_at <- function(rows, beta) {
    frame <- model.frame(delete.response(terms(model)), rows, xlev = model$xlevels)
    offset <- if (is.null(model.offset(frame))) 0 else model.offset(frame)
    mean(inverse(model.matrix(delete.response(terms(model)), frame) %*% beta + offset))
  }
  delta <- function(f) {
    beta <- coef(model)
    gradient <- sapply(seq_along(beta), function(j) Im(f(beta + 1e-30i * (seq_along(beta) == j))) / 1e-30)
    c(f(beta), sqrt(gradient %*% covariance(model, fit) %*% gradient))
  }
  set <- function(rows, value) { rows[[x]] <- value; rows }
  rows <- d[1:60, ]
  for (name in names(ask$at)) rows[[name]] <- ask$at[[name]]
  groups <- unname(if (is.null(ask$by)) list(rows) else split(rows, rows[[ask$by]]))
  each <- function(f) do.call(rbind, lapply(groups, f))
  if (is.numeric(d[[x]])) {
    return(list(slopes = each(function(own) delta(function(beta) {
      sum(STENCIL * sapply(AROUND, function(step) mean_at(set(own, own[[x]] + step), beta)))
    }))))
  }
  levels <- sort(unique(d[[x]]))
  list(
    means = each(function(own) t(unname(sapply(levels, function(l) delta(function(b) mean_at(set(own, l), b)))))),
    contrasts = each(function(own) t(combn(levels, 2, function(pair) {
      delta(function(b) mean_at(set(own, pair[2]), b) - mean_at(set(own, pair[1]), b))
    })))
  )
}

tested <- function(fit, ask) {
  model <- fitted_as(fit)
  in_r <- gsub("Intercept", "(Intercept)", gsub("\\[(\\w+)\\]", "\\1", ask$hypotheses))
  df <- freedom(model, fit)
  test <- function(some) linearHypothesis(
    model, some, vcov. = covariance(model, fit), test = if (is.finite(df)) "F" else "Chisq"
  )
  p_of <- function(result) {
    if (is.null(fit$cluster)) result[2, ncol(result)] else pf(result$F[2], result$Df[2], df, lower.tail = FALSE)
  }
  singly <- lapply(in_r, function(one) {
    result <- test(one)
    c(attr(result, "value"), sqrt(attr(result, "vcov")), p_of(result))
  })
  all <- test(in_r)
  list(hypotheses = do.call(rbind, singly), joint = c(all[2, ncol(all) - 1], p_of(all)))
}

cases <- list()
add <- function(fit, ..., answer = on_the_grid) for (ask in list(...)) {
  case <- list(fit = fit, ask = ask, rows = identical(answer, over_the_rows))
  cases[[length(cases) + 1]] <<- c(case, list(answer = answer(fit, ask)))
}
of <- function(variable, ...) list(variable = variable, ...)
jointly <- function(...) list(hypotheses = c(...))

crossed <- "y ~ a + b*h + g*log(pos) + two"
for (more in list(list(), list(weights = "w"), list(covariance = "hc3"), list(cluster = "shop"))) {
  fit <- c(list(formula = crossed), more)
  add(fit, of("g"), of("b", by = "h"), of("pos"), of("h", at = list(b = c(0, 2))))
  add(fit, of("pos", by = "h"), of("g"), answer = over_the_rows)
  add(fit, jointly("a = b", "2*two = 1", "g[west] - g[south] + 0.5*b:h[yes] = 0", "Intercept = 9"), answer = tested)
}
add(list(formula = "y ~ g*h*b + flag*a + C(k)"), of("g", by = "h"), of("flag"), of("k"), of("b", by = c("g", "h")),
    of("g", at = list(g = c("east", "south", "west"), flag = TRUE)), of("a", by = "flag"))
add(list(formula = "y ~ poly(b, 3)*h + ns(a, 4) + sqrt(pos):a + g"), of("b", at = list(b = c(-0.5, 1, 2.5))),
    of("a", at = list(a = c(1, 9, 12, 20))), of("pos"), of("g"))
add(list(formula = "y ~ I(a/pos) + I(pos^b) + exp(-b) + sin(a)*cos(b) + log1p(pos) + log10(a) + log2(pos + a) + abs(b - 2)"),
    of("a"), of("b"), of("pos"))
add(list(formula = "y ~ 0 + g + g:a + I(b > 1) + offset(log(pos))"), of("g"), of("a", by = "g"), of("pos"))
add(list(formula = "y ~ g*gappy + a"), of("g"), of("gappy", by = "g"), of("a"))
for (target in c("log(y)", "sqrt(y)")) {
  fit <- list(formula = paste(target, "~ g*b + log(a) + h"))
  add(fit, of("g"), of("g", scale = "original"), of("b", by = "g", scale = "original"))
}
add(list(formula = "log(y) ~ g*b + log(a) + h"), of("g", scale = "original"), of("a", scale = "original"), answer = over_the_rows)
for (fit in list(
  list(formula = "won ~ g + b*h + log(pos)", family = "binomial"),
  list(formula = "won ~ g + b*h + log(pos)", family = "binomial", covariance = "hc0"),
  list(formula = "count ~ g + b*h + offset(log(pos))", family = "poisson"),
  list(formula = "y ~ g + b*h + ns(pos, 3)", family = "gamma", weights = "w")
)) {
  add(fit, of("g"), of("b", by = "h"), of("g", scale = "link"), of("pos", at = list(pos = 2)))
  add(fit, of("b", by = "g"), of("g", at = list(b = 2)), answer = over_the_rows)
  add(fit, jointly("g[west] = g[south]", "b + b:h[yes] = 0.1"), answer = tested)
}

nested <- function(family, ...) {
  models <- lapply(c(...), function(formula) fitted_as(list(formula = formula, family = family)))
  table <- anova(models[[1]], models[[2]], test = if (family == "gamma") "F" else "Chisq")
  test <- c(table$Df[2], table$Deviance[2], table[2, ncol(table)])
  list(family = family, formulas = c(...), aic = sapply(models, AIC), test = test)
}
anovas <- list(
  nested("binomial", "won ~ b", "won ~ b*h + g"),
  nested("poisson", "count ~ b + offset(log(pos))", "count ~ b + g + offset(log(pos))"),
  nested("gamma", "y ~ a", "y ~ a + g")
)

lines <- function(list) paste(sapply(list, toJSON, digits = I(13), auto_unbox = TRUE, na = "null"), collapse = ",\n")
writeLines(c('{"effects": [', lines(cases), '], "anova": [', lines(anovas), "]}"), "effects_answers.json")
