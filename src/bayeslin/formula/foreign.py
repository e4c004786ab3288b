"""What people bring from R, mgcv and patsy that has another spelling here, and what to tell them."""

from bayeslin.data.functions import INSTEAD

FUNCTIONS = {
    **INSTEAD,
    **dict.fromkeys(
        ["bs", "cr", "lo", "rcs", "pspline"], "For a spline, write s(x), or ns(x, df=4) for no penalty."
    ),
    "cc": "Write s(x, bs='cc').",
    "ordered": "Write C(g). After by=, every level then has a curve, the first too.",
    "interaction": "Write a:b.",
    "polym": "Write poly(x, 2)*poly(z, 2).",
    **dict.fromkeys(
        ["us", "diag"], "Write (x | g) for correlated effects, or (x || g) for independent ones."
    ),
}

KEYWORDS = {
    "sp": "Smoothness is learned, so leave sp out. For no penalty, write fx=TRUE.",
    "df": "Smoothness is learned; k= sets the number of columns. For no penalty, write ns(x, df=4).",
    "pc": "Leave pc out, and measure the curve from a point with fit.difference().",
    "mc": "Leave mc out, and write te(x, z) to keep the main effects.",
    **dict.fromkeys(["xt", "np", "ord"], "Leave it out: k= and span= set the basis."),
    **dict.fromkeys(["base", "contr"], "For another reference level, write C(g, ref='b')."),
    "labels": "Leave it out, or rename the levels in the table.",
    "ordered": "Leave it out: each level is compared with the first.",
    "intercept": "Leave it out, and keep the model's own intercept.",
}

# mgcv's bases that have a counterpart, and advice for some that do not.
CYCLIC = ("cc", "cp")
BASES = ("tp", "ts", "ds", "cr", "cs", "ps", "bs", "re", *CYCLIC)
OTHER_BASES = {
    "gp": "Write gp(x) or gp(x, z).",
    "fs": "Write s(x, by=g, shared=TRUE) for a curve a level, or s(x) + (x | g) for pooled lines.",
    "sz": "Write s(x) + s(x, by=g, shared=TRUE).",
    "mrf": "Write (1 | region), or te(x, z) of the regions' coordinates.",
}
