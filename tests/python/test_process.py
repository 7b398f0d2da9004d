"""Tegula as a guest in a process: the driver, fork and Ctrl-C."""

import os
import subprocess
import sys
import textwrap

import pytest
from cases import framework

# Every function reports that the driver has not been started, and starting it ends the process.
STAND_IN_DRIVER = """
#include <cstring>
#include <unistd.h>
static int start() { _exit(42); }
static int not_started() { return 3; }
extern "C" int cuGetProcAddress_v2(const char* name, int (**function)()) {
  *function = std::strcmp(name, "cuInit") == 0 ? start : not_started;
  return 0;
}
"""
HOST_PRODUCTS = """
import numpy, tegula
a = numpy.ones((8, 8), "float32")
assert tegula.matmul(a, a)[0, 0] == 8 and tegula.matmul(a[:0], a).size == 0
tegula.explain(a, a), tegula.warm([(a, a)])
"""


def run(script, environment=None):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("first", ["", "import ctypes; ctypes.CDLL('libcuda.so.1')"])
def test_host_data_never_starts_the_driver(tmp_path, first):
    command = ["c++", "-xc++", "-", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=STAND_IN_DRIVER, text=True, check=True)
    run(first + HOST_PRODUCTS, {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)})


def test_a_child_can_use_the_gpu_after_a_product_of_host_arrays():
    framework("torch-cuda")
    run(
        "import os, torch"
        + HOST_PRODUCTS
        + "if os.fork() == 0: os._exit(int(torch.ones(1, device='cuda').item()) - 1)\n"
        + "assert os.wait()[1] == 0"
    )


def test_a_child_compiles_what_another_thread_was_compiling_at_the_fork(own_cache):
    script = """
        import os, signal, threading, time, numpy, tegula
        a = numpy.ones((8, 8), "float16")
        threading.Thread(target=tegula.matmul, args=(a, a)).start()
        time.sleep(0.3)
        if os.fork() == 0:
            signal.alarm(120)
            os._exit(int(tegula.matmul(a, a)[0, 0]) - 8)
        assert os.wait()[1] == 0
    """
    run(script, own_cache)


@pytest.mark.parametrize(
    "call",
    [
        "tegula.tune(a, a)",
        "tegula.warm([(a, a, {'activation': x, 'bias': a[0].astype(t)})"
        " for x in acts for t in 'efd'])",
    ],
)
def test_ctrl_c_stops_long_work_and_stores_no_tuning(own_cache, tmp_path, call):
    script = f"""
        import os, signal, threading, numpy, tegula
        a, acts = numpy.ones((256, 256), "float16"), ["relu", "gelu", "gelu_tanh", "silu"]
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            pass
        else:
            raise SystemExit("it was not interrupted")
    """
    run(script, own_cache)
    assert not list(tmp_path.glob("*.json"))
    assert len(list(tmp_path.glob("*.kernel"))) <= 6  # of a dozen or more


def test_a_graph_is_captured_with_the_drivers_own_allocator():
    framework("torch-cuda")
    script = """
        import torch, tegula
        x = torch.ones(300, 1001, device="cuda", dtype=torch.float16)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = tegula.matmul(x + 0, x.T + 0)
        x *= 2
        graph.replay()
        assert (y == 4004).all()
    """
    run(script, {**os.environ, "PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"})
