"""The names by which prose refers to results, such as `H1.replication.interval`."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from nightlab.contract.events.trials import TrialResult
from nightlab.judge import verdicts
from nightlab.judge.results import ClaimResult, HypothesisResult, Results
from nightlab.judge.types import Assessment, Claim, Ruling
from nightlab.record.view import View
from nightlab.report import arms, figures, history
from nightlab.trials.reading import everything
from nightlab.trials.spec import STAGES

Names = dict[str, str]

_EXPLORATORY = " (exploratory)"


def known(record: View, runs: Sequence[Results], asked: Collection[str]) -> Names:
    """A name with no run before it stands for the latest of these runs that tested it.

    Only if a name is `asked` for that no verdict has are the trials read.
    """
    names = of_verdicts(runs)
    if names.keys() >= {*asked}:
        return names
    return _of_arms(record, runs) | _of_trials(record, asked) | names


def _of_arms(record: View, runs: Sequence[Results]) -> Names:
    names: Names = {}
    for table in arms.standing(record, max((each.run for each in runs), default=0)):
        label = _EXPLORATORY * table.is_exploratory
        for name, mean in table.means():
            own = {"mean": mean.number(mean.value), "interval": mean.interval, "result": mean.words}
            labelled = _under(f"{table.id}.{name}", {k: v + label for k, v in own.items()})
            names |= labelled | _under(f"r{table.run}", labelled)
    return names


def _of_trials(record: View, asked: Collection[str]) -> Names:
    names: Names = {}
    wanted = {name.split(".")[1] for name in asked if name.startswith("trial.")}
    for trial in record.oldest_first(TrialResult) if wanted else ():
        if trial.trial in wanted:
            label = _EXPLORATORY * (trial.purpose not in STAGES)
            own = {k: figures.number(v) + label for k, v in everything.of(record, trial).items()}
            names |= _under(f"trial.{trial.trial}", own)
    return names


def of_verdicts(runs: Sequence[Results]) -> Names:
    names = _hypotheses(history.latest(runs))
    for results in runs:
        names |= _under(f"r{results.run}", _hypotheses(results.hypotheses))
    return names


def _under(prefix: str, names: Mapping[str, str]) -> Names:
    return {f"{prefix}.{name}": value for name, value in names.items()}


def _hypotheses(hypotheses: Iterable[HypothesisResult]) -> Names:
    names: Names = {}
    for each in hypotheses:
        lead = figures.deciding(each)
        own = {key: getattr(each, key) for key in ("verdict", "finding", "reason", "scope")}
        names |= _under(each.id, (_claim(lead) if lead else {}) | own)
        for experiment in dict.fromkeys(judged.claim.experiment for judged in each.claims):
            claims = [judged for judged in each.claims if judged.claim.experiment == experiment]
            names |= _under(experiment, _experiment(claims))
    return names


def _experiment(claims: Sequence[ClaimResult]) -> Names:
    verdict = verdicts.of_experiment(each.verdict for each in claims)
    lead = next(each for each in claims if each.verdict == verdict)
    names = _claim(lead)
    for name, value in list(names.items()):
        if lead.claim.control and name.endswith("control_mean"):
            names[f"{lead.claim.control}.{name.removesuffix('control_mean')}mean"] = value
    for each in claims:
        names |= _under(each.claim.arm, _claim(each))
    return names


def _claim(judged: ClaimResult) -> Names:
    claim, power = judged.claim, judged.sizing.power
    names = _stage(claim, judged.first) | {"verdict": judged.verdict, "reason": judged.reason}
    if power is not None:
        names["power"] = figures.chance(power)
    for name, stage in figures.stages(judged).items():
        names |= _under(name, _stage(claim, stage))
    return names


def _stage(claim: Claim, stage: Assessment) -> Names:
    names = _ruling(claim, stage.gate) | {
        "verdict": stage.verdict,
        "units": str(stage.units),
        "failed_units": str(stage.failed_units),
        "confidence": figures.confidence(stage),
    }
    for guard in stage.guards:
        names |= _under(f"guard.{guard.condition.metric}", _ruling(claim, guard))
    return names


def _ruling(claim: Claim, ruling: Ruling) -> Names:
    names = {"gate": figures.gate(claim, ruling.condition), "verdict": ruling.verdict}
    if (seen := ruling.estimate) is None:
        return names
    means = {"mean": seen.arm_mean, "control_mean": seen.control_mean}
    return names | {
        "estimate": figures.estimate(claim, ruling),
        "interval": figures.interval(ruling),
        "result": figures.result(claim, ruling),
        **{name: figures.number(mean) for name, mean in means.items() if mean is not None},
    }
