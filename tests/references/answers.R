# Writes answers.json, which holds R's answers on published tables. From the project's root:
#
#     PYTHON=.venv/bin/python Rscript tests/references/answers.R
#
# A case names its table as package/table, and that package's help page credits the source.

packages <- c("nlme", "mgcv", "BMS", "jsonlite")
for (package in packages) suppressMessages(library(package, character.only = TRUE))

# The rows are those that the tests read. Levels of text are sorted by code point, as bayeslin sorts them.
invisible(Sys.setlocale("LC_COLLATE", "C"))
load_table <- function(name, columns = NULL) {
  command <- c(Sys.getenv("PYTHON", "python"), "-m tests.tables", name, columns)
  read.csv(pipe(paste(command, collapse = " ")), stringsAsFactors = TRUE)
}

answers <- list(versions = sapply(c("base", packages), function(p) format(packageVersion(p)), simplify = FALSE))

# Plug-in fits, converged far enough to compare five digits.

answers$sleepstudy <- local({
  m <- lme(Reaction ~ Days, random = ~ 1 | Subject, load_table("lme4/sleepstudy"))
  list(
    sd_resid = sigma(m), sd_subject = sqrt(getVarCov(m)[1]), coef = fixef(m), se = sqrt(diag(vcov(m))),
    ranef = ranef(m)[, 1], reml_loglik = c(logLik(m))
  )
})

answers$mcycle <- local({
  control <- gam.control(epsilon = 1e-12, newton = list(conv.tol = 1e-12))
  m <- gam(accel ~ s(times, bs = "ps", k = 20), data = load_table("MASS/mcycle"), method = "REML", control = control)
  grid <- seq(2.4, 57.6, by = 1.2)
  curve <- predict(m, data.frame(times = grid), se.fit = TRUE)
  list(
    knots = m$smooth[[1]]$knots, grid = grid, edf_total = sum(m$edf), sigma = sqrt(m$sig2),
    lambda_raw = m$sp / m$smooth[[1]]$S.scale, mean = c(curve$fit), se = c(curve$se.fit)
  )
})

# All subsets under g priors, from each subset's R². Integrals over log g are by the trapezoid rule.

answers$uscrime <- local({
  d <- load_table("MASS/UScrime")
  d[names(d) != "So"] <- log(d[names(d) != "So"])
  x <- as.matrix(d[names(d) != "y"])
  n <- nrow(x)
  subsets <- as.matrix(expand.grid(setNames(rep(list(c(FALSE, TRUE)), ncol(x)), colnames(x))))
  g <- exp(seq(-40, 80, by = 0.1))

  log_bf <- function(chosen, g, mass) {
    unexplained <- sum(.lm.fit(cbind(1, x[, chosen]), d$y)$residuals^2) / ((n - 1) * var(d$y))
    log(sum(mass * exp((n - 1 - length(chosen)) / 2 * log1p(g) - (n - 1) / 2 * log1p(g * unexplained))))
  }
  enumerate <- function(g, mass, model_prior = 1) {
    logs <- apply(subsets, 1, function(kept) log_bf(which(kept), g, mass))
    p <- proportions(exp(logs) * model_prior)
    describe <- function(i) list(vars = colnames(x)[subsets[i, ]], prob = p[i], log_bf = logs[i])
    list(pip = as.list(colSums(p * subsets)), top5 = lapply(order(-p)[1:5], describe))
  }
  averages <- function(model_prior) {
    m <- bms(cbind(d$y, x), g = "UIP", mprior = model_prior, mcmc = "enumerate", user.int = FALSE)
    moments <- coef(m, order.by.pip = FALSE)
    list(post_mean = moments[, "Post Mean"], post_sd = moments[, "Post SD"])
  }
  zellner_siow <- function(vars) {
    mass <- function(r) 0.1 * sqrt(n * r^2 / (2 * pi * g)) * exp(-n * r^2 / (2 * g))
    list(vars = I(vars), log_bf_r1 = log_bf(vars, g, mass(1)), log_bf_medium = log_bf(vars, g, mass(sqrt(2) / 4)))
  }
  six <- c("M", "Ed", "Po1", "NW", "Ineq", "Prob")
  list(
    g_n = c(enumerate(n, 1), averages("uniform")),
    g_n_default_model_prior = c(enumerate(n, 1, 1 / choose(ncol(x), rowSums(subsets))), averages("random")),
    hyper_g_3 = enumerate(g, 0.1 * g * (1 + g)^-1.5 / 2),
    zellner_siow = lapply(list("Po1", c("Po1", "Ineq"), six, c(six, "U2"), colnames(x)), zellner_siow)
  )
})

# mgcv's scores on held-out rows. Row i is in fold i mod 5, and a prediction is Normal(fit, se² + σ²).

held_out <- function(table, formula) {
  columns <- all.vars(as.formula(formula))
  d <- load_table(table, columns)
  fold <- seq_len(nrow(d)) %% 5
  error <- spread <- numeric(nrow(d))
  for (k in 0:4) {
    m <- gam(as.formula(formula), data = d[fold != k, ], method = "REML")
    p <- predict(m, d[fold == k, ], se.fit = TRUE)
    error[fold == k] <- d[fold == k, 1] - p$fit
    spread[fold == k] <- sqrt(p$se.fit^2 + m$sig2)
  }
  list(
    formula = formula, columns = columns, rmse = sqrt(mean(error^2)),
    mean_log_density = mean(dnorm(error, sd = spread, log = TRUE))
  )
}

answers$held_out <- local({
  formulas <- c(
    "ISLR/Wage" = "wage ~ s(age) + year + education + jobclass + health",
    "ISLR/Carseats" = "Sales ~ s(CompPrice) + s(Income) + s(Advertising) + s(Price) + s(Age) + ShelveLoc + US",
    "ISLR/Hitters" = "Salary ~ s(Hits) + s(Walks) + s(Years) + s(CRuns) + s(PutOuts) + Division",
    "ISLR/College" = "Outstate ~ s(Room.Board) + s(PhD) + s(perc.alumni) + s(Expend) + s(Grad.Rate) + Private",
    "ISLR/Credit" = "Balance ~ s(Income) + s(Limit) + s(Age) + Cards + Student",
    "lattice/ethanol" = "NOx ~ s(E) + C",
    "palmerpenguins/penguins" =
      "body_mass_g ~ s(bill_length_mm) + s(bill_depth_mm) + s(flipper_length_mm) + species + sex",
    "datasets/faithful" = "eruptions ~ s(waiting)",
    "AER/CASchools" = "read ~ s(income) + s(english) + s(lunch) + s(expenditure)",
    "Ecdat/Computers" = "price ~ s(hd) + s(trend) + speed + ram + screen + cd + premium",
    "AER/HousePrices" = "price ~ s(lotsize) + bedrooms + bathrooms + stories + aircon + prefer",
    "MASS/mcycle" = "accel ~ s(times)"
  )
  Map(held_out, names(formulas), formulas)
})

# One line for each section.
sections <- sapply(answers, toJSON, auto_unbox = TRUE, digits = I(12))
writeLines(c("{", paste0('"', names(answers), '": ', sections, collapse = ",\n"), "}"), "tests/references/answers.json")
