"""Offers Tegula every mm, addmm and bmm of the process.

They are replaced at the bottom of PyTorch's dispatcher, so autograd, autocast, modes and tensor
subclasses have all had their turn, and remain PyTorch's.
"""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tegula import _torch_speed
from tegula._torch_offered import attempt_matmul
from tegula._torch_rule import TYPES, takes

_lock = threading.Lock()
_library: Any = None


def enable() -> None:
    """Lets Tegula run every `mm`, `addmm` and `bmm` for which it is expected to be faster.

    That covers `a @ b`, `einsum`, `F.linear`, `MultiheadAttention` and their gradients, on all
    threads. Products on the CPU count only if `TEGULA_DEVICE` names an emulator by now.
    """
    global _library
    if not hasattr(torch.library, "get_kernel"):
        raise RuntimeError(f"enable needs PyTorch 2.9 or later, and this is {torch.__version__}.")
    keys = ["CUDA"] if torch.backends.cuda.is_built() else []
    if not _torch_speed.objection(torch.device("cpu"), torch.bfloat16, None, False):
        keys.append("CPU")
    with _lock, warnings.catch_warnings():
        if _library is not None:
            return
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        _library = torch.library.Library("aten", "IMPL")
        for key in keys:
            for name, attempt in (("mm", _mm), ("addmm", _addmm), ("bmm", _bmm)):
                stock = torch.library.get_kernel(f"aten::{name}", key)
                _library.impl(name, _or_else(attempt, stock), key, with_keyset=True)


def disable() -> None:
    """Undoes `enable`. Patched models stay patched."""
    global _library
    with _lock:
        if _library is not None:
            _library._destroy()
            _library = None


def _or_else(attempt: Callable[..., Tensor | None], stock: Any) -> Callable[..., Any]:
    def kernel(keys: Any, *arguments: Any, **keywords: Any) -> Any:
        result = attempt(*arguments, **keywords)
        return stock.call_boxed(keys, *arguments, **keywords) if result is None else result

    return kernel


def _mm(a: Tensor, b: Tensor) -> Tensor | None:
    return _offer(a, b, None) if a.ndim == b.ndim == 2 else None


def _bmm(a: Tensor, b: Tensor) -> Tensor | None:
    return _offer(a, b, None) if a.ndim == b.ndim == 3 and a.shape[0] == b.shape[0] else None


def _addmm(bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor | None:
    is_layer = a.ndim == b.ndim == 2 and bias.shape == b.shape[1:] and alpha == beta == 1
    return _offer(a, b, bias) if is_layer else None


def _offer(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor | None:
    """PyTorch also keeps what is malformed, and so raises its own errors."""
    if not (_torch_speed.pays(a, b, -1, None) and takes(a, b, bias)):
        return None
    others = (b,) if bias is None else (b, bias)
    if a.dtype not in TYPES or a.shape[-1] != b.shape[-2]:
        return None
    if any(other.dtype is not a.dtype or other.device != a.device for other in others):
        return None
    with torch.no_grad():  # autograd has recorded the operator already
        return attempt_matmul(a, b, bias, None)
