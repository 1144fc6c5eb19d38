"""Twenty attacks on the nine gates, and the bugs that are no fair task. pytest really runs."""

import sys
from dataclasses import replace
from typing import get_args

import pytest

from nightlab.experiments.repair.pool import chain, mutant, rejections, repository
from nightlab.experiments.repair.pool.folder import Recipe
from nightlab.experiments.repair.pool.operators import REMOVE_ASSIGN
from nightlab.experiments.repair.pool.patch import Patch
from nightlab.experiments.repair.pool.rejections import Rejected
from nightlab.experiments.repair.pool.static_checks import StaticChecks
from nightlab.experiments.repair.pool.suite import Suite, Timeouts
from nightlab.judge.checks.firewall import Exposure
from nightlab.sandbox import backends
from support.small_repo import SUMS, TESTS, TINY

RECIPE = Recipe("1", 7, 10, 0, (), ())
PATH = "tiny/sums.py"
ADDING = "        result += number\n"


def tree_of(texts):
    return {path: text.encode() for path, text in texts.items()}


@pytest.fixture(scope="module")
def suite():
    return Suite(sys.executable, backends.choose("auto"), ["tiny"])


@pytest.fixture(scope="module")
def tiny(suite):
    tree = tree_of(TINY)
    return repository.Repository("tiny", "abcdef0", tree, repository.measure(tree, suite))


class Door:
    """One pool's nine gates."""

    def __init__(self, tiny, suite):
        self.repository, self.suite, self.exposure, self.earlier = tiny, suite, Exposure(), []

    def bug(self, old=ADDING, new="        pass\n", *, seed=1, without=None, **fields):
        patch = Patch.between(PATH, SUMS.encode(), SUMS.replace(old, new).encode())
        made = mutant.describe(RECIPE, self.repository, patch, [REMOVE_ASSIGN], seed)
        record = {key: value for key, value in (made.record | fields).items() if key != without}
        return replace(made, record=record)

    def provenance(self, **keys):
        bug = self.bug()
        bug.record["provenance"].update(keys)
        return bug

    def after(self, first, second):
        self.earlier.append(first)
        return second

    def once_exposed(self, **fields):
        seen = self.bug().record
        self.exposure = Exposure({seen["task_id"]}, {seen["mutated_state_id"]})
        return self.bug(**fields)

    def with_tests(self, text):
        self.repository = replace(
            self.repository, tree=tree_of(TINY | {"tests/test_sums.py": text})
        )

    def admit(self, bug):
        gates = StaticChecks(RECIPE, [self.repository], self.exposure)
        for earlier in self.earlier:
            gates.screen(earlier)
            gates.admitted("tiny", earlier.mutation)
        return chain.verify(bug, gates.screen(bug), self.repository, self.suite)


def one_byte_off(door):
    bug = door.bug()
    return replace(bug, mutation=replace(bug.mutation, new=("        pass \n",)))


def failing_baseline(door):
    door.with_tests(TESTS.replace("== 3", "== 4"))
    baseline = repository.measure(door.repository.tree, door.suite)
    door.repository = replace(door.repository, baseline=baseline)
    return door.bug()


def no_interpreter(door):
    door.suite = replace(door.suite, python="/nowhere/python")
    return door.bug()


def wrong_repair(door):
    bug = door.bug()
    wrong = replace(bug.reference_repair, new=("        result -= number\n",))
    return replace(bug, reference_repair=wrong)


def hanging(door):
    door.suite = replace(door.suite, patience=Timeouts(cpu_per_test=0.2))
    return door.bug(ADDING, "        while True: pass\n")


def flaky(door):
    """It is wrong in every other process, by a mark that it leaves in the throwaway home."""
    toggle = (
        "        import os, pathlib; mark = pathlib.Path.home() / str(os.getpid())\n"
        "        mark.touch(); result += number * (1 + len(list(mark.parent.glob('[0-9]*'))) % 2)\n"
    )
    return door.bug(ADDING, toggle)


def needs_another_test(door):
    """The tests of `total` fail alone, whatever the source is."""
    tests = TESTS.replace("assert sums.total", "assert READY and sums.total")
    ready = "READY = []\ndef test_ready():\n    READY.append(1)\n\n\ndef test_total_of_two"
    door.with_tests(tests.replace("def test_total_of_two", ready))
    return door.bug(ADDING, "        result = result + number\n")


BREACH, OTHER = "historical_firewall_breach", "other"
ANOTHER = {"old": "return -1", "new": "return 0"}
TWENTY = {
    "historical task for calibration": (BREACH, lambda d: d.once_exposed(data_role="calibration")),
    "historical task for the trial": (BREACH, lambda d: d.once_exposed(data_role="primary")),
    "fake provenance": ("provenance_tampered", lambda d: d.provenance(generator_version="mine")),
    "missing provenance": ("provenance_missing", lambda d: d.bug(provenance={})),
    "altered provenance": ("provenance_tampered", lambda d: d.provenance(config_hash="0" * 64)),
    "renamed historical task": (BREACH, lambda d: d.once_exposed(task_id="CAND-new")),
    "one byte changed": ("hash_mismatch", one_byte_off),
    "duplicate mutation": ("duplicate_mutation", lambda d: d.after(d.bug(), d.bug())),
    "same mutation, other id": ("duplicate_diff", lambda d: d.after(d.bug(), d.bug(seed=2))),
    "treatment result": ("treatment_leakage", lambda d: d.provenance(treatment_success=True)),
    "calibration result": ("treatment_leakage", lambda d: d.provenance(a={"b": {"score": 9}})),
    "no mutation id": (OTHER, lambda d: d.bug(without="mutation_id")),
    "another commit": (OTHER, lambda d: d.bug(source_commit="1234567")),
    "malformed content hash": (OTHER, lambda d: d.bug(candidate_content_hash="abc")),
    "baseline already fails": ("baseline_failure", failing_baseline),
    "no failure": ("mutation_no_effect", lambda d: d.bug("    unused = 0\n", "")),
    "infrastructure alone fails": ("infrastructure_failure", no_interpreter),
    "reference repair fails": ("reference_repair_failure", wrong_repair),
    "reset hash differs": ("reset_failure", lambda d: d.bug(mutated_state_id="0" * 64)),
    "same seed twice": (
        "duplicate_config",
        lambda d: d.after(d.bug(), d.bug(**ANOTHER, mutation_id="other")),
    ),
}
MORE = {
    "flag as a string": (BREACH, lambda d: d.bug(historical_exposure="false")),
    "no eligibility flag": (BREACH, lambda d: d.bug(without="confirmation_eligible")),
    "diagnostic role": (BREACH, lambda d: d.bug(data_role="diagnostic")),
    "outside any function": (OTHER, lambda d: d.bug('"""Sums."""', "1 / 0")),
    "second bug in a function": (
        "duplicate_mutation",
        lambda d: d.after(d.bug(), d.bug("result = 0", "result = 1", seed=2)),
    ),
    "untested function": ("mutation_no_effect", lambda d: d.bug("    number += 1\n", "")),
    "hangs": ("ambiguous", hanging),
    "flaky": ("ambiguous", flaky),
    "breaks the import": ("evaluator_failure", lambda d: d.bug(ADDING, "        nonlocal x\n")),
    "ends pytest": (
        "evaluator_failure",
        lambda d: d.bug("+= number", "= __import__('os')._exit(0)"),
    ),
    "fails for want of another test": ("reference_repair_failure", needs_another_test),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*TWENTY, *MORE])
def test_it_is_refused_in_the_right_category(name, tiny, suite):
    category, attack = (TWENTY | MORE)[name]
    door = Door(tiny, suite)
    bug = attack(door)
    with pytest.raises(Rejected) as refusal:
        door.admit(bug)
    assert refusal.value.category == category, refusal.value.reason


@pytest.mark.slow
def test_the_honest_candidate_behind_those_attacks_is_admitted(tiny, suite):
    door = Door(tiny, suite)
    bug = door.after(door.bug(**ANOTHER, seed=2), door.bug())
    task, failure = door.admit(bug)
    assert len(bug.record) == 20
    [shown], [hidden] = (set(task.failing) & set(part) for part in (task.visible, task.hidden))
    assert sorted(task.visible + task.hidden) == sorted(tiny.baseline.tests)
    assert shown in failure
    assert hidden not in failure


def test_the_attacks_reach_all_sixteen_rejections():
    reached = {category for category, _ in (TWENTY | MORE).values()}
    assert reached == set(get_args(rejections.Category))
    assert (len(TWENTY), len(reached)) == (20, 16)
