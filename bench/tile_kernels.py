"""Times tile kernels that multiply, each beside its peer. Every result is checked first.

python bench/tile_kernels.py [forms] [types] [grouped] [attention]
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import tegula
import torch
from graph_race import race
from torch.nn.attention import SDPBackend, sdpa_kernel

ROOT = Path(__file__).resolve().parent.parent
FORMS = ROOT / "bench/tile_forms.cu"
EXAMPLES = ROOT / "examples/tiles"
SIZE = 4096

Call = Callable[[], torch.Tensor]


@dataclass
class Race:
    """The first contender is the peer. Each call returns its result."""

    name: str
    contenders: Mapping[str, Call]
    expected: Mapping[str, torch.Tensor] | None = None  # where it is not the peer's result


def launch(kernel: tegula.TileKernel, out: torch.Tensor, *arguments: object, grid: object) -> Call:
    def call() -> torch.Tensor:
        kernel(*arguments, grid=grid)  # type: ignore[arg-type]
        return out

    return call


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def form(
    name: str,
    types: str,
    a: torch.Tensor,
    b: torch.Tensor,
    like: torch.Tensor,
    *,
    spans: bool = True,
) -> Call:
    """`types` gives the template's types and its tile."""
    order = torch.arange(SIZE, dtype=torch.int32, device="cuda").flip(0)
    c = torch.empty_like(like)
    function, sizes = ("on_spans", ()) if spans else ("on_pointers", (SIZE,) * 3)
    kernel = tegula.TileKernel(FORMS, f"{function}<Form::{name}, {types}>")
    return launch(kernel, c, a, b, order, c, *sizes, grid="resident")


def forms() -> list[Race]:
    a, b = normal(SIZE, SIZE), normal(SIZE, SIZE)
    product = a @ b.T
    types = "bfloat16_t, bfloat16_t, 128, 256, 64"
    names = ["plain", "cast", "named", "reshaped", "shifted"]
    names += ["computed_a", "computed_b", "gathered", "pointed"]
    contenders = {name: form(name, types, a, b, product) for name in names}
    contenders["pointers"] = form("plain", types, a, b, product, spans=False)
    contenders["added"] = form("added", types.replace("256", "128"), a, b, product)
    expected = {
        "computed_a": a.relu() @ b.T,
        "computed_b": a @ b.relu().T,
        "gathered": product.flip(0),
        "pointed": product.flip(0),
    }
    return [Race("bf16 4096^3", {"torch": lambda: a @ b.T, **contenders}, expected)]


def types() -> list[Race]:
    def of(name: str, tile: str, a: torch.Tensor, kind: str = "plain", **options: object) -> Race:
        b = a.view(torch.uint8).flip(0).view(a.dtype)
        peer = functools.partial(tegula.matmul, a, b.T, **options)  # type: ignore[arg-type]
        return Race(
            f"{name} 4096^3", {"tegula.matmul": peer, "tile": form(kind, tile, a, b, peer())}
        )

    integers = torch.randint(-127, 128, (SIZE, SIZE), dtype=torch.int8, device="cuda")
    fp8, f32, f64 = (
        normal(SIZE, SIZE, dtype=dtype)
        for dtype in (torch.float8_e4m3fn, torch.float32, torch.float64)
    )
    return [
        of("e4m3", "float8_e4m3_t, bfloat16_t, 128, 256, 128", fp8, out_dtype=torch.bfloat16),
        of("int8", "int8_t, int, 128, 256, 128", integers),
        of("tf32", "float, float, 256, 128, 32", f32, "tf32", precision="tf32"),
        of("f64", "double, double, 128, 128, 16", f64),
    ]


def grouped() -> list[Race]:
    rows = [700, 1500, 96, 2048, 333, 1024, 1900, 591]
    ends = torch.tensor(list(itertools.accumulate(rows)), dtype=torch.int32, device="cuda")
    a, b = normal(sum(rows), SIZE), normal(len(rows), SIZE, SIZE)
    c = torch.empty_like(a)
    kernel = tegula.TileKernel(
        EXAMPLES / "grouped_gemm.cu", "grouped_gemm<bfloat16_t, 128, 256, 64>"
    )
    contenders = {
        "torch._grouped_mm": lambda: torch._grouped_mm(a, b.mT, ends),
        "tile": launch(kernel, c, a, b, ends, c, grid="resident"),
    }
    return [Race("8 ragged groups", contenders)]


def cudnn_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Of tensors of (tokens, heads, width)."""
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        heads = (x.transpose(0, 1)[None] for x in (q, k, v))
        out = torch.nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
    return out[0].transpose(0, 1)


def attention() -> list[Race]:
    heads = 64
    starts = torch.tensor([0, SIZE], dtype=torch.int32, device="cuda")
    races = []
    for width in (128, 64):
        q, k, v, out = (normal(SIZE, heads, width) for _ in range(4))
        function = f"attention<bfloat16_t, {width}, 128, 128>"
        kernel = tegula.TileKernel(EXAMPLES / "attention.cu", function)
        contenders: dict[str, Call] = {
            "cuDNN": functools.partial(cudnn_attention, q, k, v),
            "tile": launch(
                kernel, out, q, k, v, starts, out, width**-0.5, grid=(SIZE // 128, heads)
            ),
        }
        races.append(Race(f"causal attention, width {width}", contenders))
    return races


def run(races: list[Race], rounds: int, round_ms: float) -> None:
    with ThreadPoolExecutor() as pool:  # the first call compiles
        calls = (call for each in races for call in list(each.contenders.values())[1:])
        list(pool.map(lambda call: call(), calls))
    for each in races:
        peer, *others = each.contenders
        for name in others:
            expected = (each.expected or {}).get(name, each.contenders[peer]()).double()
            error = (each.contenders[name]().double() - expected).abs().max() / expected.abs().max()
            if not error < 2**-7:
                raise SystemExit(f"{each.name}, {name}: wrong by {error:.3g} of the largest value.")
        times = race({name: [call] for name, call in each.contenders.items()}, rounds, round_ms)
        for name, time in times.items():
            print(f"{each.name:30} {name:20} {time:8.1f} us {times[peer] / time:6.3f}")


def main() -> None:
    families = {family.__name__: family for family in (forms, types, grouped, attention)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="|".join(families), default=list(families))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--round-ms", type=float, default=80)
    flags = parser.parse_args()
    print(torch.cuda.get_device_name())
    run(
        [each for name in flags.families for each in families[name]()], flags.rounds, flags.round_ms
    )


if __name__ == "__main__":
    main()
