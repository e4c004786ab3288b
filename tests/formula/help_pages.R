# Writes help_pages.json: every distinct formula with a Gaussian target in the examples of R's help pages for
# lm and aov, lme4 and mgcv; and R's answers for plain terms. From the project's root:
#
#     PYTHON=.venv/bin/python Rscript tests/formula/help_pages.R

suppressMessages({ library(splines); library(mgcv); library(jsonlite) })
family_of <- c(lm = "lm", aov = "lm", lmer = "lme4", gam = "mgcv", bam = "mgcv", gamm = "mgcv")
# In the examples these are matrices, which no table's column can be.
matrices <- c("X", "Z", "stack.x", "reacttime")

found <- list()
visit <- function(call, page) {
  if (!is.call(call)) return()
  arguments <- as.list(call)[-1]
  family <- family_of[deparse1(call[[1]])]
  if (!is.na(family) && length(arguments) && is.call(arguments[[1]]) && deparse1(arguments[[1]][[1]]) == "~") {
    text <- gsub(" +", " ", deparse1(arguments[[1]]))
    gaussian <- is.null(arguments$family) || deparse1(arguments$family) %in% c("gaussian", "gaussian()")
    unnamed <- length(arguments) > 1 && !isTRUE(nzchar(names(arguments)[2]))
    data <- if (!is.null(arguments$data)) arguments$data else if (unnamed) arguments[[2]]
    if (gaussian && is.null(found[[text]]) && !any(all.vars(arguments[[1]]) %in% matrices))
      found[[text]] <<- list(family = unname(family), page = page, formula = text, data = deparse1(data))
  }
  for (part in as.list(call)) if (!missing(part)) visit(part, page)
}
for (package in c("stats", "datasets", "lme4", "mgcv")) {
  pages <- tools::Rd_db(package)
  for (name in sort(names(pages), method = "radix")) {
    if (!any(grepl("(lm|aov|lmer|am|gamm)[(]", as.character(pages[[name]])))) next
    file <- tempfile()
    tools::Rd2ex(pages[[name]], file, commentDontrun = FALSE, commentDonttest = FALSE)
    calls <- if (file.exists(file)) tryCatch(parse(file), error = function(e) NULL)
    for (call in calls) visit(call, paste0(package, "::", sub(".Rd$", "", name)))
  }
}

# A published table's name, and the levels of its factors. NULL if the example makes or extends its table.
packages <- c("datasets", "lme4", "nlme", "MASS")
items <- data(package = packages)$results
tables <- list()
published <- function(name, formula) {
  name <- sub(".*::", "", name)
  package <- items[match(name, items[, "Item"]), "Package"]
  own <- if (!is.na(package)) getExportedValue(package, name)
  if (!is.data.frame(own) || !all(all.vars(formula) %in% c(".", names(own)))) return(NULL)
  list(table = paste0(package, "/", name), levels = lapply(Filter(is.factor, own), levels))
}
rows_of <- function(own) {
  command <- paste(Sys.getenv("PYTHON", "python"), "-m tests.tables", own$table)
  if (is.null(tables[[own$table]])) tables[[own$table]] <<- read.csv(pipe(command))
  rows <- tables[[own$table]]
  for (column in names(own$levels)) rows[[column]] <- factor(rows[[column]], own$levels[[column]])
  rows
}

set.seed(1)
made_up <- function(formula) {
  column <- function(name) if (name %in% c("group", "tens", "wool", "tension")) sample(rep(c("Ctl", "Trt"), 6))
    else round(runif(12, 1, 20), 2)
  as.data.frame(sapply(setdiff(all.vars(formula), c(".", "degree")), column, simplify = FALSE))
}

answer <- function(case) {
  formula <- as.formula(case$formula)
  own <- published(case$data, formula)
  case$data <- NULL
  case <- c(case, own)
  if (case$family != "lm") return(case)
  rows <- if (is.null(own)) case$columns <- made_up(formula) else rows_of(own)
  if (!is.null(model <- tryCatch(lm(formula, rows), error = function(e) NULL))) {
    case$fitted <- unname(fitted(model))
    case$coefficients <- I(unname(coef(model)))
  }
  case
}

# Forms that those examples lack.
more <- list(
  c("mpg ~ scale(wt) + I(scale(hp, scale = FALSE)^2) + I(qsec - mean(qsec))", "mtcars"),
  c("scale(mpg) ~ scale(log(wt), center = FALSE) + scale(hp, 100) + I(disp/sd(disp))", "mtcars"),
  c("mpg ~ wt + offset(-hp/50)", "mtcars"),
  c("log(mpg) ~ 0 + wt + offset(log(hp))", "mtcars"),
  c("mpg ~ relevel(factor(cyl), ref = '6') * wt", "mtcars"),
  c("mpg ~ factor(gear, levels = c(5, 3, 4))", "mtcars"),
  c("mpg ~ ifelse(am == 1 & wt < 3 | vs == 1, hp, 0) + pmax(wt - 3, 0) + log(disp, 2) + I(2 * carb%%3)", "mtcars"),
  c("mpg ~ ns(wt, 3) + ns(hp, df = 2) * am", "mtcars"),
  c("mpg ~ 0 + ns(wt, knots = c(2.5, 3.5), Boundary.knots = c(2, 5)) + ns(hp, knots = 150)", "mtcars"),
  c("breaks ~ relevel(tension, 'M') + I(wool == 'B' & tension != 'H')", "warpbreaks"),
  c("breaks ~ wool/tension", "warpbreaks"),
  c("breaks ~ wool + tension %in% wool", "warpbreaks"),
  c("yield ~ factor(N) * factor(P)/factor(K)", "npk"),
  c("weight ~ Diet/Time", "ChickWeight")
)
more <- lapply(more, function(own) answer(list(family = "lm", formula = own[1], data = own[2])))

# mgcv's natural and cyclic bases on given knots, with their penalties.
knots <- c(0, 0.5, 2, 2.5, 4, 7)
x <- c(-2, 0, 0.2, 1.9, 3, 5, 7, 9.5)
bases <- sapply(c("cr", "cc"), simplify = FALSE, function(bs) {
  own <- smooth.construct(s(x, bs = bs, k = 6), list(x = seq(0, 7, 0.5)), list(x = knots))
  list(knots = knots, x = x, columns = Predict.matrix(own, list(x = x)), penalty = own$S[[1]])
})

lines <- function(cases) paste0("[\n", paste(sapply(cases, encode), collapse = ",\n"), "\n]")
encode <- function(value) toJSON(value, auto_unbox = TRUE, digits = I(11), dataframe = "columns", na = "null")
text <- sprintf('{"help": %s,\n"more": %s,\n"bases": %s}', lines(lapply(found, answer)), lines(more), encode(bases))
writeLines(text, "tests/formula/help_pages.json")
