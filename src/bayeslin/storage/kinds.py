"""The kinds of value that a model file may hold. A new basis, prior or noise model needs a line here."""

from dataclasses import fields
from functools import cache
from importlib import import_module
from typing import Any, get_type_hints

# Each kind's name in a file never changes, wherever its class moves. Only those in use are imported.
KINDS = {
    "state": "inference.state.State",
    "setup": "inference.setup.Setup",
    "reading": "data.table_source.Reading",
    "tally": "inference.tally.Tally",
    "census": "inference.tally.Census",
    "survey": "data.survey.Survey",
    "moments": "linalg.moments.Moments",
    "sparse_moments": "linalg.sparse_moments.SparseMoments",
    "rows": "data.block.Block",
    "labels": "data.labels.Labels",
    "sum": "bases.sum.Sum",
    "product": "bases.product.Product",
    "intercept": "bases.intercept.Intercept",
    "linear": "bases.linear.Linear",
    "polynomial": "bases.polynomial.Polynomial",
    "spline": "bases.spline.Spline",
    "rbf": "bases.rbf.RBF",
    "fourier": "bases.fourier.Fourier",
    "categorical": "bases.categorical.Categorical",
    "custom": "bases.custom.Custom",
    "normal": "inference.priors.Normal",
    "flat": "inference.priors.Flat",
    "normal_inverse_gamma": "inference.priors.NormalInverseGamma",
    "g_prior": "inference.priors.GPrior",
    "ard": "inference.priors.ARD",
    "zellner_siow": "selection.g_priors.ZellnerSiow",
    "ar1": "inference.noise.ar1.AR1",
    "varying": "inference.noise.varying.Varying",
}
_NAMES = {f"bayeslin.{home}": kind for kind, home in KINDS.items()}

# Caches, and what only concerns the table that rows were read from.
_UNSAVED = {"rows": {"kept", "known_ranges", "packed"}, "labels": {"_lookups"}}


def kind_of(value: object) -> str | None:
    return _NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")


def class_of(kind: str) -> Any:
    module, _, name = KINDS[kind].rpartition(".")
    return getattr(import_module(f"bayeslin.{module}"), name)


@cache
def fields_of(kind: str) -> dict[str, Any]:
    """The fields that are saved, with their declared types."""
    from bayeslin.inference.noise.model import NoiseModel

    hints = get_type_hints(class_of(kind), localns={"NoiseModel": NoiseModel})
    return {f.name: hints[f.name] for f in fields(class_of(kind)) if f.name not in _UNSAVED.get(kind, ())}
