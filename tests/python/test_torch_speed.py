"""What `patch` leaves to PyTorch because it would be no faster, and what `report` says of it."""

import copy

import pytest
from torch_cases import needs_gpu, pytorchs_products, runs_on_tegula, small_model, tensor, torch

import tegula.torch  # isort: skip
from tegula import _torch_speed  # isort: skip
from torch._subclasses import FakeTensorMode  # isort: skip
from torch.nn.utils import prune  # isort: skip


def test_the_cpu_is_left_to_pytorch_unless_an_emulator_is_named(monkeypatch):
    model = tegula.torch.patch(small_model())
    assert not runs_on_tegula(model(tensor(4, 8)))
    assert tegula.torch.report(model).count("PyTorch  it is on the CPU") == 2
    assert tegula.torch.warm(model, 4) == 0
    monkeypatch.setenv("TEGULA_DEVICE", "emulated:sm_90a")
    assert tegula.torch.report(model).count("Tegula   a plain product, on the emulator") == 2


@pytest.mark.parametrize(
    ("card", "dtype", "precision", "is_fused", "reason"),
    [
        ("NVIDIA H200", torch.bfloat16, None, False, None),
        ("NVIDIA H100 PCIe", torch.float32, "tf32x3", False, None),
        ("NVIDIA H200", torch.float32, None, False, "no faster in float32"),
        ("NVIDIA H200", torch.float64, "tf32x3", True, "no faster in float64"),
        ("NVIDIA A100", torch.float16, None, False, "not measured on NVIDIA A100"),
        ("NVIDIA A100", torch.float16, None, True, None),
    ],
)
def test_cards_and_types(monkeypatch, card, dtype, precision, is_fused, reason):
    monkeypatch.setattr(_torch_speed, "_card_name", lambda _: card)
    objection = _torch_speed.objection(torch.device("cuda:0"), dtype, precision, is_fused)
    assert objection is None if reason is None else reason in objection


def meta(*shape):
    return torch.empty(shape, dtype=torch.bfloat16, device="meta")


def test_short_products_are_bound_by_the_host_except_in_a_graph(monkeypatch):
    def is_bound(rows, weight):
        return _torch_speed.is_bound_by_host(meta(rows, weight.shape[1]), weight, 0, 1)

    layer, head = meta(4096, 4096), meta(10**6, 4096)
    rows = _torch_speed.least_rows(layer, 1)
    assert is_bound(rows - 1, layer) and not is_bound(rows, layer)
    for slow in (layer.float(), meta(4095, 4096), meta(4096, 4097)):
        fewer = _torch_speed.least_rows(slow, 1)
        assert fewer < rows / 10 and is_bound(fewer - 1, slow) and not is_bound(fewer, slow)
    assert _torch_speed.least_rows(head, 1) == 1 and not is_bound(1, head)
    monkeypatch.setattr(_torch_speed, "is_capturing", lambda: True)
    assert not is_bound(1, layer)


@pytest.mark.parametrize("shape", [(4096, 4096), (768, 50257), (3, 5), (8192, 10**5)])
def test_the_quick_way_out_keeps_to_the_rule(shape):
    rows = (_torch_speed.short_input_size(*shape) - 1) // shape[0]
    least = _torch_speed.least_rows(meta(*shape), 1)
    assert rows < least and (least == 1 or rows >= least - 2)


def test_the_rule_does_not_recompile_a_model_of_dynamic_size():
    weight, graphs = meta(4096, 4096), []

    def product(x):
        return x + 1 if _torch_speed.is_bound_by_host(x, weight, 0, 1) else x @ weight

    def backend(graph, _):
        graphs.append(graph.code)
        return graph

    compiled = torch.compile(product, fullgraph=True, backend=backend)
    for rows in (10**5, 2, 10**6, 3):  # the second makes the size dynamic
        compiled(meta(rows, 4096))
    assert ["@" in code for code in graphs] == [True, False]


@pytest.mark.parametrize(
    ("sides", "dtype", "is_compiled_too"),
    [
        ((768, 50304), torch.bfloat16, True),
        ((768, 50257), torch.bfloat16, False),
        ((50257, 768), torch.float16, False),
        ((768, 50257), torch.float32, True),
    ],
)
def test_the_compiler_keeps_the_products_that_it_pads(monkeypatch, sides, dtype, is_compiled_too):
    monkeypatch.setattr(_torch_speed, "objection", lambda *_: None)
    monkeypatch.setattr(_torch_speed, "is_capturing", lambda: False)
    with FakeTensorMode():
        x, weight = (
            torch.empty(n, sides[0], dtype=dtype, device="cuda") for n in (10**5, sides[1])
        )
        assert _torch_speed.pays(x, weight, 0, "tf32x3")
        monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
        assert _torch_speed.pays(x, weight, 0, "tf32x3") == is_compiled_too


@needs_gpu
def test_a_measured_card_takes_long_products_only(monkeypatch):
    monkeypatch.setattr(_torch_speed, "MEASURED_CARDS", ("",))
    monkeypatch.setattr("tegula._torch_offered.must_wait", lambda _: True)
    layer = tegula.torch.patch(torch.nn.Linear(4096, 4096).to("cuda", torch.bfloat16))
    rows = _torch_speed.least_rows(layer.weight, 1)
    x = torch.ones(rows, 4096, device="cuda", dtype=torch.bfloat16)
    layer.requires_grad_(False)
    assert not pytorchs_products(lambda: layer(x)) and pytorchs_products(lambda: layer(x[1:]))
    assert f"from {rows} rows" in tegula.torch.report(layer)


@needs_gpu
def test_training_leaves_a_plain_layer_to_pytorch_for_longer(monkeypatch):
    monkeypatch.setattr(_torch_speed, "MEASURED_CARDS", ("",))

    def pays(rows, columns):
        weight = torch.empty(1, 1, device="cuda", dtype=torch.bfloat16).expand(columns, 4096)
        return _torch_speed.pays(weight[:1].expand(rows, -1).requires_grad_(), weight, 0, None)

    rows = _torch_speed.least_rows(meta(4096, 4096), 1)
    assert not pays(9 * rows, 4096) and pays(11 * rows, 4096) and pays(rows, 4097)
    with torch.no_grad():
        assert pays(rows, 4096)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_quick_way_out_gives_what_the_stock_layer_gives(dtype):
    stock = torch.nn.Linear(8, 4).to("cuda", dtype)
    patched, x = tegula.torch.patch(copy.deepcopy(stock)), torch.randn(3, 8).to("cuda", dtype)
    assert _torch_speed.is_surely_short(x, patched._tegula_short_size)
    assert not _torch_speed.is_surely_short(x, x.numel())
    assert torch.equal(patched(x), stock(x))
    assert torch.equal(torch.jit.trace(patched, x)(x), stock(x))
    assert torch.equal(torch.compile(patched, fullgraph=True, backend="eager")(x), stock(x))
    for layer in (stock, patched):
        prune.l1_unstructured(layer, "weight", 0.5)
    assert torch.equal(patched(x), stock(x))


def test_one_compiled_graph_holds_layers_of_both_kinds(monkeypatch):
    monkeypatch.setattr(
        _torch_speed, "objection", lambda _, __, precision, ___: None if precision else "a reason"
    )
    model, graphs = tegula.torch.patch(small_model(dtype=torch.float32)), []
    tegula.torch.patch(model[0], precision="tf32x3")
    x = tensor(4, 8, dtype=torch.float32)
    torch.compiler.reset()
    torch.compile(
        model, fullgraph=True, backend=lambda graph, _: graphs.append(graph.code) or graph
    )(x)
    assert graphs[0].count("tegula.offered_matmul") == graphs[0].count("nn.linear") == 1
