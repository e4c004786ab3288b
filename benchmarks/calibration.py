"""How often default 95% intervals cover the truth: python benchmarks/calibration.py [design ...] [--runs N]

The designs are those of tests/designs.py. With --peers, R fits the same tables where the noise is constant:
by `lm`, by lme4 with Satterthwaite's degrees of freedom, or by mgcv's REML. That needs lmerTest and mgcv.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pandas as pd
from harness import header, row, rscript

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.designs import TARGETS, calibration, simulate

# Coverage of 95% then has a standard error of 0.7%. A curve's is also averaged over its rows.
COEFFICIENT_RUNS, CURVE_RUNS = 1000, 100

PEERS = """
suppressMessages({library(lmerTest); library(mgcv)}); a <- commandArgs(TRUE)
rows <- read.csv(a[1], stringsAsFactors=TRUE); name <- sub("Intercept", "(Intercept)", a[4])
for (d in split(rows[-1], rows$run)) {
  if (a[2] == "mgcv") {
    if ("g" %in% names(d)) d$g <- factor(d$g)
    f <- as.formula(sub("(1 | g)", "s(g, bs='re')", a[3], fixed=TRUE))
    p <- predict(gam(f, data=d, method="REML"), se.fit=TRUE)
    estimate <- p$fit; half <- qnorm(0.975) * p$se.fit
  } else {
    m <- if (a[2] == "lm") lm(as.formula(a[3]), d) else lmer(as.formula(a[3]), d)
    s <- coef(summary(m))[name, ]
    estimate <- s[1]; half <- qt(0.975, if (a[2] == "lm") df.residual(m) else s["df"]) * s[2]
  }
  cat(rbind(estimate, estimate - half, estimate + half), "")
}
"""


def cells(found):
    return f"{found.coverage:.1%}", f"{found.bias:+.3f}", f"{found.width:.3g}"


def peer_cells(studies):
    first = studies[0]
    if first.noise:
        return [""] * 4
    peer = "mgcv" if not first.coefficient else "lme4" if "|" in first.formula else "lm"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.csv"
        pd.concat(dict(enumerate(study.data for study in studies)), names=["run"]).droplevel(1).to_csv(path)
        answers = rscript(PEERS, path, peer, first.formula, first.coefficient)
    return peer, *cells(calibration(studies, answers.reshape(-1, 3).T))


def main():
    designs = {design.__name__: design for design in TARGETS}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Designs: " + ", ".join(designs))
    parser.add_argument("designs", nargs="*", default=designs)
    parser.add_argument("--runs", type=int, help=f"default {COEFFICIENT_RUNS}, or {CURVE_RUNS} for a curve")
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.designs) - set(designs):
        parser.error(f"no design is named {', '.join(sorted(unknown))}; --help lists them")

    scores = ["Coverage", "Bias", "Mean width"]
    header("Design", "Of", "Runs", *scores, "Target", *["Peer", *scores] * arguments.peers)
    for name in arguments.designs:
        design = designs[name]
        coefficient = simulate(design, 1)[0].coefficient
        studies = simulate(design, arguments.runs or (COEFFICIENT_RUNS if coefficient else CURVE_RUNS))
        found, (least, most) = calibration(studies), TARGETS[design]
        target = f"{least:.0%} to {most:.0%}" if most < 1 else f"at least {least:.0%}"
        verdict = target + ("" if least <= found.coverage <= most else " **missed**")
        peer = peer_cells(studies) if arguments.peers else []
        row(name.replace("_", " "), coefficient or "the curve", len(studies), *cells(found), verdict, *peer)


if __name__ == "__main__":
    main()
