"""Reads a table of criteria and plans, and says what the lab makes of each plan."""

from nightlab.protocol.criteria import objections
from nightlab.protocol.schema import Experiment, Guard, Threshold
from support.protocol_texts import parse, text

OUTCOMES = {"faithful": "accepted", "betraying": "refused", "doubtful": "asked"}


def rows(table):
    """Each plan, as its criterion, scores, label and terms."""
    for block in table.split("\n\n"):
        if block.startswith("#"):
            continue
        criterion, *lines = block.strip().splitlines()
        scores = ""
        for label, value in (line.strip().split(": ") for line in lines):
            if label == "scores":
                scores = value
            else:
                yield from ((criterion, scores, label, plan) for plan in value.split(" | "))


def experiment(plan, **keys):
    """From terms such as "accuracy difference >= 0.02; latency_ms each <= 100"."""
    fields = ("metric", "of", "direction", "value")
    gate, *guards = (dict(zip(fields, t.rsplit(" ", 3), strict=True)) for t in plan.split("; "))
    arms = ["only"] if gate["of"] == "mean" else ["control", "treatment"]
    for term in (gate, *guards):
        term.update(of=term["of"].replace("mean", "difference"), value=float(term["value"]))
    return Experiment.model_construct(
        id="exp01", hypothesis="H1", metric=gate.pop("metric"), gate=Threshold(**gate),
        guards=[Guard.model_construct(**guard) for guard in guards],
        arms=dict.fromkeys(arms, "true"), **keys,
    )  # fmt: skip


def found(criterion, plan, scores="", front="", **keys):
    pairs = (each.rsplit(" ", 1) for each in scores.split(", ") if each)
    seen = {("exp01", metric): [float(score)] for metric, score in pairs}
    return objections(parse(text(front, criterion)), [experiment(plan, **keys)], seen)


def outcome(*arguments, **keys):
    objected = found(*arguments, **keys)
    return "refused" if any(o.clear for o in objected) else "asked" if objected else "accepted"
