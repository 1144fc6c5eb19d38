"""One trial of a replayed night: the steps that are switched on, added up, plus noise."""

import os
import sys
from random import Random

with open("settings.txt") as file:
    settings = file.read()
steps = [float(line.split()[1]) for line in settings.splitlines()]  # a crash's is null
noise = Random(os.environ["LAB_SEED"] + settings).gauss(0, float(sys.argv[1]))
print(f"val_bpb: {10 - sum(steps) + noise:.6f}")
