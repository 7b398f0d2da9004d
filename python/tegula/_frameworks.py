"""What DLPack leaves to each framework: allocation, streams and the names of types.

No framework is imported here. Whoever holds one of its arrays has done that already.
"""

import functools
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from tegula import _native


class Framework(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def export(self, array: Any) -> object:
        """A DLPack capsule of the array's elements, in order with the current stream."""

    @abstractmethod
    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        """A new array on the device of `like`."""

    def dtype(self, name_or_type: Any) -> Any:
        return self.module.dtype(name_or_type)

    def check_detached(self, *arrays: Any) -> None:  # noqa: B027
        """Raises if the product would cut a gradient off. Some arrays may be None."""

    def prepare_output(self, out: Any) -> None:  # noqa: B027
        """Raises unless the caller's `out` can be written in place."""

    def run(self, product: _native.Product, out: Any) -> None:
        product.run(0)

    def use_stream(self, stream: Any, array: Any) -> AbstractContextManager[Any]:
        raise TypeError("matmul: stream is only for PyTorch and CuPy arrays on a GPU.")


def _exportable(array: Any) -> Any:
    """The types of ml_dtypes, such as bfloat16, cross DLPack as integers of their size."""
    return array if array.dtype.char in "efdbi" else array.view(f"u{array.itemsize}")


class NumPy(Framework):
    def export(self, array: Any) -> object:
        if isinstance(array, self.module.ma.MaskedArray):
            raise TypeError("matmul: a masked array would lose its mask. Pass array.filled(0).")
        if not (array.flags.aligned and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="))
        # Read-only arrays, such as broadcast views, need version 1.
        return _exportable(array).__dlpack__(max_version=(1, 0))

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        return self.module.empty(shape, self.module.dtype(dtype).newbyteorder("="))

    def prepare_output(self, out: Any) -> None:
        if not (out.flags.writeable and out.flags.aligned and out.dtype.isnative):
            raise ValueError(
                f"matmul: out, of shape {out.shape}, must be writeable, aligned and in this "
                "machine's byte order."
            )


class PyTorch(Framework):
    def export(self, array: Any) -> object:
        if array.is_neg():
            array = array.resolve_neg()
        try:
            # Several times faster than __dlpack__, and it leaves the streams alone.
            return self.module.to_dlpack(array)
        except (BufferError, RuntimeError) as error:
            raise ValueError(
                f"matmul: a {array.layout} tensor of shape {tuple(array.shape)} on {array.device} "
                "has no strided memory to read."
            ) from error

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        if shape and dtype is like.dtype:
            return like.new_empty(*shape)  # the form that PyTorch parses fastest
        return like.new_empty(shape, dtype=dtype)

    def dtype(self, name_or_type: Any) -> Any:
        dtype = name_or_type
        if isinstance(dtype, str):
            dtype = getattr(self.module, dtype, None)
        if not isinstance(dtype, self.module.dtype):
            raise TypeError(f"matmul: out_dtype is {name_or_type!r}; it must be a torch.dtype.")
        return dtype

    def check_detached(self, *arrays: Any) -> None:
        for array in arrays:
            if array is not None and array.requires_grad and self.module.is_grad_enabled():
                raise ValueError(
                    f"matmul: a tensor of shape {tuple(array.shape)} requires a gradient, which "
                    "tegula.matmul does not record.\n  Use tegula.torch.matmul, or detach it."
                )

    def prepare_output(self, out: Any) -> None:
        if out.is_neg():
            raise ValueError("matmul: out is a negated view, which cannot be written in place.")
        # Lets autograd see that a tensor it saved has changed.
        self.module.autograd.graph.increment_version(out)

    def run(self, product: _native.Product, out: Any) -> None:
        # current_stream() builds an object, which takes as long as the launch.
        product.run(
            self.module._C._cuda_getCurrentRawStream(out.get_device()) if out.is_cuda else 0
        )

    def use_stream(self, stream: Any, array: Any) -> AbstractContextManager[Any]:
        if not isinstance(stream, self.module.cuda.Stream):
            raise TypeError(f"matmul: stream is {stream!r}; it must be a torch.cuda.Stream.")
        if stream.device != array.device:
            raise ValueError(f"matmul: stream is on {stream.device}, but a is on {array.device}.")
        context: AbstractContextManager[Any] = self.module.cuda.stream(stream)
        return context


class CuPy(Framework):
    def export(self, array: Any) -> object:
        return _exportable(array).__dlpack__(stream=-1)

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        with like.device:
            return self.module.empty(shape, dtype)

    def run(self, product: _native.Product, out: Any) -> None:
        product.run(self.module.cuda.get_current_stream(out.device.id).ptr)

    def use_stream(self, stream: Any, array: Any) -> AbstractContextManager[Any]:
        if not isinstance(stream, self.module.cuda.Stream | self.module.cuda.ExternalStream):
            raise TypeError(f"matmul: stream is {stream!r}; it must be a cupy.cuda.Stream.")
        if stream.device_id not in (-1, array.device.id):
            raise ValueError(
                f"matmul: stream is on GPU {stream.device_id}, but a is on GPU {array.device.id}."
            )
        context: AbstractContextManager[Any] = stream
        return context


class Jax(Framework):
    """JAX does not show its stream, so a product waits for its inputs and then for itself."""

    def export(self, array: Any) -> object:
        if isinstance(array, self.module.core.Tracer):
            raise TypeError("matmul: it cannot be traced. Call it outside jit, grad and vmap.")
        return array.block_until_ready().__dlpack__()

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        (device,) = like.devices()
        # A scalar could share the memory of a constant. The result of a reshape cannot.
        return self.module.numpy.empty(shape or [1], dtype, device=device).reshape(shape)

    def dtype(self, name_or_type: Any) -> Any:
        return self.module.numpy.dtype(name_or_type)

    def prepare_output(self, out: Any) -> None:
        raise TypeError("matmul: JAX arrays are immutable, so there can be no out.")

    def run(self, product: _native.Product, out: Any) -> None:
        product.run(0)
        kind, number = out.__dlpack_device__()
        if backend := _GPU_BACKENDS.get(kind):
            _native.synchronize(f"{backend}:{number}")


_GPU_BACKENDS = {2: "cuda", 10: "hip"}  # by DLPack's device type
_ARRAY_CLASSES = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
)
_by_class: dict[type, Framework] = {}


@functools.cache
def _instance(kind: type[Framework], module: Any) -> Framework:
    return kind(module)


def framework_of(name: str, array: Any) -> Framework:
    if framework := _by_class.get(type(array)):
        return framework
    for module_name, class_name, kind in _ARRAY_CLASSES:
        module = sys.modules.get(module_name)
        if module is not None and isinstance(array, getattr(module, class_name)):
            return _by_class.setdefault(type(array), _instance(kind, module))
    raise TypeError(
        f"matmul: {name} is a {type(array).__name__}; it must be a NumPy, PyTorch, CuPy or JAX "
        "array."
    )
