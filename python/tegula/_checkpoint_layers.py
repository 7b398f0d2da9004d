"""Packs a checkpoint's matrices for layers, and gives them back in its layout for a state dict."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tegula import _experts, _packed_experts
from tegula._checkpoint_layouts import Layout, Matrix
from tegula._weights import PackedWeights, Parts, common_kind, pack


def _packed(name: str, parts: Parts, dtype: torch.dtype) -> PackedWeights:
    # Scales of the activations' type are the fastest.
    if parts.scales.is_floating_point() and dtype.itemsize == 2:
        narrow = parts.scales.to(dtype)
        if narrow.to(parts.scales.dtype).equal(parts.scales):
            parts = parts._replace(scales=narrow)
    try:
        weights = pack(*parts)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    weights.dtype = dtype
    return weights


class StoredMatrix:
    """The codes are made again from the packed weights. The small tensors stay, on the CPU."""

    def __init__(self, layout: Layout, keys: Sequence[str], activations: torch.dtype) -> None:
        self.layout, self._keys, self.activations = layout, list(keys), activations

    def keys(self) -> list[str]:
        return self._keys

    def load(
        self, name: str, tensors: Mapping[str, Tensor], k: int, n: int, device: torch.device
    ) -> tuple[PackedWeights, Tensor | None]:
        parts, order = self.layout.read(
            Matrix(name, {key: tensors[key].to(device) for key in self._keys}, k, n)
        )
        weights, codes = _packed(name, parts, self.activations), self.layout.codes_key(self._keys)
        self.codes_type = tensors[codes].dtype
        self.small = {key: tensors[key].to("cpu", copy=True) for key in self._keys if key != codes}
        return weights, order

    def read(
        self, name: str, tensors: Mapping[str, Tensor], like: PackedWeights
    ) -> tuple[PackedWeights, Tensor | None]:
        k, n = like.shape
        weights, order = self.load(name, tensors, k, n, like.device)
        weights.dtype = like.dtype
        return weights, order

    def write(self, weights: PackedWeights, order: Tensor | None) -> dict[str, Tensor]:
        parts = weights.unpack()
        if order is not None:
            parts = parts._replace(codes=parts.codes[order.argsort()])
        return {
            self.layout.codes_key(self._keys): self.layout.write_codes(parts, self.codes_type),
            **{key: tensor.clone() for key, tensor in self.small.items()},
        }


def sizes_of(layer: Any) -> tuple[int, int, int]:
    """The number of experts, the width of a token, and that of an expert's hidden row."""
    is_packed = isinstance(layer, _packed_experts.PackedExperts)
    count, inner, width = (
        layer.projections[2].packed() if is_packed else _experts.matrices_of(layer, "down_proj")
    ).shape
    return count, width, inner


def _stacked(
    name: str, each: Sequence[tuple[PackedWeights, Tensor | None]], activations: torch.dtype
) -> tuple[PackedWeights, Tensor | None]:
    matrices = [weights for weights, _ in each]
    if len({(weights.format, weights.group_size) for weights in matrices}) > 1:
        raise ValueError(f"the experts of {name} differ in their format or group size.")
    if common_kind(*(weights._kind for weights in matrices)) is None:
        # Only some of them happen to need zero points, or wide scales.
        has_zeros = any(weights.has_zeros for weights in matrices)
        is_even = len({weights._scale_type for weights in matrices}) == 1
        matrices = [_widened(weights, has_zeros, is_even) for weights in matrices]
    kind = common_kind(*(weights._kind for weights in matrices))
    assert kind is not None
    stack = PackedWeights(torch.stack([weights.data for weights in matrices]), kind, activations)
    if all(order is None for _, order in each):
        return stack, None
    plain = torch.arange(stack.shape[1], device=stack.device)
    return stack, torch.stack([plain if order is None else order for _, order in each])


def _widened(weights: PackedWeights, has_zeros: bool, keeps_scales: bool) -> PackedWeights:
    codes, scales, format, zeros, _ = weights.unpack()
    if has_zeros and zeros is None:
        zeros = torch.full_like(scales, 8 if format == "int4" else 128, dtype=torch.uint8)
    return pack(codes, scales if keeps_scales else scales.float(), format, zeros)


class SeparateExperts:
    """Each expert has three layers of its own, under names such as "3.gate_proj"."""

    def __init__(self, matrices: Sequence[Mapping[str, StoredMatrix]]) -> None:
        self.matrices = matrices  # for each role, by name, in the experts' order

    def keys(self) -> list[str]:
        return [
            f"{name}.{key}"
            for role in self.matrices
            for name, stored in role.items()
            for key in stored.keys()  # noqa: SIM118
        ]

    def read(
        self, layer: Any, prefix: str, tensors: Mapping[str, Tensor], device: torch.device
    ) -> None:
        _, width, inner = sizes_of(layer)
        # A refusal must leave what is saved as it is.
        matrices = [{name: copy.copy(one) for name, one in role.items()} for role in self.matrices]
        stacks = []
        for role, (k, n) in zip(
            matrices, [(width, inner), (width, inner), (inner, width)], strict=True
        ):
            each = []
            for name, stored in role.items():
                own = {key: tensors[f"{name}.{key}"] for key in stored.keys()}  # noqa: SIM118
                each.append(stored.load(prefix + name, own, k, n, device))
            stacks.append(_stacked(prefix.removesuffix("."), each, stored.activations))
        _packed_experts.hold(layer, stacks)
        self.matrices = matrices

    def write(self, layer: Any) -> Iterator[tuple[str, Tensor]]:
        for role, projection in zip(self.matrices, layer.projections, strict=True):
            for expert, (name, stored) in enumerate(role.items()):
                order = None if projection.order is None else projection.order[expert]
                for key, tensor in stored.write(projection.packed()[expert], order).items():
                    yield f"{name}.{key}", tensor


class StackedExperts:
    """As gpt-oss has them: a tensor for all experts, and the gate and up projections in one."""

    _NAMES = "gate_up_proj_", "down_proj_"

    def __init__(self, layout: Layout, activations: torch.dtype) -> None:
        self.layout, self.activations = layout, activations

    def keys(self) -> list[str]:
        return [name + key for name in self._NAMES for key in self.layout.suffixes]

    def read(
        self, layer: Any, prefix: str, tensors: Mapping[str, Tensor], device: torch.device
    ) -> None:
        count, width, inner = sizes_of(layer)
        stacks = []
        for name, (k, n) in zip(self._NAMES, [(width, 2 * inner), (inner, width)], strict=True):
            whole = {key: tensors[name + key] for key in self.layout.suffixes}
            for key, tensor in whole.items():
                if tensor.shape[:1] != (count,):
                    raise ValueError(
                        f"{prefix}{name}{key} is {tuple(tensor.shape)}, for {count} experts."
                    )
            each = []
            for expert in range(count):
                own = {key: tensor[expert].to(device) for key, tensor in whole.items()}
                each.append(self._projections(layer, Matrix(prefix + name, own, k, n)))
            stacks += [
                _stacked(prefix + name, role, self.activations) for role in zip(*each, strict=True)
            ]
        _packed_experts.hold(layer, stacks)

    def _projections(self, layer: Any, matrix: Matrix) -> list[tuple[PackedWeights, None]]:
        """One expert's down projection, or its gate and up ones."""
        parts, _ = self.layout.read(matrix)
        pieces = [parts]
        if not matrix.name.endswith("down_proj_"):
            halves = (_experts.halves(layer, part) for part in parts[:2])
            pieces = [
                Parts(codes, scales, parts.format) for codes, scales in zip(*halves, strict=True)
            ]
        return [(_packed(matrix.name + "scales", p, self.activations), None) for p in pieces]

    def write(self, layer: Any) -> Iterator[tuple[str, Tensor]]:
        for name, projections in zip(
            self._NAMES, (layer.projections[:2], layer.projections[2:]), strict=True
        ):
            blocks, scales = [], []
            for expert in range(sizes_of(layer)[0]):
                parts, *up = (projection.packed()[expert].unpack() for projection in projections)
                if up:
                    codes, exponents = (
                        _experts.joined(layer, parts[i], up[0][i]) for i in range(2)
                    )
                    parts = Parts(codes, exponents, parts.format)
                blocks.append(self.layout.write_codes(parts, torch.uint8).cpu())
                scales.append(parts.scales.T.cpu())
            yield name + "blocks", torch.stack(blocks)
            yield name + "scales", torch.stack(scales)
