"""Compiles in advance the kernels that a patched model needs."""

import numbers
import os
import sys
import time
from collections.abc import Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tegula import _fused_loss, _native, _torch_packed, _torch_speed
from tegula._mlp import Mlp
from tegula._needs import Needs
from tegula._needs_of_loss import add_loss
from tegula._needs_of_mlp import add_mlp_training
from tegula._packed_layers import PackedLinear, float_type_of
from tegula._planning import interruptibly
from tegula._torch_autocast import autocast_type
from tegula._torch_layers import LayerProduct, Patched
from tegula._torch_patch import check_model, expert_layers
from tegula._torch_report import product_of
from tegula._torch_rule import PLAIN_CLASSES
from tegula._weights import PackedWeights

_SECONDS_BETWEEN_LINES = 2


def warm(model: torch.nn.Module, max_tokens: int, *, backward: bool = False) -> int:
    """Compiles on all cores what a patched model needs for 1 to `max_tokens` rows in a call.

    A row is a token of any sequence in the batch. Call it with the model on its device, and under
    the autocast that it will run in. Progress goes to stderr. Returns the number of kernels.

    Args:
        backward: also compiles those of training.
    """
    check_model(model)
    if not isinstance(max_tokens, numbers.Integral) or max_tokens < 1:
        raise ValueError(f"max_tokens is {max_tokens!r}; it must be a positive integer.")
    needs = Needs()
    with torch.no_grad():
        for product, precision in _distinct_products(model):
            if isinstance(product.b, PackedWeights):
                needs.unpacking(product.b)
            for a, b, keywords in _calls(product, precision, int(max_tokens), backward):
                needs.product(a, b, **keywords, precision=precision)
        for mlp in _distinct_mlps(model) if backward else ():
            for rows in range(1, int(max_tokens) + 1):
                add_mlp_training(needs, mlp, rows)
        for layer in _distinct_experts(model):
            from tegula._needs_of_experts import add_experts

            add_experts(needs, layer, _activations_type(model, layer), int(max_tokens), backward)
        for weight in _fused_heads(model):
            add_loss(needs, weight.to(autocast_type(weight)), int(max_tokens), backward)
    with ThreadPoolExecutor(os.cpu_count(), "tegula") as executor:
        list(executor.map(lambda kernel: kernel.load(), needs.small_kernels.values()))
    count: int = interruptibly(partial(_native.warm, needs.products, "", "", _Progress()))
    return count + len(needs.small_kernels)


def _distinct_mlps(model: torch.nn.Module) -> list[Mlp]:
    distinct: dict[Hashable, Mlp] = {}
    for layer in model.modules():
        if not isinstance(layer, Patched):
            continue
        product = product_of(layer)
        is_float = isinstance(product, LayerProduct) and type(product.b) in PLAIN_CLASSES
        if is_float and (mlp := layer._tegula_whole()):
            forms = [(b.shape, b.stride(), b.dtype, b.device) for b in (*mlp.firsts(), mlp.down)]
            distinct.setdefault((*forms, mlp.activation, mlp.precision), mlp)
    return list(distinct.values())


def _distinct_experts(model: torch.nn.Module) -> list[torch.nn.Module]:
    distinct: dict[Hashable, torch.nn.Module] = {}
    for layer in expert_layers(model):
        from tegula._experts import verdict
        from tegula._packed_experts import PackedExperts

        weights = list(layer.parameters())
        if verdict(layer)[0] != "Tegula" or any(type(w) not in PLAIN_CLASSES for w in weights):
            continue
        if (
            isinstance(layer, PackedExperts)
            and _activations_type(model, layer) not in _torch_packed.TYPES
        ):
            continue
        kinds = [own.kind for own in getattr(layer, "projections", ())]
        forms = [(w.shape, w.stride(), w.dtype, w.device) for w in weights]
        distinct.setdefault((type(layer), *kinds, *forms), layer)
    return list(distinct.values())


def _fused_heads(model: torch.nn.Module) -> Iterator[Tensor]:
    for layer in filter(_fused_loss.is_fused, model.modules()):
        weight: Any = layer.get_submodule("lm_head").weight
        if _fused_loss.objection(layer) is None and type(weight) in PLAIN_CLASSES:
            yield weight


def _distinct_products(model: torch.nn.Module) -> list[tuple[LayerProduct, str | None]]:
    distinct: dict[Hashable, tuple[LayerProduct, str | None]] = {}
    fused: set[torch.nn.Module] = set()
    for layer in model.modules():
        if not isinstance(layer, Patched | PackedLinear) or layer in fused:
            continue
        if isinstance(layer, PackedLinear):
            product: LayerProduct | str = LayerProduct(layer.packed(), layer.bias)
        else:
            product = product_of(layer)
        if isinstance(product, LayerProduct) and isinstance(product.b, PackedWeights):
            fused.update(product.fused_layers)
            product.b.dtype = _activations_type(model, layer)
            form = product.b._kind, product.b.device, product.bias is None, product.activation
            distinct.setdefault(form, (product, None))
        # A sharded layer's products depend on how its inputs will be placed.
        if isinstance(product, LayerProduct) and type(product.b) in PLAIN_CLASSES:
            fused.update(product.fused_layers)
            b, precision = product.b, getattr(layer, "_tegula_precision", None)
            kind = b.shape, b.stride(), b.dtype, b.device, product.bias is None, product.activation
            distinct.setdefault((*kind, precision), (product, precision))
    return list(distinct.values())


def _activations_type(model: torch.nn.Module, layer: torch.nn.Module) -> torch.dtype:
    weight = next(layer.parameters())
    dtype = weight.dtype if weight.is_floating_point() else float_type_of(model)
    return autocast_type(weight.new_empty(0, dtype=dtype))


def _packed_calls(
    product: LayerProduct, max_rows: int, backward: bool
) -> Iterator[tuple[Tensor, Any, dict[str, Any]]]:
    """The backward pass is PyTorch's own, and a forward pass that prepares it has no gate."""
    dtype = product.b.dtype
    plain = {"bias": None if product.bias is None else product.bias.to(dtype)}
    for rows in range(1, max_rows + 1 if dtype in _torch_packed.TYPES else 0):
        x = torch.empty(rows, product.b.shape[0], dtype=dtype, device="meta")
        if product.gate is not None:
            yield x, product.b, {"gate": product.gate, "activation": product.activation}
        if product.gate is None or backward:
            yield x, product.b, plain


def _calls(
    product: LayerProduct, precision: str | None, max_rows: int, backward: bool
) -> Iterator[tuple[Tensor, Tensor, dict[str, Any]]]:
    if isinstance(product.b, PackedWeights):
        yield from _packed_calls(product, max_rows, backward)
        return
    dtype, device = autocast_type(product.b), product.b.device
    b, bias, gate = (
        None if weight is None else weight.to(dtype)
        for weight in (product.b, product.bias, product.gate)
    )
    assert b is not None
    forward = {"bias": bias} if gate is None else {"gate": gate, "activation": product.activation}
    has_gradients = backward and not _torch_speed.objection(device, dtype, precision, False)
    # A term that is not read. It tells the device where no weight takes part.
    here = {"c": b[:1, :1]}
    for rows in range(1, max_rows + 1):
        x, y = (torch.empty(rows, extent, dtype=dtype, device="meta") for extent in b.shape)
        yield x, b, forward
        if backward and gate is not None:
            yield x, b, {**forward, "save_gate": y, "save_up": y}
        if has_gradients:
            yield y, b.t(), {}
            yield (y.t(), x, here) if b.stride(0) == 1 else (x.t(), y, here)


class _Progress:
    """The library first plans all the products, and then compiles their distinct kernels."""

    def __init__(self) -> None:
        self._phase = "planned {} of {} products"
        self._last_line = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        if done == total or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            print("tegula:", self._phase.format(done, total), file=sys.stderr, flush=True)
            self._last_line = time.monotonic()
        if done == total:
            self._phase = "{} of {} kernels are ready"
