"""Training error favours narrow bumps. The evidence knows when to stop."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin.display.plots import plot_evidence

rng = np.random.default_rng(0)
x, new = np.linspace(0, 10, 30) + rng.uniform(-0.1, 0.1, 30), rng.uniform(0, 10, 500)
y, new_y = (np.sin(at) + 0.5 * np.sin(2.3 * at) + 0.2 * rng.normal(size=len(at)) for at in (x, new))

fits = {}
for bandwidth in np.geomspace(0.1, 4, 15).tolist():
    # The weights' prior is scaled so that the function's is the same at every bandwidth.
    prior = bl.Normal(sd=(0.06 / bandwidth) ** 0.5)
    model = bl.Model(bl.RBF(200, (-3, 13), bandwidth), prior=prior, noise_sd=0.2)
    fits[bandwidth] = model.fit(x, y)
training, held_out = (
    {h: np.sqrt(np.mean((fit.predict_mean(at) - target) ** 2)) for h, fit in fits.items()}
    for at, target in ((x, y), (new, new_y))
)
choices = {"training error": min(training, key=training.get), "the evidence": bl.compare(fits).best}

figure, (top, bottom) = plt.subplots(2, 2, figsize=(10, 6.2), layout="constrained")
top[0].semilogx(
    list(fits), list(training.values()), "o-", color="#D55E00", markersize=3.5, label="training rows"
)
top[0].semilogx(list(fits), list(held_out.values()), "s-", color="#0072B2", markersize=3.5, label="new rows")
top[0].set(xlabel="bandwidth", ylabel="root mean squared error")
top[0].spines[["top", "right"]].set_visible(False)
top[0].legend(frameon=False)
plot_evidence(fits, xlabel="bandwidth", ax=top[1])
for ax, (judge, h) in zip(bottom, choices.items(), strict=True):
    print(f"By {judge}: bandwidth {h:.2f}, error {training[h]:.2f} in training, {held_out[h]:.2f} held out")
    bl.plot(fits[h], x, y, ax=ax).get_legend().remove()
    ax.set(title=f"chosen by {judge}: {h:.2f}", ylim=(-2.8, 2.8))

figure.savefig("bandwidth.png", dpi=100)
