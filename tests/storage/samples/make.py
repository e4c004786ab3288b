"""Writes a sample of each kind of model, with its predictions, for later versions to open.

    python tests/storage/samples/make.py

It writes the folder of the current format version. Once that version is released, leave its folder alone.
"""

import json
from pathlib import Path

import numpy as np
from scipy import sparse

import bayeslin as bl
from bayeslin.storage import VERSION


def table(n, start):
    """Rows made without a random generator, so that they are the same under any NumPy."""
    i = np.arange(start, start + n)
    x, z = 2 * (i * 0.618034 % 1), 2 * (i * 0.414214 % 1)
    return {
        "x": x,
        "z": z,
        "g": np.array(["a", "b b", "ç"])[i % 3],
        "id": i % 5 * 10,
        "date": np.datetime64("2024-01-01") + 7 * i,
        "many": i * 7 % 205,
        "w": 1 + i % 4 / 2,
        "y": 4 + np.sin(3 * x) + z * (i % 3) / 3 + (0.1 + 0.2 * x) * np.sin(1 + i**2),
    }


def formula(text, **options):
    return lambda rows: bl.fit(text, rows, **options), lambda rows: (rows,)


def beyond(text, **options):
    """The same, with the second of any three rows moved beyond the fitted ones."""
    return formula(text, **options)[0], lambda rows: (
        {**rows, "x": rows["x"] + [0, 2.5, 0]} if rows is NEW else rows,
    )


def many_levels(rows):
    rows = table(820, 0)
    return bl.fit("y ~ x * C(many)", {**rows, "y": rows["y"] + np.sin(rows["many"])}, solver="sparse")


def with_gaps(rows):
    return bl.fit("y ~ x + z + g", {**rows, "z": np.where(rows["id"], rows["z"], np.nan)}, missing="keep")


def arrays(model, form=np.asarray):
    def given(rows):
        return form(np.column_stack([rows["x"], rows["z"]])), rows["y"]

    return lambda rows: model.fit(*given(rows)), given


BUMPS = bl.RBF(60, span=(0, 2), bandwidth=0.04, on=0)
# How each is fitted to a table, and the arguments that its `update` takes; `predict` takes the first.
MODELS = {
    "linear": formula("y ~ x * g + date + I(z**2)"),
    "smooth": formula("y ~ s(x, k=8) + season(date, '1y', n=2) + poly(z, 2)", weights="w"),
    "tensor": formula("y ~ te(x, z, k=4)", hyper="maximise"),
    "groups": formula("y ~ x + (1 | g) + (0 + z | id)", counts="w"),
    "log_target": formula("log(y) ~ x + z", prior={"x": bl.Flat(), "z": bl.Normal(0.1, 2)}),
    "integrated": formula("y ~ s(x, k=6)", hyper="integrate"),
    "bandwidth": formula("y ~ rbf(x, n=8)"),
    "ar1": formula("y ~ x + g", noise="ar1(date)"),
    "varying": formula("y ~ s(x, k=6) + z", noise="~ s(x, k=5) + g"),
    "crossed": formula("y ~ x + (1 | g) + (1 | id)", solver="sparse"),
    "nested": formula("y ~ x + (1 | g/id)"),
    "held_rows": formula("y ~ s(x, k=6) + g", weights="w", solver="function"),
    "mean_only": formula("y ~ 1"),
    "slopes": beyond("y ~ x + (x | id)"),
    "by": beyond("y ~ g + s(x, k=6, by=g)"),
    "blanket": beyond("y ~ x + z + (1 | id)", prior=bl.Normal()),
    "some_priors": beyond("y ~ s(x, k=6) + z + g", prior={"z": bl.Normal(0, 2)}),
    "uneven": beyond("y ~ s(x, knots=[-3,-2,-1,0,0.3,0.5,1.2,2,3,4,5])"),
    "order": beyond("y ~ poly(x) + z"),
    "heavy_tails": formula("y ~ x + z", noise="t"),
    "log_ar1": beyond("log(y) ~ x", noise="ar1(date)", weights="w"),
    "many_levels": (many_levels, beyond("")[1]),
    "shrunk": formula("y ~ x + z + g", prior=bl.Shrink()),
    "aliased": formula("y ~ x + I(2 * x) + z"),
    "from_r": beyond("y ~ C(g, ref='ç') + ns(x, 2) + ti(x, z, k=3) + I(scale(z) * (g == 'a')) + offset(w)"),
    "gp": beyond("y ~ gp(x, z, g)"),
    "trend": formula(
        "y ~ trend(date) + season(date, '10w', n=2, drift=TRUE) + (trend(date, damping='9w') | g)"
    ),
    "gaps": (with_gaps, beyond("")[1]),
    "rivals": (lambda rows: bl.auto(rows, "y", exclude=["date", "many", "id"], quiet=True), beyond("")[1]),
    "textbook": arrays(bl.Model(bl.Polynomial(3, on=0), bl.Normal([1, 0, 0, 0], cov=np.eye(4) + 1), 0.3)),
    "conjugate": arrays(bl.Model(bl.Intercept() + bl.Linear(), bl.NormalInverseGamma(0.2, 3.0, 2, 1))),
    "g_prior": arrays(bl.Model(bl.Intercept() + bl.Linear(), bl.GPrior(40))),
    "zellner_siow": arrays(bl.Model(bl.Intercept() + bl.Linear(on=(0, 1)), bl.ZellnerSiow())),
    "ard": arrays(bl.Model(bl.Intercept() + bl.Linear(on=(0, 1)), bl.ARD())),
    "knots": arrays(bl.Model(bl.Spline(knots=np.arange(-3, 9) * 0.4, on=0))),
    "centres": arrays(bl.Model(bl.RBF(centres=[[0, 0], [1, 1], [2, 0]], bandwidth=0.9), bl.Normal())),
    "band": arrays(bl.Model(bl.Intercept() + BUMPS, solver="sparse")),
    "million": arrays(bl.Model(bl.RBF(10**6, span=(0, 2), bandwidth=0.6, on=0), bl.Normal(sd=0.01), 0.3)),
    "sparse_rows": arrays(bl.Model(bl.Intercept() + bl.Linear(), solver="function"), sparse.csr_array),
    "custom": arrays(bl.Model(bl.Intercept() + bl.Custom(np.tanh))),
}
FUNCTIONS = {"custom": np.tanh}
ROWS, MORE, NEW = table(40, 0), table(12, 40), table(3, 52)


def results(name, fit):
    predicted = fit.predict(MODELS[name][1](NEW)[0])
    return {"mean": predicted.mean.tolist(), "sd": predicted.sd.tolist(), "log_evidence": fit.log_evidence}


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"v{VERSION}")
    folder.mkdir(exist_ok=True)
    fits = {name: make(ROWS) for name, (make, _) in MODELS.items()}
    for name, fit in fits.items():
        bl.save(fit, folder / f"{name}.npz")
    lines = [f" {json.dumps(name)}: {json.dumps(results(name, fit))}" for name, fit in fits.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
