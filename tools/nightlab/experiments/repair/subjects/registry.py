"""The agents under test, by kind."""

from pathlib import Path

from nightlab.experiments.repair.subjects.base import Subject, SubjectSpec
from nightlab.experiments.repair.subjects.minimal import MinimalSubject
from nightlab.experiments.repair.subjects.model import Model
from nightlab.record.dotenv import read_dotenv


def subject(spec: SubjectSpec, root: Path | None = None) -> Subject:
    """`root` is the project, whose .env may hold the key."""
    model = Model(spec, read_dotenv(root) if root else {})
    return MinimalSubject(model)
