# Writes forecast.json, with the values of R's forecast package. Run it from this folder.
library(forecast)
y <- as.numeric(lynx)^0.5
errors <- function(method, h) as.matrix(tsCV(y, method, h = h, initial = 59))[, h]
ar2 <- function(x, h) {
  fit <- ar.ols(x, FALSE, 2, demean = FALSE, intercept = TRUE)
  list(mean = predict(fit, x, n.ahead = h, se.fit = FALSE))
}
methods <- list(
  walk = function(x, h) rwf(x, h = h),
  drift = function(x, h) rwf(x, h = h, drift = TRUE),
  seasonal = function(x, h) snaive(ts(x, frequency = 10), h = h),
  ar2 = ar2
)
by_horizon <- lapply(c("1" = 1, "4" = 4, "12" = 12), function(h) {
  e <- lapply(methods, function(method) as.numeric(na.omit(errors(method, h))))
  test <- function(...) unname(unlist(dm.test(e$ar2, e$walk, h = h, ...)[c("statistic", "p.value")]))
  list(
    mse = lapply(e, function(each) mean(each^2)),
    dm = test(), less = test(alternative = "less"), absolute = test(power = 1),
    bartlett = test(varestimator = "bartlett")
  )
})
train <- ts(y[1:60], frequency = 10)
mase <- accuracy(snaive(train, h = 10), ts(y[61:70], start = 7, frequency = 10))["Test set", "MASE"]
jsonlite::write_json(
  list(y = y, horizons = by_horizon, mase = mase), "forecast.json", auto_unbox = TRUE, digits = 14
)
