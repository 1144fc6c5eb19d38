"""Whether the model behind a name is still the one that the project first met."""

from nightlab.contract.events.runs import CanaryChecked
from nightlab.experiments.base import Bench
from nightlab.experiments.repair.repair_runner import granted_subject
from nightlab.experiments.repair.spec import RepairSpec
from nightlab.record import files, strict_json

_WORDS = {
    False: "answers the canary prompt as it first did",
    True: "no longer gives its first answer to the canary prompt",
    None: "gave no steady answer to the canary prompt, so it is unchecked",
}


def has_changed(experiment: RepairSpec, bench: Bench) -> bool:
    """The first answer stays the baseline, so a change is told every time and not just once."""
    if not experiment.canary:
        return False
    spec = experiment.subject
    answer = granted_subject(spec, bench.grants, bench.record.root).canary()
    name = files.sha256(strict_json.line([spec.url, spec.model, spec.agent]))[:12]
    earlier = bench.record.milestones(CanaryChecked)
    answers = (each.answer for each in earlier if each.subject == name and each.answer)
    changed = answer != next(answers, answer) if answer else None
    with bench.record.transaction() as tx:
        checked = CanaryChecked(exp=experiment.id, subject=name, answer=answer, changed=changed)
        tx.emit(f"{spec.model} {_WORDS[changed]}", checked)
    return bool(changed)
