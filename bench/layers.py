"""Races whole layers against stock PyTorch under torch.compile: experts, a head with its loss, and
a gated MLP. Tegula's side is timed both eager and compiled, and a ratio above 1 is a gain."""

import argparse
import copy
import random
import statistics
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tegula.torch
import torch
import transformers
from torch import Tensor
from transformers.models.llama.modeling_llama import LlamaMLP
from transformers.models.mixtral.modeling_mixtral import MixtralExperts
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

ROUNDS = 5
ROUND_MS = 100


def milliseconds(step: Callable[[], object], calls: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for event in (start, end):
        for _ in range(calls):
            step()
        event.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / calls


def peak_mib(step: Callable[[], object]) -> float:
    """Beyond the weights and the inputs."""
    torch.cuda.reset_peak_memory_stats()
    held = torch.cuda.memory_allocated()
    step()
    return float(torch.cuda.max_memory_allocated() - held) / 2**20


def graphed(step: Callable[[], object]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return partial(graph.replay)


def race(
    name: str, stock: Any, ours: Any, inputs: tuple[Tensor, ...], leaves: Mapping[Any, list[Tensor]]
) -> None:
    """With `leaves` for each side, a step has a backward pass. A few tokens run in a graph."""

    def step(side: Any, function: Any) -> object:
        with torch.set_grad_enabled(bool(leaves)):
            y = function(*inputs)
            return torch.autograd.grad(y, leaves[side], y.detach()) if leaves else y

    torch._dynamo.reset()
    steps: dict[str, Callable[[], object]] = {
        "stock": partial(step, stock, torch.compile(stock, dynamic=False)),
        "eager": partial(step, ours, ours),
        "compiled": partial(step, ours, torch.compile(ours, dynamic=False)),
    }
    # That mode waits for the compiler, where a patched layer would step aside.
    torch.use_deterministic_algorithms(True, warn_only=True)
    steps["eager"]()
    torch.use_deterministic_algorithms(False)
    for warming in steps.values():
        warming()
    memory = {side: peak_mib(call) for side, call in steps.items()}
    if len(inputs[0]) <= 64:
        steps = {side: graphed(call) for side, call in steps.items()}
    calls = max(round(ROUND_MS / 2 / milliseconds(steps["stock"], 2)), 1)
    times: dict[str, list[float]] = {side: [] for side in steps}
    for _ in range(ROUNDS):
        for side in random.sample(list(steps), len(steps)):
            times[side].append(milliseconds(steps[side], calls))
    ms = {side: statistics.median(found) for side, found in times.items()}
    cells = (
        f"{side} {ms[side]:.3f} ms {ms['stock'] / ms[side]:.2f}x {memory[side]:.0f} MiB"
        for side in ms
    )
    print(f"{name}: {', '.join(cells)}", flush=True)


def normal(*shape: int, deviation: float = 1) -> Tensor:
    return (torch.randn(*shape, device="cuda") * deviation).bfloat16().requires_grad_()


def twins(kind: Any, config: Any) -> tuple[Any, Any]:
    with torch.device("cuda"):
        stock = kind(config).bfloat16()
    for weight in stock.parameters():
        torch.nn.init.normal_(weight, std=0.02)
    return stock, tegula.torch.patch(copy.deepcopy(stock))


def experts(name: str, kind: Any, config: Any) -> None:
    config._experts_implementation = "grouped_mm"
    sides = twins(kind, config)
    for tokens, trains in ((16, False), (8192, False), (8192, True)):
        x = normal(tokens, config.hidden_size)
        scores = normal(tokens, sides[0].num_experts).detach().softmax(1)
        weights, choices = scores.topk(config.num_experts_per_tok)
        leaves = {side: [x, weights.requires_grad_(), *side.parameters()] for side in sides}
        title = f"{name} experts, {tokens} tokens{', with backward' * trains}"
        race(title, *sides, (x, choices, weights), leaves if trains else {})


def loss() -> None:
    def stock(x: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy((x @ weight.T).float(), labels)

    sides = stock, tegula.torch.linear_cross_entropy
    for tokens, words, width in ((8192, 151936, 1024), (8192, 128256, 4096)):
        x, weight = normal(tokens, width), normal(words, width, deviation=0.02)
        inputs = x, weight, torch.randint(words, (tokens,), device="cuda")
        title = f"head and loss {tokens}x{words}x{width}, with backward"
        race(title, *sides, inputs, {side: [x, weight] for side in sides})


def mlp() -> None:
    sides = twins(LlamaMLP, transformers.LlamaConfig(hidden_size=1024, intermediate_size=3072))
    x = normal(16384, 1024)
    leaves = {side: [x, *side.parameters()] for side in sides}
    race("SwiGLU MLP 16384x3072x1024, with backward", *sides, (x,), leaves)


LAYERS: dict[str, Callable[[], None]] = {
    "qwen": partial(experts, "Qwen3-30B-A3B", Qwen3MoeExperts, transformers.Qwen3MoeConfig()),
    "mixtral": partial(experts, "Mixtral", MixtralExperts, transformers.MixtralConfig()),
    "loss": loss,
    "mlp": mlp,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    chosen = parser.parse_args().layers
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for layer in chosen:
        LAYERS[layer]()
