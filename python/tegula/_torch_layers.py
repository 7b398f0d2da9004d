"""What the layers that `patch` replaces have in common."""

import sys
from collections.abc import Callable
from typing import Any

from torch import Tensor

from tegula import _torch_products
from tegula._torch_autocast import autocast
from tegula._torch_rule import takes, takes_layer


def own_forward(stock: type) -> Callable[..., Any] | None:
    """The `forward` that the class's source defines, or None if something has replaced it."""
    forward = stock.__dict__.get("forward")
    code = getattr(forward, "__code__", None)
    source = getattr(sys.modules.get(stock.__module__), "__file__", None)
    is_own = code is not None and code.co_filename == source and code.co_name == "forward"
    return forward if is_own else None


def linear(x: Tensor, weight: Tensor, depth_axis: int, bias: Tensor | None) -> Tensor | None:
    """The layer's result, or None if it is PyTorch's to compute."""
    if not takes(x, weight, bias):
        return None
    x, weight, bias = autocast(x), autocast(weight), None if bias is None else autocast(bias)
    if not takes_layer(x, weight, depth_axis, bias):
        return None
    b = weight.t() if depth_axis == 1 else weight
    result: Tensor = _torch_products.matmul(x if x.ndim > 1 else x.unsqueeze(0), b, bias)
    return result if x.ndim > 1 else result.squeeze(0)
