"""A trial's command and its rows: all that the machine which runs it is told."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from nightlab.contract.errors import LabError
from nightlab.contract.rules import PIPEFAIL
from nightlab.sandbox.base import Exit, Mount, Usage
from nightlab.trials import pipes
from nightlab.trials.output import Output
from nightlab.trials.spec import TrialSpec
from nightlab.trials.workspace import TrialMachine, fill_in

Watch = Callable[[Usage, Mapping[str, float]], str | None]
"""Hears a running trial's latest values, and may give a reason to end it."""
Outcome_co = TypeVar("Outcome_co", covariant=True)


@dataclass(frozen=True)
class Workplace:
    """Where a procedure is carried out."""

    machine: TrialMachine
    tree: Sequence[Mount]
    folder: Path
    """The procedure's own, or a node's copy of it, which no sandbox sees."""
    watch: Watch


class Procedure(Protocol[Outcome_co]):
    """A trial that the lab's own code carries out. It and its outcome may travel as pickles."""

    @property
    def folder(self) -> Path: ...

    @property
    def paths(self) -> Sequence[str]:
        """What it reads in `folder`. They never change."""

    def carry_out(self, place: Workplace) -> Outcome_co:
        """Raises LabError if this machine is unfit for it."""


@dataclass(frozen=True)
class WorkOrder:
    """It may leave this machine, so it has no field that could hold a case's answer."""

    command: str
    env: Mapping[str, str]
    seconds: float | None
    rows: Mapping[str, bytes]
    """`train` and `cases`, where there is data."""
    strict_pipes: bool = True

    @classmethod
    def of(cls, spec: TrialSpec) -> "WorkOrder":
        env = {**spec.env, "LAB_SEED": str(spec.seed), "LAB_ARM": spec.arm}
        rows = {}
        if inputs := spec.inputs:
            rows = {"train": inputs.train, "cases": inputs.cases.case_lines(inputs.target)}
        return cls(
            fill_in(spec.command, spec.seed), env, spec.time_limit, rows, spec.rules >= PIPEFAIL
        )

    def carry_out(
        self,
        machine: TrialMachine,
        tree: Sequence[Mount],
        devices: Mapping[str, str],
        out: Path,
        output: Output,
        watch: Watch,
    ) -> Exit:
        """Run it on this machine. `devices` is the variable that names its GPUs."""

        def reason_to_stop(usage: Usage) -> str | None:
            try:
                output.follow_results()
            except (LabError, PermissionError) as error:
                return str(error)
            return watch(usage, output.progress) or output.kill_reason()

        with ExitStack() as stack:
            home, own = Path(stack.enter_context(machine.scratch("home-"))), [Mount.write(out)]
            env = {**self.env, **devices, "LAB_OUT": str(out)}
            if self.rows:
                rows = Path(stack.enter_context(machine.scratch("rows-")))
                env |= lay_out(self.rows, rows)
                own.append(Mount.read(rows))
            launch = machine.confined(self.command, home, env, tree, own, self.seconds)
            launch = pipes.made_strict(launch) if self.strict_pipes else launch
            return machine.sandbox.run(launch, output.add, reason_to_stop)


def lay_out(rows: Mapping[str, bytes], folder: Path) -> dict[str, str]:
    """Write each as a file, and give the variables that name them, such as LAB_CASES."""
    for name, lines in rows.items():
        (folder / f"{name}.jsonl").write_bytes(lines)
    return {f"LAB_{name.upper()}": f"{folder}/{name}.jsonl" for name in rows}
