"""`lab`, with the types in this folder beside its own."""

import runpy
from pathlib import Path

from nightlab import experiments

here = Path(__file__).parent
experiments.__path__.append(str(here / "types"))
runpy.run_path(str(here.parent / "seeded_lab.py"))
