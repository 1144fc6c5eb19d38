"""Reads handwritten digits by their nearest example, or by their nearest class average."""

import argparse
import json
import math
import os
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

Image = list[float]

TRAINING_IMAGES = 600
HALF_INK = 8


def read(variable: str) -> list[dict[str, float]]:
    return [json.loads(line) for line in Path(os.environ[variable]).read_text().splitlines()]


def image(row: dict[str, float], *, binarise: bool) -> Image:
    pixels = [row[f"p{index:02d}"] for index in range(64)]
    return [float(pixel >= HALF_INK) for pixel in pixels] if binarise else pixels


def averages(examples: list[tuple[Image, float]]) -> list[tuple[Image, float]]:
    by_label = defaultdict(list)
    for pixels, label in examples:
        by_label[label].append(pixels)
    return [(list(map(fmean, zip(*images, strict=True))), k) for k, images in by_label.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--averages", action="store_true", help="keep one average image a class")
    parser.add_argument("--binarise", action="store_true", help="make each pixel black or white")
    args = parser.parse_args()

    rows = read("LAB_TRAIN")
    rows = random.Random(os.environ["LAB_SEED"]).sample(rows, min(len(rows), TRAINING_IMAGES))
    examples = [(image(row, binarise=args.binarise), row["label"]) for row in rows]
    known = averages(examples) if args.averages else examples

    with Path(os.environ["LAB_OUT"], "predictions.jsonl").open("w") as out:
        for case in read("LAB_CASES"):
            pixels = image(case, binarise=args.binarise)
            _, label = min(known, key=lambda example: math.dist(example[0], pixels))
            print(json.dumps({"id": case["id"], "prediction": label}), file=out)


if __name__ == "__main__":
    main()
