"""What DLPack leaves to each framework: allocation, streams and the names of types.

No framework is imported here. Whoever holds one of its arrays has done that already.
"""

import functools
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from tegula import _native

_DLPACK_VERSION = 1, 1  # the first with FP8
_LARGEST_WORKSPACE_STEP = 32 << 20


class Framework(ABC):
    def __init__(self, module: Any, array_class: Any) -> None:
        self.module = module
        self.array_class = array_class
        # Computes `a @ b + bias` with less host time, or declines by returning None.
        self.shortcut: Callable[..., Any] = lambda *_: None
        self.gated_shortcut: Callable[..., Any] = self.shortcut
        self.experts_shortcut: Callable[..., Any] = self.shortcut
        self.expert_training_shortcuts: tuple[Callable[..., Any], ...] = (self.shortcut,) * 3
        self.mlp_shortcut: Callable[..., Any] = self.shortcut
        self.mlp_gradient_shortcut: Callable[..., Any] = self.shortcut
        self.loss_shortcut: Callable[..., Any] = self.shortcut

    @abstractmethod
    def view(self, name: str, array: Any) -> _native.Array:
        """The array's elements, in order with the current stream. `name` is for errors."""

    def view_new(self, array: Any) -> _native.Array:
        """The same for what `empty` returned, which needs no checks."""
        return self.view("out", array)

    @abstractmethod
    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        """A new contiguous array on the device of `like`."""

    def filled(self, like: Any, value: float) -> Any:
        """A 1 x 1 matrix of float32 on the device of `like`."""
        return self.module.full_like(self.empty(like, [1, 1], self.dtype("float32")), value)

    def dtype(self, name_or_type: Any) -> Any:
        return self.module.dtype(name_or_type)

    def describe(self, name: str, array: Any) -> _native.Array:
        """All that planning needs of the array, which keeps none of its memory alive."""
        return self.view(name, array).without_memory()

    def workspace(self, beside: Any, size: int) -> _native.Array:
        """At least that many bytes, which go back to the framework in its stream's order."""
        # A pool reuses a block only for a request that fits, so few sizes mean few blocks.
        step = min(1 << size.bit_length(), _LARGEST_WORKSPACE_STEP)
        return self.view_new(self.empty(beside, [-(-size // step) * step], self.dtype("uint8")))

    def make_room(self) -> None:  # noqa: B027
        """Gives the driver back the memory that the framework caches."""

    def raise_out_of_memory(self, message: str) -> NoReturn:
        raise MemoryError(message)

    def check_call(self) -> None:  # noqa: B027
        """Raises if the framework is recording operations, among which ours would be missing."""

    def without_gradients(self) -> AbstractContextManager[Any]:
        """A context in which `view` takes an array whose gradient is wanted."""
        return nullcontext()

    def check_writable(self, array: Any) -> None:  # noqa: B027
        """Raises unless writes through `view` would reach the caller's array."""

    def note_write(self, array: Any) -> None:  # noqa: B027
        """Tells the framework that the array's elements change."""

    def finish(self, array: Any) -> None:  # noqa: B027
        """Waits for the work on the array's device, if the framework hides its stream."""

    def current_stream(self, array: Any) -> int:
        return 0

    def use_stream(self, stream: Any, array: Any) -> AbstractContextManager[Any]:
        raise TypeError("stream is only for PyTorch and CuPy arrays on a GPU.")

    def _foreign(self, name: str, array: Any) -> TypeError:
        own = type(framework_of(name, array)).__name__
        return TypeError(
            f"{name}, {_described(array)}, is from {own}, but the first array is from "
            f"{type(self).__name__}; they must be from one framework."
        )


def _described(array: Any) -> str:
    return f"{tuple(array.shape)} of {array.dtype}"


@functools.cache
def type_name(dtype: Any) -> str:
    """Such as "bfloat16", in every framework."""
    return getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")


@functools.cache
def _narrow_type(dtype: Any) -> _native.NarrowType | None:
    return _native.NarrowType.__members__.get(dtype.name)


def _capsule(name: str, array: Any, **request: Any) -> object:
    try:
        try:
            return array.__dlpack__(max_version=_DLPACK_VERSION, **request)
        except TypeError:  # the framework is older than that keyword
            return array.__dlpack__(**request)
    except BufferError as error:
        raise TypeError(
            f"{name} is {_described(array)}, which DLPack cannot carry: {error}"
        ) from error


def _view_ndarray(name: str, array: Any, on_host: bool, **request: Any) -> _native.Array:
    """The types of ml_dtypes, such as bfloat16, cross DLPack as integers of their size."""
    narrow_type = _narrow_type(array.dtype)
    if narrow_type is None:
        return _native.from_capsule(_capsule(name, array, **request), None, on_host)
    bits = array.view(f"u{array.itemsize}")
    return _native.from_capsule(_capsule(name, bits, **request), narrow_type, on_host)


class NumPy(Framework):
    def __init__(self, module: Any, array_class: Any) -> None:
        super().__init__(module, array_class)
        self.shortcut = _native.NumPyShortcut(module, self).multiply

    def view(self, name: str, array: Any) -> _native.Array:
        if not isinstance(array, self.array_class):
            raise self._foreign(name, array)
        if isinstance(array, self.module.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask. Pass array.filled(0).")
        if not (array.flags.aligned and array.dtype.isnative):
            array = array.astype(array.dtype.newbyteorder("="))
        return _view_ndarray(name, array, on_host=True)

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        return self.module.empty(shape, self.module.dtype(dtype).newbyteorder("="))

    def check_writable(self, array: Any) -> None:
        if not (array.flags.writeable and array.flags.aligned and array.dtype.isnative):
            raise ValueError(
                f"an output, {_described(array)}, must be writable, aligned and in this machine's "
                "byte order."
            )


class PyTorch(Framework):
    def __init__(self, module: Any, array_class: Any) -> None:
        super().__init__(module, array_class)
        # Both ways leave the streams alone, and are several times faster than __dlpack__.
        table = getattr(array_class, "__dlpack_c_exchange_api__", None)  # since PyTorch 2.10
        exchange = _native.Exchange.find(table)
        self._export = self._export_by_capsule if exchange is None else exchange.view
        self._plain_view: Callable[[Any], _native.Array | None] = lambda _: None
        if exchange is not None:
            shortcuts = _native.TorchShortcut(module, self, exchange)
            self.shortcut, self.experts_shortcut = shortcuts.multiply, shortcuts.mix_experts
            self.gated_shortcut, self._plain_view = shortcuts.multiply_gated, shortcuts.plain_view
            self.expert_training_shortcuts = (
                shortcuts.train_experts,
                shortcuts.experts_through_down,
                shortcuts.experts_through_first,
            )
            self.mlp_shortcut = shortcuts.run_mlp
            self.mlp_gradient_shortcut = shortcuts.differentiate_mlp
            self.loss_shortcut = shortcuts.run_loss
        self._plain_classes = array_class, module.nn.Parameter

    def _export_by_capsule(self, array: Any, /) -> _native.Array:
        return _native.from_capsule(self.module.to_dlpack(array))

    def _check_class(self, name: str, array: Any) -> None:
        if not isinstance(array, self.array_class):
            raise self._foreign(name, array)
        # Such a tensor exports an address, though its elements are elsewhere or nowhere.
        if type(array).__torch_dispatch__ is not self.array_class.__torch_dispatch__:
            raise TypeError(
                f"{name}, {_described(array)}, is a {type(array).__name__}, which computes its own "
                "operators.\n  Pass a plain tensor, or for a DTensor use tegula.torch.matmul."
            )

    def view(self, name: str, array: Any) -> _native.Array:
        if (plain := self._plain_view(array)) is not None:
            return plain
        if type(array) not in self._plain_classes:
            self._check_class(name, array)
        if array.requires_grad and self.module.is_grad_enabled():
            raise ValueError(
                f"{name}, {_described(array)}, requires a gradient, which only the functions of "
                "tegula.torch record.\n  Use one of those, or detach it."
            )
        forward_mode = self.module.autograd.forward_ad
        if forward_mode._current_level >= 0 and forward_mode.unpack_dual(array).tangent is not None:
            raise ValueError(
                f"{name}, {_described(array)}, has a forward-mode tangent, which would be lost.\n"
                "  Use tegula.torch.matmul."
            )
        if array._is_zerotensor():
            array = self.module.zeros(array.shape, dtype=array.dtype, device=array.device)
        view = self._view_stored(name, array)
        return self._export(array.clone()) if self._needs_copy(array) else view

    @staticmethod
    def _needs_copy(array: Any) -> bool:
        return bool(array.is_neg() or array.data_ptr() % array.element_size())

    def _view_stored(self, name: str, array: Any) -> _native.Array:
        try:
            view, storage = self._export(array), array.untyped_storage()
            size = storage.nbytes() if storage.data_ptr() else 0
        except (BufferError, RuntimeError) as error:
            shape = "nested" if array.is_nested else _described(array)
            raise ValueError(
                f"{name}, {shape}, is {array.layout} on {array.device}, and has no plain strided "
                "memory to read.\n  Under a transform of torch.func, use tegula.torch.matmul."
            ) from error
        needed = array.storage_offset() * array.element_size() + view.reach()
        if size < needed and view.reach() > 0:
            raise ValueError(
                f"{name}, {_described(array)}, needs {needed} bytes of its storage, which has "
                f"{size}.\n  Was the storage resized or freed?"
            )
        return view

    def view_new(self, array: Any) -> _native.Array:
        if type(array) is not self.array_class:
            self._check_class("the result", array)
        return self._view_stored("the result", array)

    def describe(self, name: str, array: Any) -> _native.Array:
        if not (isinstance(array, self.array_class) and array.is_meta):
            return super().describe(name, array)
        address = array.storage_offset() * array.element_size()
        return _native.Array.nowhere(array.shape, array.stride(), type_name(array.dtype), address)

    def make_room(self) -> None:
        if not self.module.cuda.is_current_stream_capturing():
            self.module.cuda.empty_cache()

    def raise_out_of_memory(self, message: str) -> NoReturn:
        raise self.module.cuda.OutOfMemoryError(message)

    def check_call(self) -> None:
        core = self.module._C
        if core._is_tracing() or (
            (core._len_torch_dispatch_stack() or core._len_torch_function_stack())
            and self.module.fx.experimental.proxy_tensor.get_proxy_mode() is not None
        ):
            raise TypeError(
                "this call cannot be traced by jit.trace, make_fx or export, whose graph would "
                "lack it.\n  Use the products of tegula.torch."
            )

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        if shape and dtype is like.dtype:
            return like.new_empty(*shape)  # the form that PyTorch parses fastest
        return like.new_empty(shape, dtype=dtype)

    def dtype(self, name_or_type: Any) -> Any:
        dtype = name_or_type
        if isinstance(dtype, str):
            dtype = getattr(self.module, dtype, None)
        if not isinstance(dtype, self.module.dtype):
            raise TypeError(f"out_dtype is {name_or_type!r}; it must be a torch.dtype.")
        return dtype

    def without_gradients(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = self.module.no_grad()
        return context

    def check_writable(self, array: Any) -> None:
        if array._is_zerotensor() or self._needs_copy(array):
            raise ValueError(
                f"an output, {_described(array)}, is a negated view, misaligned or an immutable "
                "zero, and cannot be written in place."
            )

    def note_write(self, array: Any) -> None:
        # Lets autograd see that a tensor it saved has changed.
        self.module.autograd.graph.increment_version(array)

    def current_stream(self, array: Any) -> int:
        # torch.cuda.current_stream() builds an object, which takes as long as the launch.
        device = array.get_device()
        pointer: int = self.module._C._cuda_getCurrentRawStream(device) if device >= 0 else 0
        return pointer

    def use_stream(self, stream: Any, array: Any) -> AbstractContextManager[Any]:
        if not isinstance(stream, self.module.cuda.Stream):
            raise TypeError(f"stream is {stream!r}; it must be a torch.cuda.Stream.")
        if stream.device != array.device:
            raise ValueError(f"stream is on {stream.device}, but the arrays are on {array.device}.")
        context: AbstractContextManager[Any] = self.module.cuda.stream(stream)
        return context


class CuPy(Framework):
    def view(self, name: str, array: Any) -> _native.Array:
        if not isinstance(array, self.array_class):
            raise self._foreign(name, array)
        # The work goes on CuPy's own stream, so there is nothing to wait for.
        return _view_ndarray(name, array, on_host=False, stream=-1)

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        with like.device:
            return self.module.empty(shape, dtype)

    def make_room(self) -> None:
        self.module.get_default_memory_pool().free_all_blocks()

    def current_stream(self, array: Any) -> int:
        pointer: int = self.module.cuda.get_current_stream(array.device.id).ptr
        return pointer

    def use_stream(self, stream: Any, array: Any) -> AbstractContextManager[Any]:
        if not isinstance(stream, self.module.cuda.Stream | self.module.cuda.ExternalStream):
            raise TypeError(f"stream is {stream!r}; it must be a cupy.cuda.Stream.")
        if stream.device_id not in (-1, array.device.id):
            raise ValueError(
                f"stream is on GPU {stream.device_id}, but the arrays are on GPU {array.device.id}."
            )
        context: AbstractContextManager[Any] = stream
        return context


class Jax(Framework):
    _lent = threading.local()

    def view(self, name: str, array: Any) -> _native.Array:
        if not isinstance(array, self.array_class):
            raise self._foreign(name, array)
        if isinstance(array, self.module.core.Tracer):
            raise TypeError("Tegula cannot be traced. Call it outside jit, grad and vmap.")
        return _native.from_capsule(_capsule(name, array.block_until_ready()))

    def view_new(self, array: Any) -> _native.Array:
        if isinstance(array, self.module.core.Tracer):
            raise TypeError("Tegula cannot be traced. Call it outside jit, grad and vmap.")
        return _native.from_capsule(_capsule("out", array.block_until_ready()), is_new=True)

    def workspace(self, beside: Any, size: int) -> _native.Array:
        # JAX would reuse the memory on a stream of its own, so it is kept until the product ends.
        view = super().workspace(beside, size)
        self._lent.__dict__.setdefault("views", []).append(view)
        return view

    def finish(self, array: Any) -> None:
        _native.synchronize(self.view_new(array))
        self._lent.__dict__.clear()

    def empty(self, like: Any, shape: list[int], dtype: Any) -> Any:
        (device,) = like.devices()
        # A scalar could share the memory of a constant. The result of a reshape cannot.
        return self.module.numpy.empty(shape or [1], dtype, device=device).reshape(shape)

    def filled(self, like: Any, value: float) -> Any:
        return self.empty(like, [1, 1], self.dtype("float32")).at[:].set(value)

    def dtype(self, name_or_type: Any) -> Any:
        return self.module.numpy.dtype(name_or_type)

    def check_writable(self, array: Any) -> None:
        raise TypeError("JAX arrays are immutable, so none can be an output.")


_ARRAY_CLASSES = (
    ("numpy", "ndarray", NumPy),
    ("torch", "Tensor", PyTorch),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
)
_by_class: dict[type, Framework] = {}


@functools.cache
def _instance(kind: type[Framework], module: Any, array_class: type) -> Framework:
    return kind(module, array_class)


def find_framework(value: object) -> Framework | None:
    """None for anything but an array."""
    if framework := _by_class.get(type(value)):
        return framework
    for module_name, class_name, kind in _ARRAY_CLASSES:
        module = sys.modules.get(module_name)
        if module is not None and isinstance(value, array_class := getattr(module, class_name)):
            return _by_class.setdefault(type(value), _instance(kind, module, array_class))
    return None


def framework_of(name: str, array: object) -> Framework:
    if framework := _by_class.get(type(array)) or find_framework(array):
        return framework
    raise TypeError(
        f"{name} is of type {type(array).__name__}; it must be a NumPy, PyTorch, CuPy or JAX array."
    )
