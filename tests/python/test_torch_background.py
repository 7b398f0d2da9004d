"""A patched model does not wait for the compiler, and `warm` leaves it nothing to compile."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from torch_cases import (
    BACKENDS,
    assert_equal,
    on_each_device,
    pytorchs_products,
    results,
    small_model,
    tensor,
    torch,
)

import tegula.torch  # isort: skip
from tegula import _background, _torch_speed  # isort: skip

compiler = _background.compiler


def in_new_process(scenario, device, environment):
    """Kernels stay in a process's memory, so only a new one has a cold cache."""
    if device == "cuda":
        del environment["TEGULA_DEVICE"]
    command = [sys.executable, __file__, scenario.__name__, device]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stderr


def is_run_by_tegula(layer, x):
    """Whoever runs it, the result must be right."""
    outputs = []
    products = pytorchs_products(lambda: outputs.append(layer(x)))
    assert_equal(outputs[0], torch.nn.functional.linear(x, layer.weight, layer.bias))
    return not products


def life_of_a_server(device):
    layer, x = tegula.torch.patch(small_model(device)[0]), tensor(4, 8, device=device)
    may_start, compile_together = threading.Event(), _background._compile_together
    _background._compile_together = lambda batch: may_start.wait(300) and compile_together(batch)
    try:
        assert not is_run_by_tegula(layer, x) and not is_run_by_tegula(layer, x)
        assert "Kernels are compiling" in tegula.torch.report(layer)
        if device == "cpu" and os.fork() == 0:
            _background._compile_together = compile_together
            was_run = is_run_by_tegula(layer, x)
            compiler.wait()
            os._exit(0 if not was_run and is_run_by_tegula(layer, x) else 1)
        assert device != "cpu" or os.wait()[1] == 0
    finally:
        may_start.set()
    compiler.wait()
    assert is_run_by_tegula(layer, x)

    # Only Tegula's kernel rounds to TF32, so the result shows that the call waited for it.
    identity = tegula.torch.patch(torch.nn.Linear(16, 16, bias=False).to(device), precision="tf32")
    torch.nn.init.eye_(identity.weight)
    torch.use_deterministic_algorithms(True)
    assert (identity(torch.full((16, 16), 1 + 2**-20, device=device)) == 1).all()
    torch.use_deterministic_algorithms(False)

    if device == "cuda":
        wider, rows = layer.to(torch.bfloat16), x.bfloat16()
        graph, outputs = torch.cuda.CUDAGraph(), []
        with torch.no_grad(), torch.cuda.graph(graph):
            outputs.append(wider(rows))
        graph.replay()
        assert not compiler.is_busy()
        assert_equal(outputs[0], torch.nn.functional.linear(rows, wider.weight, wider.bias))

    # The process ends during this compile.
    layer.bias = None
    assert not is_run_by_tegula(layer.half(), x)


@on_each_device
def test_pytorch_stands_in_while_a_kernel_compiles(device, own_cache):
    assert "Traceback" not in in_new_process(life_of_a_server, device, own_cache)


def warming(device):
    model = torch.nn.Sequential(torch.nn.Linear(16, 16, bias=False)).to(device)
    with torch.autocast(device, torch.bfloat16):
        count = tegula.torch.warm(tegula.torch.patch(model), 6, backward=True)
        assert count == len(list(Path(os.environ["TEGULA_CACHE_DIR"]).glob("*.kernel"))) > 0
        for shape in ((1, 16), (2, 3, 16)):
            x = torch.ones(shape, device=device)
            assert not pytorchs_products(lambda x=x: results(model, x))


@on_each_device
def test_warm_compiles_all_that_training_needs(device, own_cache):
    progress = in_new_process(warming, device, own_cache)
    assert "planned 18 of 18 products" in progress and "kernels are ready" in progress


def mixture(kind, device, **keywords):
    """Its plain layers are PyTorch's, which leaves fewer kernels to compile."""
    from checkpoints import tiny_model

    model = tegula.torch.patch(tiny_model(kind).to(device), fuse_loss=True)
    if keywords:
        tegula.torch.patch(model.model.layers[0].mlp.experts, **keywords)
    tegula.torch.unpatch(model.model.layers[0].self_attn)
    tegula.torch.unpatch(model.lm_head)
    return model


def both_passes(model, tokens):
    ids = torch.arange(1, tokens + 1, device=model.device)[None]
    with torch.no_grad():
        model(ids, labels=ids, shift_labels=ids)
    model.zero_grad()
    loss = model(ids, labels=ids, shift_labels=ids).loss
    loss.backward()
    return [loss, *(weight.grad for weight in model.parameters() if weight.requires_grad)]


def kernels_in_cache():
    return len(list(Path(os.environ["TEGULA_CACHE_DIR"]).glob("*.kernel")))


def life_of_a_mixture(device):
    model, may_start = mixture("qwen3_moe", device), threading.Event()
    next_batch = compiler._next_batch
    compiler._next_batch = lambda: may_start.wait(300) and next_batch()
    try:
        early = both_passes(model, 5)
        assert kernels_in_cache() == 0
    finally:
        may_start.set()
    compiler.wait()
    late = both_passes(model, 5)
    assert not (compiler.is_busy() or compiler.unavailable)
    for first, second in zip(early, late, strict=True):
        assert (first - second).norm() <= 2**-5 * second.norm()


@on_each_device
def test_pytorch_stands_in_for_experts_and_the_loss(device, own_cache):
    pytest.importorskip("transformers")
    assert "Traceback" not in in_new_process(life_of_a_mixture, device, own_cache)


def assert_warm_leaves_nothing(model):
    tegula.torch.warm(model, 2, backward=True)
    count = kernels_in_cache()
    for tokens in (1, 2):
        both_passes(model, tokens)
    assert not compiler.is_busy() and kernels_in_cache() == count


def warming_floats(device):
    assert_warm_leaves_nothing(mixture("mixtral", device))


def warming_biases(device):
    assert_warm_leaves_nothing(mixture("gpt_oss", device))


def warming_packed(device):
    assert_warm_leaves_nothing(mixture("gpt_oss", device, weights="mxfp4"))


@on_each_device
@pytest.mark.parametrize("scenario", [warming_floats, warming_biases, warming_packed])
def test_warm_covers_experts_and_the_loss(scenario, device, own_cache):
    pytest.importorskip("transformers")
    in_new_process(scenario, device, own_cache)


def test_warm_refuses_bad_arguments():
    with pytest.raises(ValueError, match="max_tokens is 0"):
        tegula.torch.warm(small_model(), 0)
    with pytest.raises(TypeError, match="model is a str"):
        tegula.torch.warm("llama", 8)


@on_each_device
@pytest.mark.parametrize("is_compiled", [False, True])
def test_both_passes_are_right_with_no_kernel(device, is_compiled, all_on_tegula, lose_kernels):
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    lose_kernels()
    config = llama.LlamaConfig(hidden_size=8, intermediate_size=12, num_attention_heads=1)
    layers = torch.nn.Linear(8, 8), torch.nn.ReLU(inplace=True), llama.LlamaMLP(config)
    model = torch.nn.Sequential(*layers).to(device, torch.float64)
    x = tensor(3, 2, 8, device=device, dtype=torch.float64).transpose(0, 1)
    expected = results(model, x)
    tegula.torch.patch(model)
    torch.compiler.reset()
    run = torch.compile(model, fullgraph=True, backend=BACKENDS[device]) if is_compiled else None
    torch.testing.assert_close(results(model, x, run), expected)


class StandInProduct:
    """`warm` refuses it, as it does every product where there is no cache folder."""

    def __init__(self, error=None):
        self.error = error

    def load(self):
        if self.error:
            raise RuntimeError(self.error)


def test_only_a_product_that_cannot_be_compiled_stays_unavailable():
    own = _background.BackgroundCompiler()
    with pytest.warns(UserWarning, match="cannot compile a kernel: no NVRTC"):
        own.submit("bad", StandInProduct("no NVRTC"))
        own.submit("good", StandInProduct())
        own.wait()
    assert own.unavailable == {"bad"} and own.failure == "no NVRTC"


if __name__ == "__main__":
    _torch_speed.is_bound_by_host = lambda *_: False
    _torch_speed.SHORTEST_PRODUCT_US = 0
    if sys.argv[2] == "cuda":
        _torch_speed.MEASURED_CARDS = ("",)
    globals()[sys.argv[1]](sys.argv[2])
