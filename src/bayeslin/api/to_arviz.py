"""A posterior as ArviZ takes it: a DataTree from ArviZ 1 on, and InferenceData before."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.rows import training_rows
from bayeslin.arrays import Array
from bayeslin.checking import whole_number
from bayeslin.data.block import Block
from bayeslin.data.source import read_all
from bayeslin.errors import InputError
from bayeslin.inference.distribution import Seed
from bayeslin.inference.functions import Draws, Query, function_at
from bayeslin.inference.noise.model import whitening_of
from bayeslin.inference.tally import response
from bayeslin.memory import require_memory

if TYPE_CHECKING:
    from bayeslin.api.posterior import Posterior


def to_arviz(
    fit: "Posterior", x: Any, y: Any, draws: int, chains: int, rng: Seed, weights: Any, counts: Any
) -> Any:
    try:
        import arviz
    except ImportError:
        raise InputError("to_arviz needs ArviZ. Install it with: pip install arviz") from None

    state, generator = fit.state, np.random.default_rng(rng)
    shape = whole_number("chains", chains, 1, 10**6), whole_number("draws", draws, 1, 10**9)
    count, seed = shape[0] * shape[1], int(generator.integers(2**63))
    require_memory(3 * count * len(fit.coef), f"{count:,} draws of the coefficients", "Ask for fewer.")
    # One seed makes the coefficients those of these functions and noise levels.
    functions = Draws.of(state, count, np.random.default_rng(seed))
    posterior = {"coef": fit.coef.sample(count, seed).reshape(*shape, -1)}
    if state.setup.noise_sd is None:
        posterior["noise_sd"] = functions.noise_sds.reshape(shape)
    groups: dict[str, Any] = {}
    if x is not None:
        block = read_all(training_rows(state.setup, x, y, weights, counts))
        require_memory(
            6 * count * block.n_rows, f"{count:,} draws at {block.n_rows:,} rows", "Ask for fewer."
        )
        observed, replicates, log_likelihood = _by_row(functions, block, generator)
        groups = {
            "observed_data": {"y": observed},
            "posterior_predictive": {"y": replicates.T.reshape(*shape, -1)},
            "log_likelihood": {"y": log_likelihood.T.reshape(*shape, -1)},
        }
    groups = {"posterior": posterior, **groups}
    axes = {"coords": {"coefficient": fit.coef.names}, "dims": {"coef": ["coefficient"], "y": ["row"]}}
    attributes = {"inference_library": "bayeslin", "log_evidence": fit.log_evidence}
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**groups, **axes, attrs=attributes)
    return arviz.from_dict(groups, sample_dims=["chain", "draw"], **axes, attrs={"/": attributes})


def _by_row(functions: Draws, block: Block, rng: np.random.Generator) -> tuple[Array, Array, Array]:
    """The targets, and for each draw a replicate and the log likelihood of each row.

    Under correlated noise the rows are in order of time, and each is given those before it.
    """
    state, setup = functions.state, functions.state.setup
    whitening = whitening_of(setup, block)
    block, sds = whitening.block, functions.noise_sds / np.sqrt(whitening.precision)[:, None]
    query = function_at(state, block)
    means = functions.at(query if whitening.mix is None else Query(whitening.design(setup)))
    residuals = whitening.response(setup)[:, None] - means
    log_likelihood = -np.log(sds) - (np.log(2 * np.pi) + (residuals / sds) ** 2) / 2
    replicates = response(setup, block)[:, None] - residuals + sds * rng.standard_normal(sds.shape)
    if setup.log_target:
        log_likelihood, replicates = log_likelihood - np.log(block.target)[:, None], np.exp(replicates)
    return block.target, replicates, log_likelihood * (1 if block.counts is None else block.counts[:, None])
