"""A wrong model can be very sure of itself. Its residuals give it away."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin.display.plots import plot_residuals

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 300)
truth = 3 * np.sqrt(x + 0.2)
data = {"x": x, "y": truth + 0.3 * rng.normal(size=300)}

figure, rows = plt.subplots(2, 2, figsize=(10, 6.4), layout="constrained")
for formula, (left, right) in zip(("y ~ x", "y ~ s(x)"), rows, strict=True):
    fit = bl.fit(formula, data)
    low, high = fit.predict(data, noise=False).interval(0.95)
    covered = np.mean((low < truth) & (truth < high))
    print(f"{formula}: the 95% band holds the true curve at {covered:.0%} of the rows.")
    print(f"  {bl.check(fit, data)}")

    bl.plot(fit, data, ax=left).set(title=formula)
    plot_residuals(fit, data, ax=right)

figure.savefig("overconfident_line.png", dpi=100)
