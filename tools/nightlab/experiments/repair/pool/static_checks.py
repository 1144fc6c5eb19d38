"""The first eight checks, which read a candidate and run nothing. The ninth is the chain."""

from collections.abc import Iterable, Iterator

from pydantic import ValidationError

from nightlab.experiments.repair.pool import functions
from nightlab.experiments.repair.pool.folder import Recipe
from nightlab.experiments.repair.pool.mutant import Mutant, MutationRecord, provenance
from nightlab.experiments.repair.pool.patch import Patch
from nightlab.experiments.repair.pool.rejections import Category, Rejected
from nightlab.experiments.repair.pool.repository import Repository
from nightlab.judge.checks import firewall
from nightlab.record import files
from nightlab.record.strict_json import Json

_FRESH_ROLES = ("raw_candidate", "calibration", "primary")

Mark = tuple[Category, str, object]
"""What no two candidates may share: the rejection, a word for it, and its value."""


class StaticChecks:
    def __init__(
        self, recipe: Recipe, repositories: Iterable[Repository], exposure: firewall.Exposure
    ) -> None:
        self._recipe, self._exposure = recipe, exposure
        self._repositories = {repository.name: repository for repository in repositories}
        self._seen: set[Mark] = set()

    def screen(self, candidate: Mutant) -> MutationRecord:
        """Raises `Rejected` at the first check that it fails."""
        self._firewall(candidate.record)
        record = self._schema(candidate)
        self._provenance(record)
        self._hashes(record, candidate.mutation)
        marks = list(_marks(record))
        for mark in (*marks, self._function(record.source_repository, candidate.mutation)):
            if mark in self._seen:
                raise Rejected(mark[0], f"An earlier candidate has the same {mark[1]}.")
        self._seen.update(marks)
        return record

    def admitted(self, repository: str, mutation: Patch) -> None:
        """Its function can give no other task."""
        self._seen.add(self._function(repository, mutation))

    def _firewall(self, record: Json) -> None:
        fresh = record.get("confirmation_eligible") is True
        fresh = fresh and record.get("data_role") in _FRESH_ROLES
        entry = {
            "id": record.get("task_id"),
            "content": record.get("mutated_state_id"),
            "exposed": record.get("historical_exposure"),
            "role": firewall.CONFIRMATION if fresh else None,
        }
        if found := firewall.breaches([entry], self._exposure):
            raise Rejected("historical_firewall_breach", firewall.words("task", found))

    def _schema(self, candidate: Mutant) -> MutationRecord:
        try:
            record = MutationRecord.model_validate(candidate.record)
        except ValidationError as error:
            first = error.errors()[0]
            raise Rejected("other", f"{first['loc'][0]}: {first['msg']}.") from None
        repository, path = self._repositories.get(record.source_repository), candidate.mutation.path
        if repository is None or repository.commit != record.source_commit:
            raise Rejected("other", "Its repository and commit are not among the pool's.")
        if not record.original_file_paths == record.mutated_file_paths == [path]:
            raise Rejected("other", "Its paths are not those that its diff changes.")
        if path not in repository.sources or not functions.holding(repository, candidate.mutation):
            raise Rejected("other", "It changes something other than one function of the source.")
        return record

    def _provenance(self, record: MutationRecord) -> None:
        """Checks 3 and 4. Any key beyond the generator's own could carry a result, at any depth."""
        true = provenance(self._recipe, record.generation_timestamp)
        if missing := sorted(true.keys() - record.provenance.keys()):
            raise Rejected("provenance_missing", f"Its provenance lacks {', '.join(missing)}.")
        declared = record.generator_version, record.generator_config_hash
        ours = declared == (self._recipe.generator_version, self._recipe.digest)
        if not ours or any(record.provenance[key] != value for key, value in true.items()):
            raise Rejected("provenance_tampered", "This pool's generator did not make it.")
        if extra := sorted(record.provenance.keys() - true.keys()):
            raise Rejected("treatment_leakage", f"Its provenance holds {', '.join(extra)}.")

    def _hashes(self, record: MutationRecord, mutation: Patch) -> None:
        original = self._repositories[record.source_repository].tree[mutation.path]
        if record.candidate_content_hash != mutation.digest:
            raise Rejected("hash_mismatch", "Its diff does not have the digest that it declares.")
        if record.baseline_content_hash != files.sha256(original):
            raise Rejected("hash_mismatch", "Its file does not have the digest that it declares.")

    def _function(self, repository: str, mutation: Patch) -> Mark:
        function = functions.holding(self._repositories[repository], mutation)
        return "duplicate_mutation", "function", (repository, function)


def _marks(record: MutationRecord) -> Iterator[Mark]:
    origin = record.source_repository, record.source_commit
    yield "duplicate_mutation", "mutation id", record.mutation_id
    yield "duplicate_diff", "diff", record.candidate_content_hash
    yield "duplicate_config", "rule and seed", (origin, record.mutation_rule, record.mutation_seed)
    yield "duplicate_mutation", "task id", record.task_id
