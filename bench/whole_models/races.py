"""Times a model against its patched twin, and finds how much of the work Tegula ran."""

import math
import random
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from tegula import _background
from torch import Tensor

from whole_models.builders import last_logits, tokens
from whole_models.settings import DEVICE, sized

# A host's speed drifts, so the rounds are short, and go on while the ratio is uncertain.
ROUND_MS = 15
LEAST_ROUNDS = 7
LEAST_SIDE_MS = 450
MOST_SIDE_MS = 4000
WANTED_ERROR = 0.005

# Where each operator has its left operand.
PRODUCTS = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::_grouped_mm": 0}
TEGULA_KERNEL = re.compile(r"tegula|^[a-z]+_gemm_[a-z0-9_]+_\d+x\d+x\d+\b")

Row = dict[str, Any]


def milliseconds(call: Callable[[], object], repeats: int = 1) -> float:
    def now() -> float:
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    for _ in range(repeats):
        call()
    return (now() - start) * 1000 / repeats


def events_of(call: Callable[[], object]) -> list[Any]:
    """The profiler's raw events. Its tree of them would take longer to build than the race."""
    with torch.profiler.profile(record_shapes=True) as profile:
        milliseconds(call)
    return list(profile.profiler.kineto_results.events())


def pytorchs_multiply_adds(events: list[Any]) -> int:
    products = [event for event in events if event.name() in PRODUCTS and event.shapes()]
    total, ends = 0, defaultdict[int, int](int)
    for event in sorted(products, key=lambda event: event.start_ns()):
        thread = event.start_thread_id()
        if event.start_ns() >= ends[thread]:  # or else it is inside another product
            ends[thread] = event.end_ns()
            a, b = event.shapes()[PRODUCTS[event.name()] :][:2]
            total += math.prod(a) * b[-1]
    return total


def shares(stock: Callable[[], object], patched: Callable[[], object]) -> Row:
    """Both come from PyTorch's profiler, so they rest on nothing that Tegula says of itself."""
    whole, events = pytorchs_multiply_adds(events_of(stock)), events_of(patched)
    kernels = [
        (event.name(), event.duration_ns())
        for event in events
        if event.device_type() == torch.autograd.DeviceType.CUDA and not event.is_user_annotation()
    ]
    busy = sum(ns for _, ns in kernels)
    ours = sum(ns for name, ns in kernels if TEGULA_KERNEL.search(name))
    return {
        "products": 1 - pytorchs_multiply_adds(events) / whole if whole else None,
        "gpu_time": ours / busy if busy else None,
    }


def error_of_median(values: list[float]) -> float:
    """Its relative standard error. The spread is that of the quartiles, which a pause leaves be."""
    low, median, high = statistics.quantiles(values, n=4)
    deviation = (high - low) / 1.349
    return deviation * math.sqrt(math.pi / 2 / len(values)) / median


def is_settled(ratios: list[float], side_ms: float) -> bool:
    if len(ratios) < sized(LEAST_ROUNDS, 2) or side_ms < sized(LEAST_SIDE_MS, 0):
        return False
    return side_ms >= sized(MOST_SIDE_MS, 0) or error_of_median(ratios) <= WANTED_ERROR


@dataclass
class Race:
    """`run` is timed. `result`, or else `run`, gives what the two models must agree on."""

    name: str
    models: tuple[Any, Any]
    run: Callable[[Any], Any]
    result: Callable[[Any], Tensor] | None = None

    def prepare(self) -> Row:
        stock, patched = (partial(self.run, model) for model in self.models)
        for _ in range(sized(3, 1)):  # torch.compile records its graphs only after a warm-up
            stock(), patched()
            _background.compiler.wait()
        expected, actual = ((self.result or self.run)(m).float().clone() for m in self.models)
        apart = ((actual - expected).norm() / expected.norm()).item()
        return {"name": self.name, "apart": apart}

    def measure(self) -> Row:
        sides = [partial(self.run, model) for model in self.models]
        longest = max(map(milliseconds, sides))
        repeats = sized(math.ceil(ROUND_MS / longest), 1)
        times: tuple[list[float], list[float]] = [], []
        ratios: list[float] = []
        while not is_settled(ratios, repeats * max(map(sum, times))):
            # A card's clock depends on what ran just before, so neither side always goes first.
            for side in (len(ratios) % 2, 1 - len(ratios) % 2):
                times[side].append(milliseconds(sides[side], repeats))
            ratios.append(times[0][-1] / times[1][-1])
        stock, patched = map(statistics.median, times)
        ratio = {"ratio": statistics.median(ratios), "error": error_of_median(ratios)}
        return {"stock_ms": stock, "patched_ms": patched, **ratio, **shares(*sides)}


@dataclass
class FirstRequests:
    """Prompts of lengths that a new server has not seen. The times are totals."""

    name: str
    models: tuple[Any, Any]

    def prepare(self) -> Row:
        return {"name": self.name}

    def measure(self) -> Row:
        draw = random.Random(0)
        lengths = [round(2 ** draw.uniform(3, sized(12, 4))) for _ in range(sized(40, 3))]
        prompts = [tokens(1, length) for length in lengths]
        stock, patched = [], []
        for prompt in prompts:
            first, ours, again = (
                milliseconds(partial(last_logits, self.models[side], prompt)) for side in (0, 1, 0)
            )
            # The first call also set up what both models need, such as attention's kernels.
            stock.append(first)
            patched.append(ours + max(first - again, 0))
        stalls = sum(
            ours > 1.25 * theirs + 100 for theirs, ours in zip(stock, patched, strict=True)
        )
        _background.compiler.wait()
        note = f"{stalls} of {len(prompts)} stalled; the slowest took {max(patched):.0f} ms"
        times = {"stock_ms": sum(stock), "patched_ms": sum(patched)}
        return {**times, "ratio": sum(stock) / sum(patched), "note": note}


Cases = Iterator[Race | FirstRequests]
