"""What a seal fixes (seal.json), and what is drawn once it has (units.json)."""

from pydantic import BaseModel, StrictBool

from nightlab.contract.phases import IsolationLevel, Stage
from nightlab.contract.rules import FIRST
from nightlab.experiments.base import Unit
from nightlab.judge.sealing import SealedClaim
from nightlab.record.strict_json import Json


class SealedExperiment(BaseModel):
    claims: list[SealedClaim]
    versions: dict[str, str]
    """By arm."""
    unit_cost: dict[str, float]
    agents_scorer: bool
    """Whether an agent wrote or could change its scorer."""
    agents_output: bool
    """Whether an agent wrote the code or the commands whose output its trials print."""
    outside_scorer: dict[str, str]
    """The digest of each file that its scorer names outside the project."""
    choice: Json
    """What exploring arrived at, such as a search's winner."""
    scope: str
    why_this_design: str = ""
    own_chance: dict[str, str] = {}
    """By arm, where its code may draw on a seed that is not the lab's."""
    fixed_seed: str = ""
    """Where the code sets a seed of its own, and takes none from the lab."""


class SealedData(BaseModel):
    sha256: str
    rows: int
    reused: StrictBool


class Seal(BaseModel):
    run: int
    revision: int
    rules: int = FIRST
    slot: int
    level: float
    commit: str
    tree: str
    plan: str
    plan_sha256: str
    environment: Json
    environment_digest: str
    data: SealedData | None
    sandbox: str
    isolation: IsolationLevel
    reserved: dict[str, float]
    """What both stages and the wrap-up are expected to cost."""
    experiments: dict[str, SealedExperiment]


class Draw(BaseModel):
    units: dict[str, dict[Stage, list[Unit]]]
    """By experiment."""
    blocks: dict[str, list[list[str]]]
    """The fingerprints of the seal's rows, dealt in each way that some experiment needs."""
    dealt: dict[str, str] = {}
    """Each experiment's key in `blocks`. By default, its number of units."""

    def all_units(self, experiment: str) -> list[Unit]:
        return [unit for stage in self.units[experiment].values() for unit in stage]

    def blocks_of(self, experiment: str) -> list[list[str]]:
        return self.blocks[self.dealt.get(experiment) or str(len(self.all_units(experiment)))]

    def block(self, experiment: str, unit: Unit) -> list[str]:
        assert unit.block is not None
        own = self.blocks_of(experiment)[unit.block : unit.block + unit.blocks]
        return [row for block in own for row in block]
