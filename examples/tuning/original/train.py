"""Predicts each byte of a text from the bytes before it, by counting."""

import math
import os
import random
import resource
import sys
from collections import Counter
from pathlib import Path

CONTEXT = 0
SMOOTHING = 0.01
SEED = int(os.environ.get("LAB_SEED", 0))

cache = Path("~/.cache/nightlab/tuning").expanduser()
lines = (cache / "corpus.txt").read_bytes().splitlines(keepends=True)
random.Random(SEED).shuffle(lines)
training, validation = b"".join(lines[:800]), b"".join(lines[800:1000])


def pairs(text: bytes) -> list[tuple[bytes, int]]:
    return [(text[at - CONTEXT : at], text[at]) for at in range(CONTEXT, len(text))]


counts = Counter(pairs(training))
totals = Counter(context for context, _ in pairs(training))
losses = [
    -math.log2((counts[context, byte] + SMOOTHING) / (totals[context] + 256 * SMOOTHING))
    for context, byte in pairs(validation)
]

(cache / "kernels").mkdir(exist_ok=True)
(cache / "kernels" / f"context-{CONTEXT}").touch()  # stands for a compiler's cache
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(f"val_bpb: {sum(losses) / len(losses):.5f}")
print(f"peak_memory_mb: {peak / (2**20 if sys.platform == 'darwin' else 2**10):.1f}")
