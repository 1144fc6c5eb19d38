"""lab power"""

from dataclasses import asdict

from nightlab.commands.call import Call
from nightlab.commands.parser import Parser
from nightlab.judge.budget import slot_level
from nightlab.machine import rows
from nightlab.machine.exploration import Explored
from nightlab.machine.sizing import Sizer


def _parser(parser: Parser) -> None:
    parser.does(power, "writing", json=True)  # the first look at the data draws its split


def power(call: Call) -> None:
    lab = call.lab
    explored = Explored(lab.record)
    sizer = Sizer(lab, explored, rows.current_rows(lab))
    sized = sizer.all()
    experiments = [
        {
            "id": each.experiment.id,
            "units": each.units,
            "units_stated": each.experiment.units is not None,
            "pilot_units": len(explored.pilot_units(each.experiment)),
            "claims": {claim.arm: asdict(sizing) for claim, sizing in each.claims},
        }
        for each in sized
    ]
    level = slot_level(sizer.slot)
    heading = f"Seal {sizer.slot} has a one-sided level of {level:.2%}, shared by its claims."
    document = {"slot": sizer.slot, "level": level, "experiments": experiments}
    call.report(document, "\n".join([heading, *(each.words() for each in sized)]))


PARSERS = {"power": _parser}
