# Writes synthetic_smooths.csv and mgcv_answers.json. Run it in this folder.
# mgcv gets the basis and penalties that docs/smooths.md defines, and chooses their strengths itself.
library(mgcv)
set.seed(1)
n <- 240
# With so few values, each is a knot.
xs <- c(0, 0.4, 1, 1.5, 2.2, 3, 3.5, 4.5, 5, 6, 7.5, 9)
zs <- c(-2, -1, -0.5, 0.5, 1, 2.5)
d <- data.frame(
  x = sample(xs, n, TRUE), z = sample(zs, n, TRUE), u = sample(1:5, n, TRUE), p = round(rnorm(n), 2),
  g = factor(sample(letters[1:12], n, TRUE)), h = factor(sample(c("lo", "mid", "top"), n, TRUE)),
  w = sample(c(0.5, 1, 2), n, TRUE)
)
d$y <- with(d, round(
  sin(x) * (1 + (h == "top")) + z^2 / 2 + sin(2 * z) * (u - 3)^2 / 2 + z * u / 3 + p +
    rnorm(12)[g] + rnorm(n) / sqrt(w) / 2, 3
))
write.csv(d, "synthetic_smooths.csv", row.names = FALSE, quote = FALSE)

smooth <- function(values) {
  knots <- sort(unique(values))
  hats <- outer(values, knots, "==") + 0
  gaps <- diff(knots)
  bends <- diff(diff(diag(length(knots))) / gaps) * 2 / (1 / head(gaps, -1) + 1 / tail(gaps, -1))
  centred <- qr.Q(qr(colMeans(hats)), complete = TRUE)[, -1]
  list(X = hats %*% centred, S = crossprod(bends %*% centred))
}
x <- smooth(d$x); z <- smooth(d$z); u <- smooth(d$u)
d$X <- x$X; d$Z <- z$X; d$U <- u$X
for (level in levels(d$h)) d[[paste0("B", level)]] <- x$X * (d$h == level)
d$T <- tensor.prod.model.matrix(list(z$X, u$X))
straight <- function(S) tcrossprod(eigen(S, TRUE)$vectors[, ncol(S)])
surface <- c(tensor.prod.penalties(list(z$S, u$S)), list(kronecker(straight(z$S), straight(u$S))))

answers <- function(formula, penalties, terms, plain, weighted = FALSE) {
  d$weight <- if (weighted) d$w else 1
  fit <- gam(formula, data = d, weights = weight, paraPen = penalties, method = "REML",
             control = gam.control(newton = list(conv.tol = 1e-10)))
  shown <- predict(fit, d[1:8, ], se.fit = TRUE)
  list(
    edf = sapply(terms, function(start) sum(fit$edf[startsWith(names(coef(fit)), start)])),
    estimate = coef(fit)[plain], std_error = sqrt(diag(fit$Vp))[match(plain, names(coef(fit)))],
    robust_error = sqrt(diag(vcov(fit, sandwich = TRUE)))[match(plain, names(coef(fit)))],
    sigma = sqrt(fit$sig2), df_resid = fit$df.residual,
    fitted = shown$fit, fitted_error = shown$se.fit, leverage = fit$hat[1:8]
  )
}
cases <- list(
  additive = answers(y ~ p + X + Z + s(g, bs = "re"), list(X = list(x$S), Z = list(z$S)),
                     c("X", "Z", "s(g)"), c("(Intercept)", "p"), weighted = TRUE),
  by_level = answers(y ~ h + Blo + Bmid + Btop,
                     list(Blo = list(x$S), Bmid = list(x$S), Btop = list(x$S)),
                     "B", c("(Intercept)", "hmid", "htop")),
  surface = answers(y ~ p + Z + U + T, list(Z = list(z$S), U = list(u$S), T = surface),
                    c("Z", "U", "T"), c("(Intercept)", "p"))
)
as_json <- function(value) {
  if (!is.list(value)) return(sprintf("[%s]", paste(sprintf("%.10g", value), collapse = ", ")))
  sprintf("{\n%s\n}", paste0('"', names(value), '": ', sapply(value, as_json), collapse = ",\n"))
}
writeLines(as_json(cases), "mgcv_answers.json")
