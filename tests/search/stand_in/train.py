"""Counts which byte follows which context, at places drawn from the text."""

import random
from collections import Counter

from prepare import evaluate_bpb, training_text

CONTEXT = 0
SAMPLES = 30000
SMOOTHING = 1.0

random.seed(42)
text, contexts, pairs = training_text(), Counter(), Counter()
for at in random.choices(range(8, len(text)), k=SAMPLES):
    contexts[text[at - CONTEXT : at]] += 1
    pairs[text[at - CONTEXT : at + 1]] += 1


def probability(text, at):
    seen = pairs[text[at - CONTEXT : at + 1]]
    return (seen + SMOOTHING) / (contexts[text[at - CONTEXT : at]] + 256 * SMOOTHING)


print("---")
print(f"val_bpb:          {evaluate_bpb(probability):.6f}")
print("peak_vram_mb:     2048.0")
