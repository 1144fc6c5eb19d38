"""What real libraries print gives the values that they return. `printouts/capture.py` made it."""

import json
from pathlib import Path

import pytest

from support.printing import read

PRINTOUTS = json.loads((Path(__file__).parent / "printouts/printouts.json").read_text("utf-8"))


@pytest.mark.parametrize(
    ("printer", "name"), [(key, name) for key, each in PRINTOUTS.items() for name in each["values"]]
)
def test_each_value_is_read_as_far_as_it_was_rounded(tmp_path, printer, name):
    printout = PRINTOUTS[printer]
    found = read(tmp_path, "\n".join(printout["printed"]), name=name)
    assert found == pytest.approx(printout["values"][name], abs=0.00051)
