"""Functions on grids, each a list of rows."""


def transpose(grid):
    """Its columns as rows."""
    if len({len(row) for row in grid}) > 1:
        raise ValueError("the rows differ in length")
    columns = zip(*grid, strict=False)
    return [list(column) for column in columns]


def identity(size):
    """Ones on the diagonal, and zeros elsewhere."""
    grid = [[0] * size for _ in range(size)]
    for index in range(size):
        grid[index][index] = 1
    return grid


def multiply(grid, vector):
    """The product of a matrix and a vector."""
    product = []
    for row in grid:
        total = 0
        for weight, value in zip(row, vector, strict=True):
            total += weight * value
        product.append(total)
    return product


def neighbours(row, column, size):
    """The cells beside one, in a square grid."""
    cells = []
    for down, right in ((-1, 0), (0, -1), (0, 1), (1, 0)):
        cell = (row + down, column + right)
        if min(cell) < 0 or max(cell) >= size:
            continue
        cells.append(cell)
    return cells


def find(grid, wanted):
    """The row and the column of its first occurrence, or None."""
    for number, row in enumerate(grid):
        if wanted in row:
            return number, row.index(wanted)
    return None


def pad(grid, filler):
    """Every row filled out to the length of the longest."""
    width = max(map(len, grid), default=0)
    padded = []
    for row in grid:
        row = row + [filler] * (width - len(row))
        padded.append(row)
    return padded


def cheapest_route(grid):
    """The least sum on a walk right and down, from corner to corner."""
    costs = [0] + [float("inf")] * (len(grid[0]) - 1)
    for row in grid:
        for column, price in enumerate(row):
            if column:
                costs[column] = min(costs[column], costs[column - 1])
            costs[column] += price
    return costs[-1]


def pascal(rows):
    """The first rows of Pascal's triangle."""
    triangle, row = [], [1]
    for _ in range(rows):
        triangle.append(row)
        row = [left + right for left, right in zip([0, *row], [*row, 0], strict=True)]
    return triangle
