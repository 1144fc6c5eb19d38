"""Give a real model a few of a pool's tasks, in the minimal harness, and print what it scored.

    benchmarks/local_model.sh DIR &
    tools/.venv/bin/python benchmarks/try_local_model.py POOL

`lab tasks generate` or benchmarks/task_yield.py makes POOL.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from random import Random

from nightlab.experiments.repair.controller import Controller
from nightlab.experiments.repair.grader import Grader
from nightlab.experiments.repair.loops import loop_verify
from nightlab.experiments.repair.pool.store import Pool
from nightlab.experiments.repair.pool.task import Task
from nightlab.experiments.repair.subjects import registry
from nightlab.experiments.repair.subjects.base import Meter, Subject, SubjectSpec
from nightlab.experiments.repair.trace import Trace
from nightlab.sandbox import backends

TURNS, TOKENS, SECONDS, REPLY_TOKENS = 2, 8000, 300, 128


def trial(subject: Subject, examiner: Grader, task: Task, seed: int) -> Trace:
    meter, trace = Meter(TOKENS, SECONDS), Trace(task.id, "loop_verify", seed, subject.harness)
    Controller(examiner, task, meter, trace).run(subject, loop_verify, TURNS, [])
    print(f"{task.id} ({task.repository}), {meter.tokens} tokens")
    print(f"{trace.outline()}It said: {trace.steps[0].said[:200]!r}\n", flush=True)
    return trace


def report(traces: list[Trace]) -> None:
    calls = [call for trace in traces for call in trace.model_calls]
    tools = [call for trace in traces for call in trace.tool_calls]
    print(f"Repaired {sum(bool(trace.repaired) for trace in traces)} of {len(traces)}")
    print(f"Claimed {sum(trace.claimed for trace in traces)}")
    print(f"Changed the source in {sum(bool(trace.changes) for trace in traces)}")
    print(f"{len(tools)} commands, of which {sum(not call.error for call in tools)} worked")
    print(f"{len(calls)} model calls, {sum(call.estimated for call in calls)} without usage")
    print(f"{sum(call.input_tokens for call in calls)} tokens in, ", end="")
    print(f"{sum(call.output_tokens for call in calls)} out")
    print(dict(Counter(step.error for trace in traces for step in trace.steps if step.error)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", type=Path)
    parser.add_argument("--url", default="http://127.0.0.1:8080/v1")
    parser.add_argument("--model", default="SmolLM2-135M-Instruct")
    parser.add_argument("--tasks", type=int, default=8)
    args = parser.parse_args()
    pool, random, began = Pool.open(args.pool), Random(1), time.monotonic()
    examiner = Grader(pool, backends.choose("auto"))
    spec = SubjectSpec(model=args.model, url=args.url, reply_tokens=REPLY_TOKENS)
    subject = registry.subject(spec, Path())
    before = subject.canary()
    tasks = random.sample(pool.tasks, min(args.tasks, len(pool.tasks)))
    report([trial(subject, examiner, task, seed) for seed, task in enumerate(tasks)])
    print(f"Canary before and after: {before}, {subject.canary()}")
    print(f"{time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
