"""Races products with packed weights against Humming, PyTorch's int4 kernel and dense bf16.

The layers are Llama-3-8B's, and the activations bf16. Humming is `humming-kernels` on PyPI. A ratio
is the time of the faster of the first two over Tegula's. Every contender is checked first.
"""

import argparse
import copy
import json
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tegula
import torch
from graph_race import copies_for, race
from torch import Tensor

LAYERS = (6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)
RANGES = {"1 to 64": (1, 16, 32, 64), "128 and 256": (128, 256), "1024 and 4096": (1024, 4096)}
# For `tegula.quantize`, and for Humming.
FORMATS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "int4": ({"format": "int4"}, {"dtype": "uint4", "group_size": 128}),
    "int4-zeros": (
        {"format": "int4", "zeros": True},
        {"dtype": "uint4", "group_size": 128, "has_zero_point": True},
    ),
    "mxfp4": (
        {"format": "mxfp4"},
        {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    ),
    "nvfp4": (
        {"format": "nvfp4"},
        {
            "dtype": "float4e2m1",
            "group_size": 16,
            "scale_dtype": "float8e4m3",
            "scale_2_type": "tensor",
        },
    ),
}

# One for each copy of the weights.
Layers = Sequence[Callable[[Tensor], Tensor]]


def humming_layers(weight: Tensor, config: dict[str, Any]) -> Layers:
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    def layer() -> Any:
        made = HummingLayer(
            *weight.shape, weight_config=dict(config), torch_dtype=weight.dtype
        ).cuda()
        made.load_from_unquantized(weight)
        made.transform()
        return made

    layers = [layer() for _ in copies_for(weight.numel() // 2)]
    # Its own choices, without those for other numbers of rows, which take minutes to compile.
    rows = [m for counts in RANGES.values() for m in counts]
    choices = get_heuristics_config(layers[0].humming_config)
    used = [choice for choice in choices if any(choice[0] <= m <= choice[1] for m in rows)]
    return [partial(made, tuning_config=json.dumps(used)) for made in layers]


def pytorch_layers(weights: tegula.PackedWeights) -> Layers:
    codes, scales, *_ = weights.unpack()
    packed = torch._convert_weight_to_int4pack((codes[::2] << 4 | codes[1::2]).T.contiguous(), 8)
    factors = torch.stack((scales, torch.zeros_like(scales)), -1)

    def layer(packed: Tensor, factors: Tensor, x: Tensor) -> Tensor:
        return torch._weight_int4pack_mm(x, packed, 128, factors)

    return [partial(layer, packed.clone(), factors.clone()) for _ in copies_for(packed.nbytes)]


def contenders(weight: Tensor, name: str, has_humming: bool) -> dict[str, Layers]:
    ours, theirs = FORMATS[name]
    weights = tegula.quantize(weight.T, **ours)
    x = torch.randn(16, weight.shape[1], device="cuda", dtype=weight.dtype)
    exact = x.float() @ weights.dequantize(torch.float32)
    if ((x @ weights).float() - exact).norm() > 2**-7 * exact.norm():
        sys.exit(f"Tegula is wrong in {name}.")
    layers: dict[str, Layers] = {
        "Tegula": [
            partial(tegula.matmul, b=copy.deepcopy(weights)) for _ in copies_for(weights.nbytes)
        ]
    }
    if has_humming:
        layers["Humming"] = humming_layers(weight, theirs)
    if name == "int4":
        layers["PyTorch"] = pytorch_layers(weights)
        layers["dense"] = [
            partial(torch.mm, mat2=weight.clone().T) for _ in copies_for(weight.nbytes)
        ]
    return layers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=list(FORMATS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--round-ms", type=float, default=80)
    parser.add_argument("--without-humming", action="store_true")
    options = parser.parse_args()
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    ratios: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for n, k in LAYERS:
        weight = torch.randn(n, k, device="cuda", dtype=torch.bfloat16)
        layers = {
            name: contenders(weight, name, not options.without_humming) for name in options.formats
        }
        sides = {(name, side): layers[name][side] for name in layers for side in layers[name]}
        for label, m in [(label, m) for label, counts in RANGES.items() for m in counts]:
            x = torch.randn(m, k, device="cuda", dtype=weight.dtype)
            exact, calls = (x @ weight.T).float(), {}
            for (name, side), copies in sides.items():
                if side == "PyTorch" and m > 16:  # it is then several times slower than the others
                    continue
                # Each has its own quantiser, so they agree only within the error of four bits.
                if (copies[0](x).float() - exact).norm() > 0.15 * exact.norm():
                    sys.exit(f"{side} is wrong in {name}, at {m} x {n} x {k}.")
                calls[f"{side} {name}"] = [partial(layer, x) for layer in copies]
            times = race(calls, options.rounds, options.round_ms)
            print(
                f"{m}x{n}x{k}:",
                ", ".join(f"{side} {us:.2f}" for side, us in times.items()),
                flush=True,
            )
            for name in layers:
                ours = times[f"Tegula {name}"]
                if peers := [
                    times[side] for side in (f"Humming {name}", f"PyTorch {name}") if side in times
                ]:
                    ratios[name, label, "the peer"].append(min(peers) / ours)
                if "int4" in layers:
                    ratios[name, label, "dense"].append(times["dense int4"] / ours)
                    ratios[name, label, "Tegula's int4"].append(times["Tegula int4"] / ours)
    for (name, label, peer), found in sorted(ratios.items()):
        print(f"{name}, {label} rows, against {peer}: {statistics.geometric_mean(found):.3f}x")


if __name__ == "__main__":
    with torch.no_grad():
        main()
