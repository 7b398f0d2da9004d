import enum
from collections.abc import Sequence

version: str

class ElementType(enum.Enum):
    float16 = 0
    bfloat16 = 1
    float32 = 2
    float64 = 3
    float8_e4m3fn = 4
    float8_e5m2 = 5
    int8 = 6
    int32 = 7

class Array:
    def __init__(self, capsule: object, element_type: ElementType, /) -> None: ...

class Product:
    def __init__(
        self,
        a: Array,
        b: Array,
        out: Array,
        c: Array | None,
        alpha: float,
        beta: float,
        max_sms: int,
    ) -> None: ...
    def run(self, stream: int, /) -> None: ...
    def explain(self) -> str: ...
    def tune(self) -> tuple[str, float, float]: ...

def result_shape(a: Array, b: Array, /) -> list[int]: ...
def warm(products: Sequence[Product], arch: str, folder: str, /) -> int: ...
def synchronize(device: str, /) -> None: ...
