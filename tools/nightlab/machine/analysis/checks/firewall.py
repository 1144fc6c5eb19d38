"""Whether the confirmation met only what nothing had seen. The seal's own word is not taken."""

from nightlab.judge.checks import firewall
from nightlab.judge.types import Outcome
from nightlab.machine.analysis.checks.evidence import Evidence, isolation
from nightlab.machine.sealing import exposure
from nightlab.protocol.schema import Experiment

_NO_DATA: Outcome = ("not applicable", "the protocol has no `data`")


def outcomes(evidence: Evidence, experiment: Experiment) -> dict[str, Outcome]:
    if evidence.confirmation.has_tasks(experiment):
        return {
            "fresh seeds": _fresh_seeds(evidence, experiment),
            "fresh tasks": _fresh_tasks(evidence, experiment),
            "hidden answers": _hidden_answers(evidence, "the pool of tasks"),
        }
    has_data = evidence.confirmation.seal.data is not None
    return {
        "fresh seeds": _fresh_seeds(evidence, experiment),
        "fresh rows": _fresh_rows(evidence, experiment) if has_data else _NO_DATA,
        "hidden answers": _hidden_answers(evidence, "the reserved rows") if has_data else _NO_DATA,
    }


def _fresh_seeds(evidence: Evidence, experiment: Experiment) -> Outcome:
    units = evidence.confirmation.draw.all_units(experiment.id)
    if found := exposure.seed_breaches(units, evidence.seen):
        return "failed", firewall.words("seed", found)
    return "passed", f"no earlier trial had any of its {len(units)} seeds"


def _fresh_tasks(evidence: Evidence, experiment: Experiment) -> Outcome:
    units = evidence.confirmation.draw.all_units(experiment.id)
    if found := exposure.task_breaches(units, evidence.seen):
        return "failed", firewall.words("task", found)
    return "passed", f"no arm had met any of its {len(units)} tasks"


def _fresh_rows(evidence: Evidence, experiment: Experiment) -> Outcome:
    draw, data = evidence.confirmation.draw, evidence.confirmation.seal.data
    assert data
    blocks = draw.blocks_of(experiment.id)
    found = exposure.row_breaches(evidence.record, blocks, before=evidence.drawn_at)
    if data.reused:
        return "failed", "it was scored on reserved rows that a seal had used"
    if found:
        return "failed", firewall.words("row", found)
    return "passed", f"no earlier trial had seen its {data.rows} rows, or a copy of one"


def _hidden_answers(evidence: Evidence, where: str) -> Outcome:
    if isolation(evidence) == "enforced":
        return "passed", f"no session or trial could reach {where}"
    fault = f"isolation was `audited`, so a session or trial could have read {where}"
    if "audited" in evidence.protocol.front.accept:
        return "unchecked", f"{fault}, which the protocol accepts"
    return "failed", f"{fault}. Run under `enforced`, or add `accept: [audited]`"
