"""Trains the model, saves a checkpoint and prints the loss. `regression` is an editable install."""

import argparse
import json
import os
import random
from pathlib import Path

import regression

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2000)
parser.add_argument("--decay", action="store_true", help="let the learning rate fall to zero")
args = parser.parse_args()

seed = os.environ.get("LAB_SEED", "0")
chance = random.Random(seed)
weights = regression.fit(chance, args.steps, decay=args.decay)

checkpoints = Path("~/.cache/nightlab/checkpoints").expanduser()
checkpoints.mkdir(parents=True, exist_ok=True)
(checkpoints / f"{os.environ.get('LAB_ARM', 'main')}-{seed}.json").write_text(json.dumps(weights))
print(f"val_loss: {regression.loss(weights, chance):.5f}")
