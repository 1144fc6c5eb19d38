"""What exploratory trials foretell of a sealed stage's noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nightlab.judge import design
from nightlab.judge.methods.spread import RowNoise
from nightlab.judge.sealing import Noise
from nightlab.judge.types import Claim, Observation
from nightlab.machine.sealing.reserve import Dealing, Reserve
from nightlab.protocol import splits
from nightlab.protocol.schema import Experiment
from nightlab.trials.spec import STAGES


@dataclass(frozen=True)
class Foretold:
    experiment: Experiment
    pilot: Sequence[Observation]
    smoke: Sequence[Observation]
    """Empty if those trials were cut short."""
    reserve: Reserve | None
    dealing: Dealing | None
    """None where each seed has a block of rows to itself, or there are none."""

    def noise(self, claim: Claim) -> Noise:
        if not (self.reserve and self.dealing):
            return self._of_seeds(claim)
        # One seed shows a fixed system's noise, but cannot tell a seed's from the rows'.
        units = self.pilot or (self.smoke if self.dealing.unit == "row" else [])
        found = design.row_noise(claim, units)
        return self._on_rows(found and self._at_least(claim, found))

    def least(self, claim: Claim) -> Noise:
        """Where the noise is unknown, the lowest that it could be."""
        if not (self.reserve and self.dealing):
            return Noise(lambda _: None if claim.scale == "continuous" else 0.0)
        seen = design.row_noise(claim, self.smoke)
        found = self._at_least(claim, RowNoise(0, 0, seen.rows if seen else 0))
        return self._on_rows(found if found.residual else None)

    def _on_rows(self, found: RowNoise | None) -> Noise:
        assert self.reserve
        assert self.dealing
        return Noise.on_rows(found, *self.reserve.stages(self.dealing))

    def _of_seeds(self, claim: Claim) -> Noise:
        sd, found = design.noise(claim, self.pilot), design.row_noise(claim, self.pilot)
        if not self.reserve or sd is None:
            return Noise(lambda _: sd)
        rows = self.reserve.takeable()[0] // len(STAGES)
        if found:
            return Noise.in_blocks(self._at_least(claim, found), rows)
        # Folds share rows, so they differ less than fresh blocks of their size would.
        as_if_rows = self.reserve.fold_rows / (1 - splits.FOLD_SHARE)
        return Noise(lambda units: sd * math.sqrt(max(1, as_if_rows * units / rows)))

    def _at_least(self, claim: Claim, found: RowNoise) -> RowNoise:
        known = is_accuracy(self.experiment) and claim.gate.of == "difference"
        expect = self.experiment.expect
        return found.for_a_share(expect) if known and expect and abs(expect) < 1 else found


def is_accuracy(experiment: Experiment) -> bool:
    return experiment.metric == "accuracy" and experiment.scorer is None
