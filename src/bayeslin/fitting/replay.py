"""The tally at other values of the noise's hyperparameters, from the rows that the noise holds."""

from dataclasses import replace

from bayeslin.caching import cached_property
from bayeslin.fitting.noise import Noise, NoiseModel
from bayeslin.fitting.passes import tally_of
from bayeslin.fitting.plan import Plan, make_plan, solver_of
from bayeslin.fitting.setup import Setup
from bayeslin.fitting.tally import Tally
from bayeslin.linalg.moments import Moments
from bayeslin.linalg.sparse_moments import SparseMoments


class Replay:
    """Reads the held rows again for each value. A noise model may know a quicker way to their `sums`.

    The results have the origin, the layout and the census of `tally`.
    """

    def __init__(self, setup: Setup, tally: Tally) -> None:
        self.setup, self.original = setup, tally

    @staticmethod
    def of(setup: Setup, tally: Tally) -> "Replay":
        replay = Replay(setup, tally)
        return setup.noise.last.replay(replay)  # type: ignore[no-any-return]

    @cached_property
    def plan(self) -> Plan:
        rows, sums = self.setup.noise.last.rows, self.original.sums
        assert rows is not None
        plan = make_plan(self.setup, solver_of(self.original), rows.n_rows)
        return plan.by_qr() if sums and sums.precise else plan

    def tally(self, part: NoiseModel) -> Tally:
        """With this in place of the part that holds the rows."""
        sums, log_precisions = self.sums(part)
        return replace(
            self.original, census=replace(self.original.census, log_precisions=log_precisions), sums=sums
        )

    def sums(self, part: NoiseModel) -> tuple[Moments | SparseMoments, float]:
        """The statistics of the part's working rows, and their Σ log precision."""
        assert part.rows is not None
        setup = replace(self.setup, noise=Noise((part.frozen(),)))
        new = tally_of(setup, self.plan, [part.rows], standardise=False)
        assert new.sums is not None
        return new.sums.shifted(self.original.statistics(setup).origin), new.census.log_precisions
