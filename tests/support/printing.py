"""What the lab makes of some output, with no trial round it."""

from nightlab.contract.errors import LabError
from nightlab.protocol.units import Form
from nightlab.trials.output import Output
from nightlab.trials.reading.reader import WholeLabelReader


def heard(folder, *chunks, stream="stdout", name="score", reader=None, **form):
    output = Output(folder, reader or WholeLabelReader({name: Form(**form)}))
    for chunk in chunks:
        output.add(stream, chunk.encode() if isinstance(chunk, str) else chunk)
    output.finish()
    return output.reader


def read(folder, *chunks, name="score", **more):
    """The metric, with its unit if it keeps one; or None if there is none; or else the message."""
    try:
        value, unit, *_ = heard(folder, *chunks, name=name, **more).metric(name)
    except LabError as error:
        return None if str(error).startswith("gave no ") else str(error)
    return (value, unit) if unit else value
