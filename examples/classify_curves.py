"""Classify a new curve by which class's model gives it the most evidence."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl

rng = np.random.default_rng(5)
shapes = {
    "early peak": lambda t: np.exp(-(((t - 0.35) / 0.18) ** 2)),
    "late peak": lambda t: np.exp(-(((t - 0.6) / 0.18) ** 2)),
    "plateau": lambda t: 0.8 / (1 + np.exp(-(t - 0.3) / 0.07)),
}


def measure(shape, n):
    t = rng.uniform(0, 1, n)
    return t, shapes[shape](t) + 0.2 * rng.normal(size=n)


def classify(t, y):
    """Each class's probability. Its posterior is the prior under which the new rows' evidence is taken."""
    evidence = np.array([fit.log_density(t, y) for fit in fits.values()])
    return np.exp(evidence - np.logaddexp.reduce(evidence))


training = {shape: measure(shape, 80) for shape in shapes}
fits = {shape: bl.Model(bl.Spline(12, span=(0, 1))).fit(*rows) for shape, rows in training.items()}

t, y = measure("late peak", 6)
figure, panels = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
for ax, shape, probability in zip(panels, shapes, classify(t, y), strict=True):
    print(f"{shape:<10}  log evidence {fits[shape].log_density(t, y):6.1f}  probability {probability:.3f}")
    bl.plot(fits[shape], *training[shape], ax=ax).get_legend().remove()
    marks = ax.plot(t, y, "D", color="#D55E00", markeredgecolor="white", markersize=7)
    ax.set(title=f"{shape}: probability {probability:.3f}", xlabel="time")
    ax.label_outer()
panels[0].legend([panels[0].lines[0], *marks], ["the class's rows", "the new curve"], frameon=False)

right = [classify(*measure(shape, 6)).argmax() == i for i, shape in enumerate(shapes) for _ in range(50)]
print(f"Of {len(right)} more curves, each of six points, {sum(right)} are classified correctly.")
figure.savefig("classify_curves.png", dpi=100)
