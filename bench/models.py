"""Races whole models against their patched twins, and shows how much of the work Tegula ran.

The two share their weights, and take turns. A time is the median over the rounds, and a ratio above
1 is a gain. The models have real widths and random weights, and most have only a few layers.

    products  Tegula's share of the multiply-adds in mm, addmm, bmm and grouped_mm. It leaves out
              what a CUDA graph replays.
    GPU time  the share of the patched model's kernel time that went to Tegula's kernels.
    apart     the norm of the difference between the two results, over that of the stock one.
"""

import argparse
import copy
import fcntl
import json
import math
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import tegula.torch
import torch
import transformers
from tegula import _background, _torch_speed
from torch import Tensor

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDS = 7
ROUND_MS = 60

# Where each operator has its left operand.
PRODUCTS = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::_grouped_mm": 0}
TEGULA_KERNEL = re.compile(r"tegula|^[a-z]+_gemm_[a-z0-9]+_\d+x\d+x\d+\b")

Row = dict[str, Any]
is_tiny = False


def sized(real: int, tiny: int) -> int:
    return tiny if is_tiny else real


# Measuring


def milliseconds(call: Callable[[], object], repeats: int = 1) -> float:
    def now() -> float:
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    start = now()
    for _ in range(repeats):
        call()
    return (now() - start) * 1000 / repeats


def events_of(call: Callable[[], object]) -> list[Any]:
    with torch.profiler.profile(record_shapes=True) as profile:
        milliseconds(call)
    return list(profile.events())


def pytorchs_multiply_adds(events: list[Any]) -> int:
    def is_inside_a_product(event: Any) -> bool:
        parent = event.cpu_parent
        return parent is not None and (parent.name in PRODUCTS or is_inside_a_product(parent))

    total = 0
    for event in events:
        if event.name in PRODUCTS and event.input_shapes and not is_inside_a_product(event):
            a, b = event.input_shapes[PRODUCTS[event.name] :][:2]
            total += math.prod(a) * b[-1]
    return total


def shares(stock: Callable[[], object], patched: Callable[[], object]) -> Row:
    """Both come from PyTorch's profiler, so they rest on nothing that Tegula says of itself."""
    whole, events = pytorchs_multiply_adds(events_of(stock)), events_of(patched)
    kernels = [
        (event.name, event.time_range.elapsed_us())
        for event in events
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.is_user_annotation
    ]
    busy = sum(us for _, us in kernels)
    ours = sum(us for name, us in kernels if TEGULA_KERNEL.search(name))
    return {
        "products": 1 - pytorchs_multiply_adds(events) / whole if whole else None,
        "gpu_time": ours / busy if busy else None,
    }


@dataclass
class Race:
    """`run` is timed. `result`, or else `run`, gives what the two models must agree on."""

    name: str
    models: tuple[Any, Any]
    run: Callable[[Any], Any]
    result: Callable[[Any], Tensor] | None = None

    def prepare(self) -> Row:
        stock, patched = (partial(self.run, model) for model in self.models)
        for _ in range(sized(3, 1)):  # torch.compile records its graphs only after a warm-up
            stock(), patched()
            _background.compiler.wait()
        expected, actual = ((self.result or self.run)(m).float().clone() for m in self.models)
        apart = ((actual - expected).norm() / expected.norm()).item()
        return {"name": self.name, "apart": apart}

    def measure(self) -> Row:
        sides = [partial(self.run, model) for model in self.models]
        repeats = sized(math.ceil(ROUND_MS / max(map(milliseconds, sides))), 1)
        times: tuple[list[float], list[float]] = [], []
        for round_number in range(sized(ROUNDS, 1)):
            # A card's clock depends on what ran just before, so neither side always goes first.
            for side in (round_number % 2, 1 - round_number % 2):
                times[side].append(milliseconds(sides[side], repeats))
        stock, patched = map(statistics.median, times)
        return {"stock_ms": stock, "patched_ms": patched, **shares(*sides)}


@dataclass
class FirstRequests:
    """Prompts of lengths that a new server has not seen. The times are totals."""

    name: str
    models: tuple[Any, Any]

    def prepare(self) -> Row:
        return {"name": self.name}

    def measure(self) -> Row:
        draw = random.Random(0)
        lengths = [round(2 ** draw.uniform(3, sized(12, 4))) for _ in range(sized(40, 3))]
        prompts = [tokens(1, length) for length in lengths]
        stock, patched = [], []
        for prompt in prompts:
            first, ours, again = (
                milliseconds(partial(last_logits, self.models[side], prompt)) for side in (0, 1, 0)
            )
            # The first call also set up what both models need, such as attention's kernels.
            stock.append(first)
            patched.append(ours + max(first - again, 0))
        stalls = sum(
            ours > 1.25 * theirs + 100 for theirs, ours in zip(stock, patched, strict=True)
        )
        _background.compiler.wait()
        note = f"{stalls} of {len(prompts)} stalled; the slowest took {max(patched):.0f} ms"
        return {"stock_ms": sum(stock), "patched_ms": sum(patched), "note": note}


Cases = Iterator[Race | FirstRequests]


# Models


def decoder(kind: str, width: int, inner: int, heads: int, layers: int, **others: Any) -> Any:
    settings = {
        "hidden_size": sized(width, 32),
        "intermediate_size": sized(inner, 48),
        "num_attention_heads": sized(heads, 2),
        "num_key_value_heads": sized(heads // 4, 1),
        "num_hidden_layers": sized(layers, 1),
        # Cut with the depth, so that the head keeps about its share of the work.
        "vocab_size": sized(32064, 96),
        "max_position_embeddings": 8192,
    }
    special = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
    return transformers.AutoConfig.for_model(kind, **{**settings, **special, **others})


llama_8b = partial(decoder, "llama", 4096, 14336, 32)
llama_1b = partial(decoder, "llama", 2048, 8192, 32, 4)


def gpt2(words: int = 50257) -> Any:
    dropouts = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    sizes = {"n_embd": sized(768, 48), "n_layer": sized(12, 1), "vocab_size": sized(words, 96)}
    return transformers.GPT2Config(**sizes, **dropouts)


def encoder(kind: str) -> Any:
    sizes = {"hidden_size": sized(768, 48), "intermediate_size": sized(3072, 48)}
    return transformers.AutoConfig.for_model(kind, num_hidden_layers=sized(12, 1), **sizes)


def built(config: Any, dtype: torch.dtype = torch.bfloat16, has_head: bool = True) -> Any:
    maker = transformers.AutoModelForCausalLM if has_head else transformers.AutoModel
    torch.manual_seed(0)
    with torch.device(DEVICE):
        return maker.from_config(config, dtype=dtype).eval()


def twins(model: Any, precision: Any = None) -> tuple[Any, Any]:
    shared = {id(weight): weight for weight in model.parameters()}
    return model, tegula.torch.patch(copy.deepcopy(model, shared), precision=precision)


class LowRankAdapter(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """LoRA as it is usually trained: two thin float32 layers beside a frozen one."""

    def __init__(self, frozen: Any, rank: int = 16) -> None:
        super().__init__()
        self.frozen = frozen
        self.narrow = torch.nn.Linear(frozen.in_features, rank, bias=False, device=DEVICE)
        self.widen = torch.nn.Linear(rank, frozen.out_features, bias=False, device=DEVICE)

    def forward(self, x: Tensor) -> Any:
        y = self.frozen(x)
        return (y + self.widen(self.narrow(x.float()))).to(y.dtype)


def adapted(model: Any) -> Any:
    for owner in list(model.requires_grad_(False).model.modules()):
        for name, layer in owner.named_children():
            if isinstance(layer, torch.nn.Linear):
                setattr(owner, name, LowRankAdapter(layer))
    return model


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(2, sized(30000, 96), (batch, length), device=DEVICE)


# What is done with them


def last_logits(model: Any, prompt: Tensor) -> Any:
    with torch.no_grad():
        return model(prompt, logits_to_keep=1).logits


def prefill(name: str, models: tuple[Any, Any], length: int) -> Race:
    prompt = tokens(1, sized(length, 8))
    return Race(f"{name}, prefill of {length}", models, lambda model: last_logits(model, prompt))


def encoding(name: str, models: tuple[Any, Any], data: Tensor) -> Race:
    return Race(name, models, torch.no_grad()(lambda model: model(data)[0]))


def generation(
    name: str, models: tuple[Any, Any], batch: int, is_static: bool = False, autocast: bool = False
) -> Race:
    prompt, count = tokens(sized(batch, 2), sized(64, 4)), sized(64 if is_static else 16, 3)
    settings: dict[str, Any] = {"max_new_tokens": count, "attention_mask": torch.ones_like(prompt)}
    # With such a cache, generate compiles its step into a CUDA graph, which holds on to that cache.
    cache = transformers.StaticCache(models[0].config, max_cache_len=256) if is_static else None
    if cache is not None:
        settings["past_key_values"] = cache

    def run(model: Any, **others: Any) -> Any:
        if cache is not None:
            cache.reset()
        with torch.autocast(DEVICE, torch.bfloat16) if autocast else nullcontext():
            return model.generate(prompt, **settings, **others)

    def logits(model: Any) -> Tensor:
        # Both get the same tokens, or a near tie would send them different ways.
        def dictate(so_far: Tensor, scores: Tensor) -> Tensor:
            return torch.zeros_like(scores).index_fill_(1, so_far[0, :1], 1)

        output = run(
            model, logits_processor=[dictate], output_logits=True, return_dict_in_generate=True
        )
        return torch.stack(output.logits)

    return Race(f"{name}, {count} new tokens, batch {batch}", models, run, logits)


def training(
    name: str,
    model: Any,
    batch: int = 2,
    length: int = 2048,
    autocast: bool = False,
    compiled: bool = False,
) -> Race:
    stock, patched = twins(model.train())
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=1e-6, fused=True)
    text = tokens(sized(batch, 1), sized(length, 8))

    def differentiate(model: Any) -> None:
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast):
            loss = model(text, labels=text, use_cache=False).loss
        loss.backward()

    def step(model: Any) -> None:
        differentiate(model)
        optimizer.step()

    def some_gradients(model: Any) -> Tensor:
        differentiate(model)
        return torch.cat([weight.grad.flatten()[:: sized(101, 1)].float() for weight in weights])

    models = (torch.compile(stock), torch.compile(patched)) if compiled else (stock, patched)
    manner = "autocast, " * autocast + ("compiled" if compiled else "eager")
    return Race(f"{name}, training on {batch} x {length}, {manner}", models, step, some_gradients)


# Workloads


def host() -> Cases:
    """The host's time for a call. With --shortest-product-us 0, the layer runs on Tegula."""
    x = torch.randn(16, 64, device=DEVICE, dtype=torch.bfloat16)
    y = x.T
    yield Race("a small tegula.matmul", (torch.mm, tegula.matmul), lambda product: product(x, y))
    layers = twins(torch.nn.Linear(64, 64).to(x))
    yield Race("a small Linear with autograd", layers, lambda layer: layer(x))


def llama() -> Cases:
    name, models = "Llama-8B, 8 layers", twins(built(llama_8b(8)))
    yield from (generation(name, models, batch) for batch in (1, 16))
    yield from (prefill(name, models, length) for length in (128, 777, 4096))


def llama_whole() -> Cases:
    models = twins(built(llama_8b(32, vocab_size=sized(128256, 96))))
    yield from (generation("Llama-3-8B", models, batch) for batch in (1, 16))
    yield prefill("Llama-3-8B", models, 2048)


def llama_static(batch: int) -> Cases:
    models = twins(built(llama_8b(8)))
    yield generation("Llama-8B, 8 layers, static cache", models, batch, is_static=True)


def small_decoders() -> Cases:
    qwen = twins(built(decoder("qwen2", 1536, 8960, 12, 8, num_key_value_heads=sized(2, 1))))
    yield from (generation("Qwen2.5-1.5B, 8 layers", qwen, batch) for batch in (1, 16))
    phi = twins(built(decoder("phi3", 3072, 8192, 32, 8, num_key_value_heads=sized(32, 1))))
    yield prefill("Phi-3-mini, 8 layers", phi, 4096)
    in_float32 = twins(built(llama_1b(), torch.float32))
    yield generation("Llama-1B, 4 layers, autocast", in_float32, 16, autocast=True)


def encoders() -> Cases:
    bert = twins(built(encoder("bert"), has_head=False))
    for batch, length in ((1, 128), (64, 512)):
        yield encoding(f"BERT, {batch} x {length}", bert, tokens(sized(batch, 1), sized(length, 8)))
    images = torch.randn(sized(128, 1), 3, 224, 224, device=DEVICE, dtype=torch.bfloat16)
    yield encoding("ViT-B/16, 128 images", twins(built(encoder("vit"), has_head=False)), images)


def whisper() -> Cases:
    sizes = {"layers": sized(12, 1), "attention_heads": sized(12, 1), "ffn_dim": sized(3072, 16)}
    halves = {f"{half}_{key}": sizes[key] for half in ("encoder", "decoder") for key in sizes}
    config = transformers.WhisperConfig(d_model=sized(768, 16), **halves)
    models = twins(built(config, torch.float16, has_head=False).encoder)
    sound = torch.randn(sized(8, 1), 80, 3000, device=DEVICE, dtype=torch.float16)
    yield encoding("Whisper-small's encoder in f16, batch 8", models, sound)


def float32() -> Cases:
    bert, text = built(encoder("bert"), torch.float32, False), tokens(sized(32, 1), sized(256, 8))
    yield encoding("BERT in f32, 32 x 256", twins(bert), text)
    yield encoding("BERT in f32, 1 x 128", twins(bert), text[:1, :128])
    yield encoding("BERT in f32, 32 x 256, patched to tf32x3", twins(bert, "tf32x3"), text)
    torch.set_float32_matmul_precision("high")
    yield encoding("BERT in TF32, 32 x 256", twins(bert), text)


def train_llama(autocast: bool, compiled: bool) -> Cases:
    model = built(llama_1b(), torch.float32 if autocast else torch.bfloat16)
    yield training("Llama-1B, 4 layers", model, autocast=autocast, compiled=compiled)


def train_llama_8b() -> Cases:
    yield training("Llama-8B, 2 layers", built(llama_8b(2)), compiled=True)


def train_gpt2(compiled: bool) -> Cases:
    # The second vocabulary is aligned, as those who tune by hand make it.
    for words in (50257,) if compiled else (50257, 50304):
        yield training(f"GPT-2, {words} words", built(gpt2(words)), 8, 1024, compiled=compiled)


def train_checkpointed() -> Cases:
    model = built(llama_1b())
    model.gradient_checkpointing_enable()
    yield training("Llama-1B, 4 layers, checkpointed", model)


def train_lora() -> Cases:
    name, model = "Llama-1B, 4 layers, LoRA", adapted(built(llama_1b()))
    yield training(name, model, autocast=True)
    yield training(name, model, 1, 512, autocast=True)
    yield training(name, model)


def mixture(name: str, config: Callable[[], Any]) -> Cases:
    models = twins(built(config()))
    yield generation(f"{name}, 2 layers", models, 16)
    yield prefill(f"{name}, 2 layers", models, 2048)


def qwen3_moe() -> Any:
    experts = {"num_experts": sized(128, 8), "moe_intermediate_size": sized(768, 16)}
    heads = {"head_dim": sized(128, 16), "num_key_value_heads": sized(4, 1)}
    return decoder("qwen3_moe", 2048, 6144, 32, 2, **experts, **heads)


def gpt_oss() -> Any:
    counts = {"num_local_experts": sized(32, 4), "num_key_value_heads": sized(8, 1)}
    return decoder("gpt_oss", 2880, 2880, 64, 2, **counts)


def first_requests(is_warmed: bool) -> Cases:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TEGULA_CACHE_DIR"] = folder
        models = twins(built(llama_8b(2)))
        if is_warmed:
            tegula.torch.warm(models[1], sized(4096, 16))
        yield FirstRequests(f"new prompt lengths, {'after warm' if is_warmed else 'cold'}", models)


WORKLOADS: dict[str, Callable[[], Cases]] = {
    "host": host,
    "llama": llama,
    "llama_whole": llama_whole,
    "llama_static_1": partial(llama_static, 1),
    "llama_static_16": partial(llama_static, 16),
    "small_decoders": small_decoders,
    "encoders": encoders,
    "whisper": whisper,
    "float32": float32,
    "train": partial(train_llama, autocast=False, compiled=False),
    "train_autocast": partial(train_llama, autocast=True, compiled=False),
    "train_compiled": partial(train_llama, autocast=False, compiled=True),
    "train_autocast_compiled": partial(train_llama, autocast=True, compiled=True),
    "train_8b_compiled": train_llama_8b,
    "train_gpt2": partial(train_gpt2, compiled=False),
    "train_gpt2_compiled": partial(train_gpt2, compiled=True),
    "train_checkpointed": train_checkpointed,
    "train_lora": train_lora,
    "qwen3_moe": partial(mixture, "Qwen3-30B-A3B", qwen3_moe),
    "mixtral": partial(mixture, "Mixtral-8x7B", partial(decoder, "mixtral", 4096, 14336, 32, 2)),
    "gpt_oss": partial(mixture, "gpt-oss-20b", gpt_oss),
    "cold_cache": partial(first_requests, is_warmed=False),
    "warm_cache": partial(first_requests, is_warmed=True),
}


# Running


def line(name: str, *cells: str) -> str:
    return f"{name:<64}" + "".join(f"{cell:>11}" for cell in cells)


def show(row: Row) -> None:
    def cell(key: str, form: str) -> str:
        return "-" if row.get(key) is None else format(row[key], form)

    times = cell("stock_ms", ".4g"), cell("patched_ms", ".4g"), cell("ratio", ".2f")
    others = cell("products", ".0%"), cell("gpu_time", ".0%"), cell("apart", ".1e")
    print(f"{line(row['name'], *times, *others)}  {row.get('note', '')}".rstrip(), flush=True)


def run_here(workload: str, lock_path: str, json_path: str | None) -> None:
    """Processes prepare side by side, but one measures only while the others stand still."""
    transformers.logging.set_verbosity_error()
    with open(lock_path) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        for case in WORKLOADS[workload]():
            row = {"workload": workload, **case.prepare()}
            fcntl.flock(lock, fcntl.LOCK_EX)
            row |= case.measure()
            row["ratio"] = row["stock_ms"] / row["patched_ms"]
            show(row)
            if json_path:
                with open(json_path, "a") as file:
                    file.write(json.dumps(row) + "\n")
            fcntl.flock(lock, fcntl.LOCK_SH)


def run_apart(workloads: list[str], jobs: int) -> list[str]:
    """A process each, so that none inherits kernels or settings. Returns those that failed."""
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"PyTorch {torch.__version__} and transformers {transformers.__version__} on {card}")
    headings = "stock ms", "patched ms", "ratio", "products", "GPU time", "apart"
    print(line("", *headings), flush=True)
    with tempfile.NamedTemporaryFile() as lock, ThreadPoolExecutor(jobs) as pool:
        commands = [[sys.executable, *sys.argv, "--child", name, lock.name] for name in workloads]
        statuses = list(pool.map(subprocess.call, commands))
    return [name for name, status in zip(workloads, statuses, strict=True) if status != 0]


def main() -> None:
    global is_tiny
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = ", ".join(WORKLOADS)
    parser.add_argument("workloads", nargs="*", help=f"by default all: {names}")
    parser.add_argument("--tiny", action="store_true", help="toy sizes, to check this program")
    parser.add_argument("--jobs", type=int, default=1, help="workloads that prepare at once")
    parser.add_argument("--json", help="a file to which each row is added as a line")
    parser.add_argument(
        "--shortest-product-us",
        type=int,
        default=_torch_speed.SHORTEST_PRODUCT_US,
        help="tries another threshold below which patch leaves a product to PyTorch",
    )
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}; there are {names}")
    if options.jobs < 1:
        parser.error(f"--jobs is {options.jobs}; it must be at least 1")
    is_tiny, _torch_speed.SHORTEST_PRODUCT_US = options.tiny, options.shortest_product_us
    if options.child:
        run_here(options.child[0], options.child[1], options.json)
    elif failed := run_apart(options.workloads or list(WORKLOADS), options.jobs):
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
