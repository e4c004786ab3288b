"""A posterior as ArviZ takes it: a DataTree from ArviZ 1 on, and InferenceData before."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.api.rows import training_rows
from bayeslin.arrays import Array
from bayeslin.checking import whole_number
from bayeslin.data.block import Block
from bayeslin.data.source import read_all
from bayeslin.errors import InputError
from bayeslin.memory import require_memory, require_room_for_draws
from bayeslin.posterior.distribution import Seed, log_t_density
from bayeslin.posterior.draws import Draws, t_multipliers
from bayeslin.posterior.errors import working_rows
from bayeslin.posterior.functions import working_query
from bayeslin.posterior.hyperparameters import drawn_values

if TYPE_CHECKING:
    from bayeslin.api.model import Posterior


def to_arviz(
    fit: "Posterior", x: Any, y: Any, draws: int, chains: int, rng: Seed, weights: Any, counts: Any
) -> Any:
    try:
        import arviz
    except ImportError:
        raise InputError("to_arviz needs ArviZ. Install it with: pip install arviz") from None

    state, generator = fit.state, np.random.default_rng(rng)
    shape = whole_number("chains", chains, 1, 10**6), whole_number("draws", draws, 1, 10**9)
    count = shape[0] * shape[1]
    require_memory(3 * count * len(fit.coef), f"{count:,} draws of the coefficients", "Ask for fewer.")
    functions = Draws.of(state, count, generator)
    posterior = {"coef": fit.coef.of_draws(functions).reshape(*shape, -1)}
    posterior |= {name: values.reshape(shape) for name, values in drawn_values(functions, generator).items()}
    groups: dict[str, Any] = {}
    if x is not None:
        block = read_all(training_rows(state.setup, x, y, weights, counts))
        require_room_for_draws(6, count, block.n_rows)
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

    Under correlated noise, each row is given those before it.
    """
    state, noise = functions.state, functions.state.setup.noise
    residuals, sds = np.empty((2, block.n_rows, len(functions.noise_sds)))
    for rows in working_rows(state, state.at_mode._replace(noise=noise.gaussian), block):
        residuals[rows.positions] = rows.y[:, None] - functions.at(working_query(state, rows))
        precision = 1 if rows.precision is None else rows.precision[:, None]
        sds[rows.positions] = functions.noise_sds / np.sqrt(precision)
    tails = noise.tail_doubt
    log_likelihood = log_t_density((residuals / sds) ** 2, 1, 2 / tails if tails else np.inf) - np.log(sds)
    log_likelihood -= np.reshape(noise.log_jacobians(block), (-1, 1))
    sds *= t_multipliers(tails, sds.shape, rng)
    replicates = noise.on_target_scale(
        noise.modelled(block)[:, None] - residuals + sds * rng.standard_normal(sds.shape)
    )
    return block.target, replicates, log_likelihood * (1 if block.counts is None else block.counts[:, None])
