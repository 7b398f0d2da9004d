import enum
from collections.abc import Callable, Sequence

version: str

class NarrowType(enum.Enum):
    bfloat16 = ...
    float8_e4m3fn = ...
    float8_e5m2 = ...

class Array:
    @staticmethod
    def nowhere(
        shape: Sequence[int], strides: Sequence[int], type: str, address: int, /
    ) -> Array: ...
    def packed(self, kind: Sequence[int], /) -> Array: ...
    def without_memory(self) -> Array: ...
    def is_contiguous(self) -> bool: ...
    def reach(self) -> int: ...
    def kernel_device(self) -> str: ...

class Exchange:
    @staticmethod
    def find(capsule: object) -> Exchange | None: ...
    def view(self, array: object, /) -> Array: ...

def from_capsule(
    capsule: object, type: NarrowType | None = None, on_host: bool = False, is_new: bool = False
) -> Array: ...
def synchronize(array: Array, /) -> None: ...

class Precision(enum.Enum):
    full = ...
    tf32 = ...
    tf32x3 = ...

class Options:
    max_sms: int
    precision: Precision
    fast_accumulation: bool
    batch_invariant: bool

class Stop:
    def request(self) -> None: ...

class Product:
    def __init__(
        self,
        a: Array,
        b: Array,
        out: Array,
        c: Array | None,
        gate: Array | None,
        offsets: Array | None,
        scale_a: Array | None,
        scale_b: Array | None,
        scale_gate: Array | None,
        epilogue: Sequence[tuple[int, Array | float | None]],
        alpha: float,
        beta: float,
        options: Options,
        zeroes_d: bool,
        zeroes_saves: bool,
        a_rows: Array | None,
    ) -> None: ...
    def run(self, stream: int, framework: object, beside: object, waits: bool, /) -> bool: ...
    def load(self) -> None: ...
    def explain(self) -> str: ...
    def tune(self, stop: Stop, /) -> tuple[str, float, float]: ...

class NumPyShortcut:
    def __init__(self, numpy: object, framework: object, /) -> None: ...
    def multiply(
        self, a: object, b: object, bias: object, options: Options, waits: bool, kind: object, /
    ) -> object: ...

class TorchShortcut:
    def __init__(self, torch: object, framework: object, exchange: Exchange, /) -> None: ...
    def multiply_gated(
        self, a: object, gate: object, up: object, activation: str, options: Options, waits: bool, /
    ) -> object: ...
    def plain_view(self, tensor: object, /) -> Array | None: ...
    def run_mlp(self, *arguments: object) -> object: ...
    def differentiate_mlp(self, *arguments: object) -> object: ...
    def train_experts(self, *arguments: object) -> bool: ...
    def experts_through_down(self, *arguments: object) -> bool: ...
    def experts_through_first(self, *arguments: object) -> object: ...
    def run_loss(self, *arguments: object) -> bool: ...
    def mix_experts(
        self,
        x: object,
        choices: object,
        weights: object,
        first: object,
        down: object,
        has_output_rows: bool,
        gate: str | tuple[object, ...],
        waits: bool,
        /,
    ) -> object: ...
    def multiply(
        self,
        a: object,
        b: object,
        bias: object,
        options: Options,
        waits: bool = True,
        kind: Sequence[int] | None = None,
        /,
    ) -> object: ...

def result_shape(a: Array, b: Array, offsets: Array | None, a_rows: Array | None) -> list[int]: ...
def term(name: str, /) -> int: ...
def warm(
    products: Sequence[Product],
    arch: str,
    folder: str,
    progress: Callable[[int, int], None] | None,
    stop: Stop,
    /,
) -> int: ...
def packed_bytes(kind: Sequence[int], /) -> int: ...
def quantize(
    b: Array,
    format: int,
    group_size: int | None,
    has_zeros: bool,
    stream: int,
    allocate: Callable[[int], Array],
) -> list[int]: ...
def pack(
    codes: Array,
    scales: Array,
    zeros: Array | None,
    global_scale: Array | None,
    format: int,
    stream: int,
    allocate: Callable[[int], Array],
) -> list[int]: ...
def dequantize(weights: Array, out: Array, first_row: int, stream: int, /) -> None: ...
def unpack(
    weights: Array,
    codes: Array,
    scales: Array,
    zeros: Array | None,
    global_scale: Array | None,
    stream: int,
) -> None: ...
def route(
    choices: Array,
    offsets: Array,
    rows: Array,
    sources: Array,
    tokens: Array,
    stream: int,
    waits: bool,
    /,
) -> bool: ...
def warm_route(choices: Array, /) -> None: ...
def sum_rows(
    x: Array, indices: Array, weights: Array | None, out: Array, stream: int, waits: bool
) -> bool: ...
def warm_sum_rows(x: Array, indices: Array, weights: Array | None, out: Array) -> None: ...

class Dim3:
    def __init__(self, x: int, y: int, z: int, /) -> None: ...

class Kernel:
    def may_write(self, parameter: int, /) -> bool: ...
    def launch(
        self,
        arguments: list[Array | tuple[bytes, int]],
        grid: Dim3 | None,
        block: Dim3,
        cluster: int,
        shared_bytes: int,
        stream: int,
    ) -> None: ...

class TileKernel:
    def may_write(self, parameter: int, /) -> bool: ...
    def launch(self, arguments: list[object], grid: Dim3 | None, stream: int) -> None: ...

class Program:
    def __init__(self, source: str, defines: Sequence[str], /) -> None: ...
    @staticmethod
    def from_file(path: str, defines: Sequence[str], /) -> Program: ...
    def kernel(self, device: str, entry: str, /) -> Kernel: ...
    def tile_kernel(self, device: str, function: str, /) -> TileKernel: ...
