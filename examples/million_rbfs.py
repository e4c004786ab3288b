"""More basis functions do not overfit, if the prior keeps the function's variance the same."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl

rng = np.random.default_rng(4)
x = np.concatenate([rng.uniform(0, 4, 14), rng.uniform(6.5, 10, 11)])
y = np.sin(1.5 * x) + 0.15 * rng.normal(size=25)
span, bandwidth = (-2, 12), 1.0

figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, n in zip(panels, (8, 100, 1_000_000), strict=True):
    # Σ φ(x)² is about bandwidth·√(π/2) / spacing, so this gives the function a prior sd of 1.
    spacing = (span[1] - span[0]) / (n - 1)
    prior = bl.Normal(sd=(spacing / bandwidth) ** 0.5 * (2 / np.pi) ** 0.25)
    fit = bl.Model(bl.RBF(n, span, bandwidth), prior=prior, noise_sd=0.15).fit(x, y)
    print(f"{n:>9,} RBFs: {fit.edf:5.2f} effective parameters, log evidence {fit.log_evidence:.3f}")

    bl.plot(fit, x, y, ax=ax).set(title=f"{n:,} RBFs", ylim=(-2.8, 2.8))
    ax.get_legend().set_visible(ax is panels[0])
    ax.label_outer()

print("The fit settles on a Gaussian process, and is unsure where there are no rows.")
figure.savefig("million_rbfs.png", dpi=100)
