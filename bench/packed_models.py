"""Races layers with packed weights against the same ones in bf16, in CUDA graphs."""

import copy
from functools import partial
from typing import Any

import tegula.torch
import torch
import transformers
from graph_race import race
from whole_models.builders import built, llama_8b, tokens
from whole_models.workloads import gpt_oss

BATCH = 16


def report(name: str, times: dict[str, float]) -> None:
    packed = times.pop("packed")
    others = ", ".join(f"{side} {us:.1f} us ({us / packed:.2f}x)" for side, us in times.items())
    print(f"{name}: packed {packed:.1f} us, {others}", flush=True)


def experts() -> None:
    config = gpt_oss()
    config.num_hidden_layers = 1
    stock = built(config)
    stock.set_experts_implementation("grouped_mm")
    models = {
        "stock bf16": stock,
        "Tegula's bf16": tegula.torch.patch(copy.deepcopy(stock)),
        "packed": tegula.torch.patch(copy.deepcopy(stock), weights="mxfp4"),
    }
    x = torch.randn(BATCH, config.hidden_size, device="cuda", dtype=torch.bfloat16)
    weights, choices = (
        torch.rand(BATCH, config.num_local_experts).to(x).topk(config.num_experts_per_tok)
    )
    layers = {side: model.model.layers[0].mlp.experts for side, model in models.items()}
    report(
        "gpt-oss-20b's experts in MXFP4, 16 tokens",
        race({side: [partial(layer, x, choices, weights)] for side, layer in layers.items()}),
    )


def step_of(model: Any, is_compiled: bool) -> Any:
    """One token for each sequence, through the layers alone, after a prompt of 64."""
    cache = transformers.StaticCache(model.config, max_cache_len=128)
    model(tokens(BATCH, 64), past_key_values=cache)
    x = model.embed_tokens(tokens(BATCH, 1))
    positions = torch.full((1, 1), 64, device="cuda")
    mask = (torch.arange(128, device="cuda") <= 64).expand(BATCH, 1, 1, -1)
    angles = model.rotary_emb(x, positions)
    layers = [
        torch.compile(layer, dynamic=False) if is_compiled else layer for layer in model.layers
    ]

    def step() -> Any:
        torch._foreach_zero_([layer.cumulative_length for layer in cache.layers])
        y = x
        for layer in layers:
            y = layer(y, attention_mask=mask, position_embeddings=angles, past_key_values=cache)
        return y

    return step


def decoding() -> None:
    stock = built(llama_8b(8), has_head=False)
    models = {
        "stock bf16": stock,
        "packed": tegula.torch.patch(copy.deepcopy(stock), weights="int4"),
    }
    torch._dynamo.config.recompile_limit = 32
    for manner in ("eager", "compiled"):
        steps = {side: [step_of(model, manner == "compiled")] for side, model in models.items()}
        report(f"8 layers of Llama-3-8B in int4, batch 16, {manner}", race(steps))


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    with torch.no_grad():
        experts()
        decoding()
