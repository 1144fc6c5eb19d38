"""The ninth check: eight steps which show that a bug is real, steady and can be repaired."""

from collections.abc import Sequence
from random import Random

from nightlab.experiments.repair.pool import functions, split, trees
from nightlab.experiments.repair.pool.mutant import Mutant, MutationRecord
from nightlab.experiments.repair.pool.patch import DoesNotApply, Patch
from nightlab.experiments.repair.pool.rejections import Category, Rejected
from nightlab.experiments.repair.pool.repository import REPEATS, Repository
from nightlab.experiments.repair.pool.rounds import SHOWN_FAILURES, Round
from nightlab.experiments.repair.pool.suite import Suite
from nightlab.experiments.repair.pool.task import Task
from nightlab.experiments.repair.pool.trees import Tree


def verify(
    candidate: Mutant, record: MutationRecord, repository: Repository, suite: Suite
) -> tuple[Task, str]:
    """The task and its visible failure, or else `Rejected`.

    Each step runs only the tests that it needs. A tree with the baseline's digest is known to
    pass the whole suite.
    """
    if record.baseline_state_id != repository.digest:  # 1. Take a known-good tree.
        raise Rejected("baseline_failure", "Its tree is not the one that was tested.")
    if repository.baseline.fault:  # 2. Its tests pass.
        raise Rejected("baseline_failure", repository.baseline.fault)
    mutated = _apply(candidate.mutation, repository.tree, "hash_mismatch")  # 3.
    failing = _failing(repository, candidate.mutation, mutated, suite)  # 4. Tests fail,
    task = _task(record, repository, candidate.mutation, failing)
    shown = [test for test in failing if test in task.visible][:SHOWN_FAILURES]
    failure = _steady(repository.workspace(mutated, task.hidden), shown, suite)  # every time.
    repaired = _apply(candidate.reference_repair, mutated, "reference_repair_failure")  # 5.
    _passes(repository, repaired, task, shown, suite)  # 6.
    reset = _apply(candidate.mutation, repaired, "reset_failure")  # 7.
    if trees.digest(reset) != record.mutated_state_id:  # 8.
        raise Rejected("reset_failure", "The mutated tree does not have its recorded digest.")
    return task, failure


def _apply(patch: Patch, tree: Tree, otherwise: Category) -> Tree:
    try:
        return patch.apply(tree)
    except DoesNotApply:
        raise Rejected(otherwise, "The diff does not apply.") from None


def _failing(repository: Repository, mutation: Patch, mutated: Tree, suite: Suite) -> list[str]:
    function = functions.holding(repository, mutation)
    covering = repository.covering(mutation.path, function.lines if function else ())
    if not covering:
        raise Rejected("mutation_no_effect", "No test runs its function.")
    [tried] = suite.run(mutated, covering)
    _require_verdicts(tried)
    if not tried.failures:
        raise Rejected("mutation_no_effect", "No test that runs its function fails.")
    return [test for test in covering if test in tried.failures]


def _task(
    record: MutationRecord, repository: Repository, mutation: Patch, failing: list[str]
) -> Task:
    tests, random = repository.baseline.tests, Random(f"split {record.mutation_seed}")
    withheld = split.draw(repository.withholdable, {tests[test] for test in failing}, random)
    return Task(
        id=record.task_id,
        digest=record.mutated_state_id,
        repository=repository.name,
        visible=tuple(test for test, function in tests.items() if function not in withheld),
        hidden=tuple(test for test, function in tests.items() if function in withheld),
        failing=tuple(failing),
        mutation=mutation,
    )


def _steady(workspace: Tree, shown: Sequence[str], suite: Suite) -> str:
    repeats = suite.run(workspace, *[shown] * REPEATS, explain=True)
    for repeat in repeats:
        _require_verdicts(repeat)
        if repeat.failures.keys() != set(shown):
            raise Rejected("ambiguous", f"Its failures do not recur in all of {REPEATS} repeats.")
    return repeats[0].account()


def _passes(
    repository: Repository, repaired: Tree, task: Task, shown: Sequence[str], suite: Suite
) -> None:
    """The shown tests also run alone, in case it was the lack of the others that failed them."""
    if trees.digest(repaired) != repository.digest:
        raise Rejected("reference_repair_failure", "It does not restore the tree that passed.")
    rounds = suite.run(repository.workspace(repaired, task.hidden), shown, task.visible)
    for expected, tried in zip((shown, task.visible), rounds, strict=True):
        _require_infrastructure(tried)
        if not (result := tried.result(expected)).passed:
            raise Rejected("reference_repair_failure", result.output)


def _require_verdicts(tried: Round) -> None:
    """Only a test that runs and fails is evidence of the planted bug."""
    _require_infrastructure(tried)
    if tried.ending in ("timeout", "memory"):
        raise Rejected("ambiguous", tried.account())
    if tried.ending != "finished" or tried.uncollected:
        raise Rejected("evaluator_failure", tried.account())


def _require_infrastructure(tried: Round) -> None:
    if tried.ending in ("infrastructure", "stopped"):
        raise Rejected("infrastructure_failure", tried.account())
