"""Races the CPU's product against NumPy's, as the best of five rounds."""

import argparse
import math
import random
import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy
import tegula

Case = tuple[int, int, int, int, str, str]  # a shape, a type and the layouts

# Batch, M, N and K.
FAMILIES = {
    "square": [(1, side, side, side) for side in (64, 128, 256, 512, 1024, 2048)],
    "matrix-vector": [(1, 1024, 1, 1024), (1, 4096, 1, 4096), (1, 200_000, 1, 32)],
    "few rows": [(1, 4, 4096, 4096), (1, 16, 4096, 1024)],
    "short K": [(1, 1_000_000, 1, 3), (1, 100_000, 3, 3), (1, 100_000, 8, 8), (1, 2000, 2000, 8)],
    "small result": [(1, 1, 1, 1_000_000), (1, 3, 3, 100_000), (1, 8, 8, 200_000)],
    "batched": [(10_000, 4, 4, 4), (1000, 16, 16, 16), (64, 128, 128, 64)],
    "under 10 us": [(1, 4, 4, 4), (1, 32, 32, 32), (1, 256, 1, 256)],
}
_TYPES = "float32", "float64"
_ROUND_SECONDS = 0.02
_SECONDS_TO_SETTLE = 0.15  # after which the other library's threads no longer spin


def seconds_of(call: Callable[[], Any]) -> float:
    time.sleep(_SECONDS_TO_SETTLE)
    count = math.ceil(_ROUND_SECONDS / min(timeit.repeat(call, number=1, repeat=2)))
    return min(timeit.repeat(call, number=count, repeat=5)) / count


def operand(batch: int, rows: int, columns: int, dtype: str, is_transposed: bool) -> Any:
    shape = (batch, columns, rows) if is_transposed else (batch, rows, columns)
    values = numpy.random.default_rng(rows).standard_normal(shape).astype(dtype)
    values = values.mT if is_transposed else values
    return values if batch > 1 else values[0]


def ratio(batch: int, m: int, n: int, k: int, dtype: str, layout: str) -> float:
    a = operand(batch, m, k, dtype, layout[0] == "T")
    b = operand(batch, k, n, dtype, layout[1] == "T")
    assert numpy.allclose(tegula.matmul(a, b), a @ b, atol=1e-3 * math.sqrt(k))
    return seconds_of(lambda: a @ b) / seconds_of(lambda: tegula.matmul(a, b))


def drawn(generator: random.Random) -> Case:
    """A product of any proportions that takes from about 30 us to 0.1 s."""

    def side() -> int:
        most_bits = generator.choice([7, 12, 12, 20])
        return 1 if generator.random() < 0.12 else int(2 ** generator.uniform(1, most_bits))

    while True:
        batch = 1 if generator.random() < 0.75 else int(2 ** generator.uniform(1, 14))
        m, n, k = side(), side(), side()
        elements, products = batch * (m * k + k * n + m * n), batch * m * n * k
        if elements < 2e7 and products < 3e9 and products + 8 * elements > 2e6:
            layout = generator.choice(["NN", "NT", "TN", "TT"])
            return batch, m, n, k, generator.choice(_TYPES), layout


def report(family: str, cases: list[Case]) -> None:
    ratios = {case: ratio(*case) for case in cases}
    mean = math.exp(sum(map(math.log, ratios.values())) / len(ratios))
    worst = min(ratios, key=ratios.__getitem__)
    slow = sum(value < 1 / 1.5 for value in ratios.values())
    print(
        f"{family:14} mean {mean:.2f}, {slow} of {len(ratios)} over 1.5 times as long, "
        f"lowest {ratios[worst]:.2f} at {worst}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, metavar="N", help="race N random products instead")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.random:
        generator = random.Random(arguments.seed)
        return report("random", [drawn(generator) for _ in range(arguments.random)])
    layouts = "NN", "NT", "TN"
    for family, shapes in FAMILIES.items():
        report(family, [(*shape, t, x) for shape in shapes for t in _TYPES for x in layouts])


if __name__ == "__main__":
    main()
