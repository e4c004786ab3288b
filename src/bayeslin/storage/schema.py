"""What a model file may hold: each kind of record, its keys, and the class that it becomes.

The kinds and keys here are the format. They stay as they are when a class or a field is renamed or moved:
write `key=field` for a field that no longer has its key's name. A new basis, prior or noise model needs a
line. Any other change needs a new format version, and a step in `migrations`.
"""

from functools import cache
from typing import Any, NamedTuple, get_type_hints

from bayeslin.bases.cardinal import CardinalSpline
from bayeslin.bases.categorical import Categorical
from bayeslin.bases.combinations import Combinations
from bayeslin.bases.custom import Custom
from bayeslin.bases.fourier import Fourier
from bayeslin.bases.group import Group
from bayeslin.bases.intercept import Intercept
from bayeslin.bases.linear import Linear
from bayeslin.bases.matern import Matern
from bayeslin.bases.offset import Offset
from bayeslin.bases.polynomial import Polynomial
from bayeslin.bases.product import Product
from bayeslin.bases.rbf import RBF
from bayeslin.bases.spline import Spline
from bayeslin.bases.sum import Sum
from bayeslin.bases.trend import DriftingFourier, Trend
from bayeslin.data.block import Block
from bayeslin.data.gaps import Fills
from bayeslin.data.labels import Labels
from bayeslin.data.survey import Survey
from bayeslin.data.table_source import Reading
from bayeslin.fitting.noise import Noise
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.state import Rivals, State
from bayeslin.fitting.tally import Census, Tally
from bayeslin.hyper.integration import Nodes
from bayeslin.hyper.scan import Scan
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.sparse_moments import SparseMoments
from bayeslin.linalg.spectral import TargetMoments
from bayeslin.noise.ar1 import AR1
from bayeslin.noise.gaps import GapNoise
from bayeslin.noise.heavy_tails import HeavyTails
from bayeslin.noise.log_scale import LogScale
from bayeslin.noise.varying import Varying
from bayeslin.priors.g_priors import ZellnerSiow
from bayeslin.priors.stated import ARD, Flat, GPrior, Normal, NormalInverseGamma, Shrink

SCHEMA: dict[str, tuple[type, str]] = {
    "state": (
        State,
        "setup tally mode converged nodes chosen"
        " log_occam log_evidence=known_evidence notes rivals search_dof unchosen",
    ),
    "setup": (Setup, "basis prior noise_sd hyper solver noise reading features held"),
    "reading": (Reading, "kinds formula target log_target weights counts zone fills"),
    "fills": (Fills, "numbers levels needed"),
    "rivals": (Rivals, "states shares limits"),
    "nodes": (Nodes, "points probabilities"),
    "scan": (Scan, "values scores continuous"),
    "tally": (Tally, "census sums rows precise_rows standard"),
    "census": (
        Census,
        "n_rows n_dropped log_weights=log_precisions log_targets=log_jacobians digest count_digest survey",
    ),
    "survey": (Survey, "ranges levels"),
    "moments": (Moments, "origin matrix precise"),
    "sparse_moments": (SparseMoments, "is_sparse border cross gram"),
    "rows": (Block, "numbers labels n_rows y weights counts n_dropped"),
    "labels": (Labels, "codes levels"),
    "sum": (Sum, "terms names"),
    "product": (Product, "factors shared widens"),
    "group": (Group, "effects groups name ranges"),
    "combinations": (Combinations, "margins codes"),
    "intercept": (Intercept, ""),
    "linear": (Linear, "on n_columns is_sparse nests"),
    "polynomial": (Polynomial, "degree on raw constant domain"),
    "spline": (Spline, "k span knots on grown spacing"),
    "cardinal_spline": (CardinalSpline, "k span knots on cyclic derivative zero means"),
    "offset": (Offset, "on"),
    "rbf": (RBF, "n span bandwidth centres on panel surveyed"),
    "matern": (Matern, "n length_scales on categorical centres levels tolerance"),
    "fourier": (Fourier, "period n on zone"),
    "trend": (Trend, "damping step on origin span"),
    "drifting_fourier": (DriftingFourier, "period n step on origin span zone"),
    "categorical": (Categorical, "levels on pooled contrasts order reference centred"),
    "custom": (Custom, "function n_columns n_arguments takes_vector"),
    "normal": (Normal, "mean sd cov precision penalty"),
    "flat": (Flat, ""),
    "normal_inverse_gamma": (NormalInverseGamma, "mean cov shape scale"),
    "g_prior": (GPrior, "g"),
    "ard": (ARD, ""),
    "zellner_siow": (ZellnerSiow, "r"),
    "shrink": (Shrink, ""),
    "noise": (Noise, "parts"),
    "log_scale": (LogScale, ""),
    "ar1": (AR1, "on correlation by nugget step learns signed nugget_stated history complete"),
    "heavy_tails": (HeavyTails, "dof curvature tempering count n_discounted"),
    "gap_noise": (GapNoise, "columns ratios doubts"),
    "varying": (Varying, "basis formula fitted centre limits"),
}
KINDS = {cls: kind for kind, (cls, _) in SCHEMA.items()} | {TargetMoments: "moments"}


class Record(NamedTuple):
    """A value of one of those kinds, as a file has it."""

    kind: str
    keys: dict[str, Any]


@cache
def fields_of(kind: str) -> dict[str, tuple[str, Any]]:
    """By key: the field that it fills, and that field's declared type."""
    cls, keys = SCHEMA[kind]
    names = {own.partition("=")[0]: own.rpartition("=")[2] for own in keys.split()}
    hints = get_type_hints(cls)
    return {key: (name, hints[name]) for key, name in names.items()}
