"""Layers that hold packed weights in the place of floats."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from tegula import _torch_packed
from tegula._torch_autocast import autocast
from tegula._torch_layers import change_class
from tegula._torch_rule import is_transformed
from tegula._weights import Format, Kind, PackedWeights, common_kind, quantize


class Stored(Protocol):
    """How a matrix of packed weights appears in a state dict: as its checkpoint had it."""

    def keys(self) -> list[str]: ...

    def write(self, weights: PackedWeights, order: Tensor | None) -> dict[str, Tensor]: ...

    def read(
        self, name: str, tensors: Mapping[str, Tensor], like: PackedWeights
    ) -> tuple[PackedWeights, Tensor | None]: ...


def quantized(b: Tensor, format: Format) -> PackedWeights:
    """Scales in 16 bits are the fastest, and err much less than a code does."""
    is_wide = b.dtype not in _torch_packed.TYPES
    weights = quantize(b.bfloat16() if is_wide and format == "int4" else b, format)
    weights.dtype = b.dtype
    return weights


def requantized(b: Tensor, old: PackedWeights) -> PackedWeights:
    """Rounding again would move weights that were only saved and loaded."""
    b = b.detach().to(old.device, old.dtype)
    return old if b.equal(old.dequantize()) else quantized(b, old.format)


class AsFloats:
    """For a layer that `patch` quantised. Its state dict suits the stock model."""

    def __init__(self, depth_axis: int, was_frozen: bool) -> None:
        self.depth_axis, self.was_frozen = depth_axis, was_frozen

    def keys(self) -> list[str]:
        return ["weight"]

    def write(self, weights: PackedWeights, order: None) -> dict[str, Tensor]:
        weight = _torch_packed.unpacked(weights.data, weights._kind, weights.dtype)
        return {"weight": (weight if self.depth_axis == 1 else weight.mT).contiguous()}

    def read(
        self, name: str, tensors: Mapping[str, Tensor], like: PackedWeights
    ) -> tuple[PackedWeights, None]:
        b = tensors["weight"].mT if self.depth_axis == 1 else tensors["weight"]
        if b.shape != like.shape:
            raise ValueError(
                f"{name}.weight is {tuple(tensors['weight'].shape)}, unlike the layer's."
            )
        return requantized(b, like), None


class Projection(nn.Module):  # type: ignore[misc, unused-ignore]
    """Its `weight` is the bytes of a packed matrix, or of a stack of them.

    With activation order, the weights' rows are those of the inputs that `order` lists.
    """

    weight: Tensor
    order: Tensor | None

    def hold(self, weights: PackedWeights, order: Tensor | None = None) -> None:
        self.__dict__.pop("weight", None)
        self.weight = nn.Parameter(weights.data, requires_grad=False)
        self.kind, self.float_type = weights._kind, weights.dtype
        self.register_buffer("order", order, persistent=False)

    def packed(self) -> PackedWeights:
        return PackedWeights(self.weight, self.kind, self.float_type)

    def _apply(self, convert: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        if convert(torch.empty(0, dtype=torch.uint8, device="cpu")).dtype is not torch.uint8:
            raise TypeError("packed weights are bytes, which this would cast. Use to(dtype).")
        # A cast of the model passes over the bytes, but applies to the floats that they stand for.
        self.float_type = convert(torch.empty(0, dtype=self.float_type, device="cpu")).dtype
        return super()._apply(convert, recurse)  # type: ignore[no-untyped-call, unused-ignore]

    def unpacked(self, dtype: torch.dtype) -> Tensor:
        """With a row for each output, and the inputs in their own order."""
        weight = _torch_packed.unpacked(self.weight, self.kind, dtype)
        if self.order is None:
            return weight
        return weight.gather(-1, self.order.argsort(-1).unsqueeze(-2).expand_as(weight))

    def kind_with(self, other: "Projection") -> Kind | None:
        """If one kernel can multiply by both."""
        is_ordered = self.order is not None or other.order is not None
        return None if is_ordered else common_kind(self.kind, other.kind)

    def extra_repr(self) -> str:
        return repr(self.packed())

    # The bytes are private. So a pickle holds codes and scales, and a state dict the owner's own.

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()
        return {**state, "_parameters": {**state["_parameters"], "weight": self.packed()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = state["_parameters"]["weight"]
        super().__setstate__({**state, "_parameters": {**state["_parameters"], "weight": None}})
        self.hold(weights, self.order)

    def _save_to_state_dict(self, *_: Any, **__: Any) -> None:
        pass

    def _load_from_state_dict(self, *_: Any, **__: Any) -> None:
        pass


def take_tensors(
    state: Mapping[str, Tensor],
    prefix: str,
    keys: list[str],
    present: Callable[[], Mapping[str, Tensor]],
    missing: list[str],
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Those under `keys`, and the rest of the state.

    A shard may hold only some of a layer's tensors, and the `present` ones then make up the others.
    """
    own = {prefix + key: key for key in keys}
    given = {key: state[name] for name, key in own.items() if name in state}
    missing.extend(name for name in own if name not in state)
    rest = {name: tensor for name, tensor in state.items() if name not in own}
    return {**present(), **given} if 0 < len(given) < len(keys) else given, rest


def adopt(layer: Any, tensors: Mapping[str, Tensor], metadata: Mapping[str, Any]) -> None:
    """With `assign`, a layer takes the device of what it loads, and the type of floats."""
    if not metadata.get("assign_to_params_buffers"):
        return
    given = next(iter(tensors.values()))
    for part in layer.modules():
        if isinstance(part, Projection):
            old = part.weight
            # A state dict has packed weights on the CPU, wherever its model is.
            device = old.device if given.is_cpu and not old.is_meta else given.device
            data = torch.zeros_like(old, device=device) if old.is_meta else old.to(device)
            dtype = given.dtype if hasattr(layer.stored, "was_frozen") else part.float_type
            part.hold(PackedWeights(data, part.kind, dtype), part.order)


@contextmanager
def hidden_parameters(layer: Any, *names: str) -> Iterator[None]:
    """Keeps them from PyTorch's own handling of a state dict."""
    hidden = {name: layer._parameters.pop(name) for name in names}
    try:
        yield
    finally:
        layer._parameters = {**hidden, **layer._parameters}


def float_type_of(model: nn.Module) -> torch.dtype:
    """That of its activations, which packed weights do not show."""
    floats = (weight.dtype for weight in model.parameters() if weight.is_floating_point())
    return next(floats, torch.bfloat16)


def compile_unpacking(model: nn.Module) -> None:
    """PyTorch needs those kernels to stand in for a product, which is not to wait for them."""
    dtype = float_type_of(model)
    layers = [
        own
        for own in model.modules()
        if isinstance(own, Projection)
        and type(own.weight) is nn.Parameter
        and not own.weight.is_meta
    ]
    for layer in {(own.kind[:-2], own.weight.device): own for own in layers}.values():
        _torch_packed.first_row(layer.weight, layer.kind, dtype)


def takes_packed(x: Tensor) -> bool:
    return x.dtype in _torch_packed.TYPES and not is_transformed()


class PackedLinear(Projection, nn.Linear):  # type: ignore[misc, unused-ignore]
    """A `torch.nn.Linear` with frozen, packed weights. Its input and its bias get gradients."""

    stored: Stored
    stock_class: type

    def forward(self, input: Tensor) -> Tensor:
        x, bias = autocast(input), None if self.bias is None else autocast(self.bias)
        if not takes_packed(x):
            # No kernel takes wider inputs, and narrowing them would lose bits unasked.
            return nn.functional.linear(x, self.unpacked(x.dtype), bias)
        # The product refuses any other width.
        if self.order is not None and x.shape[-1:] == self.order.shape:
            x = x.index_select(-1, self.order)
        rows = x if x.ndim > 1 else x.unsqueeze(0)
        result: Tensor = _torch_packed.matmul(rows, self.weight, bias, None, self.kind, False)
        return result if x.ndim > 1 else result.squeeze(0)

    def _written(self) -> dict[str, Tensor]:
        return self.stored.write(self.packed(), self.order)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        # On the CPU, so that a GPU never holds the weights twice.
        for key, tensor in self._written().items():
            destination[prefix + key] = tensor.cpu()
        if self.bias is not None:
            destination[prefix + "bias"] = self.bias if keep_vars else self.bias.detach()

    def _load_from_state_dict(
        self,
        state: dict[str, Tensor],
        prefix: str,
        metadata: Any,
        strict: bool,
        missing: list[str],
        *lists: Any,
    ) -> None:
        tensors, rest = take_tensors(state, prefix, self.stored.keys(), self._written, missing)
        if tensors:
            adopt(self, tensors, metadata)
            self.hold(*self.stored.read(prefix.removesuffix("."), tensors, self.packed()))
        with hidden_parameters(self, "weight"):
            nn.Module._load_from_state_dict(self, rest, prefix, metadata, strict, missing, *lists)


def pack_linear(layer: Any, weights: PackedWeights, order: Tensor | None, stored: Stored) -> None:
    """Changes a Linear or a Conv1D in place, so that its hooks stay."""
    stock = type(layer)
    change_class(layer, PackedLinear)
    layer.hold(weights, order)
    layer.in_features, layer.out_features = weights.shape
    layer.stored, layer.stock_class = stored, stock


def unpack_linear(layer: PackedLinear, requires_grad: bool) -> None:
    weight, stock = layer.unpacked(layer.float_type), layer.stock_class
    weight = weight if issubclass(stock, nn.Linear) else weight.mT.contiguous()
    layer.weight = nn.Parameter(weight, requires_grad)
    for name in ("order", "kind", "float_type", "stored", "stock_class"):
        delattr(layer, name)
    change_class(layer, stock)
