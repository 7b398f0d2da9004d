"""Says who runs each layer of a model, and why."""

import torch
from torch import nn

from tegula import _fused_loss, _torch_speed
from tegula._background import compiler
from tegula._packed_layers import PackedLinear, Projection
from tegula._torch_autocast import autocast_type
from tegula._torch_layers import LayerProduct, Patched
from tegula._torch_patch import check_model, expert_layers
from tegula._torch_rule import TYPES
from tegula._weights import PackedWeights


def report(model: nn.Module) -> str:
    """Says for each layer that holds a matrix who runs it, and why. Runs and compiles nothing.

    It answers for the model's present device, and under autocast for that type.
    """
    check_model(model)
    rows = [("layer", "class", "runs on", "why")]
    # What to say of experts, and of layers whose product is part of their owner's.
    served: dict[nn.Module, tuple[str, str]] = {}
    for layer in expert_layers(model):
        from tegula import _experts

        served[layer] = _experts.verdict(layer)
    for name, layer in model.named_modules():
        name = name or "(the model)"
        if verdict := served.get(layer) or _verdict(layer, name, served):
            rows.append((name, type(layer).__name__, *verdict))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if compiler.is_busy():
        lines.append("Kernels are compiling. Until they are done, PyTorch runs their products.")
    if compiler.failure is not None:
        lines.append(f"PyTorch runs the products whose kernels did not compile: {compiler.failure}")
    return "\n".join(lines)


def product_of(layer: Patched) -> LayerProduct | str:
    """What the layer would offer Tegula here and now, or else the reason why it offers nothing."""
    if not layer._tegula_is_on:
        return "it was unpatched"
    product = layer._tegula_product()
    if isinstance(product, str):
        return product
    if isinstance(product.b, PackedWeights):
        return product
    device, dtype = product.b.device, autocast_type(product.b)
    if dtype not in TYPES:
        return f"its weight is of {dtype}"
    is_fused = product.gate is not None
    return _torch_speed.objection(device, dtype, layer._tegula_precision, is_fused) or product


def _verdict(
    layer: nn.Module, name: str, served: dict[nn.Module, tuple[str, str]]
) -> tuple[str, str] | None:
    if _fused_loss.is_fused(layer):
        if reason := _fused_loss.objection(layer):
            return "its layers", f"the loss is not fused, since {reason}"
        served[layer.get_submodule("lm_head")] = (
            "Tegula",
            "it is fused with the loss, unless the model changes its logits",
        )
        return None
    if isinstance(layer, PackedLinear):
        return "Tegula", f"its weights are packed {layer.packed().format}"
    if isinstance(layer, Projection):
        return None
    if not isinstance(layer, Patched):
        holds_matrix = any(weight.ndim > 1 for weight in layer.parameters(recurse=False))
        if not holds_matrix or isinstance(layer, nn.Embedding):
            return None
        is_stock = type(layer) is nn.Linear
        return "PyTorch", "it is not patched" if is_stock else "patch does not replace this class"
    product = product_of(layer)
    if isinstance(product, str):
        return "PyTorch" if hasattr(layer, "bias") else "its layers", product
    served.update(dict.fromkeys(product.fused_layers, ("Tegula", f"it is fused in {name}")))
    return "Tegula", _when(product, layer._tegula_precision)


def _when(product: LayerProduct, precision: str | None) -> str:
    how = (
        "a plain product" if product.gate is None else f"one kernel, gated by {product.activation}"
    )
    if isinstance(product.b, PackedWeights):
        return f"{how}, on packed {product.b.format}"
    if precision is not None and autocast_type(product.b) is torch.float32:
        how += f", in {precision}"
    if not product.b.is_cuda:
        return f"{how}, on the emulator"
    is_one_weight = len(set(product.fused_layers)) == 1
    rows = _torch_speed.least_rows(product.b, 2 if is_one_weight else 1)
    if rows == 1:
        return how
    if product.gate is not None:
        in_training = " (sooner in training)"
    else:
        in_training = " (later in training)" if _torch_speed.suits_pytorch(product.b) else ""
    return f"{how}, in a CUDA graph or from {rows} rows{in_training}; fewer are host-bound"
