"""A line's posterior as rows arrive, at two noise levels."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin.display.plots import plot_draws, plot_learning

rng = np.random.default_rng(8)
x, normals = rng.uniform(-1, 1, 40), rng.normal(size=40)
truth, grid = (-0.4, 0.9), np.linspace(-1, 1, 2)

figure, rows = plt.subplots(2, 4, figsize=(11, 5.6), layout="constrained", width_ratios=[1, 1, 1, 1.3])
for noise_sd, (*panels, weights) in zip((0.15, 0.8), rows, strict=True):
    y = truth[0] + truth[1] * x + noise_sd * normals
    model = bl.Model(bl.Polynomial(1), prior=bl.Normal(sd=1), noise_sd=noise_sd)
    for ax, n in zip(panels, (0, 2, 40), strict=True):
        belief = model.fit(x[:n], y[:n]) if n else model
        plot_draws(belief, grid, n=25, ax=ax)
        ax.plot(x[:n], y[:n], "ko", markersize=3)
        ax.set(ylim=(-3, 3), title=f"noise sd {noise_sd}: " + (f"{n} rows" if n else "prior"))
        print(
            f"noise sd {noise_sd:4}, {n:2} rows: slope {belief.coef.mean[1]:5.2f} ± {belief.coef.sd[1]:.2f}"
        )
    plot_learning(model, x, y, rows=(0, 1, 2, 40), ax=weights)
    weights.axvline(truth[0], color="#D55E00", linewidth=0.6, zorder=0)
    weights.axhline(truth[1], xmax=0.62, color="#D55E00", linewidth=0.6, zorder=0)
    weights.set(
        xlabel="intercept", ylabel="slope", xlim=(-3, 6), ylim=(-3, 3.2), title="weights, and the truth"
    )

print("Every row narrows the posterior, and a quiet row narrows it more.")
figure.savefig("rows_arriving.png", dpi=100)
