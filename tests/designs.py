"""Simulated studies whose truth is known, and how often the default 95% intervals cover it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import bayeslin as bl


class Study(NamedTuple):
    formula: str
    columns: dict
    # The value of the named coefficient. With no name, that of the function at each row.
    truth: float | np.ndarray
    coefficient: str | None = None
    noise: str | list[str] | None = None

    @property
    def data(self):
        return pd.DataFrame(self.columns)

    def fit(self, **options):
        return bl.fit(self.formula, self.data, noise=self.noise, **options)

    def answer(self):
        """The estimate of the truth, and the ends of its interval."""
        fit = self.fit()
        found = fit.coef[self.coefficient] if self.coefficient else fit.predict(self.data, noise=False)
        return np.reshape([found.mean, *found.interval(0.95)], (3, -1))


class Calibration(NamedTuple):
    coverage: float
    bias: float
    width: float


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def simulate(design, runs):
    return [design(np.random.default_rng(seed)) for seed in range(runs)]


def calibration(studies, answers=None):
    """Averages over the studies, and over the rows for a function. The answers are ours unless given."""
    estimate, low, high = np.hstack([study.answer() for study in studies]) if answers is None else answers
    truth = np.hstack([study.truth for study in studies])
    return Calibration(
        np.mean((low <= truth) & (truth <= high)), np.mean(estimate - truth), np.mean(high - low)
    )


# The least and the greatest coverage that each design may have.
TARGETS = {}


def covers(least, most=1.0):
    def register(design):
        TARGETS[design] = least, most
        return design

    return register


coefficient, curve = covers(0.92, 0.98), covers(0.90)


def named(matrix):
    return {f"z{i}": column for i, column in enumerate(matrix.T)}


def ar1(rng, correlation, *shape):
    """Stationary series of unit variance along the last axis."""
    noise = rng.normal(size=shape)
    for i in range(1, shape[-1]):
        noise[..., i] = correlation * noise[..., i - 1] + np.sqrt(1 - correlation**2) * noise[..., i]
    return noise


# Plain terms


@coefficient
def small_line(rng):
    x = rng.uniform(0, 10, 8)
    return Study("y ~ x", {"x": x, "y": 3 + 0.4 * x + 2 * rng.normal(size=8)}, 0.4, "x")


@coefficient
def useless_covariates(rng):
    t, z = rng.permutation(100) % 2, rng.normal(size=(100, 20))
    return Study("y ~ .", {"t": t, **named(z), "y": t + rng.normal(size=100)}, 1, "t")


@coefficient
def many_confounders(rng):
    z = rng.normal(size=(100, 20))
    u = z.sum(axis=1) / np.sqrt(20)
    t, y = u + 0.5 * rng.normal(size=100), u + rng.normal(size=100)
    return Study("y ~ .", {"t": t, **named(z), "y": y}, 0, "t")


# Groups


def treated_by_group(rng, sizes, effect, group_sd, noise_sd):
    g = np.repeat(np.arange(len(sizes)), sizes)
    y = effect * (g % 2) + rng.normal(0, group_sd, len(sizes))[g] + rng.normal(0, noise_sd, len(g))
    return Study("y ~ t + (1 | g)", {"t": g % 2, "g": g, "y": y}, effect, "t")


@coefficient
def dominant_groups(rng):
    return treated_by_group(rng, [4] * 24, effect=8, group_sd=10, noise_sd=0.2)


@coefficient
def six_groups(rng):
    return treated_by_group(rng, [20] * 6, effect=4, group_sd=2, noise_sd=1)


@coefficient
def unbalanced_groups(rng):
    return treated_by_group(rng, [1, 1, 2, 2, 3, 3, 5, 8, 13, 21, 34, 55], effect=1, group_sd=1, noise_sd=1.5)


@covers(0.90)
def three_groups(rng):
    g = np.arange(60) % 3
    y = 5 + rng.normal(0, 2, 3)[g] + rng.normal(size=60)
    return Study("y ~ 1 + (1 | g)", {"g": g, "y": y}, 5, "Intercept")


@coefficient
def crossed_groups(rng):
    """Twelve subjects see ten items, of which half are treated."""
    g, h = np.divmod(np.arange(120), 10)
    y = h % 2 + rng.normal(0, 1.5, 12)[g] + rng.normal(size=10)[h] + 0.7 * rng.normal(size=120)
    return Study("y ~ t + (1 | g) + (1 | h)", {"t": h % 2, "g": g, "h": h, "y": y}, 1, "t")


@coefficient
def slopes_on_a_year(rng):
    g, age = np.divmod(np.arange(200), 10)
    y = rng.normal(10, 2, 20)[g] + rng.normal(1, 0.5, 20)[g] * (age - 4.5) + rng.normal(size=200)
    return Study("y ~ x + (x | g)", {"x": 2010 + age, "g": g, "y": y}, 1, "x")


@coefficient
def slopes_that_fan_out(rng):
    g, x = np.divmod(np.arange(40), 8)
    y = rng.normal(0, 0.3, 5)[g] + rng.normal(1, 1, 5)[g] * x + rng.normal(size=40)
    return Study("y ~ x + (x | g)", {"x": x, "g": g, "y": y}, 1, "x")


# Smooths


def around(rng, formula, truth, noise_sd, **columns):
    return Study(formula, {**columns, "y": truth + rng.normal(0, noise_sd, len(truth))}, truth)


@curve
def even_smooth(rng):
    x = rng.uniform(size=200)
    return around(rng, "y ~ s(x)", np.sin(6 * x), 0.3, x=x)


@curve
def one_far_row(rng):
    x = np.append(rng.uniform(size=99), 20)
    return around(rng, "y ~ s(x)", np.sin(12 * x), 0.3, x=x)


@covers(0.87)
def lognormal_x(rng):
    x = rng.lognormal(0, 1.5, 200)
    return around(rng, "y ~ s(x)", np.sin(2 * np.log(x)), 0.3, x=x)


@curve
def one_wiggly_level(rng):
    x, g = rng.uniform(size=600), np.array(list("abc"))[np.arange(600) % 3]
    truth = np.select([g == "a", g == "b"], [np.sin(12 * x), x], 1 - x)
    return around(rng, "y ~ g + s(x, by=g)", truth, 0.2, x=x, g=g)


@curve
def one_wiggly_margin(rng):
    x, z = rng.uniform(size=(2, 600))
    return around(rng, "y ~ te(x, z, k=10)", np.sin(12 * x) + z, 0.3, x=x, z=z)


@curve
def fast_wave_in_groups(rng):
    x, g = rng.uniform(size=2500), rng.integers(0, 400, 2500)
    truth = 0.5 * np.sin(90 * x) + rng.normal(size=400)[g]
    return around(rng, "y ~ s(x, k=60) + (1 | g)", truth, 1, x=x, g=g)


@curve
def fast_wave_among_useless_smooths(rng):
    x, others = rng.uniform(size=2500), named(rng.uniform(size=(2500, 15)))
    formula = "y ~ s(x, k=60)" + "".join(f" + s({name})" for name in others)
    return around(rng, formula, 0.5 * np.sin(90 * x), 1, x=x, **others)


# Noise models


def line_with(noise, x, errors, **columns):
    return Study("y ~ x", {"x": x, **columns, "y": 2 + 3 * x + errors}, 3, "x", noise)


def spread(x):
    return 0.3 * np.exp(2 * x**2)


def visits(rng):
    """Eight times for each of 25 subjects, one to three steps apart, and AR(1) noise within each subject."""
    t = rng.integers(1, 4, (25, 8)).cumsum(axis=1)
    errors = np.take_along_axis(ar1(rng, 0.8, 25, 25), t, axis=1)
    return np.repeat(np.arange(25), 8), t.ravel(), errors.ravel()


@coefficient
def varying_noise(rng):
    x = rng.uniform(size=200)
    return line_with("~ s(x)", x, spread(x) * rng.normal(size=200))


@coefficient
def heavy_tails(rng):
    return line_with("t", rng.uniform(size=100), 0.5 * rng.standard_t(3, 100))


@coefficient
def varying_heavy_tails(rng):
    x = rng.uniform(size=200)
    return line_with(["~ s(x)", "t"], x, spread(x) * rng.standard_t(3, 200))


@covers(0.90)
def short_ar1(rng):
    return Study("y ~ t", {"t": np.arange(30), "y": ar1(rng, 0.9, 30)}, 0, "t", "ar1(t)")


@coefficient
def long_ar1(rng):
    t = np.arange(200)
    return line_with("ar1(t)", t / 200, 0.5 * ar1(rng, 0.7, 200), t=t)


@coefficient
def ar1_with_independent_noise(rng):
    t = np.arange(300)
    return line_with("ar1(t)", t / 300, 0.5 * ar1(rng, 0.85, 300) + 0.5 * rng.normal(size=300), t=t)


@coefficient
def varying_ar1(rng):
    t = np.arange(300)
    return line_with(["~ s(x)", "ar1(t)"], t / 300, spread(t / 300) * ar1(rng, 0.6, 300), t=t)


@coefficient
def ar1_within_groups(rng):
    g, t, errors = visits(rng)
    study = line_with("ar1(t | g)", t / 16, 0.5 * errors + rng.normal(size=25)[g], t=t, g=g)
    return study._replace(formula="y ~ x + (1 | g)")


@coefficient
def varying_ar1_within_groups(rng):
    g, t, errors = visits(rng)
    return line_with(["~ s(x)", "ar1(t | g)"], t / 20, spread(t / 20) * errors, t=t, g=g)
