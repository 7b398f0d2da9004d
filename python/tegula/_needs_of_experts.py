"""The kernels of an expert layer. It follows _experts, _torch_mixture and _torch_routing."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from tegula import _clamped_swiglu, _experts, _packed_experts, _torch_packed
from tegula._mlp import Mlp
from tegula._needs import Needs, blank
from tegula._needs_of_mlp import add_mlp_training
from tegula._torch_mixture import weighs_early
from tegula._torch_routing import route_kernel
from tegula._weights import PackedWeights

# What transformers' configurations call it. The second may have a number for each layer.
_CHOICE_COUNTS = "num_experts_per_tok", "moe_topk", "top_k_experts"


def add_experts(
    needs: Needs, layer: Any, dtype: torch.dtype, max_tokens: int, backward: bool
) -> None:
    """`dtype` is that of the activations."""
    is_packed = isinstance(layer, _packed_experts.PackedExperts)
    products = (_PackedProducts if is_packed else _FloatProducts)(needs, layer, dtype)
    row = products.offsets.new_empty(products.width, dtype=dtype)
    needs.small_kernels[row.device] = route_kernel(row.device)
    for weight_type in {dtype, torch.float32} if backward else ():
        needs.sum_of_rows(row.new_empty(1, dtype=weight_type), 1, None)
    for choices in _choice_counts(layer.config):
        for terms in (1, choices):
            for weight_type in (None, dtype, torch.float32):
                needs.sum_of_rows(row, terms, weight_type)
        for tokens in range(1, max_tokens + 1):
            products.add_inference(tokens * choices)
            if backward:
                products.add_training(tokens * choices)
                # The routing weights' gradient. `c` is not read, and tells the device.
                picked = blank(tokens, choices, len(row), dtype=dtype)
                needs.product(picked, blank(tokens, len(row), 1, dtype=dtype), c=row[:1])


def _choice_counts(config: Any) -> set[int]:
    for name in _CHOICE_COUNTS:
        if counts := getattr(config, name, None):
            return {counts} if isinstance(counts, int) else set(counts)
    return set()


class _Products(ABC):
    def __init__(self, needs: Needs, dtype: torch.dtype, down: Any) -> None:
        self.needs, self.dtype, self.width = needs, dtype, down.shape[2]
        self.offsets = torch.empty(down.shape[0], dtype=torch.int32, device=down.device)

    @abstractmethod
    def add_inference(self, rows: int) -> None: ...

    @abstractmethod
    def add_training(self, rows: int) -> None: ...

    def add(self, rows: int, b: Any, **keywords: Any) -> None:
        a = blank(rows, b.shape[1], dtype=self.dtype)
        self.needs.product(a, b, offsets=self.offsets, **keywords)

    def add_gradient_of_bias(self, rows: int, bias: Tensor | None) -> None:
        if bias is not None:
            grad = blank(rows, bias.shape[1], dtype=self.dtype)
            self.needs.product(grad.new_empty(1, rows), grad, offsets=self.offsets)


class _FloatProducts(_Products):
    def __init__(self, needs: Needs, layer: Any, dtype: torch.dtype) -> None:
        weights = (_experts.matrices_of(layer, n).to(dtype) for n in ("gate_up_proj", "down_proj"))
        self.first, self.down = zip(weights, _experts.biases_of(layer), strict=True)
        self.activation = _experts.plain_activation(layer)
        super().__init__(needs, dtype, self.down[0])
        if _experts.clamping(layer) is not None:
            hidden = self.offsets.new_empty(self.down[0].shape[1], dtype=dtype)
            needs.small_kernels |= _clamped_swiglu.kernels_for(hidden)

    def add_inference(self, rows: int) -> None:
        self.add(rows, self.down[0], bias=self.down[1])
        if self.activation is None:
            self.add(rows, self.first[0], bias=self.first[1])
        else:
            gate, up = self.first[0].chunk(2, -1)
            self.add(rows, up, gate=gate, activation=self.activation)

    def add_training(self, rows: int) -> None:
        if self.activation is not None:
            for dtype in {self.dtype, torch.float32}:
                weights = blank(rows, 1, dtype=dtype) if weighs_early(self.dtype) else None
                first, down = self.first[0].mT, self.down[0].mT
                mlp = Mlp(first, None, down, self.offsets, self.activation, None, weights)
                add_mlp_training(self.needs, mlp, rows)
            return
        for b, bias in (self.first, self.down):
            self.add(rows, b, bias=bias)
            self.add(rows, b.mT)
            x, y = (blank(rows, extent, dtype=self.dtype) for extent in b.shape[1:])
            operands = (y.mT, x) if b.stride(1) == 1 else (x.mT, y)
            self.needs.product(*operands, offsets=self.offsets)
            self.add_gradient_of_bias(rows, bias)


class _PackedProducts(_Products):
    def __init__(self, needs: Needs, layer: Any, dtype: torch.dtype) -> None:
        gate, up, _ = layer.projections
        kinds, common = [own.kind for own in layer.projections], gate.kind_with(up)
        self.gate = None if common is None else _experts.fused_gate(layer)
        if self.gate is not None:
            kinds[:2] = common, common
        self.weights = [
            PackedWeights(own.weight, kind, dtype)
            for own, kind in zip(layer.projections, kinds, strict=True)
        ]
        self.biases = _experts.three_biases(layer)
        super().__init__(needs, dtype, self.weights[2])
        for b in self.weights:
            needs.unpacking(b)

    def add_inference(self, rows: int) -> None:
        if self.gate is None:
            self._add_apart(rows)
            return
        (gate, up, down), (gate_bias, bias, down_bias) = self.weights, self.biases
        keywords = _torch_packed.gate_keywords(self.gate[0], *self.gate[1])
        self.add(rows, up, gate=gate, gate_bias=gate_bias, bias=bias, **keywords)
        self.add(rows, down, bias=down_bias)

    def add_training(self, rows: int) -> None:
        self._add_apart(rows)
        for b, bias in zip(self.weights, self.biases, strict=True):
            for count in {count for _, count in _torch_packed.runs_of_rows(b.data, b._kind)}:
                self.add(rows, blank(b.shape[0], b.shape[2], count, dtype=self.dtype))
            self.add_gradient_of_bias(rows, bias)

    def _add_apart(self, rows: int) -> None:
        for b, bias in zip(self.weights, self.biases, strict=True):
            self.add(rows, b, bias=bias)
