"""A mutation that asks to be admitted, and its record of twenty fields."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from nightlab.contract.clock import timestamp
from nightlab.contract.events import TS_FORMAT
from nightlab.experiments.repair.pool import trees
from nightlab.experiments.repair.pool.folder import Recipe
from nightlab.experiments.repair.pool.operators import RULES
from nightlab.experiments.repair.pool.patch import Patch
from nightlab.experiments.repair.pool.repository import Repository
from nightlab.record import files
from nightlab.record.strict_json import Json

_RULE = f"({'|'.join(RULES)})"


def _utc(stamp: str) -> str:
    datetime.strptime(stamp, TS_FORMAT)
    return stamp


Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Text = Annotated[str, Field(min_length=1)]
Paths = Annotated[list[Annotated[str, Field(pattern=r"^[^\\]+$")]], Field(min_length=1)]


class MutationRecord(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True)

    task_id: Annotated[str, Field(pattern=r"^(CAND|SWE-SM)-[A-Za-z0-9_-]+$")]
    task_schema_version: Literal["1.0.0"]
    source_repository: Text
    source_commit: Annotated[str, Field(pattern=r"^[0-9a-f]{7,40}$")]
    mutation_id: Text
    mutation_seed: Annotated[int, Field(ge=0)]
    mutation_rule: Annotated[str, Field(pattern=rf"^{_RULE}(\+{_RULE})*$")]
    original_file_paths: Paths
    mutated_file_paths: Paths
    baseline_state_id: Digest
    mutated_state_id: Digest
    candidate_content_hash: Digest
    baseline_content_hash: Digest
    generator_config_hash: Digest
    generation_timestamp: Annotated[str, AfterValidator(_utc)]
    generator_version: Text
    provenance: dict[str, Any]
    data_role: Literal["raw_candidate", "calibration", "primary", "diagnostic", "historical"]
    historical_exposure: Literal[False]
    confirmation_eligible: bool


@dataclass(frozen=True)
class Mutant:
    record: Json
    """As it claims to be. The checks trust none of it."""
    mutation: Patch
    reference_repair: Patch


def describe(
    recipe: Recipe, repository: Repository, mutation: Patch, rules: list[str], seed: int
) -> Mutant:
    mutated, now = trees.digest(mutation.apply(repository.tree)), timestamp()
    record = MutationRecord(
        task_id=f"CAND-{mutated[:12]}",
        task_schema_version="1.0.0",
        source_repository=repository.name,
        source_commit=repository.commit,
        mutation_id=f"{repository.name}-{seed:x}",
        mutation_seed=seed,
        mutation_rule="+".join(rules),
        original_file_paths=[mutation.path],
        mutated_file_paths=[mutation.path],
        baseline_state_id=repository.digest,
        mutated_state_id=mutated,
        candidate_content_hash=mutation.digest,
        baseline_content_hash=files.sha256(repository.tree[mutation.path]),
        generator_config_hash=recipe.digest,
        generation_timestamp=now,
        generator_version=recipe.generator_version,
        provenance=provenance(recipe, now),
        data_role="raw_candidate",
        historical_exposure=False,
        confirmation_eligible=True,
    )
    return Mutant(record.model_dump(), mutation, mutation.inverse)


def provenance(recipe: Recipe, stamp: str) -> Json:
    return {
        "generator_version": recipe.generator_version,
        "config_hash": recipe.digest,
        "timestamp": stamp,
    }
