"""Finding a type of experiment by its name."""

from importlib import import_module

from nightlab.contract.errors import LabError, suggest
from nightlab.experiments.base import AnyType
from nightlab.protocol.schema import Experiment

NAMES = ("compare",)


def named(name: str) -> AnyType:
    if name not in NAMES:
        raise LabError(f"`{name}` is not a type of experiment. {suggest(name, NAMES)}")
    found: AnyType = import_module(f"nightlab.experiments.{name}").TYPE
    return found


def spec_for(name: str) -> type[Experiment]:
    return named(name).spec
