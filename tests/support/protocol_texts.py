"""Small protocols for tests of the layer that reads them."""

from nightlab.contract.errors import LabError
from nightlab.protocol import document
from nightlab.protocol.schema import TYPES, Experiment

FRONT = """\
id: shift
title: Does shifting help?
kind: research
revision: 1
status: active
autonomy: gated
budgets:
  max_wall_clock_per_trial: 10m
  money_usd: 20
created: 2026-01-31
updated: 2026-01-31
"""
FIRST_EXTRA_LINE = FRONT.count("\n") + 2

EXPERIMENT = """\
experiments:
  - id: exp01
    hypothesis: H1
    metric: accuracy
    gate: {direction: ">=", value: 0.02}
    arms:
      control: python train.py
      treatment: python train.py --shift {seed}
"""

BODY = """\
## Idea
Shifted copies teach invariance.

## Questions
- Does it help?

## Hypotheses
- **H1**: Shifting raises accuracy.

## Success criteria
- **H1**: {criterion}

## Prior & related work
None known.

## Experiment sketch
- **exp01** — With and without.

## Guardrails
- Equal compute.

## Out of scope
- Rotation.

## Changelog
- **rev1** — First version.
"""
CRITERION = "Accuracy is at least 2 points higher than the control's."


class Compare(Experiment):
    smoke: str = ""


class Search(Experiment):
    candidates: int = 1


def spec_for(name):
    if name not in TYPES:
        raise LabError(f"There is no type of experiment `{name}`.")
    return Search if name == "search" else Compare


def text(extra="", criterion=CRITERION):
    return f"---\n{FRONT}{extra}---\n\n{BODY.format(criterion=criterion)}"


def parse(written):
    return document.parse(written, spec_for)


def line_of(written, part):
    return next(number for number, line in enumerate(written.split("\n"), 1) if part in line)
