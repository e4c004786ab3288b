"""The evidence chooses a polynomial's order, and the prior has a say in which."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin.display.plots import plot_evidence

rng = np.random.default_rng(2)
x = np.linspace(-1, 1, 25)
y = -0.4 - 0.1 * x + 1.2 * x**2 + 0.65 * x**3 + 0.2 * rng.normal(size=25)

figure, columns = plt.subplots(2, 3, figsize=(11, 5.8), layout="constrained")
for prior_sd, (top, bottom) in zip((0.2, 2, 200), columns.T, strict=True):
    prior = bl.Normal(sd=prior_sd)
    fits = {order: bl.Model(bl.Polynomial(order), prior=prior, noise_sd=0.2).fit(x, y) for order in range(8)}
    comparison = bl.compare(fits)
    best = comparison.best
    print(f"prior sd {prior_sd:>3}: order {best} wins, with probability {comparison.probabilities[best]:.2f}")

    plot_evidence(comparison, xlabel="order", ax=top).set(title=f"prior sd {prior_sd}")
    bl.plot(fits[best], x, y, ax=bottom).get_legend().remove()
    bottom.set(ylim=(-1.2, 2.1), title=f"the winner: order {best}")

print("A vague prior charges more for each weight, so it favours simpler models. The truth is a cubic.")
figure.savefig("polynomial_orders.png", dpi=100)
