"""Times one way of multiplying matrices, and measures its error."""

import math
import os
import random
import sys
import time
from operator import mul

Matrix = list[list[float]]

SIZE = 48


def indexed(a: Matrix, b: Matrix) -> Matrix:
    span = range(SIZE)
    return [[sum(a[i][k] * b[k][j] for k in span) for j in span] for i in span]


def zipped(a: Matrix, b: Matrix) -> Matrix:
    columns = list(zip(*b, strict=True))
    return [[sum(map(mul, row, column)) for column in columns] for row in a]


def main() -> None:
    kernel = {"indexed": indexed, "zipped": zipped}[sys.argv[1]]
    chance = random.Random(os.environ["LAB_SEED"])
    a, b = ([[chance.random() for _ in range(SIZE)] for _ in range(SIZE)] for _ in "ab")

    started = time.perf_counter()
    product = kernel(a, b)
    print(f"products_per_second: {1 / (time.perf_counter() - started):.3f}")

    errors = (
        abs(product[i][j] - math.fsum(a[i][k] * b[k][j] for k in range(SIZE)))
        for i in range(SIZE)
        for j in range(SIZE)
    )
    print(f"max_error: {max(errors)}")


if __name__ == "__main__":
    main()
