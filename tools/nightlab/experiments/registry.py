"""Finding a type of experiment by its name."""

from collections.abc import Iterable
from importlib import import_module

from nightlab.contract.errors import LabError, suggest
from nightlab.contract.events import catalog
from nightlab.contract.events.base import Kinds
from nightlab.contract.experiment_types import TYPES, defining_module
from nightlab.experiments.base import AnyType
from nightlab.protocol.schema import Experiment
from nightlab.protocol.settings import Data


def named(name: str) -> AnyType:
    if name not in TYPES:
        raise LabError(f"`{name}` is not a type of experiment. {suggest(name, TYPES)}")
    found: AnyType = import_module(defining_module(name)).TYPE
    return found


def spec_for(name: str) -> type[Experiment]:
    return named(name).spec


def event_kinds() -> Kinds:
    """All that the format has: the lab's own, and then each type's."""
    types = sorted(map(named, TYPES), key=lambda each: each.place_in_format)
    return (*catalog.KINDS.values(), *(kind for each in types for kind in each.events))


def progress_kinds() -> Kinds:
    return tuple(kind for name in TYPES for kind in named(name).progress)


def per_seal(source: Data, experiments: Iterable[Experiment]) -> float:
    """The share of the unused reserve that a seal of these experiments takes."""
    asked = [named(each.type).reserve_share or source.per_seal for each in experiments]
    return max(asked) if asked and "per_seal" not in source.model_fields_set else source.per_seal


def trials_per_unit(experiment: Experiment) -> int:
    return len(experiment.arms) * named(experiment.type).reruns(experiment)
