"""Races whole models against their patched twins, and shows how much of the work Tegula ran.

The two share their weights, and take turns. A time is the median over the rounds, and a ratio above
1 is a gain. The models have real widths and random weights, and most have only a few layers.

    products  Tegula's share of the multiply-adds in mm, addmm, bmm and grouped_mm. It leaves out
              what a CUDA graph replays.
    GPU time  the share of the patched model's kernel time that went to Tegula's kernels.
    apart     the norm of the difference between the two results, over that of the stock one.
"""

import argparse
import fcntl
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import torch
import transformers
from tegula import _torch_speed
from whole_models import settings
from whole_models.races import Row
from whole_models.settings import DEVICE
from whole_models.workloads import WORKLOADS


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
    settings.is_tiny = options.tiny
    _torch_speed.SHORTEST_PRODUCT_US = options.shortest_product_us
    if options.child:
        run_here(options.child[0], options.child[1], options.json)
    elif failed := run_apart(options.workloads or list(WORKLOADS), options.jobs):
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
