"""Thompson sampling: find the best price by acting on one draw from the posterior at a time.

Profit has two peaks. Charging the price at which the posterior mean is highest settles on the first peak
that it finds. Charging the best price of a drawn function keeps trying whatever could still be best.
"""

import matplotlib.pyplot as plt
import numpy as np

import bayeslin as bl

ROUNDS, RUNS, NOISE_SD = 120, 10, 0.3
BLUE, ORANGE = "#0072B2", "#D55E00"
prices = np.linspace(0, 10, 101)
profits = np.exp(-(((prices - 2) / 1.5) ** 2)) + 1.5 * np.exp(-(((prices - 7.5) / 1.2) ** 2))
model = bl.Model(bl.RBF(15, span=(0, 10), bandwidth=1.0), prior=bl.Normal(mean=0, sd=0.7), noise_sd=NOISE_SD)


def thompson(stream, rng):
    return stream.sample_functions(1, rng)(prices)[0]


def greedy(stream, rng):
    return stream.posterior().predict_mean(prices)


def play(belief, seed):
    """The stream after the last round, and each round's choice and profit."""
    rng, stream = np.random.default_rng(seed), model.online()
    choices, seen = np.empty(ROUNDS, int), np.empty(ROUNDS)
    for i in range(ROUNDS):
        choices[i] = belief(stream, rng).argmax() if i else rng.integers(len(prices))
        seen[i] = profits[choices[i]] + NOISE_SD * rng.normal()
        stream.learn(prices[choices[i]], seen[i])
    return stream, choices, seen


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

stream, choices, seen = play(thompson, seed=0)
learned = stream.predict(prices, noise=False)
left.fill_between(prices, *learned.interval(0.95), color=BLUE, alpha=0.2, lw=0, label="95% interval")
left.plot(prices, learned.mean, color=BLUE, label="posterior mean")
left.plot(prices, profits, "k--", lw=1, label="true profit")
left.plot(prices[choices], seen, ".", color="#555555", ms=3, label="rounds played")
left.set(xlabel="price", ylabel="profit", ylim=(-1.2, 2.8), title=f"The posterior after {ROUNDS} rounds")

for belief, name, colour in [(greedy, "best posterior mean", ORANGE), (thompson, "Thompson sampling", BLUE)]:
    regrets = np.array([np.cumsum(profits.max() - profits[play(belief, seed)[1]]) for seed in range(RUNS)])
    right.plot(np.arange(1, ROUNDS + 1), regrets.T, color=colour, alpha=0.2, lw=0.8)
    right.plot(np.arange(1, ROUNDS + 1), regrets.mean(axis=0), color=colour, lw=2.2, label=name)
right.set(xlabel="round", ylabel="profit forgone so far", title=f"Regret in {RUNS} runs, and its mean")

for ax in (left, right):
    ax.legend(frameon=False, loc="upper left")
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig("thompson_sampling.png", dpi=150)
