# Writes emmeans.json, which holds marginal means, contrasts and trends on published designs. From the root:
#
#     PYTHON=.venv/bin/python Rscript tests/references/emmeans.R
#
# A case names its table as package/table, and that package's help page credits the source.

for (package in c("lme4", "lmerTest", "emmeans", "jsonlite")) suppressMessages(library(package, character.only = TRUE))
emm_options(lmer.df = "satterthwaite", msg.interaction = FALSE)
invisible(Sys.setlocale("LC_COLLATE", "C"))

answer <- function(grid) {
  found <- confint(grid, adjust = "none")
  list(estimate = I(found[[attr(found, "estName")]]), low = I(found$lower.CL), high = I(found$upper.CL))
}

# Each question is a column, and perhaps a column to split by.
design <- function(table, formula, ...) {
  command <- paste(Sys.getenv("PYTHON", "python"), "-m tests.tables", table)
  rows <- read.csv(pipe(command), stringsAsFactors = TRUE, na.strings = "")
  mixed <- grepl("|", formula, fixed = TRUE)
  model <- eval(bquote(.(as.name(if (mixed) "lmer" else "lm"))(.(as.formula(formula)), rows)))
  questions <- lapply(list(...), function(asked) {
    column <- asked[1]
    by <- if (length(asked) > 1) asked[2]
    if (is.numeric(rows[[column]]) && !grepl(paste0("factor(", column), formula, fixed = TRUE)) {
      trends <- emtrends(model, if (is.null(by)) ~1 else by, var = column, delta.var = 1e-8 * diff(range(rows[[column]])))
      return(list(column = column, by = by, contrasts = answer(trends)))
    }
    grid <- emmeans(model, column, by = by, type = "response")
    n <- nlevels(factor(rows[[column]]))
    # Each level less each earlier one, in the order (2, 1), (3, 1), …, (3, 2), …
    pairs <- apply(combn(n, 2), 2, function(pair) (1:n == pair[2]) - (1:n == pair[1]), simplify = FALSE)
    names(pairs) <- seq_along(pairs)
    list(column = column, by = by, means = answer(grid), contrasts = answer(contrast(grid, pairs)))
  })
  list(table = table, formula = formula, mixed = mixed, questions = questions)
}

answers <- list(
  ToothGrowth = design("datasets/ToothGrowth", "len ~ supp * factor(dose)", "supp", c("dose", "supp")),
  warpbreaks = design("datasets/warpbreaks", "log(breaks) ~ wool * tension", "tension", c("wool", "tension")),
  genotype = design("MASS/genotype", "Wt ~ Litter * Mother", "Mother", c("Litter", "Mother")),
  Prestige = design("carData/Prestige", "prestige ~ type * log(income) + education", "type", "income", c("income", "type")),
  mtcars = design("datasets/mtcars", "mpg ~ factor(cyl) * am + wt + I(wt^2)", "cyl", c("cyl", "am"), "wt"),
  Oats = design("nlme/Oats", "yield ~ Variety * factor(nitro) + (1 | Block/Variety)", "Variety", c("nitro", "Variety")),
  Orthodont = design("nlme/Orthodont", "distance ~ age * Sex + (age | Subject)", "Sex", c("age", "Sex")),
  RatPupWeight = design("nlme/RatPupWeight", "weight ~ Treatment * sex + Lsize + (1 | Litter)", "Treatment", c("sex", "Treatment"))
)

sections <- sapply(answers, toJSON, auto_unbox = TRUE, null = "null", digits = I(10))
writeLines(c("{", paste0('"', names(answers), '": ', sections, collapse = ",\n"), "}"), "tests/references/emmeans.json")
