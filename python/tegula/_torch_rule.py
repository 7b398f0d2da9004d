"""The one rule for what Tegula can take from PyTorch without a change of meaning.

All that it does not list stays with PyTorch. Whether taking it pays is for _torch_speed to say.
"""

import functools
import operator

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._device import DeviceContext

from tegula._torch_recompute import as_in_first_pass

TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
PLAIN_CLASSES = (Tensor, torch.nn.Parameter)

# DTensor splits the operator into products of plain tensors: see _torch_sharding.
SHARDED_CLASSES: tuple[type, ...] = ()
if torch.distributed.is_available():
    from torch.distributed.tensor import DTensor

    SHARDED_CLASSES = (DTensor,)


def _all_but(*names: str) -> int:
    keys = (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, name)) for name in names)
    return ~int(functools.reduce(operator.or_, keys).raw_repr())


# Whatever changes the meaning of an operator adds a dispatch key to a tensor or to the thread:
# sparse, nested, zero, negated and named tensors, transforms, tracers and dispatch modes.
_OTHER_KEYS = _all_but(
    "ADInplaceOrView",
    "AutocastCPU",
    "AutocastCUDA",
    "AutogradCPU",
    "AutogradCUDA",
    "BackendSelect",
    "CPU",
    "CUDA",
)


def _is_transformed() -> bool:
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


def is_transformed() -> bool:
    """Whether forward mode or a transform of torch.func is on."""
    return as_in_first_pass(_is_transformed())


def _is_plain_thread() -> bool:
    core = torch._C
    modes = core._len_torch_function_stack()
    return not core._dispatch_tls_local_include_set().raw_repr() & _OTHER_KEYS and (
        modes == 0 or (modes == 1 and type(core._get_function_stack_at(0)) is DeviceContext)
    )


def is_plain_inference() -> bool:
    """Whether a native shortcut may be asked at once. It looks at the tensors itself."""
    return (
        not (torch.compiler.is_compiling() or torch.is_grad_enabled())
        and not torch._C._is_any_autocast_enabled()
        and _is_plain_thread()
    )


def _is_plain(tensor: Tensor) -> bool:
    return (
        type(tensor) in PLAIN_CLASSES
        and not torch._C._dispatch_keys(tensor).raw_repr() & _OTHER_KEYS
        and not tensor.data_ptr() % tensor.element_size()
    )


def _takes_compiled(tensors: list[Tensor]) -> bool:
    """What the compiler can know of the same. The operators cope with the rest when they run."""
    # PyTorch 2.10 takes is_exporting() to be true under any torch.compile, and cannot trace
    # _is_torch_function_mode_enabled().
    return not (
        torch.compiler._is_exporting_flag or torch._C._len_torch_function_stack() > 0
    ) and all(
        type(tensor) in PLAIN_CLASSES + SHARDED_CLASSES
        and tensor.layout == torch.strided
        and not tensor.is_nested
        and tensor.device.type in ("cpu", "cuda")
        for tensor in tensors
    )


def takes(*arguments: Tensor | None) -> bool:
    """Whether a product of these tensors is all that PyTorch would do with them here and now."""
    tensors = [argument for argument in arguments if argument is not None]
    if torch.compiler.is_compiling():
        return not _is_transformed() and _takes_compiled(tensors)
    if not as_in_first_pass(not _is_transformed() and _is_plain_thread()):
        return False
    if type(tensors[0]) in SHARDED_CLASSES:
        tensors = [getattr(tensor, "_local_tensor", None) for tensor in tensors]  # type: ignore[misc, unused-ignore]
    return all(map(_is_plain, tensors))


def takes_layer(x: Tensor, weight: Tensor, depth_axis: int, bias: Tensor | None) -> bool:
    """Whether they are the operands of a well-formed linear layer. They have passed `takes`."""
    return (
        x.dtype in TYPES
        and weight.dtype is x.dtype
        and weight.device == x.device
        and weight.ndim == 2
        and x.ndim > 0
        and x.shape[-1] == weight.shape[depth_axis]
        and (
            bias is None
            or (
                bias.dtype is x.dtype
                and bias.device == x.device
                and bias.shape == (weight.shape[1 - depth_axis],)
            )
        )
    )
