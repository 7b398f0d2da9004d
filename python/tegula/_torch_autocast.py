"""Casts as autocast does for a product, with a cache that lasts exactly as long as PyTorch's."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


class _Casts(dict[tuple[int, int, torch.dtype, bool], tuple[Tensor, Tensor]]):
    """Each weight and its cast. The weight is held so that its id stays its own."""


_thread = threading.local()


def _casts_of_this_region(like: Tensor) -> _Casts:
    casts: _Casts | None = _thread.casts() if hasattr(_thread, "casts") else None
    if casts is None:
        # PyTorch's cache cannot be read from Python. But the cast that it keeps of a witness keeps
        # the witness alive, and with it ours, until the region ends or the cache is cleared.
        witness = torch.empty(0, 0, dtype=torch.float32, device=like.device, requires_grad=True)
        casts = witness.__dict__["casts"] = _Casts()
        _thread.casts = weakref.ref(casts)
        unseen = torch.autograd.graph.saved_tensors_hooks(lambda _: None, lambda _: None)
        with torch.enable_grad(), unseen:
            torch.mm(witness, witness)
    return casts


@contextmanager
def plain_mode(beside: Tensor) -> Iterator[None]:
    """For an operator's own steps, whose stand-ins must keep their types and record nothing."""
    with torch.no_grad(), torch.autocast(beside.device.type, enabled=False):
        yield


def autocast_type(tensor: Tensor) -> torch.dtype:
    """The type in which a product would read the tensor."""
    if not torch._C._is_any_autocast_enabled():
        return tensor.dtype
    kind = tensor.device.type
    if kind == "meta" or not torch.is_autocast_enabled(kind):
        return tensor.dtype
    if not tensor.is_floating_point() or tensor.dtype == torch.float64:
        return tensor.dtype
    return torch.get_autocast_dtype(kind)


def autocast(tensor: Tensor) -> Tensor:
    if not torch._C._is_any_autocast_enabled():
        return tensor
    dtype = autocast_type(tensor)
    if dtype == tensor.dtype:
        return tensor
    if (
        torch.compiler.is_compiling()
        or not (tensor.dtype is torch.float32 and tensor.requires_grad and tensor.is_leaf)
        or tensor._is_view()
        or not torch.is_autocast_cache_enabled()
        or torch.is_inference_mode_enabled()
        or not torch._C._autograd._saved_tensors_hooks_is_enabled()
    ):
        return tensor.to(dtype)
    casts = _casts_of_this_region(tensor)
    key = id(tensor), tensor._version, dtype, torch.is_grad_enabled()
    if key not in casts:
        casts[key] = tensor, tensor.to(dtype)
    return casts[key][1]
