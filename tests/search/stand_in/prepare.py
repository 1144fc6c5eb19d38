"""The text, and the evaluation. Experiments leave this file alone."""

import math
import os
from pathlib import Path
from pydoc_data.topics import topics

TEXT = Path(os.path.join(os.path.expanduser("~"), ".cache", "tinyresearch")) / "text.txt"
HELD_OUT = 4000


def training_text():
    return TEXT.read_bytes()[:-HELD_OUT]


def evaluate_bpb(probability):
    text = TEXT.read_bytes()[-HELD_OUT:]
    return -sum(math.log2(probability(text, at)) for at in range(8, HELD_OUT)) / (HELD_OUT - 8)


if __name__ == "__main__":
    TEXT.parent.mkdir(parents=True, exist_ok=True)
    TEXT.write_text(" ".join(" ".join(topics.values()).split()), "utf-8")
