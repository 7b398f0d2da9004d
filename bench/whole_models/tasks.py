"""What is done with a model: prefill, encoding, generation and training."""

from contextlib import nullcontext
from typing import Any

import torch
import transformers
from torch import Tensor

from whole_models.builders import last_logits, tokens, twins
from whole_models.races import Race
from whole_models.settings import DEVICE, sized


def prefill(name: str, models: tuple[Any, Any], length: int) -> Race:
    prompt = tokens(1, sized(length, 8))
    return Race(f"{name}, prefill of {length}", models, lambda model: last_logits(model, prompt))


def encoding(name: str, models: tuple[Any, Any], data: Tensor) -> Race:
    return Race(name, models, torch.no_grad()(lambda model: model(data)[0]))


def generation(
    name: str, models: tuple[Any, Any], batch: int, is_static: bool = False, autocast: bool = False
) -> Race:
    prompt, count = tokens(sized(batch, 2), sized(64, 4)), sized(64 if is_static else 16, 3)
    settings: dict[str, Any] = {"max_new_tokens": count, "attention_mask": torch.ones_like(prompt)}
    # With such a cache, generate compiles its step into a CUDA graph, which holds on to that cache.
    cache = transformers.StaticCache(models[0].config, max_cache_len=256) if is_static else None
    if cache is not None:
        settings["past_key_values"] = cache

    def run(model: Any, **others: Any) -> Any:
        if cache is not None:
            cache.reset()
        with torch.autocast(DEVICE, torch.bfloat16) if autocast else nullcontext():
            return model.generate(prompt, **settings, **others)

    def logits(model: Any) -> Tensor:
        # Both get the same tokens, or a near tie would send them different ways.
        def dictate(so_far: Tensor, scores: Tensor) -> Tensor:
            return torch.zeros_like(scores).index_fill_(1, so_far[0, :1], 1)

        output = run(
            model, logits_processor=[dictate], output_logits=True, return_dict_in_generate=True
        )
        return torch.stack(output.logits)

    return Race(f"{name}, {count} new tokens, batch {batch}", models, run, logits)


def decoding_step(name: str, models: tuple[Any, Any], batch: int) -> Race:
    """A whole generation takes too long for a drifting host to show a cost of a few percent."""
    prompt = tokens(sized(batch, 2), sized(64, 4))
    token = prompt[:, -1:]
    with torch.no_grad():
        cache = models[0](prompt, use_cache=True).past_key_values

    def run(model: Any) -> Any:
        with torch.no_grad():
            logits = model(token, past_key_values=cache).logits
        cache.crop(-1)
        return logits

    return Race(f"{name}, one decoding step, batch {batch}", models, run)


def training(
    name: str,
    model: Any,
    batch: int = 2,
    length: int = 2048,
    autocast: bool = False,
    compiled: bool = False,
    fuse_loss: bool = False,
) -> Race:
    stock, patched = twins(model.train(), fuse_loss=fuse_loss)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-6, fused=True)
    text = tokens(sized(batch, 1), sized(length, 8))

    def differentiate(model: Any) -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
            loss = model(text, labels=text, use_cache=False).loss
        loss.backward()

    def step(model: Any) -> None:
        differentiate(model)
        optimizer.step()

    def some_gradients(model: Any) -> Tensor:
        differentiate(model)
        return torch.cat([weight.grad.flatten()[:: sized(101, 1)].float() for weight in weights])

    models = (torch.compile(stock), torch.compile(patched)) if compiled else (stock, patched)
    manner = (
        "autocast, " * autocast + "fused loss, " * fuse_loss + ("compiled" if compiled else "eager")
    )
    return Race(f"{name}, training on {batch} x {length}, {manner}", models, step, some_gradients)
