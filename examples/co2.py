"""The model that auto chooses for the Mauna Loa CO2 series, and a forecast that widens."""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl
from bayeslin.datasets import co2

data = co2()
fit = bl.auto(data, "co2")
low, high = fit.predict({"date": ["2005-01-01"]}).interval(0.95)
print(f"At the start of 2005, CO2 should read {low[0]:.1f} to {high[0]:.1f} ppm (95% interval).")

figure, (whole, ahead) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", width_ratios=[3, 2])
bl.plot(fit, data, ax=whole).set(ylabel="CO₂ (ppm)", title="weekly CO₂ at Mauna Loa")

dates, recent = np.arange("1999", "2006", 7, dtype="M8[D]"), data["date"] >= np.datetime64("1999")
for noise, alpha in ((True, 0.15), (False, 0.4)):
    prediction = fit.predict({"date": dates}, noise=noise)
    ahead.fill_between(dates, *prediction.interval(0.95), color="#0072B2", alpha=alpha, linewidth=0)
ahead.plot(data["date"][recent], data["co2"][recent], ".", color="#333333", markersize=3)
ahead.plot(dates, prediction.mean, color="#0072B2", linewidth=1.2)
ahead.set(xlabel="date", title="the last three years, and a forecast")
ahead.locator_params(axis="y", steps=[1, 5, 10])
ahead.spines[["top", "right"]].set_visible(False)
figure.savefig("co2.png", dpi=130)
