"""Ridge regression is a posterior mean, with λ = noise variance / prior variance."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl

rng = np.random.default_rng(1)
x = np.sort(rng.uniform(0, 1, 14))
y = np.sin(2 * np.pi * x) + 0.25 * rng.normal(size=14)
basis, noise_sd, grid = bl.RBF(15, span=(0, 1), bandwidth=0.12), 0.25, np.linspace(x[0], x[-1], 22)

figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, prior_sd in zip(panels, (0.05, 0.5, 5), strict=True):
    fit = bl.Model(basis, prior=bl.Normal(sd=prior_sd), noise_sd=noise_sd).fit(x, y)
    penalty, design = (noise_sd / prior_sd) ** 2, fit.design_matrix(x)
    ridge = np.linalg.solve(design.T @ design + penalty * np.eye(15), design.T @ y)
    gap = abs(ridge - fit.coef.mean).max()
    print(f"λ = {penalty:<8.3g} differs from ridge by {gap:.0e}; log evidence {fit.log_evidence:.1f}")

    bl.plot(fit, x, y, ax=ax).get_legend().remove()
    marks = ax.plot(grid, fit.design_matrix(grid) @ ridge, "x", color="#D55E00", markersize=4)
    ax.set(ylim=(-2.8, 3.4), title=f"prior sd {prior_sd}, λ = {penalty:.3g}")
    ax.label_outer()
panels[0].legend([panels[0].lines[1], *marks], ["posterior mean", "ridge"], frameon=False)

print("The curves are the same. The posterior adds error bars, and its evidence can choose λ.")
figure.savefig("ridge.png", dpi=100)
