# Cross-validation errors from lme4, glmnet, step and pROC, which make models.json:
#   python -m tests.samples FOLDER && Rscript tests/stored/models.R FOLDER > tests/stored/models.json
suppressMessages({library(lme4); library(glmnet); library(pROC); library(jsonlite)})
read <- function(name) read.csv(file.path(commandArgs(TRUE)[1], paste0(name, ".csv")))
held_out <- function(data, folds, predict_with) {
  found <- numeric(nrow(data))
  for (k in unique(folds)) found[folds == k] <- predict_with(data[folds != k, ], data[folds == k, ])
  found
}

d <- read("mixed")
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
mixed <- list()
for (random in c("(1 | worker)", "(1 + w | worker)", "(1 + w || worker)", "(1 | team/worker)",
                 "(w | worker) + (1 | firm) + (1 | g)")) {
  error <- function(folds, reml, weighted = FALSE) {
    d$own <- if (weighted) d$weight else 1
    predicted <- held_out(d, folds, function(train, test) {
      fit <- lmer(as.formula(paste("y ~ x + w +", random)), train, reml, tight, weights = own)
      predict(fit, test, allow.new.levels = TRUE)
    })
    weighted.mean((d$y - predicted)^2, d$own)
  }
  mixed[[random]] <- list(rows = error(d$fold, TRUE), teams = error(d$team_fold, TRUE),
                          weighted_ml = error(d$fold, FALSE, TRUE))
}

d <- read("applicants")
right <- "x0 + x1 + x2 + x3 + x4 + x5 + x6 + x7 + g"
columns <- function(rows) model.matrix(as.formula(paste("~", right)), rows)[, -1]
outcomes <- c(gaussian = "y", binomial = "binary", poisson = "count")
lasso <- list()
step_terms <- list()
for (family in names(outcomes)) {
  y <- outcomes[[family]]
  # For a Gaussian outcome glmnet scales the ridge part by the outcome's spread, so only the lasso agrees.
  for (alpha in if (family == "gaussian") 1 else c(1, 0.5)) {
    lasso[[paste(family, alpha)]] <- mean((d[[y]] - held_out(d, d$fold, function(train, test) {
      fit <- glmnet(columns(train), train[[y]], family, train$weight, alpha = alpha, lambda = 0.03, thresh = 1e-16)
      predict(fit, columns(test), type = "response")
    }))^2)
  }
  whole <- as.formula(paste(y, "~ x0 * g + x1 * x2 + x3 + x4 + poly(x5, 2) + x6 + x7"))
  for (criterion in c("aic", "bic")) for (direction in c("both", "backward", "forward")) {
    step_terms[[paste(family, criterion, direction)]] <- mean((d[[y]] - held_out(d, d$fold, function(train, test) {
      environment(whole) <- environment()
      start <- if (direction == "forward") update(whole, . ~ x7) else whole
      fit <- if (family == "gaussian") lm(start, train) else glm(start, family, train, epsilon = 1e-12)
      fit <- step(fit, list(lower = ~x7, upper = whole), direction = direction, trace = 0,
                  k = if (criterion == "aic") 2 else log(nrow(train)))
      predict(fit, test, type = "response")
    }))^2)
  }
}

curves <- lapply(list(d$x0, round(d$x2)), function(score) roc(d$binary, score, direction = "<", quiet = TRUE))
paired <- roc.test(curves[[1]], curves[[2]], method = "delong")
areas <- list(values = sapply(curves, function(each) as.numeric(auc(each))),
              std_errors = sqrt(sapply(curves, var)), z = unname(paired$statistic))
versions <- sapply(c("lme4", "glmnet", "pROC", "stats"), function(name) as.character(packageVersion(name)))
cat(toJSON(list(versions = as.list(versions), mixed = mixed, lasso = lasso, step = step_terms, auc = areas),
           auto_unbox = TRUE, digits = 12, pretty = TRUE), "\n")
