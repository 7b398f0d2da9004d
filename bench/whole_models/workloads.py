"""Which models do which tasks."""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import tegula.torch
import torch
import transformers

from whole_models.builders import (
    adapted,
    built,
    decoder,
    encoder,
    gpt2,
    llama_1b,
    llama_8b,
    tokens,
    twins,
)
from whole_models.races import Cases, FirstRequests, Race
from whole_models.settings import DEVICE, sized
from whole_models.tasks import decoding_step, encoding, generation, prefill, training


def host() -> Cases:
    """The host's time for a call. With --shortest-product-us 0, the layer runs on Tegula."""
    x = torch.randn(16, 64, device=DEVICE, dtype=torch.bfloat16)
    y = x.T
    yield Race("a small tegula.matmul", (torch.mm, tegula.matmul), lambda product: product(x, y))
    layers = twins(torch.nn.Linear(64, 64).to(x))
    yield Race("a small Linear with autograd", layers, lambda layer: layer(x))


def llama() -> Cases:
    name, models = "Llama-8B, 8 layers", twins(built(llama_8b(8)))
    yield from (generation(name, models, batch) for batch in (1, 16))
    yield from (prefill(name, models, length) for length in (128, 777, 4096))


def llama_whole() -> Cases:
    models = twins(built(llama_8b(32, vocab_size=sized(128256, 96))))
    yield from (generation("Llama-3-8B", models, batch) for batch in (1, 16))
    yield prefill("Llama-3-8B", models, 2048)


def llama_static(batch: int) -> Cases:
    models = twins(built(llama_8b(8)))
    yield generation("Llama-8B, 8 layers, static cache", models, batch, is_static=True)


def qwen2() -> Any:
    return decoder("qwen2", 1536, 8960, 12, 8, num_key_value_heads=sized(2, 1))


def decoding_steps() -> Cases:
    for name, config in (("Llama-8B, 8 layers", llama_8b(8)), ("Qwen2.5-1.5B, 8 layers", qwen2())):
        models = twins(built(config))
        yield from (decoding_step(name, models, batch) for batch in (1, 16))


def small_decoders() -> Cases:
    qwen = twins(built(qwen2()))
    yield from (generation("Qwen2.5-1.5B, 8 layers", qwen, batch) for batch in (1, 16))
    phi = twins(built(decoder("phi3", 3072, 8192, 32, 8, num_key_value_heads=sized(32, 1))))
    yield prefill("Phi-3-mini, 8 layers", phi, 4096)
    in_float32 = twins(built(llama_1b(), torch.float32))
    yield generation("Llama-1B, 4 layers, autocast", in_float32, 16, autocast=True)


def encoders() -> Cases:
    bert = twins(built(encoder("bert"), has_head=False))
    for batch, length in ((1, 128), (64, 512)):
        yield encoding(f"BERT, {batch} x {length}", bert, tokens(sized(batch, 1), sized(length, 8)))
    images = torch.randn(sized(128, 1), 3, 224, 224, device=DEVICE, dtype=torch.bfloat16)
    yield encoding("ViT-B/16, 128 images", twins(built(encoder("vit"), has_head=False)), images)


def whisper() -> Cases:
    sizes = {"layers": sized(12, 1), "attention_heads": sized(12, 1), "ffn_dim": sized(3072, 16)}
    halves = {f"{half}_{key}": sizes[key] for half in ("encoder", "decoder") for key in sizes}
    config = transformers.WhisperConfig(d_model=sized(768, 16), **halves)
    models = twins(built(config, torch.float16, has_head=False).encoder)
    sound = torch.randn(sized(8, 1), 80, 3000, device=DEVICE, dtype=torch.float16)
    yield encoding("Whisper-small's encoder in f16, batch 8", models, sound)


def float32() -> Cases:
    bert, text = built(encoder("bert"), torch.float32, False), tokens(sized(32, 1), sized(256, 8))
    yield encoding("BERT in f32, 32 x 256", twins(bert), text)
    yield encoding("BERT in f32, 1 x 128", twins(bert), text[:1, :128])
    yield encoding("BERT in f32, 32 x 256, patched to tf32x3", twins(bert, "tf32x3"), text)
    torch.set_float32_matmul_precision("high")
    yield encoding("BERT in TF32, 32 x 256", twins(bert), text)


def train_llama(autocast: bool, compiled: bool, fuse_loss: bool = False) -> Cases:
    model = built(llama_1b(), torch.float32 if autocast else torch.bfloat16)
    yield training(
        "Llama-1B, 4 layers", model, autocast=autocast, compiled=compiled, fuse_loss=fuse_loss
    )


def train_llama_8b() -> Cases:
    yield training("Llama-8B, 2 layers", built(llama_8b(2)), compiled=True)


def train_gpt2(compiled: bool) -> Cases:
    # The second vocabulary is aligned, as those who tune by hand make it.
    for words in (50257,) if compiled else (50257, 50304):
        yield training(f"GPT-2, {words} words", built(gpt2(words)), 8, 1024, compiled=compiled)


def train_checkpointed() -> Cases:
    model = built(llama_1b())
    model.gradient_checkpointing_enable()
    yield training("Llama-1B, 4 layers, checkpointed", model)


def train_lora() -> Cases:
    name, model = "Llama-1B, 4 layers, LoRA", adapted(built(llama_1b()))
    yield training(name, model, autocast=True)
    yield training(name, model, 1, 512, autocast=True)
    yield training(name, model)


def mixture(name: str, config: Callable[[], Any]) -> Cases:
    models = twins(built(config()))
    yield generation(f"{name}, 2 layers", models, 16)
    yield prefill(f"{name}, 2 layers", models, 2048)


def qwen3_moe() -> Any:
    experts = {"num_experts": sized(128, 8), "moe_intermediate_size": sized(768, 16)}
    heads = {"head_dim": sized(128, 16), "num_key_value_heads": sized(4, 1)}
    return decoder("qwen3_moe", 2048, 6144, 32, 2, **experts, **heads)


def gpt_oss() -> Any:
    counts = {"num_local_experts": sized(32, 4), "num_key_value_heads": sized(8, 1)}
    return decoder("gpt_oss", 2880, 2880, 64, 2, **counts)


def first_requests(is_warmed: bool) -> Cases:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TEGULA_CACHE_DIR"] = folder
        models = twins(built(llama_8b(2)))
        if is_warmed:
            tegula.torch.warm(models[1], sized(4096, 16))
        yield FirstRequests(f"new prompt lengths, {'after warm' if is_warmed else 'cold'}", models)


WORKLOADS: dict[str, Callable[[], Cases]] = {
    "host": host,
    "llama": llama,
    "llama_whole": llama_whole,
    "llama_static_1": partial(llama_static, 1),
    "llama_static_16": partial(llama_static, 16),
    "decoding_steps": decoding_steps,
    "small_decoders": small_decoders,
    "encoders": encoders,
    "whisper": whisper,
    "float32": float32,
    "train": partial(train_llama, autocast=False, compiled=False),
    "train_autocast": partial(train_llama, autocast=True, compiled=False),
    "train_compiled": partial(train_llama, autocast=False, compiled=True),
    "train_autocast_compiled": partial(train_llama, autocast=True, compiled=True),
    "train_fused": partial(train_llama, autocast=False, compiled=False, fuse_loss=True),
    "train_fused_compiled": partial(train_llama, autocast=False, compiled=True, fuse_loss=True),
    "train_8b_compiled": train_llama_8b,
    "train_gpt2": partial(train_gpt2, compiled=False),
    "train_gpt2_compiled": partial(train_gpt2, compiled=True),
    "train_checkpointed": train_checkpointed,
    "train_lora": train_lora,
    "qwen3_moe": partial(mixture, "Qwen3-30B-A3B", qwen3_moe),
    "mixtral": partial(mixture, "Mixtral-8x7B", partial(decoder, "mixtral", 4096, 14336, 32, 2)),
    "gpt_oss": partial(mixture, "gpt-oss-20b", gpt_oss),
    "cold_cache": partial(first_requests, is_warmed=False),
    "warm_cache": partial(first_requests, is_warmed=True),
}
