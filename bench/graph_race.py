"""Times calls as `tegula bench` does: in CUDA graphs, spaced, and in rounds of shuffled order."""

import math
import random
import statistics
from collections.abc import Callable, Mapping, Sequence

import torch

COLD_BYTES = 200e6  # four times the L2 cache
CALLS_IN_GRAPH = 8

# The same call on each of several copies of its operands, which together overflow the L2 cache.
Calls = Sequence[Callable[[], object]]


def copies_for(size: int) -> range:
    return range(math.ceil(COLD_BYTES / size))


def _graph_of(calls: Calls, spacer: torch.Tensor) -> tuple[torch.cuda.CUDAGraph, int]:
    count = math.ceil(CALLS_IN_GRAPH / len(calls)) * len(calls)
    calls[0]()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in range(count):
            calls[call % len(calls)]()
            spacer.add_(1)
    return graph, count


def _replay_ms(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    """The time of one replay, after as many untimed ones, which let the clock settle."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for event in (start, end):
        for _ in range(replays):
            graph.replay()
        event.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / replays


def race(
    contenders: Mapping[str, Calls], rounds: int = 5, round_ms: float = 80
) -> dict[str, float]:
    """The median microseconds of one call and its spacer."""
    spacer = torch.zeros(4096, device="cuda")
    graphs = {name: _graph_of(calls, spacer) for name, calls in contenders.items()}
    replays = {
        name: math.ceil(round_ms / _replay_ms(graph, 1)) for name, (graph, _) in graphs.items()
    }
    times: dict[str, list[float]] = {name: [] for name in graphs}
    for _ in range(rounds):
        for name in random.sample(list(graphs), len(graphs)):
            graph, count = graphs[name]
            times[name].append(_replay_ms(graph, replays[name]) * 1e3 / count)
    return {name: statistics.median(found) for name, found in times.items()}
